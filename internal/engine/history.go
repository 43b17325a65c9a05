package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/catalog/backup"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/store"
)

// A Point is a past state: a tag, or else a version. The zero Point is now.
type Point struct {
	Tag     string
	Version uint64
}

// source returns what a pin of the present state is made from.
func (e *Engine) source() branch.Source {
	if e.log == nil {
		return branch.Glance(e.chain)
	}
	return e.capture
}

// capture returns a state with every write that was acknowledged before the call.
// It flushes them, so that the state shares the writer's files.
func (e *Engine) capture(ctx context.Context) (branch.State, error) {
	if err := e.Flush(ctx); err != nil {
		return branch.State{}, errs.Without(err, errs.ErrUnknownOutcome)
	}
	m := e.chain.Known()
	if err := e.committer.check(m); err != nil {
		return branch.State{}, err
	}
	tail, err := manifest.ReadTail(ctx, e.pool, m.Tail) // of a merge just now
	return branch.State{Manifest: m, Records: tail}, err
}

// stillWriter keeps a fenced writer from pinning a state that lacks its
// successor's writes.
func (e *Engine) stillWriter(next *manifest.Manifest, _ *manifest.Pin) error {
	if e.log == nil {
		return nil
	}
	return e.committer.check(next)
}

// maintain runs work that changes pins or branches.
func (e *Engine) maintain(ctx context.Context, work func(context.Context) error) error {
	if err := e.allowed(Maintenance); err != nil {
		return err
	}
	return e.do(ctx, work)
}

// Head returns the latest manifest of the handle's branch, or with main of main.
func (e *Engine) Head(ctx context.Context, main bool) (m *manifest.Manifest, err error) {
	chain := e.chain
	if main {
		chain = chain.Of(manifest.Main)
	}
	err = e.do(ctx, func(ctx context.Context) (err error) {
		m, err = chain.Head(ctx)
		return err
	})
	return m, err
}

// CreateTag names the present state.
func (e *Engine) CreateTag(ctx context.Context, name string) error {
	if err := schema.CheckName("tag", name); err != nil {
		return err
	}
	return e.maintain(ctx, func(ctx context.Context) error {
		_, _, err := branch.Pin(ctx, e.chain, e.source(), manifest.Tag, name, e.stillWriter)
		return err
	})
}

// DeleteTag removes a tag.
func (e *Engine) DeleteTag(ctx context.Context, name string) error {
	return e.maintain(ctx, func(ctx context.Context) error { return branch.Unpin(ctx, e.chain, manifest.Tag, name) })
}

// CreateBranch forks the handle's branch.
func (e *Engine) CreateBranch(ctx context.Context, name string) error {
	return e.maintain(ctx, func(ctx context.Context) error { return branch.Fork(ctx, e.chain, e.source(), name, e.stillWriter) })
}

// DeleteBranch removes a branch.
func (e *Engine) DeleteBranch(ctx context.Context, name string) error {
	return e.maintain(ctx, func(ctx context.Context) error { return branch.Delete(ctx, e.chain, name, e.Config.Takeover) })
}

// Upgrade gives the database the newest format. It is for a writer, which cannot
// be open beside one of an older release on the same branch.
func (e *Engine) Upgrade(ctx context.Context) error {
	if err := e.writable(); err != nil {
		return err
	}
	return e.do(ctx, func(ctx context.Context) error {
		if err := branch.Upgrade(ctx, e.chain); err != nil || e.state.Load().Manifest.Format == manifest.NewestFormat {
			return err
		}
		return e.commit(ctx, nil, func(*snapshot.State, *edit) error { return nil }) // for the handle to see it
	})
}

// Merge merges a child into the handle's branch. Writes wait for it.
func (e *Engine) Merge(ctx context.Context, name string, prefer branch.Side) (plan *branch.Plan, err error) {
	err = e.exclusively(ctx, func(ctx context.Context) error {
		s, err := e.Acquire()
		if err != nil {
			return err
		}
		defer s.Release()
		// The merge may let go of the base before the last, so the last must be durable.
		if err := e.drain(ctx, e.sequencer.tip, e.sequencer.ticket); err != nil {
			return errs.Without(err, errs.ErrUnknownOutcome)
		}
		target := &snapshot.State{Layout: s.Layout, Progress: e.sequencer.tip}
		if plan, err = branch.Merge(ctx, e.chain, e.pool, target, name, prefer); err != nil {
			return e.unlessFenced(ctx, err)
		}
		if len(plan.Edits) == 0 {
			return e.append(s.Layout, &plan.Batch, plan.Batch.Append(nil))
		}
		if err := e.flushAll(ctx); err != nil {
			return err
		}
		return e.define(ctx, &plan.Batch, func(c *manifest.Content) error {
			c.Format = max(c.Format, plan.Format) // an upgrade may have reached the child first
			for _, edit := range plan.Edits {
				edit(c)
			}
			return nil
		})
	}, true)
	return plan, err
}

