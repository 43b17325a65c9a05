// Package engine runs a database: it puts writes in order, publishes what
// readers see, and schedules the work in the background.
//
// Locks are taken in this order: sequencer; flushing, compacting, training, indexing or
// collecting; committing; prober; mu. Only mu is never held across I/O. Readers
// take none.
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
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/wal"
)

// closeTimeout bounds the work that Close does to leave things tidy.
const closeTimeout = 30 * time.Second

var errClosed = errs.New(errs.ErrClosed, "the database is closed")

// An Engine is one open handle on one branch.
type Engine struct {
	Config  Config
	Budget  *budget.Budget
	Metrics Metrics
	Env     snapshot.Env

	store  store.Store
	local  bool // the store is a disk
	opened bool
	pool   *blob.Pool
	chain  *catalog.Chain
	hints  *catalog.Hinter // nil on a disk, where a hint is not worth a goroutine
	prober prober

	// state is what readers see. It holds a reference to its layout, is replaced
	// under mu, and is nil once the engine is closed.
	state     atomic.Pointer[snapshot.State]
	published gate.Event
	failure   atomic.Pointer[error] // why no more can be written

	life    context.Context // ends when Close begins
	end     context.CancelFunc
	busy    sync.WaitGroup
	closing sync.Once

	mu     sync.Mutex
	frozen []*freeze // oldest first

	// The rest is for a writer, or else for a follower.
	log       *wal.Log
	unlock    func() error
	sequencer sequencer
	committer committer
	follower  follower

	flushing, compacting, indexing, collecting gate.Lock

	flusher, compactor, indexer, coder, trainer, collector worker

	keeper      worker        // syncs buffered writes, or refreshes a follower
	reserved    atomic.Int64  // see reserve
	lastIndexed atomic.Uint64 // the Seq of the last write to a table with an index
	training    training
	collected   collected
}

// Acquire returns the current state. The caller releases its layout.
func (e *Engine) Acquire() (*snapshot.State, error) {
	for {
		s := e.state.Load()
		if s == nil {
			return nil, errClosed
		}
		if s.Acquire() {
			return s, nil
		}
	}
}

// Peek returns the current state, or nil, for reading its definitions only.
func (e *Engine) Peek() *snapshot.State { return e.state.Load() }

// Published returns a channel that is closed when the state next changes.
func (e *Engine) Published() <-chan struct{} { return e.published.Next() }

// update replaces the state. If next changes the layout, it brings a reference.
func (e *Engine) update(next func(*snapshot.State) *snapshot.State) {
	e.mu.Lock()
	old := e.state.Load()
	if old == nil {
		e.mu.Unlock()
		return
	}
	s := next(old)
	e.state.Store(s)
	e.mu.Unlock()
	if s == nil || s.Layout != old.Layout {
		old.Release()
	}
	e.published.Fire()
}

// publish shows readers the writes up to p.
func (e *Engine) publish(p *snapshot.Progress) {
	before := e.state.Load()
	if before == nil || before.Seq >= p.Seq {
		return
	}
	e.update(func(s *snapshot.State) *snapshot.State {
		if s.Seq >= p.Seq {
			return s
		}
		return &snapshot.State{Layout: s.Layout, Progress: p}
	})
	if e.lastIndexed.Load() > before.Seq { // only now can they see its rows
		e.indexer.wake()
		e.coder.wake()
	}
}

// do runs work that Close cancels and waits for.
func (e *Engine) do(ctx context.Context, work func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e.mu.Lock()
	if e.life.Err() != nil {
		e.mu.Unlock()
		return errClosed
	}
	e.busy.Add(1)
	e.mu.Unlock()
	defer e.busy.Done()

	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	err := guarded(inner, work)
	switch {
	case !errors.Is(err, context.Canceled) || ctx.Err() != nil:
		return err
	case errors.Is(err, errs.ErrUnknownOutcome):
		return errs.New(errs.ErrUnknownOutcome, "%w, and the change may or may not have been made", errClosed)
	default:
		return errClosed
	}
}

