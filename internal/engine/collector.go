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
	gauge     *Gauge
	lock      gate.Lock

	// last is the last collection in the background. Only that worker touches it, and then Close.
	last struct {
		done    bool
		at      time.Time
		log     wal.Position
		version uint64 // the head, when it began
	}
}

// Collect deletes what no version within a retention needs.
func (c *Collector) Collect(ctx context.Context, keep gc.Retention) error {
	return c.maintain(ctx, func(ctx context.Context) error { return c.collect(ctx, keep) })
}

func (c *Collector) collect(ctx context.Context, keep gc.Retention) error {
	if err := c.lock.Lock(ctx); err != nil {
		return err
	}
	defer c.lock.Unlock()
	began := time.Now()
	// On a full disk, or after a failure, collection goes on with what is known.
	if err := c.letGo(ctx, false); err != nil && !fatal(err) && !errors.Is(err, errs.ErrNoSpace) {
		return err
	}
	done, err := gc.Run(ctx, c.chain, keep, &c.gauge.meter)
	c.gauge.stale.Store(true)
	if err == nil {
		c.Config.Logger.Debug("freshet: collected", "versions", done.Versions, "files", done.Files, "bytes", done.Bytes, "floor", done.Floor, "took", time.Since(began))
	}
	return err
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

// mayFreeMore reports whether a collection may now do something for the cap that the last could not.
func (c *Collector) mayFreeMore() bool {
	return c.chain.Known().Version != c.last.version || c.committer.heldTooMuch(false)
}

// collectLast sees to the cap at Close, or writers that each live for a moment would never
// keep to it. It does not go by the gauge's estimate, since no reading will follow to find what
// that leaves out. No other work may be running.
func (c *Collector) collectLast() {
	if c.Config.Manual || c.Peek().Manifest.RetentionCap == 0 || !c.mayFreeMore() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	c.note(collecting, c.collect(ctx, gc.Retention{}))
}

// collectDue is the collector's work. A full collection lists the store, so it runs a few times
// in each retention period, and only while versions wait for it; but at once for the cap.
func (c *Collector) collectDue(ctx context.Context) error {
	m, head, now := c.Peek().Manifest, c.chain.Known(), c.Config.Now()
	waiting := head.Floor < head.Base || len(head.Dropped) > 0 || c.committer.heldTooMuch(false) || !c.last.done
	if over := c.gauge.mayExceedCap() && c.mayFreeMore(); over || waiting && now.Sub(c.last.at) >= m.Retention/8 {
		err := c.Collect(ctx, gc.Retention{})
		if err == nil && over {
			_, err = c.gauge.measure(ctx) // to count afresh from what is left
		}
		c.last.done = err == nil
		if err == nil {
			c.last.at, c.last.log, c.last.version = now, m.Log, head.Version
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
