package lsmtest

import (
	"cmp"
	"runtime/debug"
)

// An engine that has panicked may hold a lock for ever, so from then on nothing waits for it.

// guard turns a panic into a failure.
func guard(call func() *Failure) (f *Failure) {
	defer func() {
		if p := recover(); p != nil {
			f = broke(ruleNoError, "panic: %v\n%s", p, debug.Stack())
			f.panicked = true
		}
	}()
	return call()
}

// closeAfter closes an engine whose work has come to f, which may be nil.
func closeAfter(f *Failure, closeEngine func() *Failure) *Failure {
	if f != nil && f.panicked {
		go func() { _ = guard(closeEngine) }() // it only frees what it still can
		return nil
	}
	return guard(closeEngine)
}

// together starts some clients at once. It returns when all have ended, or one has panicked.
func together(clients int, client func(id int) *Failure) (first *Failure) {
	start, ended := make(chan struct{}), make(chan *Failure, clients)
	for id := range clients {
		go func() {
			<-start
			ended <- guard(func() *Failure { return client(id) })
		}()
	}
	close(start)
	for range clients {
		f := <-ended
		if f != nil && f.panicked {
			return f
		}
		first = cmp.Or(first, f)
	}
	return first
}
