package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/catalog/gc"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/probe"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/wal"
)

// Open opens a branch of the database in a store.
func Open(ctx context.Context, st store.Store, cfg Config) (*Engine, error) {
	if err := errors.Join(cfg.complete(), ctx.Err()); err != nil {
		return nil, err
	}
	e := &Engine{Config: cfg, Budget: budget.New(cfg.MemoryBudget), store: st}
	_, e.local = st.(*disk.Store)
	e.life, e.end = context.WithCancel(context.Background())
	e.initWorkers()
	e.pool = &blob.Pool{Carrier: sizes.Carry(cfg.Sizes), Store: st, Budget: e.Budget, Missing: e.missing, Released: e.collector.wake}
	e.Env.Pool, e.Env.Sizes = e.pool, cfg.Sizes
	e.state.Store(&snapshot.State{Layout: snapshot.NewLayout(&e.Env, &manifest.Manifest{}), Progress: &snapshot.Progress{}})

	if err := e.open(ctx); err != nil {
		e.fail(err)
		_ = e.Close() // it only frees, and err says what matters
		if named, ok := st.(fmt.Stringer); ok {
			return nil, fmt.Errorf("opening %s: %w", named, err)
		}
		return nil, err
	}
	if cfg.Opened != nil {
		cfg.Opened(e)
	}
	e.startWorkers()
	return e, nil
}

// open tests the store while it reads the head, which saves the round trips. Every
// commit waits for a verdict, so a store that gives none may still be read.
func (e *Engine) open(ctx context.Context) error {
	if e.local || e.Config.Mode == ReadOnly {
		return e.openBranch(ctx)
	}
	e.hints = catalog.NewHinter(ctx)
	return parallel.Requests(ctx, 2, func(ctx context.Context, i int) error {
		if i == 0 {
			return e.openBranch(ctx)
		}
		if err := e.probe(ctx); errors.Is(err, probe.ErrIgnored) {
			return err
		}
		return nil
	})
}

// A prober remembers that the store honours create-if-absent.
type prober struct {
	gate.Lock
	passed bool
}

// probe tests the store, unless it has passed.
func (e *Engine) probe(ctx context.Context) error {
	p := &e.prober
	if err := p.Lock.Lock(ctx); err != nil {
		return err
	}
	defer p.Unlock()
	if p.passed {
		return nil
	}
	err := probe.CheckOn(ctx, e.store, string(manifest.Main), manifest.Main.FirstFence())
	p.passed = err == nil
	return err
}

func (e *Engine) openBranch(ctx context.Context) (err error) {
	cfg := &e.Config
	main := &catalog.Chain{Carrier: e.pool.Carrier, Store: e.store, Dir: manifest.Main, NoHint: cfg.NoHint, Now: cfg.Now, Hints: e.hints, Probe: e.probe}
	if e.chain, err = branch.Open(ctx, main, cfg.Branch, cfg.Mode != ReadOnly); err != nil {
		return err
	}
	if cfg.Mode != ReadWrite {
		return e.refresh(ctx)
	}
	if m := main.Known(); m != nil {
		e.committer.format = m.Format
	}
	if d, ok := e.store.(*disk.Store); ok {
		return e.openOnDisk(ctx, d)
	}
	return e.openOnObjects(ctx)
}

// head returns the latest manifest, which it creates for a new database, and the
// epoch of the last writer that there was before the call.
func (e *Engine) head(ctx context.Context) (head *manifest.Manifest, epoch uint64, err error) {
	head, err = e.chain.Head(ctx)
	if err == nil {
		return head, head.Writer.Epoch, nil
	}
	if !errors.Is(err, catalog.ErrNoChain) || e.Config.MustExist || e.chain.Dir != manifest.Main {
		return nil, 0, err
	}
	first := &manifest.Manifest{Content: manifest.Content{
		Format:    cmp.Or(e.Config.Format, manifest.NewestFormat),
		Lineage:   manifest.NewID(),
		Hasher:    pkhash.Hasher{Seed: manifest.NewNumber(), Drop: e.Config.DropHashBits},
		Retention: defaultRetention,
	}}
	if err := e.chain.Start(ctx, first); err != nil && !errors.Is(err, errs.ErrExist) {
		return nil, 0, err
	}
	head, err = e.chain.Head(ctx)
	return head, 0, err
}

