package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/index"
)

// The committer makes the writer's changes to the manifest, one at a time, and shows each to
// readers once it is stored.
type committer struct {
	*handle
	gauge    *Gauge
	epoch    uint64                // set before the first commit
	failure  atomic.Pointer[error] // why no more can be committed
	reported sync.Once             // that, or the failure of the log

	lock    gate.Lock // guards the next four
	commits uint64
	closed  bool
	listed  manifest.Content // whose files the pool has listed
	// undecided is an edit that may or may not be in the store. It is carried
	// through before any other: undoing a flush that had landed would bring back a
	// replay mark whose log a collector may have taken.
	undecided *edit

	mu     sync.Mutex // guards what follows
	serial uint64     // of the next file
	jobs   []*job     // oldest first
}

// check returns ErrFenced if a manifest is of a later writer.
func (c *committer) check(m *manifest.Manifest) error {
	if m.Writer.Epoch != c.epoch {
		return errs.New(errs.ErrFenced, "another writer has taken over the database (epoch %d after %d)", m.Writer.Epoch, c.epoch)
	}
	return nil
}

// fail ends all commits, and so all writes, until the database is reopened.
func (c *committer) fail(err error) {
	c.failure.CompareAndSwap(nil, &err)
	c.report(err)
}

// report logs why there can be no more writes, once.
func (c *committer) report(cause error) {
	c.reported.Do(func() { c.Config.Logger.Error("freshet: refusing writes", "error", cause) })
}

// An edit is a change to the manifest and what follows from it in memory.
type edit struct {
	manifest.Content
	snapshot.Known
	// progress, if set, gives the progress that goes with the new layout. Such an edit
	// changes the tables, and is made under the sequencer's lock.
	progress func(from, to *snapshot.Layout) *snapshot.Progress
	// installed, if set, is called when readers see the edit.
	installed func()

	writer manifest.Writer
}

// commit builds an edit on the current state, stores it and shows it to readers. The job,
// which may be nil, is the one whose files the edit brings in.
func (c *committer) commit(ctx context.Context, j *job, build func(*snapshot.State, *edit) error) error {
	if err := c.lock.Lock(ctx); err != nil {
		return err
	}
	defer c.lock.Unlock()
	if err := c.decide(ctx); err != nil {
		return err
	}
	s, err := c.Acquire()
	if err != nil {
		return err
	}
	ed := &edit{Content: s.Manifest.Content, writer: s.Manifest.Writer}
	ed.Tables = slices.Clone(ed.Tables)
	ed.Live, ed.Indexes = map[string]*mask.Mask{}, map[string][]*index.Index{}
	err = guarded(ctx, func(ctx context.Context) error {
		if err := build(s, ed); err != nil || j == nil {
			return err
		}
		return j.renewCodebooks(ctx, &ed.Content, &s.Manifest.Content)
	})
	s.Release()
	if err != nil {
		return err
	}
	c.commits++
	ed.writer.Commits, ed.writer.Finished, ed.writer.Open = c.commits, c.finished(j), !c.closed
	ed.writer.Held = c.held(&ed.Content, ed.writer.Held)

	if ed.progress != nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		// An unknown outcome would end the handle's writing, so the caller may not cancel.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
	}
	err = c.install(ctx, ed)
	if errors.Is(err, errs.ErrUnknownOutcome) {
		c.undecided = ed
		if ed.progress != nil { // writes cannot go on without knowing their tables
			c.fail(errs.New(errs.ErrFailed, "a change of tables may or may not be stored (%v); reopen the database to write again", err))
			err = errs.New(errs.ErrFailed, "%w", err)
		}
	}
	if j != nil && (err == nil || c.undecided != nil) {
		j.keep()
	}
	return err
}

// touch commits no change but the writer's own account: the files that it holds, and the
// jobs that have ended. The handle also learns of an upgrade by it.
func (c *committer) touch(ctx context.Context) error {
	return c.commit(ctx, nil, func(*snapshot.State, *edit) error { return nil })
}

// catchUp carries through an undecided edit, so that a job starts from what is stored.
func (c *committer) catchUp(ctx context.Context) error {
	if err := c.lock.Lock(ctx); err != nil {
		return err
	}
	defer c.lock.Unlock()
	return c.decide(ctx)
}

// decide is catchUp for a caller that holds the lock.
func (c *committer) decide(ctx context.Context) error {
	if err := c.failure.Load(); err != nil {
		return *err
	}
	if ed := c.undecided; ed != nil {
		if err := c.install(ctx, ed); err != nil {
			// It was an earlier caller's outcome that is unknown, not this one's.
			return errs.Without(err, errs.ErrUnknownOutcome)
		}
		c.undecided = nil
	}
	return nil
}

// install stores an edit and publishes its layout. It may be called again for the same
// edit: the count of commits tells whether an earlier attempt has landed.
func (c *committer) install(ctx context.Context, ed *edit) error {
	head, err := c.chain.Commit(ctx, func(next *manifest.Manifest) error {
		if err := c.check(next); err != nil {
			return err
		}
		ed.Format = max(ed.Format, next.Format) // an upgrade may have come between
		if next.Writer.Commits == ed.writer.Commits {
			return catalog.ErrUnchanged
		}
		next.Content, next.Writer, next.Base = ed.Content, ed.writer, next.Version
		return nil
	})
	if errors.Is(err, errs.ErrFenced) {
		c.fail(errs.Without(err, errs.ErrUnknownOutcome))
	}
	if err != nil {
		return err
	}
	head = new(*head)
	head.Content = ed.Content // equal, but Next knows an unchanged table by its pointer
	before := c.Peek().Manifest
	c.update(func(s *snapshot.State) *snapshot.State {
		next := &snapshot.State{Layout: s.Next(head, ed.Known, true), Progress: s.Progress}
		if ed.progress != nil {
			next.Progress = ed.progress(s.Layout, next.Layout)
		}
		return next
	})
	if ed.installed != nil {
		ed.installed()
	}
	if head.RetentionCap > 0 {
		c.gauge.supersede(&before.Content, &head.Content)
		c.wake(collecting)
	}
	c.wake(compacting, indexing, coding)
	return nil
}
