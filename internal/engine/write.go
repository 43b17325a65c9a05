package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/wal"
)

// An OpKind is a kind of operation.
type OpKind uint8

// The kinds. The first three take rows.
const (
	Upsert      = OpKind(schema.Upsert)
	Patch       = OpKind(schema.Patch)
	Delete      = OpKind(schema.Delete)
	DeleteWhere = Delete + 1
	Truncate    = Delete + 2
)

// A TableRef names a table for as long as it is not dropped.
type TableRef struct {
	ID   uint64
	Name string
}

// In returns the number of the table in a layout.
func (t TableRef) In(l *snapshot.Layout) (int, error) {
	if i, ok := l.Index(t.ID); ok {
		return i, nil
	}
	return 0, errs.New(errs.ErrNotFound, "table %q has been dropped", t.Name)
}

// An Op is one operation of a write.
type Op struct {
	Kind  OpKind
	Table TableRef
	Rows  arrow.RecordBatch
	Where string
	Args  []any
}

// A Result says what became of a write. freshet.Result documents the fields.
type Result struct {
	Duplicate              bool
	Late, Missing, Deleted int
}

// The sequencer gives writes their order, which is that of the log and of the
// memtables. Its lock guards its fields.
type sequencer struct {
	gate.Latch
	tip    *snapshot.Progress // with the writes that are not durable yet
	ticket wal.Ticket         // of the last of them

	// Since the last freeze:
	memBytes, logBytes int64
	since              time.Time // of the first write
}

// A write is a batch on its way. Its memory is reused.
type write struct {
	ops     []Op
	changes []record.Change // for each op, as far as it is known before its turn
	settled bool            // that is all of it: no op depends on what is stored
	record  []byte
}

var writes = sync.Pool{New: func() any { return new(write) }}

// Write applies operations and moves offsets, all or nothing.
func (e *Engine) Write(ctx context.Context, ops []Op, advances []Advance) (Result, error) {
	start := time.Now()
	if err := cmp.Or(ctx.Err(), e.allowed(ReadWrite), checkAdvances(advances)); err != nil {
		return Result{}, err
	}
	s := e.state.Load()
	if s == nil {
		return Result{}, errClosed
	}
	w := writes.Get().(*write)
	w.ops = append(w.ops[:0], ops...)
	if err := e.prepare(w, s.Layout); err != nil {
		return Result{}, err
	}
	if err := e.waitForMemory(ctx); err != nil {
		return Result{}, err
	}
	if err := e.sequencer.Lock(ctx); err != nil {
		return Result{}, err
	}
	result, err := e.sequence(ctx, w, advances)
	tip, ticket := e.sequencer.tip, e.sequencer.ticket
	e.sequencer.Unlock()
	if err != nil && !errors.Is(err, errs.ErrConflict) {
		return Result{}, err
	}

	// Even a write that changed nothing waits: its answer rests on those before it.
	if e.Config.SyncInterval == 0 {
		if err := e.log.Sync(ctx, ticket); err != nil {
			return Result{}, err
		}
	} else {
		w.record = nil // the log still has it
	}
	e.publish(tip)
	w.recycle()
	e.Metrics.WriteLatency.observe(time.Since(start))
	return result, err
}

func (w *write) recycle() {
	if cap(w.record) > 4<<20 {
		return
	}
	clear(w.ops)
	for i := range w.changes {
		w.changes[i] = record.Change{Keys: w.changes[i].Keys}
	}
	writes.Put(w)
}

// prepare validates a write, and does all for it that needs no lock.
func (e *Engine) prepare(w *write, l *snapshot.Layout) error {
	if len(w.ops) > cap(w.changes) {
		w.changes = make([]record.Change, len(w.ops))
	}
	w.changes, w.settled, w.record = w.changes[:len(w.ops)], true, w.record[:0]
	size := 0
	for i, op := range w.ops {
		at, err := op.Table.In(l)
		if err != nil {
			return err
		}
		c := &w.changes[i]
		*c = record.Change{Table: op.Table.ID, Def: l.Tables[at].Def, Keys: c.Keys}
		c.Keys.Reset()
		w.settled = w.settled && independent(op.Kind, c.Def)
		if op.Kind > Delete {
			continue
		}
		if c.Cols, err = Bind(c.Def, i, op); err != nil {
			return err
		}
		c.SetKeys(l.Manifest.Hasher, c.Cols)
		if op.Kind == Delete {
			c.SetDeletes(c.Cols, e.Config.Now())
		}
		if op.Kind != Patch {
			size += c.Size()
		}
		if size > limits.BatchBytes {
			return errTooLarge(size)
		}
	}
	if w.settled {
		for i := range w.changes {
			w.record = w.changes[i].Append(w.record)
		}
	}
	return nil
}

// independent reports whether an operation's effect is known without a lookup.
func independent(kind OpKind, def *schema.Table) bool {
	return (kind == Upsert || kind == Delete) && def.OrderBy < 0
}

func errTooLarge(size int) error {
	return errs.Invalid("the batch takes at least %d bytes, over the limit of %d; split it", size, limits.BatchBytes)
}