// guarded runs work, for which a fault in a mapped file is then an error.
func guarded(ctx context.Context, work func(context.Context) error) (err error) {
	defer parallel.Guard().End(&err)
	return work(ctx)
}

// allowed returns nil if the handle is open with at least the rights of a mode.
func (e *Engine) allowed(mode Mode) error {
	switch {
	case e.life.Err() != nil:
		return errClosed
	case e.Config.Mode > mode && e.Config.Mode == ReadOnly:
		return errs.New(errs.ErrReadOnly, "the database is open read-only")
	case e.Config.Mode > mode:
		return errs.New(errs.ErrReadOnly, "the database is open for maintenance, not for writing")
	default:
		return nil
	}
}

// writable returns nil if the handle can take a write.
func (e *Engine) writable() error {
	if err := e.allowed(ReadWrite); err != nil {
		return err
	}
	return e.Failure()
}

// Failure returns why the handle refuses writes until it is reopened, or nil.
func (e *Engine) Failure() error {
	if err := e.failure.Load(); err != nil {
		return *err
	}
	if e.log == nil {
		return nil
	}
	return e.log.Err()
}

func (e *Engine) fail(err error) {
	if e.failure.CompareAndSwap(nil, &err) && e.opened { // Open reports its own failure
		e.Config.Logger.Error("freshet: refusing writes", "error", err)
	}
}

// Close ends the handle. What callers have acquired stays valid.
func (e *Engine) Close() (err error) {
	e.closing.Do(func() { err = e.close() })
	return err
}

func (e *Engine) close() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if e.log != nil && !e.Config.Manual && e.Failure() == nil {
		// Or writers that each live for a moment would let the log grow for ever.
		// A failure loses nothing: the rows are in the log.
		e.flusher.note(e, e.flushFrozen(ctx))
	}
	e.mu.Lock()
	e.end()
	e.mu.Unlock()
	e.busy.Wait()

	if e.log != nil {
		err = e.closeWriter()
	}
	if e.hints != nil {
		e.hints.Close()
	}
	e.follower.reset()
	e.update(func(*snapshot.State) *snapshot.State { return nil })
	if e.unlock != nil {
		err = errors.Join(err, e.unlock())
	}
	return err
}

func (e *Engine) closeWriter() error {
	_ = e.sequencer.Lock(context.Background()) // cannot fail
	defer e.sequencer.Unlock()
	failed := e.Failure() != nil
	lost := e.Config.SyncInterval > 0 && e.log.Durable() < e.sequencer.ticket
	err := e.log.Close()
	if failed && !lost {
		err = nil // every writer has been told
	}
	if !e.opened {
		return err // Open has seen to its claim
	}
	if leaveErr := e.leave(); leaveErr != nil && !e.local && !errors.Is(leaveErr, errs.ErrFenced) {
		return errors.Join(err, fmt.Errorf("the database could not be marked as closed, so another process will need a takeover: %w", leaveErr))
	}
	return err
}

// leave commits that the writer has closed, and lets go of the files that it held.
// On a disk only the second matters, as the lock tells whether there is a writer.
func (e *Engine) leave() error {
	id, failure := e.state.Load().Manifest.Writer.ID, e.Failure()
	switch {
	case errors.Is(failure, errs.ErrFenced), e.local && (failure != nil || !e.heldTooMuch(true)):
		return nil
	case failure != nil:
		return e.disclaim(context.Background(), id)
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout) // the last flush may have used up its own
	defer cancel()
	err := e.commit(ctx, nil, func(*snapshot.State, *edit) error {
		e.committer.closed = true
		return nil
	})
	if err != nil && !e.local && !errors.Is(err, errs.ErrFenced) {
		departed.Store(id, nil)
	}
	return err
}
