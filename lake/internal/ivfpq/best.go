package ivfpq

import (
	"cmp"
	"math"
	"slices"
)

// A Hit is a distance and what it leads to.
type Hit struct {
	Distance float32
	ID       uint64
}

func (h Hit) before(o Hit) bool {
	return h.Distance < o.Distance || h.Distance == o.Distance && h.ID < o.ID
}

// Best keeps the nearest of the hits that it is offered. Ties go to the lower
// ID, so the order of the offers does not matter.
type Best struct {
	k    int
	hits []Hit // once there are k, a heap with the farthest first
}

// Reset empties b and makes it keep k hits, at least one.
func (b *Best) Reset(k int) { b.k, b.hits = k, b.hits[:0] }

// Full reports whether b holds k hits.
func (b *Best) Full() bool { return len(b.hits) == b.k }

// Bound returns the distance beyond which an offer is turned down.
func (b *Best) Bound() float32 {
	if !b.Full() {
		return float32(math.Inf(1))
	}
	return b.hits[0].Distance
}

// Offer considers a hit. A distance that overflowed into NaN counts as infinite.
func (b *Best) Offer(distance float32, id uint64) {
	if math.IsNaN(float64(distance)) {
		distance = float32(math.Inf(1))
	}
	switch h := (Hit{distance, id}); {
	case !b.Full():
		if b.hits = append(b.hits, h); b.Full() {
			for i := b.k/2 - 1; i >= 0; i-- {
				b.sink(i, b.hits[i])
			}
		}
	case h.before(b.hits[0]):
		b.sink(0, h)
	}
}

func (b *Best) sink(i int, h Hit) {
	for child := 2*i + 1; child < len(b.hits); i, child = child, 2*child+1 {
		if child+1 < len(b.hits) && b.hits[child].before(b.hits[child+1]) {
			child++
		}
		if !h.before(b.hits[child]) {
			break
		}
		b.hits[i] = b.hits[child]
	}
	b.hits[i] = h
}

// Sorted returns the hits, nearest first. b takes no more offers until Reset.
func (b *Best) Sorted() []Hit {
	slices.SortFunc(b.hits, func(x, y Hit) int {
		return cmp.Or(cmp.Compare(x.Distance, y.Distance), cmp.Compare(x.ID, y.ID))
	})
	return b.hits
}
