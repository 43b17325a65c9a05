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
	GetLatency, ScanLatency                   Histogram
	SearchLatency, TextLatency                Histogram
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

// A Histogram counts durations in buckets whose bounds double: from 16 µs, or if it is fine from 1 µs.
type Histogram struct {
	Counts [22]atomic.Int64 // the last has no bound
	Sum    atomic.Int64
	fine   bool
}

// Bound returns the longest duration that bucket i counts.
func (h *Histogram) Bound(i int) time.Duration {
	if !h.fine {
		i += 4
	}
	return time.Microsecond << i
}

func (h *Histogram) observe(d time.Duration) {
	bucket := bits.Len64(uint64(max(d-1, 0) / time.Microsecond))
	if !h.fine {
		bucket = max(bucket-4, 0)
	}
	h.Counts[min(bucket, len(h.Counts)-1)].Add(1)
	h.Sum.Add(int64(d))
}

// A Timer is work whose duration a histogram will count.
type Timer struct {
	h     *Histogram
	began time.Duration
}

// epoch lets a Timer read only the monotonic clock, where time.Now reads two. That shows in a get.
var epoch = time.Now()

// Start starts a timer.
func (h *Histogram) Start() Timer { return Timer{h, time.Since(epoch)} }

// Stop counts the time since Start.
func (t Timer) Stop() { t.h.observe(time.Since(epoch) - t.began) }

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
