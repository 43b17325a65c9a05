package catalog

import (
	"context"
	"errors"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/wal"
)

// A Chase bounds the attempts of a reader whose log keeps being flushed under it.
// Each flush voids what it read, but also brings the replay mark nearer to the last
// write that it must see. Once the mark is past that, it needs no log. The zero Chase is ready.
type Chase struct {
	losses int
	end    wal.Position
}

// Lost is called after each void read, with the head that showed it to be so. It
// reports whether that head has, without its log, every write that was
// acknowledged before the first call.
func (c *Chase) Lost(ctx context.Context, chain *Chain, head *manifest.Manifest) (flushed bool, err error) {
	c.losses++
	switch c.losses {
	case 1: // a follower's usual way of learning of a flush
	case 2:
		c.end, err = wal.End(ctx, chain.Store, chain.Dir.Log())
	default:
		flushed = head.Log >= c.end
	}
	return flushed, err
}

// Evict fences the log of a deleted branch on an object store, if its head says
// that a writer may still be there.
func (c *Chain) Evict(ctx context.Context, head *manifest.Manifest) error {
	if _, local := c.Store.(store.Disk); local || !head.Writer.Open {
		return nil
	}
	for {
		opts := wal.Options{From: head.Log, Epoch: head.Writer.Epoch + 1}
		log, err := wal.Open(ctx, c.Store, c.Dir.Log(), opts, func([]byte) error { return nil })
		if err == nil {
			_ = log.Close() // nothing was appended
		} else if !errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, errs.ErrFenced) {
			return err
		}
		// If the mark has moved, the fence may be in a slot that was collected.
		later, headErr := c.Head(ctx)
		if headErr != nil || later.Log == head.Log {
			return headErr
		}
		head = later
	}
}
