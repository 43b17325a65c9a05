package engine

import (
	"context"
	"errors"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/engine/draft"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/wal"
)

// Merge merges a child into the handle's branch.
func (w *Writer) Merge(ctx context.Context, name string, prefer branch.Side) (result branch.Merged, err error) {
	err = w.do(ctx, func(ctx context.Context) error {
		if err := w.merging.Lock(ctx); err != nil {
			return err
		}
		defer w.merging.Unlock()
		for {
			if result, err = w.tryMerge(ctx, name, prefer); !errors.Is(err, branch.ErrOutdated) {
				return err
			}
		}
	})
	return result, err
}

// tryMerge merges the child as it is now.
func (w *Writer) tryMerge(ctx context.Context, name string, prefer branch.Side) (branch.Merged, error) {
	w.mergeBegan.Store(new(w.Config.Now()))
	defer w.mergeBegan.Store(nil)
	// The merge may let go of the base before the last, so the last must be durable.
	if err := w.Sequencer.Sync(ctx); err != nil {
		return branch.Merged{}, errs.Without(err, errs.ErrUnknownOutcome)
	}
	target, err := w.Acquire()
	if err != nil {
		return branch.Merged{}, err
	}
	var p *plan
	m, err := branch.Merge(ctx, w.chain, w.pool, target, name, prefer, func() branch.Output {
		p = &plan{bounds: settle.BoundsOf(w.Config.Sizes)}
		return p
	})
	if target.Release(); err != nil {
		return branch.Merged{}, w.unlessFenced(ctx, err)
	}
	defer m.Close()
	err = w.merge(ctx, m, p)
	return m.Result(), err
}

// merge applies a plan if it is whole and still holds, and otherwise works the merge out again.
func (w *Writer) merge(ctx context.Context, m *branch.Merger, p *plan) (err error) {
	apply := func(ctx context.Context) error { return w.applyPlan(ctx, m, p) }
	switch {
	case p.large:
		err = settle.ErrLarge
	case len(p.edits) == 0:
		err = w.Sequencer.exclusively(ctx, apply, true)
	default:
		err = w.quietly(ctx, nil, nil, apply)
	}
	switch {
	case !errors.Is(err, settle.ErrLarge) && !errors.Is(err, settle.ErrStale):
		return err
	case w.canDraft():
		return w.commitLarge(ctx, "merge", largeMerge{m})
	}
	return w.quietly(ctx, nil, nil, func(ctx context.Context) error {
		s, err := w.Acquire()
		if err != nil {
			return err
		}
		defer s.Release()
		p = &plan{bounds: settle.Unbounded}
		if err := m.Run(ctx, &snapshot.State{Layout: s.Layout, Progress: w.Sequencer.tip}, p); err != nil {
			return w.unlessFenced(ctx, err)
		}
		return apply(ctx)
	})
}

// applyPlan logs a plan, or with edits commits it. The caller holds the sequencer's lock.
func (w *Writer) applyPlan(ctx context.Context, m *branch.Merger, p *plan) error {
	q, l := w.Sequencer, w.Peek().Layout
	if !m.Holds(&snapshot.State{Layout: l, Progress: q.tip}) {
		return settle.ErrStale
	}
	batch := &record.Batch{Changes: p.changes, Offsets: m.Offsets()}
	if len(p.edits) == 0 {
		return q.append(l, batch, batch.Append(nil))
	}
	return q.define(ctx, batch, func(c *manifest.Content) error {
		for _, edit := range p.edits {
			edit(c)
		}
		return nil
	})
}

// A plan is a merge that is small enough for one record of the log.
type plan struct {
	bounds      settle.Bounds
	edits       []func(*manifest.Content)
	changes     []record.Change
	keys, bytes int
	large       bool // it went past its bounds, and is not whole
}

func (*plan) Watch(uint64) {}

func (p *plan) Edit(edit func(*manifest.Content)) { p.edits = append(p.edits, edit) }

func (p *plan) Add(_ context.Context, c record.Change) error {
	p.changes, p.keys, p.bytes = append(p.changes, c), p.keys+c.Keys.Len(), p.bytes+c.Size()
	switch {
	case p.keys > p.bounds.Keys || p.bytes > p.bounds.Bytes:
		p.changes, p.large = nil, true
		return branch.ErrEnough
	case p.bytes > wal.MaxRecord:
		return errs.Invalid("the changes take over %d bytes, the most that one merge applies in format 1; upgrade the database", wal.MaxRecord)
	default:
		return nil
	}
}

// largeMerge is the [largeChange] of a merge.
type largeMerge struct{ *branch.Merger }

func (m largeMerge) draft(ctx context.Context, d *draft.Draft) error {
	return m.Run(ctx, d.Base(), spilling{d})
}

func (m largeMerge) redo(ctx context.Context, before, after snapshot.View, keys *pkhash.Keys) ([]record.Change, error) {
	changes, err := m.Rerun(ctx, before, after, keys)
	if errors.Is(err, branch.ErrTableChanged) {
		return nil, settle.ErrStale
	}
	return changes, err
}

func (m largeMerge) conclude(map[string]int64) ([]record.Offset, error) { return m.Offsets(), m.Err() }

// spilling makes a draft a [branch.Output].
type spilling struct{ *draft.Draft }

func (s spilling) Add(ctx context.Context, c record.Change) error {
	s.Draft.Add(c)
	return s.MakeRoom(ctx)
}
