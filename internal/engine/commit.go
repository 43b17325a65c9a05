package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/scan"
)

// The committer makes the writer's changes to the manifest, one at a time.
type committer struct {
	gate.Lock
	epoch   uint64
	format  int // of main, when a fork's writer opens: the least that it may commit
	commits uint64
	closed  bool
	// undecided is an edit that may or may not be in the store. It is carried
	// through before any other: undoing a flush that had landed would bring back a
	// replay mark whose log a collector may have taken.
	undecided *edit

	mu     sync.Mutex // guards what follows
	serial uint64     // of the next file
	jobs   []*job     // oldest first
}

func (c *committer) check(m *manifest.Manifest) error {
	if m.Writer.Epoch != c.epoch {
		return errs.New(errs.ErrFenced, "another writer has taken over the database (epoch %d after %d)", m.Writer.Epoch, c.epoch)
	}
	return nil
}

// A job makes files for one commit. Until it ends, no collector takes them.
type job struct {
	e         *Engine
	first     uint64
	files     []string
	committed bool // or it may be
}

func (e *Engine) begin() *job {
	c := &e.committer
	c.mu.Lock()
	defer c.mu.Unlock()
	j := &job{e: e, first: c.serial}
	c.jobs = append(c.jobs, j)
	return j
}

// name returns a name for a new file.
func (j *job) name(ext string) string {
	c := &j.e.committer
	c.mu.Lock()
	defer c.mu.Unlock()
	j.files = append(j.files, j.e.chain.Dir.Data(c.epoch, c.serial, ext))
	c.serial++
	return j.files[len(j.files)-1]
}

// end removes the files of a job that failed, or leaves them to collection.
func (j *job) end(ctx context.Context) {
	if !j.committed {
		_ = j.e.pool.Each(ctx, len(j.files), func(ctx context.Context, i int) error { return j.e.store.Delete(ctx, j.files[i]) })
	}
	c := &j.e.committer
	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs = slices.DeleteFunc(c.jobs, func(other *job) bool { return other == j })
}

// settled returns the serial below which no file is under way, once j commits.
func (c *committer) settled(j *job) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.jobs {
		if other != j {
			return other.first
		}
	}
	return c.serial
}

// An edit is a change to the manifest and what follows from it in memory.
type edit struct {
	manifest.Content
	snapshot.Known
	// progress, if set, gives the progress that goes with the new layout. Such an
	// edit is made under the sequencer.
	progress func(from, to *snapshot.Layout) *snapshot.Progress
	// installed, if set, is called when readers see the edit.
	installed func()

	writer manifest.Writer
}

// commit builds an edit on the current state, stores it and shows it to readers.
func (e *Engine) commit(ctx context.Context, j *job, build func(*snapshot.State, *edit) error) error {
	c := &e.committer
	if err := c.Lock.Lock(ctx); err != nil {
		return err
	}
	defer c.Unlock()
	if err := e.decide(ctx); err != nil {
		return err
	}
	s, err := e.Acquire()
	if err != nil {
		return err
	}
	ed := &edit{Content: s.Manifest.Clone().Content, writer: s.Manifest.Writer}
	ed.Live, ed.Indexes = map[string]*mask.Mask{}, map[string][]*index.Index{}
	err = guarded(ctx, func(context.Context) error { return build(s, ed) })
	s.Release()
	if err != nil {
		return err
	}
	c.commits++
	ed.writer.Commits, ed.writer.Settled, ed.writer.Open = c.commits, c.settled(j), !c.closed
	ed.writer.Held = e.held(&ed.Content)

	if ed.progress != nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		// A caller that gives up must not cost the handle its certainty.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
	}
	err = e.install(ctx, ed)
	if errors.Is(err, errs.ErrUnknownOutcome) {
		c.undecided = ed
		if ed.progress != nil { // writes cannot go on without knowing their tables
			e.fail(errs.New(errs.ErrFailed, "a change of tables may or may not be stored (%v); reopen the database to write again", err))
			err = errs.New(errs.ErrFailed, "%w", err)
		}
	}
	if j != nil {
		j.committed = err == nil || c.undecided != nil
	}
	return err
}

// catchUp carries through an undecided edit, so that a job starts from the truth.
func (e *Engine) catchUp(ctx context.Context) error {
	if err := e.committer.Lock.Lock(ctx); err != nil {
		return err
	}
	defer e.committer.Unlock()
	return e.decide(ctx)
}

func (e *Engine) decide(ctx context.Context) error {
	if err := e.failure.Load(); err != nil {
		return *err
	}
	if ed := e.committer.undecided; ed != nil {
		if err := e.install(ctx, ed); err != nil {
			// It was an earlier caller's outcome that is unknown, not this one's.
			return errs.Without(err, errs.ErrUnknownOutcome)
		}
		e.committer.undecided = nil
	}
	return nil
}

func (e *Engine) install(ctx context.Context, ed *edit) error {
	head, err := e.chain.Commit(ctx, func(next *manifest.Manifest) error {
		if err := e.committer.check(next); err != nil {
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
		e.fail(errs.Without(err, errs.ErrUnknownOutcome))
	}
	if err != nil {
		return err
	}
	head = head.Clone()
	head.Content = ed.Content // the same, with the pointers that the layout knows
	e.update(func(s *snapshot.State) *snapshot.State {
		next := &snapshot.State{Layout: s.Next(head, ed.Known, true), Progress: s.Progress}
		if ed.progress != nil {
			next.Progress = ed.progress(s.Layout, next.Layout)
		}
		return next
	})
	if ed.installed != nil {
		ed.installed()
	}
	e.compactor.wake()
	e.indexer.wake()
	e.coder.wake()
	return nil
}

// held returns the files that some reader uses and content does not.
func (e *Engine) held(content *manifest.Content) []string {
	current := map[string]bool{}
	for f := range content.Files() {
		current[f.Name] = true
	}
	return slices.DeleteFunc(e.pool.InUse(), func(name string) bool { return current[name] })
}

// heldTooMuch reports whether the manifest holds files back that no reader uses
// any more: any at all, or with large only generations.
func (e *Engine) heldTooMuch(large bool) bool {
	inUse := e.pool.InUse()
	return slices.ContainsFunc(e.state.Load().Manifest.Writer.Held, func(name string) bool {
		_, used := slices.BinarySearch(inUse, name)
		return !used && (!large || strings.HasSuffix(name, manifest.ExtGeneration))
	})
}

// attachDeletions stores the live masks of some generations of an edited table, in one
// object. There is a mask, or nil, for each of its first generations.
func (e *Engine) attachDeletions(ctx context.Context, j *job, t *manifest.Table, masks []*scan.Mask) error {
	if !slices.ContainsFunc(masks, func(live *scan.Mask) bool { return live != nil }) {
		return nil // and take no name for it
	}
	stored, err := flush.Deletions(ctx, e.store, j.name(manifest.ExtDeletions), masks)
	for i, d := range stored {
		if d != nil {
			t.Edit(i).Deletions = d
		}
	}
	return err
}
