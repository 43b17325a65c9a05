package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/format/manifest"
)

// departed has the IDs of this process's writers that have ended, and that a
// manifest may still call open because the store was down when they did. The
// process knows that they are gone, so it replaces them without being asked to.
var departed sync.Map

// openOnObjects commits a higher epoch, which stops an earlier writer's flushes,
// and then fences its log.
func (e *Engine) openOnObjects(ctx context.Context) (err error) {
	var found uint64
	if head := e.chain.Known(); head != nil {
		found = head.Writer.Epoch
	} else if _, found, err = e.head(ctx); err != nil {
		return err
	}
	id := manifest.NewID()
	head, last, err := e.claim(ctx, id, found)
	defer func() {
		switch {
		case err == nil || head == nil && !errors.Is(err, errs.ErrUnknownOutcome):
		case last.Open: // it may be alive and unfenced, so the branch must not pass for closed
			departed.Store(id, nil)
		default:
			_ = e.disclaim(ctx, id) // err says what matters
		}
	}()
	if err != nil {
		return err
	}
	return parallel.Requests(ctx, 2, func(ctx context.Context, i int) error {
		if i == 0 { // whoever deletes the branch from now on sees that it has a writer
			return branch.Check(ctx, e.chain, e.Config.Branch)
		}
		// A writer that has committed nothing may still be opening.
		if err := e.replay(ctx, head, last.Open && last.Commits == 0); err != nil {
			return e.unlessFenced(ctx, err)
		}
		if !last.Open {
			return nil // nobody was writing, so the next slot was either free or a successor's fence
		}
		// Had we stalled, a successor could have collected the slot that we fenced.
		head, err := e.chain.Head(ctx)
		if err != nil {
			return err
		}
		return e.committer.check(head)
	})
}

// claim commits the next epoch, and returns the writer that it replaces. Found is
// the epoch that the opener first saw.
func (e *Engine) claim(ctx context.Context, id string, found uint64) (head *manifest.Manifest, last manifest.Writer, err error) {
	head, err = e.chain.Commit(ctx, func(next *manifest.Manifest) error {
		if next.Writer.ID == id {
			return catalog.ErrUnchanged
		}
		last = next.Writer
		if err := e.mayReplace(last, found); err != nil {
			return err
		}
		next.Writer = manifest.Writer{Epoch: last.Epoch + 1, ID: id, Open: true}
		next.Base, next.Format = next.Version, max(next.Format, e.committer.format)
		if e.Config.Retention != nil {
			next.Retention = *e.Config.Retention
		}
		return nil
	})
	if err == nil {
		e.committer.epoch = head.Writer.Epoch
		departed.Delete(last.ID)
	}
	return head, last, err
}

// mayReplace returns nil if an opener may follow a writer. A takeover is of the
// writer that the opener found: however long it stalls, it leaves a later one alone.
func (e *Engine) mayReplace(w manifest.Writer, found uint64) error {
	_, gone := departed.Load(w.ID)
	switch {
	case !w.Open || gone || e.local:
		return nil
	case !e.Config.Takeover:
		return errs.New(errs.ErrLocked, "another writer has the database open, or ended without closing it; ask for a takeover to replace it")
	case w.Epoch > found:
		return errs.New(errs.ErrFenced, "another writer has opened the database since this takeover began (epoch %d after %d)", w.Epoch, found)
	default:
		return nil
	}
}

// disclaim marks a writer as closed, if it is still the latest, so that the next
// open need not be a takeover. It commits nothing of the writer's state, which after
// a failure may not be what is stored. A commit of the writer that is still on its
// way either lands first or finds its number taken.
func (e *Engine) disclaim(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	_, err := e.chain.Commit(ctx, func(next *manifest.Manifest) error {
		if next.Writer.ID != id || !next.Writer.Open {
			return catalog.ErrUnchanged
		}
		next.Writer.Open = false
		return nil
	})
	if err != nil {
		departed.Store(id, nil)
	}
	return err
}