// reachable returns an error if collection need not keep a point any more.
func reachable(head *manifest.Manifest, p Point) error {
	switch {
	case p.Tag != "" && head.Pin(manifest.Tag, p.Tag) == nil:
		return errs.New(errs.ErrNotFound, "there is no tag %q", p.Tag)
	case p.Tag == "" && p.Version < head.Floor:
		return errs.New(errs.ErrExpired, "version %d is past the retention period; the oldest is %d", p.Version, head.Floor)
	default:
		return nil
	}
}

// past returns the state at a point other than now.
func (e *Engine) past(ctx context.Context, p Point) (s branch.State, err error) {
	if p.Tag == "" {
		s.Manifest, err = e.chain.Get(ctx, p.Version)
	}
	head, headErr := e.chain.Head(ctx)
	if headErr == nil {
		headErr = reachable(head, p)
	}
	switch {
	case headErr != nil:
		return s, headErr
	case p.Tag != "":
		return branch.Load(ctx, e.pool, head.Pin(manifest.Tag, p.Tag).Object)
	case errors.Is(err, errs.ErrNotFound):
		return s, errs.New(errs.ErrNotFound, "there is no version %d; the latest is %d", p.Version, head.Version)
	case err == nil:
		s.Records, err = manifest.ReadTail(ctx, e.pool, s.Tail)
	}
	return s, err
}

// At returns the state at a point. The caller releases its layout.
func (e *Engine) At(ctx context.Context, p Point) (s *snapshot.State, err error) {
	if p == (Point{}) {
		return e.Acquire()
	}
	err = e.do(ctx, func(ctx context.Context) error {
		past, err := e.past(ctx, p)
		if err != nil {
			return err
		}
		now, err := e.Acquire()
		if err != nil {
			return err
		}
		defer now.Release()
		if s, err = now.Load(past.Manifest, past.Records); err != nil {
			return err
		}
		if err = e.spare(ctx, p); err != nil {
			s.Release()
			s = nil
		}
		return err
	})
	return s, err
}

// spare tells collectors of the files that a writer's snapshot of the past uses.
// A writer that cannot commit leaves it with the safety of a follower's.
func (e *Engine) spare(ctx context.Context, p Point) error {
	if e.log == nil {
		return nil
	}
	if err := e.committer.Lock.Lock(ctx); err != nil {
		return err
	}
	m := e.state.Load().Manifest // any later commit will see that the files are in use
	e.committer.Unlock()
	if slices.ContainsFunc(e.held(&m.Content), func(name string) bool { return !slices.Contains(m.Writer.Held, name) }) {
		if err := e.commit(ctx, nil, func(*snapshot.State, *edit) error { return nil }); err != nil {
			return ctx.Err()
		}
	}
	// Whichever commit lists them, a collection may have come before it.
	return reachable(e.chain.Known(), p)
}

// Copy makes a new database of the state at a point: for now, with the tags.
func (e *Engine) Copy(ctx context.Context, to store.Store, p Point) error {
	dst := &catalog.Chain{Store: to, Dir: manifest.Main, NoHint: e.Config.NoHint, Now: e.Config.Now}
	return e.do(ctx, func(ctx context.Context) (err error) {
		if err := backup.CheckEmpty(ctx, dst); err != nil {
			return err
		}
		var s branch.State
		switch {
		case p != Point{}:
			if s, err = e.past(ctx, p); err != nil {
				return err
			}
			return backup.Copy(ctx, e.pool, s, nil, dst)
		case e.Config.Mode == ReadOnly:
			s, err = branch.Capture(e.chain)(ctx)
		default:
			// A pin keeps the files for as long as the copy takes. A source that is
			// full or has failed is all the more worth copying, and goes without.
			name := manifest.NewID()
			s, _, err = branch.Pin(ctx, e.chain, e.source(), manifest.Copy, name, e.stillWriter)
			if err == nil || errors.Is(err, errs.ErrUnknownOutcome) {
				defer e.unpinCopy(ctx, name)
			}
			if err = errs.Without(err, errs.ErrUnknownOutcome); fatal(err) || errors.Is(err, errs.ErrNoSpace) {
				s, err = branch.Capture(e.chain)(ctx)
			}
		}
		if err != nil {
			return err
		}
		tags := slices.DeleteFunc(slices.Clone(e.chain.Known().Pins), func(p manifest.Pin) bool { return p.Kind != manifest.Tag })
		return backup.Copy(ctx, e.pool, s, tags, dst)
	})
}

func (e *Engine) unpinCopy(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := branch.Unpin(ctx, e.chain, manifest.Copy, name); err != nil && !errors.Is(err, errs.ErrNotFound) {
		e.Config.Logger.Warn("freshet: a copy has left its pin, which holds files for a week", "error", err)
	}
}
