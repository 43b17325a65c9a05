package engine

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine/draft"
	"github.com/freshet-db/freshet/internal/engine/settle"
)

const (
	// firstPause is how long a brake holds writers at first: about what a small flush takes on a disk.
	firstPause = 10 * time.Millisecond
	// After an attempt that took less than briefly, the next holds every writer from its start, which saves it a flush.
	briefly = 40 * time.Millisecond
)

// A brake slows writers down, so that work which needs the tables to stand still can catch up
// with them. Unlike a lock, it lets them all pass at the end of each period, however slow the work is.
type brake struct {
	tables   []uint64    // whose writers it holds, in order
	all      atomic.Bool // it holds the others too
	began    time.Time
	period   time.Duration
	released chan struct{}

	mu   sync.Mutex // guards over, and so that held gains no writer once it is waited for
	over bool
	held sync.WaitGroup
}

// holds reports whether a write must wait. If so, the caller tells held once it has had its turn.
func (b *brake) holds(w *write) bool {
	applies := b.all.Load() || slices.ContainsFunc(w.Steps, func(s settle.Step) bool {
		_, ok := slices.BinarySearch(b.tables, s.Table.ID)
		return ok
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	if applies = applies && !b.over; applies {
		b.held.Add(1)
	}
	return applies
}

func (b *brake) wait(ctx context.Context) {
	select {
	case <-time.After(b.period - time.Since(b.began)%b.period):
	case <-b.released:
	case <-ctx.Done():
	}
}

// setBrake replaces the brake, which may be nil, and returns when the writers that the last one held have had their turn.
func (q *Sequencer) setBrake(next *brake) {
	if b := q.brake.Swap(next); b != nil {
		b.mu.Lock()
		b.over = true
		b.mu.Unlock()
		close(b.released)
		b.held.Wait()
	}
}

// A setback is a draft.ErrBehind after which an attempt will take about this long.
type setback time.Duration

func (setback) Error() string { return draft.ErrBehind.Error() }
func (setback) Unwrap() error { return draft.ErrBehind }

// quietly runs commit under the sequencer's lock, at a moment when every write is flushed. No flush
// happens under that lock: it tries again until it meets such a moment, and brakes harder
// whenever an attempt outlasts the period and is not much shorter than the last.
//
// Each attempt starts with catchUp, if that is not nil, while only the writers of some tables are
// held. Either function may return draft.ErrBehind for another attempt.
func (w *Writer) quietly(ctx context.Context, tables []uint64, catchUp, commit func(context.Context) error) error {
	if err := w.quieting.Lock(ctx); err != nil {
		return err
	}
	defer w.quieting.Unlock()
	q := w.Sequencer
	defer w.wake(compacting)
	defer q.setBrake(nil)
	attempt := func(b *brake) error {
		if catchUp != nil {
			if err := catchUp(ctx); err != nil {
				return err
			}
		}
		b.all.Store(true)
		if err := w.flushFirst(ctx); err != nil {
			return err
		}
		return q.exclusively(ctx, func(ctx context.Context) error {
			if q.logBytes > 0 || len(q.frozen.list()) > 0 {
				return draft.ErrBehind
			}
			defer q.occupy()()
			return commit(ctx)
		}, true)
	}
	for period, last := firstPause, time.Duration(math.MaxInt64); ; {
		b := &brake{tables: tables, began: time.Now(), period: period, released: make(chan struct{})}
		b.all.Store(last < briefly)
		q.setBrake(b)
		err := attempt(b)
		if !errors.Is(err, draft.ErrBehind) {
			return err
		}
		if ahead, ok := errors.AsType[setback](err); ok {
			period = max(period, 2*time.Duration(ahead))
		}
		took := time.Since(b.began)
		if took > period && took >= last/2 {
			period += period / 4
		}
		last = took
	}
}

// flushFirst flushes for the sake of other work, whose outcome is known if that fails.
func (w *Writer) flushFirst(ctx context.Context) error {
	return errs.Without(w.Flusher.Flush(ctx), errs.ErrUnknownOutcome)
}
