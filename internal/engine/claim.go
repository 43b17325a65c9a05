package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
)

// departed has the IDs of this process's writers that have ended, and that a
// manifest may still call open because the store was down when they did. The
// process knows that they are gone, so it replaces them without being asked to.
var departed sync.Map

// claim commits the next epoch, and returns the writer that it replaces. Found is
// the epoch that the opener first saw, and format the least that it may commit.
func (c *committer) claim(ctx context.Context, id string, found uint64, format int) (head *manifest.Manifest, last manifest.Writer, err error) {
	head, err = c.chain.Commit(ctx, func(next *manifest.Manifest) error {
		if next.Writer.ID == id {
			return catalog.ErrUnchanged
		}
		last = next.Writer
		if err := c.mayReplace(last, found); err != nil {
			return err
		}
		next.Writer = manifest.Writer{Epoch: last.Epoch + 1, ID: id, Open: true}
		next.Base, next.Format = next.Version, max(next.Format, format)
		if c.Config.Retention != nil {
			next.Retention = *c.Config.Retention
		}
		if c.Config.RetentionCap != nil {
			next.RetentionCap = *c.Config.RetentionCap
		}
		if next.RetentionCap > 0 {
			return next.Require(manifest.Format2, "a retention cap")
		}
		return nil
	})
	if err == nil {
		c.epoch = head.Writer.Epoch
		departed.Delete(last.ID)
		if last.Open && !c.local {
			c.Config.Logger.Info("freshet: took over from a writer that had not closed", "epoch", c.epoch)
		}
	}
	return head, last, err
}

// mayReplace returns nil if an opener may follow a writer. A takeover is of the
// writer that the opener found: however long it stalls, it leaves a later one alone.
func (c *committer) mayReplace(w manifest.Writer, found uint64) error {
	_, gone := departed.Load(w.ID)
	switch {
	case !w.Open || gone || c.local:
		return nil
	case !c.Config.Takeover:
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
func (c *committer) disclaim(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	_, err := c.chain.Commit(ctx, func(next *manifest.Manifest) error {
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

// leave commits that the writer has closed, and lets go of the files that it held.
// On a disk only the second matters, as the lock tells whether there is a writer.
// Failure is why the writer has stopped taking writes, or nil.
func (c *committer) leave(failure error) error {
	id := c.Peek().Manifest.Writer.ID
	switch {
	case errors.Is(failure, errs.ErrFenced), c.local && (failure != nil || !c.heldTooMuch(true)):
		return nil
	case failure != nil:
		return c.disclaim(context.Background(), id)
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout) // the last flush may have used up its own
	defer cancel()
	err := c.commit(ctx, nil, func(*snapshot.State, *edit) error {
		c.closed = true
		return nil
	})
	if err != nil && !c.local && !errors.Is(err, errs.ErrFenced) {
		departed.Store(id, nil)
	}
	return err
}
