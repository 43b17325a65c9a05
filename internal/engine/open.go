package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/catalog/gc"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/storage/probe"
	"github.com/freshet-db/freshet/store"
)

// Open opens a branch of the database in a store.
func Open(ctx context.Context, st store.Store, cfg Config) (*Engine, error) {
	if err := errors.Join(cfg.complete(), ctx.Err()); err != nil {
		return nil, err
	}
	e := newEngine(st, cfg)
	if err := e.open(ctx); err != nil {
		e.stop()
		if e.writer != nil && e.writer.Sequencer.log != nil {
			_ = e.writer.Sequencer.log.Close() // nothing was appended
		}
		_ = e.release() // it only frees, and err says what matters
		if named, ok := st.(fmt.Stringer); ok {
			return nil, fmt.Errorf("opening %s: %w", named, err)
		}
		return nil, err
	}
	if cfg.Opened != nil {
		cfg.Opened(e)
	}
	switch {
	case e.writer != nil:
		e.writer.startWorkers(e.Collector)
	case cfg.RefreshInterval > 0 && !cfg.Manual:
		e.start(refreshing, cfg.RefreshInterval, e.follower.refresh)
	}
	if !cfg.Manual && (e.writer != nil || cfg.RefreshInterval > 0) {
		e.start(measuring, e.Gauge.interval(), e.Gauge.measureDue)
	}
	return e, nil
}

// newEngine puts the parts together. It does no I/O, and starts nothing.
func newEngine(st store.Store, cfg Config) *Engine {
	h := &handle{Config: cfg, Budget: budget.New(cfg.MemoryBudget), store: st}
	gauge := &Gauge{handle: h}
	e := &Engine{handle: h, Collector: &Collector{handle: h, gauge: gauge}, Gauge: gauge}
	_, h.local = st.(store.Disk)
	h.Metrics.GetLatency.fine = true
	h.init(cfg.Logger, &h.Metrics.Failures)
	h.pool = &blob.Pool{Carrier: sizes.Carry(cfg.Sizes), Store: st, Budget: h.Budget, Missing: e.missing, Released: func() { h.wake(collecting) }}
	h.env = snapshot.Env{Pool: h.pool, Sizes: cfg.Sizes}
	h.state.Store(&snapshot.State{Layout: snapshot.NewLayout(&h.env, &manifest.Manifest{}), Progress: &snapshot.Progress{}})
	if cfg.Mode == ReadWrite {
		e.writer = newWriter(h)
		e.Collector.committer, e.writer.committer.gauge = e.writer.committer, gauge
	} else {
		e.follower = &follower{handle: h}
	}
	e.History = &History{h, e.writer}
	return e
}

// open tests the store while it reads the head, which saves the round trips. Every
// commit waits for a verdict, so a store that gives none may still be read.
func (e *Engine) open(ctx context.Context) error {
	var passed budget.Slot[bool] // a pass is remembered, and anything else tried again
	test := func(ctx context.Context) error {
		_, err := passed.Load(ctx, nil, func() (bool, int, error) {
			return true, 0, probe.CheckOn(ctx, e.store, string(manifest.Main), manifest.Main.FirstFence())
		})
		return err
	}
	open := func(ctx context.Context) error { return e.openBranch(ctx, test) }
	if e.local || e.Config.Mode == ReadOnly {
		return open(ctx)
	}
	e.hints = catalog.NewHinter(ctx)
	return parallel.All(ctx, open, func(ctx context.Context) error {
		if err := test(ctx); errors.Is(err, probe.ErrIgnored) {
			return err
		}
		return nil
	})
}

func (e *Engine) openBranch(ctx context.Context, test func(context.Context) error) (err error) {
	cfg := &e.Config
	main := &catalog.Chain{Carrier: e.pool.Carrier, Store: e.store, Dir: manifest.Main, NoHint: cfg.NoHint, Now: cfg.Now, Hints: e.hints, Probe: test}
	var format int
	if e.chain, format, err = branch.Open(ctx, main, cfg.Branch, cfg.Mode != ReadOnly); err != nil {
		return err
	}
	if e.follower != nil {
		return e.follower.refresh(ctx)
	}
	return e.writer.open(ctx, format)
}

// unlessDeleted returns err, or ErrNotFound if what looks like damage is the
// collection of a deleted branch.
func (h *handle) unlessDeleted(ctx context.Context, err error) error {
	if errors.Is(err, errs.ErrCorrupt) || errors.Is(err, errs.ErrNotFound) {
		if gone := branch.Check(ctx, h.chain, h.Config.Branch); errors.Is(gone, errs.ErrNotFound) {
			return gone
		}
	}
	return err
}

// missing explains an object that is not in the store.
func (e *Engine) missing(ctx context.Context, name string) error {
	head, err := e.chain.Head(ctx)
	if err == nil {
		err = branch.Check(ctx, e.chain, e.Config.Branch)
	}
	if err = e.unlessDeleted(ctx, err); errors.Is(err, errs.ErrNotFound) {
		return errs.New(errs.ErrExpired, "%s is gone, with its branch or database", name)
	} else if err != nil {
		return err
	}
	if gc.Spares(ctx, e.chain, head, name) {
		return errs.Corrupt(name, "it is missing")
	}
	if e.writer != nil {
		if fenced := e.writer.committer.check(head); fenced != nil {
			return errs.New(errs.ErrExpired, "%w, and has collected %s", fenced, name)
		}
	}
	return errs.New(errs.ErrExpired, "%s has been collected: this read is of a version past %s", name, retentionOf(head))
}
