package engine

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/internal/catalog/gc"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/wal"
)

// idleInterval is how often workers look for what time alone makes due.
const idleInterval = 30 * time.Second

// A worker does one kind of work in the background, whenever it is woken or its
// interval passes. It retries a failure until it is gone.
type worker struct {
	name  string
	woken chan struct{}
	err   atomic.Pointer[error] // of its last attempt
}

func (e *Engine) initWorkers() {
	for name, w := range map[string]*worker{"flush": &e.flusher, "compaction": &e.compactor, "indexing": &e.indexer, "coding": &e.coder, "training": &e.trainer, "collection": &e.collector} {
		w.name, w.woken = name, make(chan struct{}, 1)
	}
	e.keeper.name = "refresh"
	if e.Config.Mode == ReadWrite {
		e.keeper.name = "sync"
	}
}

func (e *Engine) startWorkers() {
	cfg := &e.Config
	if e.opened = true; cfg.Mode != ReadWrite {
		if cfg.RefreshInterval > 0 && !cfg.Manual {
			e.start(&e.keeper, cfg.RefreshInterval, e.refresh)
		}
		return
	}
	if cfg.SyncInterval > 0 {
		e.start(&e.keeper, cfg.SyncInterval, e.Sync)
	}
	if cfg.Manual {
		return
	}
	e.start(&e.flusher, idleInterval, e.flushDue)
	e.start(&e.compactor, idleInterval, e.CompactDue)
	e.start(&e.indexer, idleInterval, func(ctx context.Context) error { return e.buildIndexes(ctx, nil) })
	e.start(&e.coder, idleInterval, e.codeDue)
	e.start(&e.trainer, idleInterval, func(ctx context.Context) error { return e.trainDue(ctx, false) })
	e.start(&e.collector, idleInterval, e.collectDue)
	e.flusher.wake()
	e.compactor.wake()
	e.indexer.wake()
	e.coder.wake()
}

// Tick makes the workers look for what is due, as they do after each idleInterval.
// That is measured in real time, so a test calls Tick when it has moved [Hooks.Now].
func (e *Engine) Tick() {
	for _, w := range []*worker{&e.flusher, &e.compactor, &e.indexer, &e.coder, &e.trainer, &e.collector} {
		w.wake()
	}
}

func (e *Engine) start(w *worker, interval time.Duration, work func(context.Context) error) {
	e.busy.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-w.woken:
			case <-ticker.C:
			case <-e.life.Done():
				return
			}
			for attempt := 0; ; attempt++ {
				err := guarded(e.life, work)
				if e.life.Err() != nil {
					return
				}
				if w.note(e, err); err == nil {
					break
				}
				if fatal(err) || retry.Wait(e.life, attempt, 20*time.Millisecond, idleInterval) != nil {
					return
				}
			}
		}
	})
}

// fatal reports whether no retry on this handle can succeed.
func fatal(err error) bool {
	return errors.Is(err, errs.ErrFailed) || errors.Is(err, errs.ErrFenced) || errors.Is(err, errs.ErrClosed)
}

func (w *worker) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// note records the outcome of an attempt.
func (w *worker) note(e *Engine, err error) {
	if err == nil {
		w.err.Store(nil)
		return
	}
	err = fmt.Errorf("%s: %w", w.name, err)
	w.err.Store(&err)
	e.Metrics.Failures.Add(1)
	e.Config.Logger.Error("freshet: background work failed", "work", w.name, "error", err, "retrying", !fatal(err))
}

// BackgroundError returns the failures that no retry has yet overcome.
func (e *Engine) BackgroundError() (all error) {
	for _, w := range []*worker{&e.flusher, &e.compactor, &e.indexer, &e.coder, &e.trainer, &e.collector, &e.keeper} {
		if err := w.err.Load(); err != nil {
			all = errors.Join(all, *err)
		}
	}
	return all
}

// GC collects what no version of the last retention period needs. A negative
// retention means the stored one.
func (e *Engine) GC(ctx context.Context, retention time.Duration) error {
	if err := e.allowed(Maintenance); err != nil {
		return err
	}
	return e.do(ctx, func(ctx context.Context) error {
		if err := e.collecting.Lock(ctx); err != nil {
			return err
		}
		defer e.collecting.Unlock()
		// On a full disk, or after a failure, collection goes on with what is known.
		if err := e.letGo(ctx, false); err != nil && !fatal(err) && !errors.Is(err, errs.ErrNoSpace) {
			return err
		}
		return gc.Run(ctx, e.chain, retention)
	})
}

// letGo tells collectors of the files that snapshots have stopped using, and of
// those that failed jobs have left.
func (e *Engine) letGo(ctx context.Context, large bool) error {
	if e.log == nil {
		return nil
	}
	if debris := e.committer.settled(nil) > e.state.Load().Manifest.Writer.Settled; !e.heldTooMuch(large) && (large || !debris) {
		return nil
	}
	return e.commit(ctx, nil, func(*snapshot.State, *edit) error { return nil })
}

// collectDue is the collector's work. A full collection lists the store, so it
// runs a few times in each retention period, and only while versions wait for it.
func (e *Engine) collectDue(ctx context.Context) error {
	m, now := e.state.Load().Manifest, e.Config.Now()
	due := now.Sub(e.collected.at) >= m.Retention/8
	if head := e.chain.Known(); due && (head.Floor < head.Base || len(head.Dropped) > 0 || e.heldTooMuch(false) || !e.collected.done) {
		err := e.GC(ctx, -1)
		if e.collected.done = err == nil; err == nil {
			e.collected.at, e.collected.log = now, m.Log
		}
		return err
	}
	if err := e.letGo(ctx, true); err != nil || m.Log == e.collected.log {
		return err
	}
	if err := wal.Trim(ctx, e.store, e.chain.Dir.Log(), m.Log); err != nil {
		return err
	}
	e.collected.log = m.Log
	return nil
}

// collected is the collector's memory of its last run.
type collected struct {
	done bool
	at   time.Time
	log  wal.Position
}
