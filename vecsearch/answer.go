package vecsearch

import (
	"slices"
	"sync"

	"github.com/freshet-db/freshet/internal/base/topk"
	"github.com/freshet-db/freshet/scan"
)

// An answer collects the nearest rows to one vector.
type answer struct {
	target
	usage    Usage
	work     Work
	doubtful bool  // an index could not serve it
	hits     []Hit // the result, with room for K

	mu   sync.Mutex         // held by exact scans, which share an answer
	best topk.Best[float32] // an ID is a part above a position
}

// wants reports whether a row at distance d could be a hit. NaN never is.
func (a *answer) wants(d float32) bool { return d <= a.best.Bound() }

// add takes a row that a wants.
func (a *answer) add(part int, position uint32, d float32) {
	a.best.Offer(d, uint64(part)<<32|uint64(position))
}

// finish puts the rows found in a.hits, nearest first, and reports whether they are K
// distinct ones. A damaged index may have proposed one twice.
func (a *answer) finish() bool {
	a.hits = a.hits[:0]
	for _, h := range slices.Compact(a.best.Sorted()) {
		a.hits = append(a.hits, Hit{scan.Ref{Source: int(h.ID >> 32), Position: uint32(h.ID)}, h.Distance})
	}
	return len(a.hits) == cap(a.hits)
}
