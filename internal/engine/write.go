package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
)

// maxRehearsals is how often flushes may overtake a write's rehearsal before it counts as large.
const maxRehearsals = 3

// A write is a batch on its way. Its memory is reused.
type write struct {
	settle.Batch
	independent bool // no step depends on stored rows, so their changes are complete
	large       bool // it cannot go through the log: its own rows are too many, or it defines a table
	// defined has the definitions that the write changes. Those of earlier are changed before it.
	defined, earlier settle.Pending
	changes          []record.Change
	record           []byte
	began            time.Time
}

var writes = sync.Pool{New: func() any { return new(write) }}

func (w *write) recycle() {
	if w.large || cap(w.record) > 4<<20 {
		return
	}
	for i := range w.Steps {
		w.Steps[i] = settle.Step{Change: record.Change{Keys: w.Steps[i].Change.Keys}}
	}
	clear(w.changes)
	w.Batch = settle.Batch{Steps: w.Steps}
	writes.Put(w)
}

// Write applies operations and moves offsets, all or nothing.
func (w *Writer) Write(ctx context.Context, ops []settle.Op, advances []Advance) (settle.Result, error) {
	if len(advances) > 0 && slices.ContainsFunc(ops, func(op settle.Op) bool { return op.Kind == settle.Define }) {
		// If it has been written before, its changes no longer fit.
		if result, err := w.checkOffsets(ctx, advances); result.Duplicate || err != nil {
			return result, err
		}
	}
	batch, err := w.prepare(ctx, ops, advances, nil)
	if err != nil {
		return settle.Result{}, err
	}
	batch.encode()
	if err := w.Flusher.waitForMemory(ctx); err != nil {
		return settle.Result{}, err
	}
	for rehearsals := 0; ; rehearsals++ {
		result, err := w.Sequencer.write(ctx, batch, advances)
		if errors.Is(err, settle.ErrStale) && rehearsals < maxRehearsals {
			if err = w.rehearse(ctx, batch); err == nil {
				continue
			}
		}
		switch {
		case !errors.Is(err, settle.ErrStale) && !errors.Is(err, settle.ErrLarge):
			return result, err
		case w.canDraft():
			return w.writeLarge(ctx, batch, advances)
		default:
			batch.Patient = true
		}
	}
}

// checkOffsets answers for a write with some advances if it is a duplicate, or does not follow on.
func (w *Writer) checkOffsets(ctx context.Context, advances []Advance) (settle.Result, error) {
	if err := checkAdvances(advances); err != nil {
		return settle.Result{}, err
	}
	result, err := w.Sequencer.write(ctx, &write{large: true, began: time.Now()}, advances)
	if errors.Is(err, settle.ErrLarge) {
		err = nil
	}
	return result, err
}

// prepare returns a write that is valid for the tables as they are, after some earlier changes to them.
func (w *Writer) prepare(ctx context.Context, ops []settle.Op, advances []Advance, earlier settle.Pending) (*write, error) {
	began := time.Now()
	if err := cmp.Or(ctx.Err(), checkAdvances(advances)); err != nil {
		return nil, err
	}
	s := w.Peek()
	if s == closed {
		return nil, errClosed
	}
	batch := writes.Get().(*write)
	batch.earlier = earlier
	batch.Steps, batch.began = slices.Grow(batch.Steps[:0], len(ops))[:len(ops)], began
	for i, op := range ops {
		batch.Steps[i].Op = op
	}
	return batch, batch.prepare(s.Layout, w.Config.Now)
}

// rehearse does the slow reads of a write, before its turn.
func (w *Writer) rehearse(ctx context.Context, batch *write) error {
	return w.do(ctx, func(ctx context.Context) error {
		s, err := w.Acquire()
		if err != nil {
			return err
		}
		defer s.Release()
		if err := batch.refit(s.Layout, w.Config.Now); err != nil {
			return err
		}
		return batch.Rehearse(ctx, s, w.Config.Now())
	})
}

// prepare validates the steps.
func (w *write) prepare(l *snapshot.Layout, now func() time.Time) error {
	w.independent, w.defined = true, w.earlier
	size, keys, defines := 0, 0, false
	for i := range w.Steps {
		step := &w.Steps[i]
		if step.Kind == settle.Define {
			if !defines {
				w.defined, w.independent, defines = settle.Pending{}, false, true
				maps.Copy(w.defined, w.earlier)
			}
			if err := cmp.Or(l.Manifest.Require(manifest.Format2, "a change of tables in a batch"), w.defined.Define(l, step.Op)); err != nil {
				return err
			}
			continue
		}
		def, err := w.defined.Def(l, step.Table)
		if err == nil && step.Kind == settle.Replace && def.OrderBy >= 0 {
			err = l.Manifest.Require(manifest.Format2, "replacing a group in a table with an ordering column")
		}
		if err != nil {
			return err
		}
		if err := step.Prepare(def, l.Manifest.Hasher, now); err != nil {
			return err
		}
		w.independent, keys, size = w.independent && step.Independent(), keys+step.Change.Keys.Len(), size+step.Size()
		if size > limits.BatchBytes {
			return settle.TooLarge(size)
		}
	}
	const bytesPerKey = 48 // in a memtable, besides its row
	w.large = defines || size+keys*bytesPerKey > l.Sizes().LargeBytes && l.Manifest.Format >= manifest.Format2
	return nil
}

// encode makes the changes and the record of a write that needs no lock for them.
func (w *write) encode() {
	w.changes, w.record = w.changes[:0], w.record[:0]
	for i := 0; i < len(w.Steps) && w.independent && !w.large; i++ {
		w.changes, w.record = append(w.changes, w.Steps[i].Change), w.Steps[i].Change.Append(w.record)
	}
}

// refit prepares the write again if one of its tables has changed since.
func (w *write) refit(l *snapshot.Layout, now func() time.Time) error {
	for i := 0; i < len(w.Steps) && !w.large; i++ { // a draft checks for itself
		if at, ok := l.Index(w.Steps[i].Table.ID); !ok || l.Tables[at].Def != w.Steps[i].Change.Def {
			if err := w.prepare(l, now); err != nil {
				return err
			}
			w.encode()
			break
		}
	}
	return nil
}
