package vecsearch

import (
	"cmp"
	"slices"
	"sync"
)

// An answer collects the nearest rows to one vector.
type answer struct {
	target
	usage    Usage
	work     Work
	doubtful bool // an index could not serve it

	mu   sync.Mutex // held by exact scans, which share an answer
	hits []Hit      // up to K, its capacity; once full, a heap with the farthest first
}

func compareHits(a, b Hit) int {
	switch {
	case a.Distance < b.Distance:
		return -1
	case a.Distance > b.Distance:
		return 1
	}
	return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Position, b.Position))
}

// wants reports whether a row at distance d could be a hit. NaN never is.
func (a *answer) wants(d float32) bool {
	if len(a.hits) < cap(a.hits) {
		return d == d
	}
	return d <= a.hits[0].Distance
}

// add takes a hit that a wants.
func (a *answer) add(h Hit) {
	if len(a.hits) == cap(a.hits) {
		if compareHits(h, a.hits[0]) < 0 {
			a.sink(0, h)
		}
		return
	}
	if a.hits = append(a.hits, h); len(a.hits) == cap(a.hits) {
		for i := len(a.hits)/2 - 1; i >= 0; i-- {
			a.sink(i, a.hits[i])
		}
	}
}

// sink puts h at index i of the heap, or as far below as it belongs.
func (a *answer) sink(i int, h Hit) {
	for child := 2*i + 1; child < len(a.hits); i, child = child, 2*child+1 {
		if child+1 < len(a.hits) && compareHits(a.hits[child], a.hits[child+1]) < 0 {
			child++
		}
		if compareHits(a.hits[child], h) < 0 {
			break
		}
		a.hits[i] = a.hits[child]
	}
	a.hits[i] = h
}

// settle sorts the hits, and reports whether they are K distinct rows.
func (a *answer) settle() bool {
	slices.SortFunc(a.hits, compareHits)
	a.hits = slices.Compact(a.hits)
	return len(a.hits) == cap(a.hits)
}
