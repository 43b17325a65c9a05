package engine

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Metrics counts what a handle has done. freshet.Stats documents the fields.
type Metrics struct {
	WriteLatency, SyncLatency                 Histogram
	Stalls, StallTime                         atomic.Int64
	Flushes, Compactions, Failures            atomic.Int64
	BytesLogged, BytesFlushed, BytesCompacted atomic.Int64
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
