// Package gate has what goroutines here share things by: locks and a broadcast whose
// waiters honour a context, a count of users, and the pacing of long loops.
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
	if l.TryLock() {
		return nil
	}
	select {
	case l.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// TryLock takes the lock if it is open.
func (l *Lock) TryLock() bool {
	l.once.Do(func() { l.held = make(chan struct{}, 1) })
	select {
	case l.held <- struct{}{}:
		return true
	default:
		return false
	}
}

// Unlock opens the lock.
func (l *Lock) Unlock() { <-l.held }

// A Latch is a Lock for short, contended work. It goes to whoever is running, not
// to whoever has waited longest: handing it to a goroutine that has yet to be
// scheduled would make every later caller park too. The zero Latch is open.
type Latch struct {
	held    atomic.Bool
	waiters atomic.Int32
	once    sync.Once
	opened  chan struct{}
}

// Lock waits for the latch, or returns the context's error.
func (l *Latch) Lock(ctx context.Context) error {
	const spins = 4000 // a few microseconds
	for range spins {
		if !l.held.Load() && l.held.CompareAndSwap(false, true) {
			return nil
		}
	}
	l.once.Do(func() { l.opened = make(chan struct{}, 1) })
	l.waiters.Add(1)
	defer l.waiters.Add(-1)
	for !l.held.CompareAndSwap(false, true) {
		select {
		case <-l.opened:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Unlock opens the latch.
func (l *Latch) Unlock() {
	if l.held.Store(false); l.waiters.Load() > 0 {
		select {
		case l.opened <- struct{}{}:
		default:
		}
	}
}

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
