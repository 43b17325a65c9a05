package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/retry"
)

// idleInterval is how often workers look for what time alone makes due.
const idleInterval = 30 * time.Second

// A duty is a kind of background work. Each has one worker.
type duty uint8

const (
	flushing duty = iota
	compacting
	indexing
	coding
	training
	collecting
	measuring
	expiring
	syncing    // of buffered writes
	refreshing // of a follower
)

var dutyNames = [...]string{"flush", "compaction", "indexing", "coding", "training", "collection", "measuring", "expiry", "sync", "refresh"}

// A worker does its duty whenever it is woken or its interval passes. It retries a
// failure until that is gone.
type worker struct {
	woken chan struct{}
	err   atomic.Pointer[error] // of its last attempt
}

// The scheduler runs the background work, and knows of all other work that Close must end.
// It knows nothing of what that work is.
type scheduler struct {
	life     context.Context // ends when Close begins
	end      context.CancelFunc
	workers  [len(dutyNames)]worker
	logger   *slog.Logger
	failures *atomic.Int64

	admitting sync.Mutex // so that no work joins busy once life has ended
	busy      sync.WaitGroup
}

func (s *scheduler) init(logger *slog.Logger, failures *atomic.Int64) {
	s.life, s.end = context.WithCancel(context.Background())
	s.logger, s.failures = logger, failures
	for d := range s.workers {
		s.workers[d].woken = make(chan struct{}, 1)
	}
}

// start gives a duty its goroutine.
func (s *scheduler) start(d duty, interval time.Duration, work func(context.Context) error) {
	s.busy.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-s.workers[d].woken:
			case <-ticker.C:
			case <-s.life.Done():
				return
			}
			for attempt := 0; ; attempt++ {
				err := guarded(s.life, work)
				if s.life.Err() != nil {
					return
				}
				s.note(d, err)
				if err == nil {
					break
				}
				if fatal(err) || retry.Wait(s.life, attempt, 20*time.Millisecond, idleInterval) != nil {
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

// wake makes some workers look for what is due. It never waits.
func (s *scheduler) wake(duties ...duty) {
	for _, d := range duties {
		select {
		case s.workers[d].woken <- struct{}{}:
		default:
		}
	}
}

// Tick makes the workers look for what is due, as they do after each idleInterval.
// That is measured in real time, so a test calls Tick when it has moved [Hooks.Now].
func (s *scheduler) Tick() {
	s.wake(flushing, compacting, indexing, coding, training, collecting, expiring)
}

// note records the outcome of an attempt.
func (s *scheduler) note(d duty, err error) {
	if err == nil {
		s.workers[d].err.Store(nil)
		return
	}
	err = fmt.Errorf("%s: %w", dutyNames[d], err)
	s.workers[d].err.Store(&err)
	s.failures.Add(1)
	s.logger.Error("freshet: background work failed", "work", dutyNames[d], "error", err, "retrying", !fatal(err))
}

// BackgroundError returns the failures that no retry has yet overcome.
func (s *scheduler) BackgroundError() (all error) {
	for d := range s.workers {
		if err := s.workers[d].err.Load(); err != nil {
			all = errors.Join(all, *err)
		}
	}
	return all
}

// do runs work on the caller's goroutine, which Close cancels and waits for.
func (s *scheduler) do(ctx context.Context, work func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.admitting.Lock()
	if s.life.Err() != nil {
		s.admitting.Unlock()
		return errClosed
	}
	s.busy.Add(1)
	s.admitting.Unlock()
	defer s.busy.Done()

	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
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

// stop cancels all work, and returns when none is running.
func (s *scheduler) stop() {
	s.admitting.Lock()
	s.end()
	s.admitting.Unlock()
	s.busy.Wait()
}
