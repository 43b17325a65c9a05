package gate

import "sync/atomic"

// Refs counts the users of something that the last of them frees. The zero Refs has one,
// its maker.
type Refs struct{ others atomic.Int64 }

// Acquire adds a user, unless the last one is gone.
func (r *Refs) Acquire() bool {
	for {
		n := r.others.Load()
		if n < 0 {
			return false
		}
		if r.others.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Drop removes a user, and reports whether that was the last.
func (r *Refs) Drop() bool { return r.others.Add(-1) < 0 }
