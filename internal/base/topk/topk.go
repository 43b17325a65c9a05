// Package topk keeps the nearest k of the hits that a search meets. It knows a hit only
// as a distance and a number, and takes no lock.
package topk

import (
	"math"
	"slices"
)

// A Hit is a distance and what it leads to.
type Hit[D float32 | float64] struct {
	Distance D
	ID       uint64
}

func (h Hit[D]) before(o Hit[D]) bool {
	return h.Distance < o.Distance || h.Distance == o.Distance && h.ID < o.ID
}

// Best keeps the nearest of the hits that it is offered. Ties go to the lower ID, so the
// order of the offers does not matter. It needs a Reset before the first.
type Best[D float32 | float64] struct {
	k    int
	hits []Hit[D] // once there are k, a heap with the farthest first
}

// Reset empties b and makes it keep k hits, at least one.
func (b *Best[D]) Reset(k int) {
	const ahead = 128 // a large k may be far more than there is to find
	b.k, b.hits = k, slices.Grow(b.hits[:0], min(k, ahead))
}

// Full reports whether b holds k hits.
func (b *Best[D]) Full() bool { return len(b.hits) == b.k }

// Bound returns the distance beyond which an offer is turned down.
func (b *Best[D]) Bound() D {
	if len(b.hits) < b.k {
		return D(math.Inf(1))
	}
	return b.hits[0].Distance
}

// Offer considers a hit. A distance that overflowed into NaN counts as infinite.
func (b *Best[D]) Offer(distance D, id uint64) {
	h := Hit[D]{distance, id}
	if math.IsNaN(float64(distance)) {
		h.Distance = D(math.Inf(1))
	}
	if b.Full() {
		if h.before(b.hits[0]) {
			b.sink(0, h)
		}
		return
	}
	b.hits = append(b.hits, h)
	if b.Full() {
		for i := b.k/2 - 1; i >= 0; i-- {
			b.sink(i, b.hits[i])
		}
	}
}

// sink puts h at index i of the heap, or as far below as it belongs.
func (b *Best[D]) sink(i int, h Hit[D]) {
	hits := b.hits
	for child := 2*i + 1; child < len(hits); i, child = child, 2*child+1 {
		if child+1 < len(hits) && hits[child].before(hits[child+1]) {
			child++
		}
		if !h.before(hits[child]) {
			break
		}
		hits[i] = hits[child]
	}
	hits[i] = h
}

// Hits returns the hits in no order. They stay b's.
func (b *Best[D]) Hits() []Hit[D] { return b.hits }

// Sorted returns the hits, nearest first. b takes no more offers until Reset.
func (b *Best[D]) Sorted() []Hit[D] {
	slices.SortFunc(b.hits, func(x, y Hit[D]) int {
		if x.before(y) {
			return -1
		}
		if y.before(x) {
			return 1
		}
		return 0
	})
	return b.hits
}
