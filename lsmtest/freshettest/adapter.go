package freshettest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/lsmtest"
)

// An adapter is an [lsmtest.Engine]. This file has its life as a process.
type adapter struct {
	reader
	db   *freshet.DB // closed, if the last attempt to open failed
	core *engine.Engine

	opts    Options
	storage *storage
	inputs  *memory.CheckedAllocator
	branch  string
	// faulted is set if the open handle may have met a fault, and need not close well.
	faulted bool

	flush, compaction *held
}

// kindOf adds the kit's own errors to those of Freshet that mean the same.
func kindOf(err error) error {
	for _, kind := range [...]struct{ ours, kit error }{
		{freshet.ErrUnknownOutcome, lsmtest.ErrUnknownOutcome},
		{freshet.ErrConflict, lsmtest.ErrConflict},
		{freshet.ErrExpired, lsmtest.ErrExpired},
	} {
		if errors.Is(err, kind.ours) {
			err = fmt.Errorf("%w: %w", kind.kit, err)
		}
	}
	return err
}

func (a *adapter) Capabilities() []lsmtest.Capability {
	list := []lsmtest.Capability{
		lsmtest.Limit, lsmtest.MultiTable, lsmtest.Lists, lsmtest.Ordering, lsmtest.Patch,
		lsmtest.DeleteWhere, lsmtest.Truncate, lsmtest.OrderedIndex, lsmtest.Concurrent,
	}
	if !a.opts.AlwaysWalk {
		list = append(list, lsmtest.ExactSearch)
	}
	if a.opts.NoRetention {
		list = append(list, lsmtest.Expiry)
	}
	return list
}

func (a *adapter) open(ctx context.Context, takeover bool) error {
	db, err := freshet.OpenStore(ctx, a.storage.store, a.opts.configure, freshet.WithBranch(a.branch), func(c *engine.Config) {
		c.Takeover, c.Opened = takeover, func(e *engine.Engine) { a.core = e }
	})
	if a.faulted = err != nil || a.storage.trap != nil; err == nil {
		a.db, a.reader = db, reader{db}
	}
	return kindOf(err)
}

// restart asks for a takeover only after a fault, since a clean close needs none.
func (a *adapter) restart(ctx context.Context, branch string) error {
	faulted := a.faulted || a.storage.trap != nil
	if err := a.db.Close(); err != nil && !faulted {
		return err
	}
	a.branch = branch
	return a.open(ctx, faulted)
}

func (a *adapter) Reopen(ctx context.Context) error { return a.restart(ctx, a.branch) }

func (a *adapter) Switch(ctx context.Context, name string) error { return a.restart(ctx, name) }

func (a *adapter) Crash(ctx context.Context) error {
	a.storage.Crash()
	// These only free memory and goroutines: nothing reaches the storage any more.
	_, _, _ = a.flush.release(ctx), a.compaction.release(ctx), a.db.Close()
	a.storage.recover()
	return a.open(ctx, true)
}

func (a *adapter) Inject(f lsmtest.Fault) func() bool {
	disarm := a.storage.arm(f)
	return func() bool {
		struck := disarm()
		a.faulted = a.faulted || struck
		return struck
	}
}

func (a *adapter) Close() error {
	err := a.db.Close()
	if n := a.inputs.CurrentAlloc(); n != 0 {
		err = errors.Join(err, fmt.Errorf("%d bytes of input are still retained", n))
	}
	return errors.Join(err, a.storage.checkReleased())
}

func (a *adapter) Follow(ctx context.Context) (lsmtest.Follower, error) {
	db, err := freshet.OpenStore(ctx, a.storage.forFollower(), a.opts.configure,
		freshet.WithBranch(a.branch), freshet.WithReadOnly(), freshet.WithRefreshInterval(time.Millisecond))
	return follower{db}, kindOf(err)
}

type follower struct{ db *freshet.DB }

func (f follower) Snapshot(ctx context.Context) (lsmtest.View, error) {
	return viewOf(f.db.Snapshot(ctx))
}

func (f follower) CatchUp(ctx context.Context) error { return kindOf(f.db.Refresh(ctx)) }
func (f follower) Close() error                      { return f.db.Close() }

type rival struct{ a *adapter }

func (r rival) Takeover(ctx context.Context) (lsmtest.Deposed, error) {
	old := deposed{r.a.db, r.a}
	r.a.storage.connect()
	return old, r.a.open(ctx, true)
}

type deposed struct {
	db        *freshet.DB
	successor *adapter
}

func (d deposed) Write(ctx context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	return d.successor.writeTo(ctx, d.db, b)
}

func (d deposed) Close() error { return d.db.Close() }

type graphCounter struct{ a *adapter }

func (g graphCounter) GraphSearches() int {
	searches := &g.a.core.Env.Searches
	return int(searches.Graph.Load() + searches.Partitions.Load())
}
