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

// History is a handle's tags, branches, past versions and copies. It keeps no state: each
// of them is a protocol of the catalog, which any process may run beside the writer.
type History struct {
	*handle
	writer *Writer // or nil
}

// A Point is a past state: a tag, or else a version. The zero Point is now.
type Point struct {
	Tag     string
	Version uint64
}

// source returns what a pin of the present state is made from.
func (h *History) source() branch.Source {
	if h.writer == nil {
		return branch.Glance(h.chain)
	}
	return h.capture
}

// capture returns a state with every write that was acknowledged before the call.
// It flushes them, so that the state shares the writer's files.
func (h *History) capture(ctx context.Context) (branch.State, error) {
	if err := h.writer.Flusher.Flush(ctx); err != nil {
		return branch.State{}, errs.Without(err, errs.ErrUnknownOutcome)
	}
	m := h.chain.Known()
	if err := h.writer.committer.check(m); err != nil {
		return branch.State{}, err
	}
	tail, err := manifest.ReadTail(ctx, h.pool, m.Tail) // a merge since the flush may have left one
	return branch.State{Manifest: m, Records: tail}, err
}

// stillWriter keeps a fenced writer from pinning a state that lacks its
// successor's writes.
func (h *History) stillWriter(next *manifest.Manifest, _ *manifest.Pin) error {
	if h.writer == nil {
		return nil
	}
	return h.writer.committer.check(next)
}

// Head returns the latest manifest of the handle's branch, or with main of main.
func (h *History) Head(ctx context.Context, main bool) (m *manifest.Manifest, err error) {
	chain := h.chain
	if main {
		chain = chain.Of(manifest.Main)
	}
	err = h.do(ctx, func(ctx context.Context) (err error) {
		m, err = chain.Head(ctx)
		return err
	})
	return m, err
}

// CreateTag names the present state.
func (h *History) CreateTag(ctx context.Context, name string) error {
	if err := schema.CheckName("tag", name); err != nil {
		return err
	}
	return h.maintain(ctx, func(ctx context.Context) error {
		_, _, err := branch.Pin(ctx, h.chain, h.source(), manifest.Tag, name, h.stillWriter)
		return err
	})
}

// DeleteTag removes a tag.
func (h *History) DeleteTag(ctx context.Context, name string) error {
	return h.maintain(ctx, func(ctx context.Context) error { return branch.Unpin(ctx, h.chain, manifest.Tag, name) })
}

// CreateBranch forks the handle's branch.
func (h *History) CreateBranch(ctx context.Context, name string) error {
	return h.maintain(ctx, func(ctx context.Context) error { return branch.Fork(ctx, h.chain, h.source(), name, h.stillWriter) })
}

// DeleteBranch removes a branch.
func (h *History) DeleteBranch(ctx context.Context, name string) error {
	return h.maintain(ctx, func(ctx context.Context) error { return branch.Delete(ctx, h.chain, name, h.Config.Takeover) })
}

// reachable returns an error if collection need not keep a point any more.
func reachable(head *manifest.Manifest, p Point) error {
	switch {
	case p.Tag != "" && head.Pin(manifest.Tag, p.Tag) == nil:
		return errs.New(errs.ErrNotFound, "there is no tag %q", p.Tag)
	case p.Tag == "" && p.Version < head.Floor:
		return errs.New(errs.ErrExpired, "version %d is past %s; the oldest is %d", p.Version, retentionOf(head), head.Floor)
	default:
		return nil
	}
}

// retentionOf names what makes the versions of a branch expire.
func retentionOf(head *manifest.Manifest) string {
	if head.RetentionCap > 0 {
		return "the retention period or the retention cap"
	}
	return "the retention period"
}

