package engine

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/snapshot/search"
)

// Metrics counts what a handle has done. freshet.Stats documents the fields.
type Metrics struct {
	WriteLatency, SyncLatency                 Histogram
	Searches                                  Searches
	Stalls, StallTime                         atomic.Int64
	Flushes, Compactions, Failures            atomic.Int64
	BytesLogged, BytesFlushed, BytesCompacted atomic.Int64
}

// stall counts a wait of a writer, which ends when it calls over.
func (h *handle) stall(cause string) (over func()) {
	began := time.Now()
	h.Metrics.Stalls.Add(1)
	return func() {
		took := time.Since(began)
		h.Metrics.StallTime.Add(int64(took))
		h.Config.Logger.Debug("freshet: a write stalled", "for", cause, "took", took)
	}
}

// A Histogram counts durations in buckets whose bounds double from 16 µs.
type Histogram struct {
	Counts [22]atomic.Int64 // the last has no bound
	Sum    atomic.Int64
}

const firstBound = 16 * time.Microsecond

// Bound returns the longest duration that bucket i counts.
func Bound(i int) time.Duration { return firstBound << i }

func (h *Histogram) observe(d time.Duration) {
	h.Counts[min(bits.Len64(uint64(max(d-1, 0)/firstBound)), len(h.Counts)-1)].Add(1)
	h.Sum.Add(int64(d))
}

// Searches adds up what the vector searches of a handle did.
type Searches struct {
	Vectors, Partitions, Graph, Codes, Exact, Estimated, Scored atomic.Int64
}

// Add counts a search for some vectors.
func (s *Searches) Add(vectors int, u search.Usage) {
	add := func(total *atomic.Int64, n int) {
		if n > 0 {
			total.Add(int64(n))
		}
	}
	add(&s.Vectors, vectors)
	add(&s.Partitions, u.Partitions)
	add(&s.Graph, u.Graph)
	add(&s.Codes, u.Codes)
	add(&s.Exact, u.Exact)
	add(&s.Estimated, u.Estimated)
	add(&s.Scored, u.Scored)
}
