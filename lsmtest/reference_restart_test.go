package lsmtest_test

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/freshet-db/freshet/lsmtest"
)

func (e *reference) Reopen(context.Context) error {
	b := e.stored()
	if err := e.do(func() { b.synced = len(b.log) }); err != nil {
		return err
	}
	e.tree, e.failed = b.replay(len(b.log)), false
	return nil
}

func (e *reference) Crash(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(e.branches)) {
		b := e.branches[name]
		if e.bug == bufferOutOfOrder && len(b.log) > b.synced+1 {
			b.log = slices.Delete(b.log, b.synced, b.synced+1)
		}
		b.log = b.log[:b.synced+e.rand.IntN(len(b.log)-b.synced+1)]
	}
	e.dead = false
	return e.Reopen(ctx)
}

func (e *reference) Inject(f lsmtest.Fault) func() bool {
	e.fault, e.struck = f, false
	return func() bool {
		e.fault.At = 0
		return e.struck
	}
}

func (e *reference) Takeover(ctx context.Context) (lsmtest.Deposed, error) {
	old := &reference{disk: e.disk, tree: e.tree, branch: e.branch, owned: e.owned}
	e.epoch++
	e.owned = e.epoch
	return old, e.Reopen(ctx)
}

// HoldTakeover reads the log at once, and with n = 1 fences only at the release.
func (e *reference) HoldTakeover(ctx context.Context, n int) (lsmtest.Deposed, lsmtest.Release, error) {
	if n > 1 {
		old, err := e.Takeover(ctx)
		return old, func(context.Context) error { return nil }, err
	}
	old := &reference{disk: e.disk, tree: e.tree, branch: e.branch, owned: e.owned}
	return old, func(ctx context.Context) error {
		e.epoch++
		if e.owned = e.epoch; e.bug == fenceAfterReplay {
			return nil
		}
		return e.Reopen(ctx)
	}, nil
}

func (e *reference) PassTime(_ context.Context, d time.Duration) error {
	e.elapsed += d
	return nil
}

func (e *reference) Retention() time.Duration { return 0 }

func (e *reference) BufferWrites(ctx context.Context) error {
	e.buffered = true
	return e.Reopen(ctx)
}

func (e *reference) SyncWrites(context.Context) error {
	if e.bug == syncDoesNothing {
		return nil
	}
	return e.sync()
}

func (e *reference) sync() error {
	if !e.buffered {
		return nil
	}
	return e.do(func() { e.stored().synced = len(e.stored().log) })
}

func (e *reference) RowIDs(ctx context.Context, table string) (map[uint64]lsmtest.Row, error) {
	if err := e.sync(); err != nil {
		return nil, err
	}
	return e.tree.RowIDs(ctx, table)
}

func (e *reference) Changes(ctx context.Context, table, cursor string) ([]lsmtest.Op, string, error) {
	if err := e.sync(); err != nil {
		return nil, "", err
	}
	return e.tree.Changes(ctx, table, cursor)
}