// past returns the state at a point other than now.
func (h *History) past(ctx context.Context, p Point) (s branch.State, err error) {
	if p.Tag == "" {
		s.Manifest, err = h.chain.Get(ctx, p.Version)
	}
	head, headErr := h.chain.Head(ctx)
	if headErr == nil {
		headErr = reachable(head, p)
	}
	switch {
	case headErr != nil:
		return s, headErr
	case p.Tag != "":
		return branch.Load(ctx, h.pool, h.chain.Reader(), head.Pin(manifest.Tag, p.Tag).Object)
	case errors.Is(err, errs.ErrNotFound):
		return s, errs.New(errs.ErrNotFound, "there is no version %d; the latest is %d", p.Version, head.Version)
	case err == nil:
		s.Records, err = manifest.ReadTail(ctx, h.pool, s.Tail)
	}
	return s, err
}

// At returns the state at a point. The caller releases its layout.
func (h *History) At(ctx context.Context, p Point) (s *snapshot.State, err error) {
	if p == (Point{}) {
		return h.Acquire()
	}
	err = h.do(ctx, func(ctx context.Context) error {
		past, err := h.past(ctx, p)
		if err != nil {
			return err
		}
		now, err := h.Acquire()
		if err != nil {
			return err
		}
		defer now.Release()
		if s, err = now.Load(past.Manifest, past.Records); err != nil {
			return err
		}
		if err = h.spare(ctx, p); err != nil {
			s.Release()
			s = nil
		}
		return err
	})
	return s, err
}

// spare tells collectors of the files that a writer's snapshot of the past uses. If the
// writer cannot commit, the snapshot is safe only for the retention period, as a follower's is.
func (h *History) spare(ctx context.Context, p Point) error {
	if h.writer == nil {
		return nil
	}
	c := h.writer.committer
	if err := c.lock.Lock(ctx); err != nil {
		return err
	}
	m := h.Peek().Manifest // any later commit will see that the files are in use
	held := c.held(&m.Content, m.Writer.Held)
	c.lock.Unlock()
	// The files that m does not hold yet come last.
	if len(held) > 0 && !slices.Contains(m.Writer.Held, held[len(held)-1]) {
		if err := c.touch(ctx); err != nil {
			return ctx.Err()
		}
	}
	// Whichever commit lists them, a collection may have come before it.
	return reachable(h.chain.Known(), p)
}

// Copy makes a new database of the state at a point, or with update may give that to an earlier
// copy. A copy of the present has the tags too.
func (h *History) Copy(ctx context.Context, to store.Store, p Point, update bool) error {
	chain := &catalog.Chain{Carrier: h.chain.Carrier, Store: to, Dir: manifest.Main, NoHint: h.Config.NoHint, Now: h.Config.Now}
	return h.do(ctx, func(ctx context.Context) error {
		dst, err := backup.Inspect(ctx, chain, h.chain.Known().Lineage, update)
		if err != nil {
			return err
		}
		var s branch.State
		switch {
		case p != Point{}:
			if s, err = h.past(ctx, p); err != nil {
				return err
			}
			return backup.Copy(ctx, h.pool, s, nil, dst)
		case h.Config.Mode == ReadOnly:
			s, err = branch.Capture(h.chain)(ctx)
		default:
			// A pin keeps the files for as long as the copy takes. A source that is
			// full or has failed is all the more worth copying, and goes without.
			name := manifest.NewID()
			s, _, err = branch.Pin(ctx, h.chain, h.source(), manifest.Copy, name, h.stillWriter)
			if err == nil || errors.Is(err, errs.ErrUnknownOutcome) {
				defer h.unpinCopy(ctx, name)
			}
			if err = errs.Without(err, errs.ErrUnknownOutcome); fatal(err) || errors.Is(err, errs.ErrNoSpace) {
				s, err = branch.Capture(h.chain)(ctx)
			}
		}
		if err != nil {
			return err
		}
		tags := slices.DeleteFunc(slices.Clone(h.chain.Known().Pins), func(p *manifest.Pin) bool { return p.Kind != manifest.Tag })
		return backup.Copy(ctx, h.pool, s, tags, dst)
	})
}

func (h *History) unpinCopy(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := branch.Unpin(ctx, h.chain, manifest.Copy, name); err != nil && !errors.Is(err, errs.ErrNotFound) {
		h.Config.Logger.Warn("freshet: a copy has left its pin, which holds files for a week", "error", err)
	}
}
