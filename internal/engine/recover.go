package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/catalog/gc"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/wal"
)

// open claims the branch and replays its log. Format is main's, to which the claim raises
// a branch that an upgrade has missed.
func (w *Writer) open(ctx context.Context, format int) error {
	if d, ok := w.store.(store.Disk); ok {
		return w.openOnDisk(ctx, d, format)
	}
	return w.openOnObjects(ctx, format)
}

// head returns the latest manifest, which it creates for a new database, and the
// epoch of the last writer that there was before the call.
func (w *Writer) head(ctx context.Context) (head *manifest.Manifest, epoch uint64, err error) {
	head, err = w.chain.Head(ctx)
	if err == nil {
		return head, head.Writer.Epoch, nil
	}
	if !errors.Is(err, catalog.ErrNoChain) || w.Config.MustExist || w.chain.Dir != manifest.Main {
		return nil, 0, err
	}
	first := &manifest.Manifest{Content: manifest.Content{
		Format:    cmp.Or(w.Config.Format, manifest.NewestFormat),
		Lineage:   manifest.NewID(),
		Hasher:    pkhash.Hasher{Seed: manifest.NewNumber(), Drop: w.Config.DropHashBits},
		Retention: defaultRetention,
	}}
	if err := w.chain.Start(ctx, first); err != nil && !errors.Is(err, errs.ErrExist) {
		return nil, 0, err
	}
	head, err = w.chain.Head(ctx)
	return head, 0, err
}

// openOnDisk replays before it commits, as the lock already keeps others out, so
// that finding damage changes nothing.
func (w *Writer) openOnDisk(ctx context.Context, d store.Disk, format int) (err error) {
	if w.Config.MustExist { // the lock would make a folder
		if _, err := w.chain.Head(ctx); err != nil {
			return err
		}
	}
	if w.unlock, err = d.Lock(w.chain.Dir.Lock()); err != nil {
		return err
	}
	if err := branch.Check(ctx, w.chain, w.Config.Branch); err != nil {
		return err
	}
	head, epoch, err := w.head(ctx)
	if err != nil {
		return err
	}
	if err := w.chain.Sync(); err != nil {
		return err
	}
	if err := w.Sequencer.replay(ctx, head, false); err != nil {
		return err
	}
	if head, _, err = w.committer.claim(ctx, manifest.NewID(), epoch, format); err != nil {
		return err
	}
	head = head.Clone()
	head.Tables = w.Peek().Manifest.Tables // equal, but Next keeps a table that has the same pointer
	w.update(func(s *snapshot.State) *snapshot.State {
		return &snapshot.State{Layout: s.Next(head, snapshot.Known{}, true), Progress: s.Progress}
	})
	gc.Reserve(ctx, w.store)
	return nil
}

// openOnObjects commits a higher epoch, which stops an earlier writer's flushes,
// and then fences its log.
func (w *Writer) openOnObjects(ctx context.Context, format int) (err error) {
	var found uint64
	if head := w.chain.Known(); head != nil {
		found = head.Writer.Epoch
	} else if _, found, err = w.head(ctx); err != nil {
		return err
	}
	id := manifest.NewID()
	head, last, err := w.committer.claim(ctx, id, found, format)
	defer func() {
		switch {
		case err == nil || head == nil && !errors.Is(err, errs.ErrUnknownOutcome):
		case last.Open: // it may be alive and unfenced, so the branch must not pass for closed
			departed.Store(id, nil)
		default:
			_ = w.committer.disclaim(ctx, id) // err says what matters
		}
	}()
	if err != nil {
		return err
	}
	// Whoever deletes the branch from now on sees that it has a writer.
	exists := func(ctx context.Context) error { return branch.Check(ctx, w.chain, w.Config.Branch) }
	return parallel.All(ctx, exists, func(ctx context.Context) error {
		// A writer that has committed nothing may still be opening.
		if err := w.Sequencer.replay(ctx, head, last.Open && last.Commits == 0); err != nil {
			return w.unlessFenced(ctx, err)
		}
		if !last.Open {
			return nil // nobody was writing, so the next slot was either free or a successor's fence
		}
		// Had we stalled, a successor could have collected the slot that we fenced.
		head, err := w.chain.Head(ctx)
		if err != nil {
			return err
		}
		return w.committer.check(head)
	})
}

// unlessFenced returns err, or ErrFenced if what looks like damage is the work of
// a successor.
func (w *Writer) unlessFenced(ctx context.Context, err error) error {
	if errors.Is(err, errs.ErrCorrupt) || errors.Is(err, errs.ErrExpired) {
		if head, headErr := w.chain.Head(ctx); headErr == nil {
			return cmp.Or(w.committer.check(head), err)
		}
	}
	return err
}

// replay loads a manifest and its log, and leaves the log open for writing.
func (q *Sequencer) replay(ctx context.Context, head *manifest.Manifest, contested bool) error {
	tail, err := manifest.ReadTail(ctx, q.pool, head.Tail)
	if err != nil {
		return err
	}
	layout := snapshot.NewLayout(&q.env, head)
	q.tip = layout.Start()
	defer q.update(func(*snapshot.State) *snapshot.State { return &snapshot.State{Layout: layout, Progress: q.tip} })
	apply := func(data []byte) (err error) {
		var size int
		q.tip, size, err = layout.Replay(q.tip, data)
		q.account(size, len(data))
		return err
	}
	for _, data := range tail {
		if err := apply(data); err != nil {
			return err
		}
	}
	opts := wal.Options{
		From: head.Log, Epoch: q.committer.epoch, Contested: contested,
		SegmentSize: q.Config.SegmentSize, OnSync: q.Metrics.SyncLatency.observe,
	}
	sizes.Give(&opts, q.Config.Sizes)
	q.log, err = wal.Open(ctx, q.store, q.chain.Dir.Log(), opts, apply)
	return err
}
