// Package engine runs one open handle on a database. It decides when things happen, and
// in what order. How a row is stored, found or judged live is for the packages below it.
//
// An [Engine] has a [Writer] or a follower, never both. Each of these types has one job,
// and one lock for it (the committer and the sequencer each keep a list under a mutex too):
//
//	Sequencer   gives writes their order in the log and the memtables, and freezes them
//	Flusher     turns frozen memtables into generations
//	Compactor   merges generations
//	Indexer     builds and stores indexes, with the trainer and the coder (which has no lock)
//	Collector   deletes what no version needs
//	Gauge       measures what the store holds
//	committer   makes the writer's changes to the manifest
//	follower    reads the manifest and the log of another handle
//	scheduler   runs the others in the background, and ends them at Close
//	current     holds the state that readers see
//
// A change that is too large for the log goes around it: see large.go.
//
// # Lock order
//
// A goroutine takes locks only downward in this list:
//
//  1. a bulk write's, or the writer's for merges; then its others, as it lists them
//  2. the sequencer's, or the follower's
//  3. one of the flusher's, compactor's, indexer's, trainer's, collector's and gauge's; then the meter's
//  4. the committer's
//  5. the chain's, and then that of the store's probe
//  6. any sync.Mutex
//
// The first five may be held across I/O, and a wait for them ends with its context. A
// sync.Mutex never is. Readers take none of this package's locks, except that one who
// learns row ids or a cursor waits its turn at the sequencer, if writes are buffered.
package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/store"
)

// closeTimeout bounds the work that Close does to leave things tidy.
const closeTimeout = 30 * time.Second

var errClosed = errs.New(errs.ErrClosed, "the database is closed")

// An Engine is one open handle on one branch.
type Engine struct {
	*handle
	History   *History
	Collector *Collector
	Gauge     *Gauge

	writer   *Writer         // nil unless the mode is ReadWrite
	follower *follower       // nil if it is
	hints    *catalog.Hinter // nil on a disk, where a hint is not worth a goroutine
	closing  sync.Once
}

// A handle is what all the parts of an engine share. Its fields are set before any of
// them starts.
type handle struct {
	Config  Config
	Budget  *budget.Budget
	Metrics Metrics
	current
	scheduler

	env   snapshot.Env
	store store.Store
	local bool // the store is a disk
	pool  *blob.Pool
	chain *catalog.Chain
}

// allowed returns nil if the handle is open with at least the rights of a mode.
func (h *handle) allowed(mode Mode) error {
	switch {
	case h.life.Err() != nil:
		return errClosed
	case h.Config.Mode > mode && h.Config.Mode == ReadOnly:
		return errs.New(errs.ErrReadOnly, "the database is open read-only")
	case h.Config.Mode > mode:
		return errs.New(errs.ErrReadOnly, "the database is open for maintenance, not for writing")
	default:
		return nil
	}
}

// maintain runs work that changes pins or branches, or collects.
func (h *handle) maintain(ctx context.Context, work func(context.Context) error) error {
	if err := h.allowed(Maintenance); err != nil {
		return err
	}
	return h.do(ctx, work)
}

// Writer returns the writer, or why there is none.
func (e *Engine) Writer() (*Writer, error) {
	if err := e.allowed(ReadWrite); err != nil {
		return nil, err
	}
	return e.writer, nil
}

// Failure returns why the handle refuses writes until it is reopened, or nil.
func (e *Engine) Failure() error {
	if e.writer == nil {
		return nil
	}
	return e.writer.Sequencer.failure()
}

// Refresh makes every write that was acknowledged before the call visible.
func (e *Engine) Refresh(ctx context.Context) error {
	if e.follower == nil {
		return e.allowed(ReadWrite)
	}
	return e.do(ctx, e.follower.refresh)
}

// Lag returns the time within which acknowledged writes may not be visible yet.
func (e *Engine) Lag() time.Duration {
	if e.follower == nil {
		return 0
	}
	return e.Config.Now().Sub(time.Unix(0, e.follower.asOf.Load()))
}

// FixIDs makes buffered writes durable before a caller learns their ids or a
// cursor past them, which a crash would otherwise give to other writes.
func (e *Engine) FixIDs(ctx context.Context) error {
	if e.Config.SyncInterval == 0 || e.writer == nil || e.life.Err() != nil {
		return nil
	}
	return e.writer.Sequencer.syncLog(ctx)
}

// Close ends the handle. What callers have acquired stays valid.
func (e *Engine) Close() (err error) {
	e.closing.Do(func() {
		if e.writer != nil {
			e.writer.flushLast()
		}
		e.stop()
		if e.writer != nil {
			if e.Failure() == nil {
				e.Collector.collectLast()
			}
			err = e.writer.close()
		}
		err = errors.Join(err, e.release())
	})
	return err
}

// release frees what the handle holds, once nothing runs on it.
func (e *Engine) release() error {
	if e.hints != nil {
		e.hints.Close()
	}
	if e.follower != nil {
		e.follower.reset()
	}
	e.update(func(*snapshot.State) *snapshot.State { return closed })
	if e.writer != nil && e.writer.unlock != nil {
		return e.writer.unlock()
	}
	return nil
}
