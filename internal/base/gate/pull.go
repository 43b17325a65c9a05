package gate

import "iter"

// Pull is iter.Pull2 for callers on any goroutine, one at a time. That ends the
// process if its callers differ in whether they are locked to a thread, as a cleanup
// may. The sequence runs on a goroutine of its own, only while next or stop waits
// for it, and its panics go to that caller.
func Pull[K, V any](seq iter.Seq2[K, V]) (next func() (K, V, bool), stop func()) {
	type pair struct {
		k K
		v V
	}
	var (
		wanted   = make(chan bool)
		pairs    = make(chan pair)
		panicked any // set before pairs is closed
		ended    bool
	)
	go func() {
		defer close(pairs)
		defer func() { panicked = recover() }()
		if <-wanted {
			seq(func(k K, v V) bool {
				pairs <- pair{k, v}
				return <-wanted
			})
		}
	}()
	ask := func(more bool) (K, V, bool) {
		var p pair
		if !ended {
			wanted <- more
			var ok bool
			p, ok = <-pairs
			if ended = !ok; ended && panicked != nil {
				panic(panicked)
			}
		}
		return p.k, p.v, !ended
	}
	return func() (K, V, bool) { return ask(true) }, func() { ask(false) }
}
