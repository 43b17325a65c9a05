package engine

import (
	"cmp"
	"context"
	"errors"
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
	large       bool // its own rows are too many for the log
	changes     []record.Change
	record      []byte
	began       time.Time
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
	batch, err := w.prepare(ctx, ops, advances)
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

// prepare returns a write that is valid for the tables as they are.
func (w *Writer) prepare(ctx context.Context, ops []settle.Op, advances []Advance) (*write, error) {
	began := time.Now()
	if err := cmp.Or(ctx.Err(), checkAdvances(advances)); err != nil {
		return nil, err
	}
	s := w.Peek()
	if s == closed {
		return nil, errClosed
	}
	batch := writes.Get().(*write)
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
	w.independent = true
	size, keys := 0, 0
	for i := range w.Steps {
		step := &w.Steps[i]
		at, err := step.Table.In(l)
		if err != nil {
			return err
		}
		if err := step.Prepare(l.Tables[at], i, now); err != nil {
			return err
		}
		w.independent, keys = w.independent && step.Independent(), keys+step.Change.Keys.Len()
		if step.Kind != settle.Patch {
			size += step.Change.Size()
		}
		if size > limits.BatchBytes {
			return settle.TooLarge(size)
		}
	}
	const bytesPerKey = 48 // in a memtable, besides its row
	w.large = size+keys*bytesPerKey > l.Sizes().LargeBytes && l.Manifest.Format >= manifest.Format2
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
	for i := range w.Steps {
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
