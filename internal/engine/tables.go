package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// EnsureTable returns a table that serves spec, which it creates if need be.
func (e *Engine) EnsureTable(ctx context.Context, name string, spec schema.Spec) (ref TableRef, err error) {
	def, err := schema.New(name, spec)
	if err != nil {
		return ref, err
	}
	find := func() error {
		s := e.state.Load()
		if s == nil {
			return errClosed
		}
		at, err := s.Named(name)
		if err != nil {
			return err
		}
		ref = TableRef{s.Tables[at].ID, name}
		return s.Tables[at].Def.Accepts(spec)
	}
	if err := find(); !errors.Is(err, errs.ErrNotFound) {
		return ref, err
	}
	err = e.exclusively(ctx, func(ctx context.Context) error {
		if err := find(); !errors.Is(err, errs.ErrNotFound) {
			return err
		}
		ref = TableRef{manifest.NewNumber(), name}
		return e.define(ctx, nil, func(c *manifest.Content) error {
			c.Tables = append(c.Tables, &manifest.Table{ID: ref.ID, Origin: ref.ID, Def: def})
			return c.Admit(def, def)
		})
	}, false)
	return ref, err
}

// Alter changes the definition of a table.
func (e *Engine) Alter(ctx context.Context, ref TableRef, changes []schema.Change) error {
	return e.redefine(ctx, ref, func(c *manifest.Content) error {
		t := c.Edit(ref.ID)
		def, err := t.Def.Alter(changes...)
		if err != nil {
			return err
		}
		if err := c.Admit(def, t.Def); err != nil {
			return err
		}
		c.Alter(t, def)
		return nil
	})
}

// DropTable removes a table.
func (e *Engine) DropTable(ctx context.Context, ref TableRef) error {
	return e.redefine(ctx, ref, func(c *manifest.Content) error {
		c.Tables = slices.DeleteFunc(c.Tables, func(t *manifest.Table) bool { return t.ID == ref.ID })
		return nil
	})
}

// redefine changes or removes a table with nothing left in the log, so that each
// record past the replay mark is of a definition in the manifest.
func (e *Engine) redefine(ctx context.Context, ref TableRef, change func(*manifest.Content) error) error {
	check := func() error {
		s := e.state.Load()
		if err := e.writable(); err != nil {
			return err
		}
		if _, err := ref.In(s.Layout); err != nil {
			return err
		}
		return change(&s.Manifest.Clone().Content)
	}
	if err := check(); err != nil {
		return err
	}
	if err := e.Flush(ctx); err != nil { // most of it, while writers go on
		return errs.Without(err, errs.ErrUnknownOutcome)
	}
	return e.exclusively(ctx, func(ctx context.Context) error {
		if err := errors.Join(check(), e.flushAll(ctx)); err != nil {
			return err
		}
		return e.define(ctx, nil, change)
	}, false)
}

// flushAll empties the memtables. The caller holds the sequencer.
func (e *Engine) flushAll(ctx context.Context) error {
	e.freeze()
	return errs.Without(e.flushFrozen(ctx), errs.ErrUnknownOutcome)
}

// define commits a change to the set of tables or their definitions. A batch, if
// given, takes effect with it, and then nothing may be unflushed. The caller
// holds the sequencer.
func (e *Engine) define(ctx context.Context, batch *record.Batch, change func(*manifest.Content) error) error {
	seq := &e.sequencer
	if err := e.drain(ctx, seq.tip, seq.ticket); err != nil {
		return errs.Without(err, errs.ErrUnknownOutcome)
	}
	j := e.begin()
	defer j.end(ctx)
	return e.commit(ctx, j, func(_ *snapshot.State, ed *edit) (err error) {
		var data []byte
		if batch != nil {
			data = batch.Append(nil)
			if ed.Tail, err = manifest.WriteTail(ctx, e.store, j.name(manifest.ExtTail), [][]byte{data}); err != nil {
				return err
			}
		}
		ed.progress = func(from, to *snapshot.Layout) *snapshot.Progress {
			if seq.tip = to.Carry(from, seq.tip); batch != nil {
				var size int
				seq.tip, size = to.Apply(seq.tip, batch)
				e.account(size, len(data))
			}
			return seq.tip
		}
		return change(&ed.Content)
	})
}
