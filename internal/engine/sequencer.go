package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/wal"
)

// The Sequencer gives writes their order, which is that of the log and of the memtables.
// A write is in both before it is durable, so that the next can build on it, and is
// published to readers after.
type Sequencer struct {
	*handle
	committer *committer
	log       *wal.Log
	frozen    backlog
	// lastIndexed is the Seq of the last write to a table with an index, so that other
	// writes wake no indexer.
	lastIndexed atomic.Uint64

	brake    atomic.Pointer[brake]
	occupied atomic.Bool // whoever has the lock does I/O
	cramped  atomic.Bool // a large change needs half the room of the memtables

	lock   gate.Latch         // guards what follows
	tip    *snapshot.Progress // with the writes that are not durable yet
	ticket wal.Ticket         // of the last of them

	spliced uint64 // the number of a large change that no record follows yet, or zero

	// Since the last freeze:
	memBytes, logBytes int64
	since              time.Time // of the first write
}

// failure returns why no more can be written until the database is reopened, or nil.
func (q *Sequencer) failure() error {
	if err := q.committer.failure.Load(); err != nil {
		return *err
	}
	return q.log.Err()
}

// writable returns nil if the handle can take a write.
func (q *Sequencer) writable() error { return cmp.Or(q.allowed(ReadWrite), q.failure()) }

// write takes a prepared write through its turn, the log and publication.
func (q *Sequencer) write(ctx context.Context, w *write, advances []Advance) (settle.Result, error) {
	if err := q.enter(ctx, w); err != nil {
		return settle.Result{}, err
	}
	result, err := q.sequence(ctx, w, advances)
	tip, ticket := q.tip, q.ticket
	q.lock.Unlock()
	if err != nil && !errors.Is(err, errs.ErrConflict) {
		return settle.Result{}, err
	}

	// Even a write that changed nothing waits: its answer rests on those before it.
	if q.Config.SyncInterval == 0 {
		if err := q.await(ctx, ticket); err != nil {
			return settle.Result{}, err
		}
	} else {
		w.record = nil // the log keeps the buffer until its sync, so it is not reused
	}
	q.publish(tip)
	q.Metrics.WriteLatency.observe(time.Since(w.began))
	w.recycle()
	return result, err
}

