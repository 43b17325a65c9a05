package engine

import (
	"context"
	"errors"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/catalog/gc"
	"github.com/freshet-db/freshet/wal"
)

// The Collector deletes what no version needs: for a writer in the background, and for
// any handle but a read-only one when asked.
type Collector struct {
	*handle
	committer *committer // nil unless the handle writes
	lock      gate.Lock

	// last is the last collection in the background. Only that worker touches it.
	last struct {
		done bool
		at   time.Time
		log  wal.Position
	}
}

// Collect deletes what no version of the last retention period needs. A negative
// retention means the stored one.
func (c *Collector) Collect(ctx context.Context, retention time.Duration) error {
	return c.maintain(ctx, func(ctx context.Context) error {
		if err := c.lock.Lock(ctx); err != nil {
			return err
		}
		defer c.lock.Unlock()
		// On a full disk, or after a failure, collection goes on with what is known.
		if err := c.letGo(ctx, false); err != nil && !fatal(err) && !errors.Is(err, errs.ErrNoSpace) {
			return err
		}
		return gc.Run(ctx, c.chain, retention)
	})
}

// letGo tells collectors of the files that snapshots have stopped using, and of
// those that failed jobs have left. That takes a commit, which with large it makes only
// if a generation is among the former.
func (c *Collector) letGo(ctx context.Context, large bool) error {
	if c.committer == nil {
		return nil
	}
	debris := c.committer.finished(nil) > c.Peek().Manifest.Writer.Finished
	if !c.committer.heldTooMuch(large) && (large || !debris) {
		return nil
	}
	return c.committer.touch(ctx)
}

// collectDue is the collector's work. A full collection lists the store, so it
// runs a few times in each retention period, and only while versions wait for it.
func (c *Collector) collectDue(ctx context.Context) error {
	m, now := c.Peek().Manifest, c.Config.Now()
	due := now.Sub(c.last.at) >= m.Retention/8
	if head := c.chain.Known(); due && (head.Floor < head.Base || len(head.Dropped) > 0 || c.committer.heldTooMuch(false) || !c.last.done) {
		err := c.Collect(ctx, -1)
		c.last.done = err == nil
		if err == nil {
			c.last.at, c.last.log = now, m.Log
		}
		return err
	}
	if err := c.letGo(ctx, true); err != nil || m.Log == c.last.log {
		return err
	}
	if err := wal.Trim(ctx, c.store, c.chain.Dir.Log(), m.Log); err != nil {
		return err
	}
	c.last.log = m.Log
	return nil
}
