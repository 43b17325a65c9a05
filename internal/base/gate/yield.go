package gate

import (
	"runtime"
	"sync/atomic"
	"time"
)

// crowded is how long a yield takes when more goroutines want to run than there are processors several times over.
const crowded = 30 * time.Millisecond

var (
	started = time.Now()
	// crowdedUntil is a time since started.
	crowdedUntil atomic.Int64
)

// Yield lets other goroutines run. Long work calls it a few thousand times a
// second: a writer that comes back from its fsync needs a processor, and Go takes
// one from a busy goroutine only after ten milliseconds.
//
// In a crowd it does nothing for a while. Queries use their whole turn, so work that gave up each
// of its own would all but stop, and they wait for some of that work.
func Yield() {
	began := time.Since(started)
	if began < time.Duration(crowdedUntil.Load()) {
		return
	}
	runtime.Gosched()
	if now := time.Since(started); now-began > crowded {
		crowdedUntil.Store(int64(now + 4*(now-began)))
	}
}

// Pace is Yield for step i of a loop whose steps take some tens of nanoseconds.
func Pace(i int) {
	if i&4095 == 4095 {
		Yield()
	}
}