// enter takes the lock for a write. A wait for anything but other writes is a stall.
func (q *Sequencer) enter(ctx context.Context, w *write) error {
	if b := q.brake.Load(); b != nil && b.holds(w) {
		defer b.held.Done()
		defer q.stall("a large change, or one of a table's definition")()
		b.wait(ctx)
	} else if q.occupied.Load() {
		defer q.stall("a commit")()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return q.lock.Lock(ctx)
}

// occupy marks slow work under the lock, until done is called.
func (q *Sequencer) occupy() (done func()) {
	q.occupied.Store(true)
	return func() { q.occupied.Store(false) }
}

// sequence checks a write's offsets, settles what depends on stored rows, and appends the
// outcome. The caller holds the lock.
func (q *Sequencer) sequence(ctx context.Context, w *write, advances []Advance) (result settle.Result, err error) {
	if err := q.writable(); err != nil {
		return result, err
	}
	s := q.Peek() // memtables need no reference, but files do
	if err := w.refit(s.Layout, q.Config.Now); err != nil {
		return result, err
	}
	batch := record.Batch{Changes: w.changes}
	batch.Offsets, result.Duplicate, err = advance(q.tip.Offsets, advances)
	if err != nil || result.Duplicate {
		return result, cmp.Or(q.append(s.Layout, &record.Batch{}, nil), err)
	}
	switch {
	case w.large:
		return result, settle.ErrLarge
	case w.independent:
		w.record = (&record.Batch{Offsets: batch.Offsets}).Append(w.record)
	default:
		if s, err = q.Acquire(); err != nil {
			return result, err
		}
		defer s.Release()
		if w.Patient {
			defer q.occupy()()
		}
		batch.Changes, result, err = w.Settle(ctx, &snapshot.State{Layout: s.Layout, Progress: q.tip}, q.Config.Now())
		if errors.Is(err, errs.ErrConflict) {
			return result, cmp.Or(q.append(s.Layout, &record.Batch{}, nil), err)
		} else if err != nil {
			return result, err
		}
		w.record = batch.Append(w.record[:0])
	}
	return result, q.append(s.Layout, &batch, w.record)
}

// append queues a record in the log and applies its batch, which readers see only
// when it is published. The caller holds the lock.
func (q *Sequencer) append(l *snapshot.Layout, batch *record.Batch, data []byte) error {
	if len(data) == 0 {
		if q.local {
			return nil
		}
		// The answer "nothing to do" is true only if no other writer has taken over
		// and changed the data. Only winning a slot in the log proves that.
		//mutant:empty-write-takes-no-slot
		data = record.Nothing()
	}
	if q.spliced > 0 {
		data = record.AppendAfter(data, q.spliced)
	}
	if len(data) > wal.MaxRecord {
		return errs.Invalid("the write would log %d bytes, over the limit of %d; split it", len(data), wal.MaxRecord)
	}
	ticket, err := q.log.Append(data)
	if err != nil {
		return err
	}
	if len(data) >= q.Config.Sizes.OverlapBytes && q.Config.SyncInterval == 0 {
		q.log.Begin(ticket)
	}
	tip, size := l.Apply(q.tip, batch)
	q.tip, q.ticket, q.spliced = tip, ticket, 0
	q.account(size, len(data))
	q.Metrics.BytesLogged.Add(int64(len(data)))
	if q.full() {
		q.freeze()
	}
	for i := range batch.Changes {
		if at, _ := l.Index(batch.Changes[i].Table); slices.ContainsFunc(l.Tables[at].Recipes, l.Tables[at].KeptUp) {
			q.lastIndexed.Store(tip.Seq)
		}
	}
	return nil
}

// account notes a record that has reached the memtables.
func (q *Sequencer) account(memBytes, logBytes int) {
	if q.logBytes == 0 {
		q.since = q.Config.Now()
	}
	const framing = 32
	q.memBytes, q.logBytes = q.memBytes+int64(memBytes), q.logBytes+int64(logBytes)+framing
	q.Budget.Memtables.Add(int64(memBytes))
}

// Sync makes every write before the call durable.
func (q *Sequencer) Sync(ctx context.Context) error {
	return q.exclusively(ctx, func(context.Context) error { return nil }, true)
}

// exclusively runs work while no write is sequenced. With sync, it then waits
// for the writes so far.
func (q *Sequencer) exclusively(ctx context.Context, work func(context.Context) error, sync bool) error {
	return q.do(ctx, func(ctx context.Context) error {
		if err := q.lock.Lock(ctx); err != nil {
			return err
		}
		err := q.writable()
		if err == nil {
			err = guarded(ctx, work)
		}
		tip, ticket := q.tip, q.ticket
		q.lock.Unlock()
		if err != nil || !sync {
			return err
		}
		return q.drain(ctx, tip, ticket)
	})
}

// await waits until a ticket is durable. The first to learn that the log has ended reports it.
func (q *Sequencer) await(ctx context.Context, ticket wal.Ticket) error {
	err := q.log.Sync(ctx, ticket)
	if err == nil {
		return nil
	}
	if cause := q.log.Err(); errors.Is(cause, errs.ErrFailed) || errors.Is(cause, errs.ErrFenced) {
		q.committer.report(cause)
	}
	return err
}

// drain waits for a ticket, and publishes the progress that goes with it.
func (q *Sequencer) drain(ctx context.Context, p *snapshot.Progress, ticket wal.Ticket) error {
	if err := q.await(ctx, ticket); err != nil {
		return err
	}
	q.publish(p)
	return nil
}

// publish shows readers the writes up to p.
func (q *Sequencer) publish(p *snapshot.Progress) {
	before := q.Peek()
	if before.Seq >= p.Seq {
		return
	}
	q.update(func(s *snapshot.State) *snapshot.State {
		if s.Seq >= p.Seq {
			return s
		}
		return &snapshot.State{Layout: s.Layout, Progress: p}
	})
	if q.lastIndexed.Load() > before.Seq { // only now can they see its rows
		q.wake(indexing, coding)
	}
}

// syncLog makes every write so far durable. Unlike Sync, it works while the handle closes.
func (q *Sequencer) syncLog(ctx context.Context) error {
	if err := q.lock.Lock(ctx); err != nil {
		return err
	}
	ticket := q.ticket
	q.lock.Unlock()
	return errs.Without(q.await(ctx, ticket), errs.ErrUnknownOutcome)
}
