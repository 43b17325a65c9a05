package gate

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
)

func TestLockExcludes(t *testing.T) {
	var lock Lock
	var group sync.WaitGroup
	count := 0
	for range 8 {
		group.Go(func() {
			for range 1000 {
				if lock.Lock(t.Context()) == nil {
					count++
					lock.Unlock()
				}
			}
		})
	}
	if group.Wait(); count != 8000 {
		t.Errorf("counted %d", count)
	}
}

func TestWaiterGivesUpAndHoldsNothing(t *testing.T) {
	var lock Lock
	ctx, cancel := context.WithCancel(t.Context())
	if err := lock.Lock(ctx); err != nil {
		t.Fatal(err)
	}
	go cancel()
	if err := lock.Lock(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	lock.Unlock()
	if err := lock.Lock(ctx); err != nil {
		t.Errorf("an open lock gives %v", err)
	}
}

// A lost wake-up shows as a deadlock.
func TestEventWakesEveryWaiter(t *testing.T) {
	const rounds = 2000
	var event Event
	var state atomic.Int64
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for next := event.Next(); state.Load() < rounds; next = event.Next() {
				<-next
			}
		})
	}
	for range rounds {
		state.Add(1)
		event.Fire()
	}
	group.Wait()
	event.Fire()
	select {
	case <-event.Next():
		t.Error("an earlier Fire woke a later waiter")
	default:
	}
}

func TestLatchExcludesAndHonoursContexts(t *testing.T) {
	var latch Latch
	var workers sync.WaitGroup
	total := 0
	for range 8 {
		workers.Go(func() {
			for range 200 {
				_ = latch.Lock(context.Background())
				before := total
				Yield()
				total = before + 1
				latch.Unlock()
			}
		})
	}
	if workers.Wait(); total != 1600 {
		t.Fatalf("counted %d, want 1600", total)
	}
	ctx, cancel := context.WithCancel(t.Context())
	_ = latch.Lock(ctx)
	if cancel(); latch.Lock(ctx) == nil {
		t.Fatal("a held latch was taken")
	}
}
