package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// EnsureTable returns a table that serves spec, which it creates if need be.
// With evolve, it also makes the changes that lose nothing.
func (e *Engine) EnsureTable(ctx context.Context, name string, spec schema.Spec, evolve bool) (ref snapshot.TableRef, err error) {
	def, err := schema.New(name, spec)
	if err == nil && evolve {
		err = def.CheckSourceIDs()
	}
	if err != nil {
		return ref, err
	}
	var stored *schema.Table
	find := func() error {
		s := e.Peek()
		at, err := s.Named(name)
		if err != nil {
			return err
		}
		ref = snapshot.TableRef{ID: s.Tables[at].ID, Name: name}
		stored = s.Tables[at].Def
		if err := stored.Accepts(spec); err != nil || !evolve {
			return err
		}
		return stored.PairsByName(def)
	}
	found := find()
	alter := evolve && (errors.Is(found, errs.ErrConflict) || found == nil && !stored.HasSourceIDs(def))
	if !alter && !errors.Is(found, errs.ErrNotFound) {
		return ref, found
	}
	w, err := e.Writer()
	if err != nil && found == nil { // the table serves, and its ids are left to the writer
		return ref, nil
	} else if err != nil {
		return ref, err
	}
	if alter {
		return ref, w.Alter(ctx, ref, []schema.Change{schema.Evolve(spec, false)})
	}
	err = w.Sequencer.exclusively(ctx, func(ctx context.Context) error {
		if err := find(); !errors.Is(err, errs.ErrNotFound) {
			return err
		}
		defer w.Sequencer.occupy()()
		ref = snapshot.TableRef{ID: manifest.NewNumber(), Name: name}
		return w.Sequencer.define(ctx, nil, func(c *manifest.Content) error {
			c.Define(ref.ID, def)
			return c.Admit(def, def)
		})
	}, false)
	return ref, err
}

// Alter changes the definition of a table.
func (w *Writer) Alter(ctx context.Context, ref snapshot.TableRef, changes []schema.Change) error {
	var ops []settle.Op
	err := w.redefine(ctx, ref, func(c *manifest.Content) error {
		def := c.Def(ref.ID)
		next, err := def.Alter(changes...)
		if err != nil {
			return err
		}
		if ops = settle.Redefinition(def, next); len(ops) > 1 {
			return errSteps
		}
		if slices.ContainsFunc(c.Tables, func(t *manifest.Table) bool { return t.ID != ref.ID && t.Def.Name == next.Name }) {
			return errs.New(errs.ErrConflict, "there already is a table %q", next.Name)
		}
		c.Define(ref.ID, next)
		return c.Admit(next, def)
	})
	if errors.Is(err, errSteps) {
		for i := range ops {
			ops[i].Table = ref
		}
		_, err = w.Write(ctx, ops, nil)
	}
	return err
}

var errSteps = errors.New("the change takes a write of several steps")

// DropTable removes a table.
func (w *Writer) DropTable(ctx context.Context, ref snapshot.TableRef) error {
	return w.redefine(ctx, ref, func(c *manifest.Content) error {
		c.Define(ref.ID, nil)
		return nil
	})
}

// redefine changes or removes a table with nothing left in the log, so that each
// record past the replay mark is of a definition in the manifest.
func (w *Writer) redefine(ctx context.Context, ref snapshot.TableRef, change func(*manifest.Content) error) error {
	check := func() error {
		s := w.Peek()
		if err := w.Sequencer.writable(); err != nil {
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
	if err := w.flushFirst(ctx); err != nil { // most of it, while writers go on
		return err
	}
	return w.quietly(ctx, nil, nil, func(ctx context.Context) error {
		if err := check(); err != nil {
			return err
		}
		return w.Sequencer.define(ctx, nil, change)
	})
}

// define commits a change to the set of tables or their definitions. A batch, if
// given, takes effect with it, and then nothing may be unflushed. The caller
// holds the lock.
func (q *Sequencer) define(ctx context.Context, batch *record.Batch, change func(*manifest.Content) error) error {
	if err := q.drain(ctx, q.tip, q.ticket); err != nil {
		return errs.Without(err, errs.ErrUnknownOutcome)
	}
	j := q.committer.begin()
	defer j.end(ctx)
	return q.committer.commit(ctx, j, func(_ *snapshot.State, ed *edit) (err error) {
		var data []byte
		if batch != nil {
			data = batch.Append(nil)
			if ed.Tail, err = manifest.WriteTail(ctx, q.store, j.name(manifest.ExtTail), [][]byte{data}); err != nil {
				return err
			}
		}
		ed.progress = func(from, to *snapshot.Layout) *snapshot.Progress {
			q.tip = to.Carry(from, q.tip)
			if batch != nil {
				var size int
				q.tip, size = to.Apply(q.tip, batch)
				q.account(size, len(data))
			}
			return q.tip
		}
		return change(&ed.Content)
	})
}