// Bind validates the rows of operation i of a batch.
func Bind(def *schema.Table, i int, op Op) ([]arrow.ArrayData, error) {
	if op.Rows == nil {
		return nil, errs.Invalid("operation %d on table %q has a nil batch", i, def.Name)
	}
	cols, err := def.Bind(schema.Op(op.Kind), op.Rows)
	if rowErr, ok := errors.AsType[*errs.RowError](err); ok {
		rowErr.Op = i
	}
	return cols, err
}

// Detach returns op with a checked copy of its rows, which owes the caller nothing.
func Detach(def *schema.Table, i int, op Op) (Op, error) {
	cols, err := Bind(def, i, op)
	if err != nil {
		return op, err
	}
	op.Rows = column.Copy(def.Arrow(), cols)
	return op, nil
}

// sequence gives a write its turn. The caller holds the sequencer.
func (e *Engine) sequence(ctx context.Context, w *write, advances []Advance) (result Result, err error) {
	if err := e.writable(); err != nil {
		return result, err
	}
	s := e.state.Load() // memtables need no reference, but files do
	for i, op := range w.ops {
		if at, ok := s.Index(op.Table.ID); !ok || s.Tables[at].Def != w.changes[i].Def {
			if err := e.prepare(w, s.Layout); err != nil { // the table changed meanwhile
				return result, err
			}
			break
		}
	}
	batch := record.Batch{Changes: w.changes}
	if batch.Offsets, result.Duplicate, err = advance(e.sequencer.tip.Offsets, advances); err != nil || result.Duplicate {
		return result, cmp.Or(e.append(s.Layout, &record.Batch{}, nil), err)
	}
	if w.settled {
		w.record = (&record.Batch{Offsets: batch.Offsets}).Append(w.record)
	} else {
		if s, err = e.Acquire(); err != nil {
			return result, err
		}
		defer s.Release()
		settler := settler{state: snapshot.State{Layout: s.Layout, Progress: e.sequencer.tip}, now: e.Config.Now()}
		if err := settler.settle(ctx, w); err != nil {
			return result, err
		}
		batch.Changes, result = settler.changes, settler.result
		w.record = batch.Append(w.record[:0])
	}
	return result, e.append(s.Layout, &batch, w.record)
}

// append queues a record in the log and applies its batch, which readers see only
// when it is published. The caller holds the sequencer.
func (e *Engine) append(l *snapshot.Layout, batch *record.Batch, data []byte) error {
	if len(data) == 0 {
		if e.local {
			return nil
		}
		// That nothing was to be done rests on what is stored. Only a slot in the
		// log proves that no other writer has taken over and changed that.
		//mutant:empty-write-takes-no-slot
		data = record.Nothing()
	}
	if len(data) > wal.MaxRecord {
		return errs.Invalid("the write would log %d bytes, over the limit of %d; split it", len(data), wal.MaxRecord)
	}
	seq := &e.sequencer
	ticket, err := e.log.Append(data)
	if err != nil {
		return err
	}
	if len(data) >= e.Config.Sizes.OverlapBytes && e.Config.SyncInterval == 0 {
		e.log.Begin(ticket)
	}
	tip, size := l.Apply(seq.tip, batch)
	seq.tip, seq.ticket = tip, ticket
	e.account(size, len(data))
	e.Metrics.BytesLogged.Add(int64(len(data)))
	if e.full() {
		e.freeze()
	}
	for i := range batch.Changes {
		if len(batch.Changes[i].Def.Indexes) > 0 {
			e.lastIndexed.Store(tip.Seq)
		}
	}
	return nil
}

// account notes a record that has reached the memtables.
func (e *Engine) account(memBytes, logBytes int) {
	seq := &e.sequencer
	if seq.logBytes == 0 {
		seq.since = e.Config.Now()
	}
	const framing = 32
	seq.memBytes, seq.logBytes = seq.memBytes+int64(memBytes), seq.logBytes+int64(logBytes)+framing
	e.Budget.Memtables.Add(int64(memBytes))
}

// Sync makes every write before the call durable.
func (e *Engine) Sync(ctx context.Context) error {
	return e.exclusively(ctx, func(context.Context) error { return nil }, true)
}

// exclusively runs work while no write is sequenced. With sync, it then waits
// for the writes so far.
func (e *Engine) exclusively(ctx context.Context, work func(context.Context) error, sync bool) error {
	return e.do(ctx, func(ctx context.Context) error {
		if err := e.sequencer.Lock(ctx); err != nil {
			return err
		}
		err := e.writable()
		if err == nil {
			err = guarded(ctx, work)
		}
		tip, ticket := e.sequencer.tip, e.sequencer.ticket
		e.sequencer.Unlock()
		if err != nil || !sync {
			return err
		}
		return e.drain(ctx, tip, ticket)
	})
}

// drain waits for a ticket, and publishes the progress that goes with it.
func (e *Engine) drain(ctx context.Context, p *snapshot.Progress, ticket wal.Ticket) error {
	if err := e.log.Sync(ctx, ticket); err != nil {
		return err
	}
	e.publish(p)
	return nil
}
