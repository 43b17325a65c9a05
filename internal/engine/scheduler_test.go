package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// A shift is a scheduler whose flush worker ends each attempt as the test says.
type shift struct {
	scheduler
	attempts, failed atomic.Int64
	outcomes         chan error
}

// onShift runs a test on a fake clock. The worker's interval is an hour.
func onShift(t *testing.T, test func(*testing.T, *shift)) {
	synctest.Test(t, func(t *testing.T) {
		s := &shift{outcomes: make(chan error)}
		s.init(slog.New(slog.DiscardHandler), &s.failed)
		defer s.stop()
		s.start(flushing, time.Hour, func(ctx context.Context) error {
			s.attempts.Add(1)
			select {
			case err := <-s.outcomes:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		test(t, s)
	})
}

func (s *shift) wantAttempts(t *testing.T, want int64) {
	t.Helper()
	synctest.Wait()
	if got := s.attempts.Load(); got != want {
		t.Fatalf("%d attempts have begun, want %d", got, want)
	}
}

func TestWorkerRetriesUntilTheFailureIsGone(t *testing.T) {
	onShift(t, func(t *testing.T, s *shift) {
		began, outage := time.Now(), errors.New("outage")
		s.wake(flushing)
		s.outcomes <- outage
		s.outcomes <- outage
		synctest.Wait()
		if err := s.BackgroundError(); !errors.Is(err, outage) || err.Error() != "flush: outage" {
			t.Errorf("during the outage the error is %v", err)
		}
		s.outcomes <- nil
		s.wantAttempts(t, 3)
		if err, waited := s.BackgroundError(), time.Since(began); err != nil || s.failed.Load() != 2 || waited > time.Second {
			t.Errorf("after %v there are %d failures, and the error %v", waited, s.failed.Load(), err)
		}
	})
}

func TestWorkerGivesUpWhenNoRetryCanSucceed(t *testing.T) {
	for _, kind := range []error{errs.ErrFailed, errs.ErrFenced, errs.ErrClosed} {
		onShift(t, func(t *testing.T, s *shift) {
			s.wake(flushing)
			s.outcomes <- kind
			s.wake(flushing)
			select {
			case s.outcomes <- nil:
				t.Errorf("it tried again after %v", kind)
			case <-time.After(2 * time.Hour):
			}
			if err := s.BackgroundError(); !errors.Is(err, kind) {
				t.Errorf("got the error %v, want %v", err, kind)
			}
		})
	}
}

func TestWakesDuringWorkMakeOneMoreRound(t *testing.T) {
	onShift(t, func(t *testing.T, s *shift) {
		began := time.Now()
		s.wake(compacting, compacting) // it has no worker, and must not block
		s.wantAttempts(t, 0)
		s.wake(flushing)
		s.wantAttempts(t, 1)
		s.wake(flushing, flushing, flushing)
		s.outcomes <- nil
		s.wantAttempts(t, 2)
		s.outcomes <- nil
		s.wantAttempts(t, 2)
		s.outcomes <- nil
		if waited := time.Since(began); waited != time.Hour {
			t.Errorf("the round without a wake came after %v", waited)
		}
	})
}

func TestStopCancelsWorkAndWaitsForIt(t *testing.T) {
	for _, unknown := range []bool{false, true} {
		onShift(t, func(t *testing.T, s *shift) {
			finish, result, stopped := make(chan struct{}), make(chan error), make(chan struct{}, 1)
			go func() {
				result <- s.do(t.Context(), func(ctx context.Context) error {
					<-ctx.Done()
					<-finish
					if unknown {
						return errs.New(errs.ErrUnknownOutcome, "%w", ctx.Err())
					}
					return ctx.Err()
				})
			}()
			s.wake(flushing)
			s.wantAttempts(t, 1)
			go func() {
				s.stop()
				stopped <- struct{}{}
			}()
			synctest.Wait()
			if len(stopped) > 0 {
				t.Error("stop has not waited")
			}
			if err := s.do(t.Context(), func(context.Context) error { return nil }); !errors.Is(err, errs.ErrClosed) {
				t.Errorf("work that came too late gave %v", err)
			}
			close(finish)
			err := <-result
			if !errors.Is(err, errs.ErrClosed) || errors.Is(err, context.Canceled) || errors.Is(err, errs.ErrUnknownOutcome) != unknown {
				t.Errorf("work that was cut short gave %v", err)
			}
			<-stopped
			if err := s.BackgroundError(); err != nil {
				t.Errorf("the worker's cancellation counts as a failure: %v", err)
			}
		})
	}
}
