package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/freshet-db/freshet/internal/blob"
	"github.com/freshet-db/freshet/internal/branch"
	"github.com/freshet-db/freshet/internal/budget"
	"github.com/freshet-db/freshet/internal/disk"
	"github.com/freshet-db/freshet/internal/errs"
	"github.com/freshet-db/freshet/internal/gc"
	"github.com/freshet-db/freshet/internal/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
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
	e.pool = &blob.Pool{Store: st, Budget: e.Budget, Missing: e.missing, Released: e.collector.wake}
	e.Env.Pool, e.Env.Tuning = e.pool, cfg.Tuning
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

func (e *Engine) open(ctx context.Context) (err error) {
	cfg := &e.Config
	main := &manifest.Chain{Store: e.store, Dir: manifest.Main, NoHint: cfg.NoHint, Now: cfg.Now}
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

// head returns the latest manifest, which it creates for a new database.
func (e *Engine) head(ctx context.Context) (*manifest.Manifest, error) {
	head, err := e.chain.Head(ctx)
	if !errors.Is(err, manifest.ErrNoChain) || e.Config.MustExist || e.chain.Dir != manifest.Main {
		return head, err
	}
	first := &manifest.Manifest{Content: manifest.Content{
		Format:    cmp.Or(e.Config.Format, manifest.NewestFormat),
		Lineage:   manifest.NewID(),
		Hasher:    pkhash.Hasher{Seed: manifest.NewNumber(), Drop: e.Config.DropHashBits},
		Retention: defaultRetention,
	}}
	if err := e.chain.Adopt(ctx); err != nil {
		return nil, err
	}
	if err := e.chain.Start(ctx, first); err != nil && !errors.Is(err, errs.ErrExist) {
		return nil, err
	}
	return e.chain.Head(ctx)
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
	head, err := e.head(ctx)
	if err != nil {
		return err
	}
	if err := e.chain.Sync(); err != nil {
		return err
	}
	if err := e.replay(ctx, head); err != nil {
		return err
	}
	if head, _, err = e.claim(ctx, manifest.NewID()); err != nil {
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

// openOnObjects commits a higher epoch, which stops an earlier writer's flushes,
// and then fences its log.
func (e *Engine) openOnObjects(ctx context.Context) (err error) {
	if e.chain.Known() == nil {
		if _, err := e.head(ctx); err != nil {
			return err
		}
	}
	id := manifest.NewID()
	head, tookOver, err := e.claim(ctx, id)
	defer func() {
		if err != nil && !tookOver && (head != nil || errors.Is(err, errs.ErrUnknownOutcome)) {
			e.disclaim(ctx, id)
		}
	}()
	if err != nil {
		return err
	}
	return blob.Each(ctx, 2, func(ctx context.Context, i int) error {
		if i == 0 { // whoever deletes the branch from now on sees that it has a writer
			return branch.Check(ctx, e.chain, e.Config.Branch)
		}
		if err := e.replay(ctx, head); err != nil {
			return e.unlessFenced(ctx, err)
		}
		if !tookOver {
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

// claim commits the next epoch, and reports whether the last writer had not closed.
func (e *Engine) claim(ctx context.Context, id string) (head *manifest.Manifest, tookOver bool, err error) {
	head, err = e.chain.Commit(ctx, func(next *manifest.Manifest) error {
		if next.Writer.ID == id {
			return manifest.ErrUnchanged
		}
		if tookOver = next.Writer.Open; tookOver && !e.local && !e.Config.Takeover {
			return errs.New(errs.ErrLocked, "another writer has the database open, or ended without closing it; ask for a takeover to replace it")
		}
		next.Writer = manifest.Writer{Epoch: next.Writer.Epoch + 1, ID: id, Open: true}
		next.Base, next.Format = next.Version, max(next.Format, e.committer.format)
		if e.Config.Retention != nil {
			next.Retention = *e.Config.Retention
		}
		return nil
	})
	if err == nil {
		e.committer.epoch = head.Writer.Epoch
	}
	return head, tookOver, err
}

// disclaim tries to undo a claim, so that the next open need not be a takeover.
func (e *Engine) disclaim(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	_, _ = e.chain.Commit(ctx, func(next *manifest.Manifest) error {
		if next.Writer.ID != id || !next.Writer.Open {
			return manifest.ErrUnchanged
		}
		next.Writer.Open = false
		return nil
	})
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
func (e *Engine) replay(ctx context.Context, head *manifest.Manifest) error {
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
	opts := wal.Options{From: head.Log, Epoch: e.committer.epoch, SegmentSize: e.Config.SegmentSize, OnSync: e.Metrics.SyncLatency.observe}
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
