package parallel

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
)

func TestEachStepRunsOnce(t *testing.T) {
	runs := make([]int, 100)
	err := Limit(t.Context(), 7, len(runs), func(i int) error { runs[i]++; return nil })
	if err != nil || !slices.Equal(runs, slices.Repeat([]int{1}, 100)) {
		t.Fatalf("runs %v, error %v", runs, err)
	}
}

func TestFailureStopsTheLoop(t *testing.T) {
	failure, runs := errors.New("failure"), 0
	err := Limit(t.Context(), 1, 100, func(int) error { runs++; return failure })
	if !errors.Is(err, failure) || runs != 1 {
		t.Errorf("%d runs, error %v", runs, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := For(ctx, 100, func(int) error { return failure }); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancel: %v", err)
	}
}

func TestFailureCancelsTheOtherRequests(t *testing.T) {
	failure := errors.New("failure")
	var runs atomic.Int64
	err := Requests(t.Context(), 2*MaxRequests, func(ctx context.Context, i int) error {
		runs.Add(1)
		if i == MaxRequests-1 {
			return failure
		}
		<-ctx.Done()
		return ctx.Err()
	})
	if !errors.Is(err, failure) || runs.Load() != 2*MaxRequests {
		t.Errorf("%d runs, error %v", runs.Load(), err)
	}
}

func TestOneRequestRunsOnTheCaller(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("the step's panic did not reach the caller")
		}
	}()
	_ = Requests(t.Context(), 1, func(context.Context, int) error { panic("step") })
}
