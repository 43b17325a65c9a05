package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/format/manifest"
)

// A Writer is the parts of a handle that change its branch. Its own methods are the
// operations that take several of them.
type Writer struct {
	*handle
	Sequencer *Sequencer
	Flusher   *Flusher
	Compactor *Compactor
	Indexer   *Indexer

	committer *committer
	unlock    func() error // of the branch, on a disk

	// Merges take turns, and so do large changes, and all that needs the tables to stand still.
	merging, drafting, quieting gate.Lock
	// mergeBegan is the time at which the merge under way began, or nil.
	mergeBegan atomic.Pointer[time.Time]
	// created has the ids of the tables that batches have defined. A batch picks the id, and may be written again.
	created sync.Map
}

func newWriter(h *handle) *Writer {
	c := &committer{handle: h}
	q := &Sequencer{handle: h, committer: c}
	fl := &Flusher{handle: h, sequencer: q, committer: c}
	return &Writer{
		handle:    h,
		Sequencer: q,
		Flusher:   fl,
		Compactor: &Compactor{handle: h, sequencer: q, committer: c},
		Indexer:   &Indexer{handle: h, sequencer: q, flusher: fl, committer: c, trainer: &trainer{handle: h, committer: c}},
		committer: c,
	}
}

func (w *Writer) startWorkers(c *Collector) {
	if w.Config.SyncInterval > 0 {
		w.start(syncing, w.Config.SyncInterval, w.Sequencer.Sync)
	}
	if w.Config.Manual {
		return
	}
	w.start(flushing, idleInterval, w.Flusher.flushDue)
	w.start(compacting, idleInterval, w.paced(w.Compactor.CompactDue))
	w.start(indexing, idleInterval, w.paced(func(ctx context.Context) error { return w.Indexer.buildIndexes(ctx, nil) }))
	w.start(coding, idleInterval, w.paced(coder{w.handle}.codeDue))
	w.start(training, idleInterval, w.paced(func(ctx context.Context) error { return w.Indexer.trainer.trainDue(ctx, false) }))
	w.start(collecting, idleInterval, w.paced(c.collectDue))
	w.start(expiring, idleInterval, w.DeleteExpired)
	w.wake(flushing, compacting, indexing, coding, expiring)
}

// paced adds a rest to work that looks at every table. Each commit or write may wake it, and
// with the rest its share of a core stays small, however many tables there are.
func (w *Writer) paced(work func(context.Context) error) func(context.Context) error {
	const rest, perTables = 5 * time.Millisecond, 128
	return func(ctx context.Context) error {
		err := work(ctx)
		if n := len(w.Peek().Tables) / perTables; err == nil && n > 0 {
			select {
			case <-time.After(time.Duration(n) * rest):
			case <-ctx.Done():
			}
		}
		return err
	}
}

// Compact deletes what has expired, flushes, merges every table as far as the size cap allows, and waits
// for the indexes.
func (w *Writer) Compact(ctx context.Context) error {
	if err := w.do(ctx, w.DeleteExpired); err != nil {
		return err
	}
	if err := w.Flusher.Flush(ctx); err != nil {
		return err
	}
	if err := w.Compactor.compactAll(ctx); err != nil {
		return err
	}
	return w.Indexer.WaitForIndexes(ctx)
}

// Upgrade gives the database the newest format. It is for a writer, which cannot
// be open beside one of an older release on the same branch.
func (w *Writer) Upgrade(ctx context.Context) error {
	if err := w.Sequencer.writable(); err != nil {
		return err
	}
	return w.do(ctx, func(ctx context.Context) error {
		if err := branch.Upgrade(ctx, w.chain); err != nil || w.Peek().Manifest.Format == manifest.NewestFormat {
			return err
		}
		return w.committer.touch(ctx) // for the handle to see it
	})
}

// flushLast flushes what is frozen before Close, or writers that each live for a moment
// would let the log grow for ever. A failure loses nothing: the rows are in the log.
func (w *Writer) flushLast() {
	if w.Config.Manual || w.Sequencer.failure() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	w.note(flushing, w.Flusher.flushFrozen(ctx))
}

// close ends the log, and gives up the claim on the branch. No work may be running.
func (w *Writer) close() error {
	q := w.Sequencer
	_ = q.lock.Lock(context.Background()) // cannot fail
	defer q.lock.Unlock()
	failed := q.failure() != nil
	lost := w.Config.SyncInterval > 0 && q.log.Durable() < q.ticket
	err := q.log.Close()
	if failed && !lost {
		err = nil // every writer has been told
	}
	leaveErr := w.committer.leave(q.failure())
	if leaveErr != nil && !w.local && !errors.Is(leaveErr, errs.ErrFenced) {
		return errors.Join(err, fmt.Errorf("the database could not be marked as closed, so another process will need a takeover: %w", leaveErr))
	}
	return err
}