// openOnDisk replays before it commits, as the lock already keeps others out, so
// that finding damage changes nothing.
func (e *Engine) openOnDisk(ctx context.Context, d *disk.Store) (err error) {
	if e.Config.MustExist { // the lock would make a folder
		if _, err := e.chain.Head(ctx); err != nil {
			return err
		}
	}
	if e.unlock, err = d.Lock(e.chain.Dir.Lock()); err != nil {
		return err
	}
	if err := branch.Check(ctx, e.chain, e.Config.Branch); err != nil {
		return err
	}
	head, epoch, err := e.head(ctx)
	if err != nil {
		return err
	}
	if err := e.chain.Sync(); err != nil {
		return err
	}
	if err := e.replay(ctx, head, false); err != nil {
		return err
	}
	if head, _, err = e.claim(ctx, manifest.NewID(), epoch); err != nil {
		return err
	}
	head = head.Clone()
	head.Tables = e.state.Load().Manifest.Tables // the same, and what the memtables know
	e.update(func(s *snapshot.State) *snapshot.State {
		return &snapshot.State{Layout: s.Next(head, snapshot.Known{}, true), Progress: s.Progress}
	})
	gc.Reserve(ctx, e.store)
	return nil
}

// unlessFenced returns err, or ErrFenced if what looks like damage is the work of
// a successor.
func (e *Engine) unlessFenced(ctx context.Context, err error) error {
	if errors.Is(err, errs.ErrCorrupt) || errors.Is(err, errs.ErrExpired) {
		if head, headErr := e.chain.Head(ctx); headErr == nil {
			return cmp.Or(e.committer.check(head), err)
		}
	}
	return err
}

// unlessDeleted returns err, or ErrNotFound if what looks like damage is the
// collection of a deleted branch.
func (e *Engine) unlessDeleted(ctx context.Context, err error) error {
	if errors.Is(err, errs.ErrCorrupt) || errors.Is(err, errs.ErrNotFound) {
		if gone := branch.Check(ctx, e.chain, e.Config.Branch); errors.Is(gone, errs.ErrNotFound) {
			return gone
		}
	}
	return err
}

// replay loads a manifest and its log, and leaves the log open for writing.
func (e *Engine) replay(ctx context.Context, head *manifest.Manifest, contested bool) error {
	tail, err := manifest.ReadTail(ctx, e.pool, head.Tail)
	if err != nil {
		return err
	}
	layout, seq := snapshot.NewLayout(&e.Env, head), &e.sequencer
	seq.tip = layout.Start()
	defer e.update(func(*snapshot.State) *snapshot.State { return &snapshot.State{Layout: layout, Progress: seq.tip} })
	apply := func(data []byte) (err error) {
		var size int
		seq.tip, size, err = layout.Replay(seq.tip, data)
		e.account(size, len(data))
		return err
	}
	for _, data := range tail {
		if err := apply(data); err != nil {
			return err
		}
	}
	opts := wal.Options{
		From: head.Log, Epoch: e.committer.epoch, Contested: contested,
		SegmentSize: e.Config.SegmentSize, OnSync: e.Metrics.SyncLatency.observe,
	}
	sizes.Give(&opts, e.Config.Sizes)
	e.log, err = wal.Open(ctx, e.store, e.chain.Dir.Log(), opts, apply)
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
	if fenced := e.committer.check(head); fenced != nil && e.log != nil {
		return errs.New(errs.ErrExpired, "%w, and has collected %s", fenced, name)
	}
	return errs.New(errs.ErrExpired, "%s has been collected: this read is of a version past the retention period", name)
}
