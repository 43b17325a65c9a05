package wal

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

const latency = 17 * time.Millisecond

func slow(shared store.Store, d time.Duration) *fault.Store {
	st := fault.NewStore(shared, 1)
	st.SetLatency(d)
	return st
}

func TestStalledWriterIsFenced(t *testing.T) {
	st := store.NewMemory()
	a, _ := open(t, st, Options{Epoch: 1})
	write(t, a, "1")
	b, got := open(t, st, Options{Epoch: 2})
	wantRecords(t, got, "1")
	write(t, b, "2")
	mark := cut(t, b)
	must(t, Trim(bg, st, dir, mark))

	wantKinds(t, tryWrite(a, "3"), errs.ErrFenced)
	wantKinds(t, tryWrite(a, "4"), errs.ErrFenced)
	write(t, b, "5")
	wantRecords(t, read(t, NewReader(st, dir, mark)), "5")

	// An opener that stalled neither takes collection for damage nor disturbs b.
	for _, from := range []Position{0, mark} {
		_, _, err := tryOpen(st, Options{Epoch: 1, From: from})
		wantKinds(t, err, errs.ErrFenced)
	}
	write(t, b, "6")
}

func TestRivalOpeners(t *testing.T) {
	shared := store.NewMemory()
	st := fault.NewStore(shared, 1)
	hold := st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Create})
	done := make(chan error)
	go func() { _, _, err := tryOpen(st, Options{Epoch: 1}); done <- err }()
	<-hold.Reached()
	b, _ := open(t, shared, Options{Epoch: 2})
	hold.Release()
	wantKinds(t, <-done, errs.ErrFenced)
	write(t, b, "still the writer")
}

// takeOver opens a log on st while a writer five times as fast is busy on it.
// It returns what that writer had acknowledged when it stopped.
func takeOver(t *testing.T, shared store.Store, st *fault.Store) (acked []string, l *Log, got []string, err error) {
	old, _ := open(t, slow(shared, latency/5), Options{Epoch: 1})
	ctx, stop := context.WithCancel(bg)
	defer stop()
	var wg sync.WaitGroup
	wg.Go(func() {
		for i := 0; ctx.Err() == nil && tryWrite(old, numbered(i, 0)) == nil; i++ {
			acked = append(acked, numbered(i, 0))
		}
	})
	time.Sleep(latency)
	if l, got, err = tryOpen(st, Options{Epoch: 2}); err != nil {
		stop()
	}
	wg.Wait()
	if err == nil {
		wantKinds(t, old.Err(), errs.ErrFenced)
	}
	return acked, l, got, err
}

func TestTakeoverFromABusyWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := store.NewMemory()
		st := slow(shared, latency)
		acked, l, got, err := takeOver(t, shared, st)
		must(t, err)
		wantRecords(t, got, acked...)
		if st.Stats().RoundTrips > 20 {
			t.Errorf("the takeover took %v", st.Stats())
		}
		write(t, l, "new")
		wantRecords(t, read(t, NewReader(shared, dir, 0)), append(acked, "new")...)
	})
}

func TestCrashDuringTakeover(t *testing.T) {
	for n, crashed := 1, true; crashed; n++ {
		synctest.Test(t, func(t *testing.T) {
			shared := store.NewMemory()
			st := slow(shared, latency)
			st.Inject(fault.Fault{Effect: fault.Crash, Ops: fault.Create, Nth: n})
			st.Inject(fault.Fault{Ops: fault.Create, Times: -1, Rate: 0.2})
			acked, _, _, err := takeOver(t, shared, st)
			crashed = err != nil

			reader := NewReader(shared, dir, 0)
			wantRecords(t, read(t, reader), acked...)
			l, got := open(t, shared, Options{Epoch: 3})
			wantRecords(t, got, acked...)
			write(t, l, "new")
			wantRecords(t, read(t, reader), "new")
		})
	}
}

func TestHoleBelowAFence(t *testing.T) {
	st := store.NewMemory()
	old, _ := open(t, st, Options{Epoch: 1})
	write(t, old, "1")

	// A new writer died with only the last of slots 2 to 5 claimed.
	fence := header{kind: kindFence, pos: 5, epoch: 2, extent: 2}
	must(t, st.Create(bg, fileName(dir, 5, extSlot), fence.encode()))
	write(t, old, "2")
	wantRecords(t, read(t, NewReader(st, dir, 0)), "1", "2")
	_, got := open(t, st, Options{Epoch: 3})
	wantRecords(t, got, "1", "2")
	wantKinds(t, tryWrite(old, "3"), errs.ErrFenced)

	// The last fence saw this slot, so it is lost.
	must(t, st.Delete(bg, fileName(dir, 1, extSlot)))
	_, _, err := tryOpen(st, Options{Epoch: 4})
	wantKinds(t, err, errs.ErrCorrupt)
}

func TestLostRequestsAndReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := store.NewMemory()
		var want []string
		for epoch := range uint64(20) {
			st := fault.NewStore(shared, epoch)
			st.Inject(fault.Fault{Ops: fault.Create | fault.ReadAt, Times: -1, Rate: 0.15})
			st.Inject(fault.Fault{Ops: fault.Create, After: true, Times: -1, Rate: 0.3})
			// A proxy that sends a request twice.
			st.Inject(fault.Fault{Ops: fault.Create, After: true, Times: -1, Rate: 0.1, Err: store.ErrExist})
			l, got := open(t, st, Options{Epoch: epoch})
			wantRecords(t, got, want...)
			for range 10 {
				want = append(want, numbered(len(want), 0))
				write(t, l, want[len(want)-1])
			}
		}
	})
}

func TestLostReplyThenTakeover(t *testing.T) {
	shared := store.NewMemory()
	st := fault.NewStore(shared, 1)
	a, _ := open(t, st, Options{Epoch: 1})
	st.Inject(fault.Fault{Ops: fault.Create, After: true})
	hold := st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.ReadAt})
	done := make(chan error)
	go func() { done <- tryWrite(a, "landed") }()
	<-hold.Reached()

	b, got := open(t, shared, Options{Epoch: 2})
	wantRecords(t, got, "landed")
	mark := cut(t, b)
	must(t, Trim(bg, shared, dir, mark))
	hold.Release()
	must(t, <-done)
	wantKinds(t, tryWrite(a, "too late"), errs.ErrFenced)
	wantRecords(t, read(t, NewReader(shared, dir, mark)))
}

// The second attempt finds the slot taken, and nothing says by whom.
func TestLostReplyThenNoReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := store.NewMemory()
		st := fault.NewStore(shared, 1)
		a, _ := open(t, st, Options{Epoch: 1})
		st.Inject(fault.Fault{Ops: fault.Create, After: true})
		st.Inject(fault.Fault{Ops: fault.ReadAt, Times: -1})
		wantKinds(t, tryWrite(a, "landed"), errs.ErrUnknownOutcome, errs.ErrFailed)
		_, got := open(t, shared, Options{Epoch: 2})
		wantRecords(t, got, "landed")
	})
}

func TestRequestCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := slow(store.NewMemory(), latency)
		cost := func(what string, roundTrips, requests int) {
			t.Helper()
			if s := st.Stats(); s.RoundTrips > roundTrips || s.Count(fault.Any) > requests {
				t.Fatalf("%s took %v", what, s)
			}
			st.ResetStats()
		}
		l, _ := open(t, st, Options{})
		cost("creating", 2, 2)
		for i := range 30 {
			write(t, l, numbered(i, 0))
		}
		must(t, l.Close())
		cost("30 writes and Close", 30, 30)
		l, _ = open(t, st, Options{Epoch: 1})
		cost("replaying them", 3, 33)

		mark := cut(t, l)
		for epoch := range uint64(100) {
			open(t, st, Options{From: mark, Epoch: 2 + epoch})
			cost("opening when flushed", 3, 2+maxWindow)
		}
		reader := NewReader(st, dir, mark)
		read(t, reader)
		cost("a first read", 2, 1+maxWindow)
		read(t, reader)
		cost("an idle read", 1, 2)
		must(t, Trim(bg, st, dir, mark))
		cost("trimming", 2, 31)
	})
}

func TestGroupCommitOnASlowStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const writers, each = 32, 100
		st := slow(store.NewMemory(), latency)
		l, _ := open(t, st, Options{})
		st.ResetStats()
		var wg sync.WaitGroup
		for range writers {
			wg.Go(func() {
				for i := range each {
					if err := tryWrite(l, numbered(i, 100)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		s := st.Stats()
		if s.Count(fault.Any) != s.RoundTrips || s.RoundTrips > 2*each+1 {
			t.Fatalf("want one request at a time, and two at most for a write; got %v", s)
		}
		t.Logf("%.0f writes/s at %v a request", writers*each/(time.Duration(s.RoundTrips)*latency).Seconds(), latency)
	})
}
