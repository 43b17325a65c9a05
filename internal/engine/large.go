package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine/draft"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/pkhash"
)

// A largeChange is an atomic change that is too large for the log. It is drafted beside
// the tables while others write, and committed as one edit of the manifest.
type largeChange interface {
	// draft works the whole change out, and forgets any earlier attempt.
	draft(ctx context.Context, d *draft.Draft) error
	// redo is a [draft.Redo].
	redo(ctx context.Context, before, after snapshot.View, keys *pkhash.Keys) ([]record.Change, error)
	// conclude is called just before the commit, under the sequencer's lock, with the
	// offsets of the latest write. It returns how the change moves them.
	conclude(offsets map[string]int64) ([]record.Offset, error)
}

// errNoChange is what conclude returns for a change that has been made before.
var errNoChange = errors.New("there is nothing to change")

// canDraft reports whether the format allows large changes. If not, they are settled in
// memory, while other writers wait.
func (w *Writer) canDraft() bool { return w.Peek().Manifest.Format >= manifest.Format2 }

// draftBytes returns what a large change may keep in each of its spool and its memtables.
func (h *handle) draftBytes() int64 { return min(h.Config.MemtableSize/2, h.Config.Sizes.DraftBytes) }

// mostDraftBytes returns what the memtables of a draft grow to, if it keeps spilling.
func (h *handle) mostDraftBytes() int64 { return max(h.draftBytes(), h.Budget.Total()/8) }

// commitLarge makes a large change. They take turns, which bounds their memory.
func (w *Writer) commitLarge(ctx context.Context, what string, change largeChange) error {
	err := w.do(ctx, func(ctx context.Context) error {
		began := time.Now()
		w.Config.Large(0)
		if !w.drafting.TryLock() {
			over := w.stall("another large change")
			err := w.drafting.Lock(ctx)
			if over(); err != nil {
				return err
			}
		}
		defer w.drafting.Unlock()
		defer w.reserve(w.mostDraftBytes())()
		w.Compactor.keepDeletes.Store(true)
		defer w.Compactor.keepDeletes.Store(false)

		run := &largeRun{Writer: w, change: change}
		defer run.end(ctx)
		if err := run.start(ctx); err != nil {
			return err
		}
		if err := w.quietly(ctx, run.draft.Tables(), run.catchUp, run.commit); err != nil {
			return err
		}
		w.Config.Logger.Info("freshet: committed a large change", "change", what, "passes", run.passes, "took", time.Since(began))
		return nil
	})
	if errors.Is(err, errNoChange) || errors.Is(err, errs.ErrConflict) {
		// Like any write that changes nothing, it must prove that no other writer has taken over.
		_, proof := w.Sequencer.write(ctx, &write{independent: true, began: time.Now()}, nil)
		return cmp.Or(errs.Without(proof, errs.ErrUnknownOutcome), err)
	}
	return err
}

// A largeRun takes a large change to its commit.
type largeRun struct {
	*Writer
	change   largeChange
	job      *job
	draft    *draft.Draft
	uncharge func() // nil until the draft's masks are charged to the budget
	passes   int
	took     time.Duration // to draft it last
}

// flushed returns the state of the generations, with every write before the call.
func (r *largeRun) flushed(ctx context.Context) (*snapshot.State, error) {
	if err := r.flushFirst(ctx); err != nil {
		return nil, err
	}
	s, err := r.Acquire()
	if err != nil {
		return nil, err
	}
	return s.WithoutMemtables(), nil
}

// start makes a new draft.
func (r *largeRun) start(ctx context.Context) error {
	defer func(began time.Time) { r.took = time.Since(began) }(time.Now())
	base, err := r.flushed(ctx)
	if err != nil {
		return err
	}
	r.job = r.committer.begin()
	r.draft = draft.New(base, r.pool, r.job.name, int(r.draftBytes()), int(r.mostDraftBytes()))
	if err := r.change.draft(ctx, r.draft); err != nil {
		return r.unlessFenced(ctx, err)
	}
	masks := r.draft.MaskBytes() // which cannot be spilled, so the memtables give way
	r.uncharge = r.reserve(masks)
	r.Sequencer.cramped.Store(masks > r.Budget.Total()/8)
	return r.passed(r.draft.Spill(ctx))
}

func (r *largeRun) end(ctx context.Context) {
	if r.uncharge != nil {
		r.uncharge()
		r.uncharge = nil
		r.Sequencer.cramped.Store(false)
	}
	if r.draft != nil {
		r.draft.Close()
		r.job.end(ctx)
		r.draft = nil
	}
}

func (r *largeRun) catchUp(ctx context.Context) error {
	if r.draft == nil {
		return r.start(ctx)
	}
	base, err := r.flushed(ctx)
	if err != nil {
		return err
	}
	if err = r.draft.Rebase(ctx, base, r.change.redo); errors.Is(err, settle.ErrStale) {
		r.end(ctx)
		return setback(r.took) // or the same writers would spoil the next draft too
	}
	return r.passed(r.unlessFenced(ctx, err))
}

// passed counts a pass over the draft, unless that has failed.
func (r *largeRun) passed(err error) error {
	if err == nil {
		r.passes++
		r.Config.Large(r.passes)
	}
	return err
}

// commit puts the draft on top of the tables. The caller holds the sequencer's lock.
func (r *largeRun) commit(ctx context.Context) error {
	q := r.Sequencer
	return r.committer.commit(ctx, r.job, func(_ *snapshot.State, ed *edit) error {
		if err := r.draft.Commit(&ed.Content, ed.Known, r.Config.Now()); err != nil {
			return err
		}
		moves, err := r.change.conclude(ed.Offsets)
		ed.Offsets = (&record.Batch{Offsets: moves}).Moved(ed.Offsets)
		ed.progress = func(_, to *snapshot.Layout) *snapshot.Progress {
			next := to.Start()
			next.Seq, q.tip, q.spliced = q.tip.Seq+1, next, to.Manifest.Spliced
			return next
		}
		return err
	})
}
