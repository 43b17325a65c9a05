// Package gate has a lock and a broadcast whose waiters honour a context.
package gate

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Lock is a mutex that may be held across I/O. The zero Lock is open.
type Lock struct {
	once sync.Once
	held chan struct{}
}

// Lock waits for the lock, or returns the context's error.
func (l *Lock) Lock(ctx context.Context) error {
	l.once.Do(func() { l.held = make(chan struct{}, 1) })
	select {
	case l.held <- struct{}{}:
		return nil
	default:
	}
	select {
	case l.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Unlock opens the lock.
func (l *Lock) Unlock() { <-l.held }

// An Event wakes whoever waits for it, and costs one load when nobody does.
type Event struct{ next atomic.Pointer[chan struct{}] }

// Next returns a channel that the next Fire closes. Take it before checking the
// condition to wait for.
func (e *Event) Next() <-chan struct{} {
	for {
		if c := e.next.Load(); c != nil {
			return *c
		}
		c := make(chan struct{})
		e.next.CompareAndSwap(nil, &c)
	}
}

// Fire wakes the waiters.
func (e *Event) Fire() {
	if e.next.Load() == nil {
		return
	}
	if c := e.next.Swap(nil); c != nil {
		close(*c)
	}
}
