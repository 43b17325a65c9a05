// Package parallel runs the steps of a loop on several goroutines, and guards
// goroutines against faults in mapped files.
package parallel

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// For calls step for 0 … n-1 on all cores, and returns when no call is running.
// It starts no more calls once one has failed or ctx is done, and returns that
// first error.
func For(ctx context.Context, n int, step func(i int) error) error {
	return Limit(ctx, runtime.GOMAXPROCS(0), n, step)
}

// Limit is For with a given number of goroutines, the caller's among them.
func Limit(ctx context.Context, workers, n int, step func(i int) error) error {
	var (
		next  atomic.Int64
		first atomic.Pointer[error]
		wg    sync.WaitGroup
	)
	work := func() {
		for i := int(next.Add(1)) - 1; i < n && first.Load() == nil; i = int(next.Add(1)) - 1 {
			err := ctx.Err()
			if err == nil {
				err = guarded(step, i)
			}
			if err != nil {
				failure := err
				first.CompareAndSwap(nil, &failure)
			}
		}
	}
	for range min(workers, n) - 1 {
		wg.Go(work)
	}
	work()
	wg.Wait()
	if err := first.Load(); err != nil {
		return *err
	}
	return nil
}

func guarded(step func(int) error, i int) (err error) {
	defer Guard().End(&err)
	return step(i)
}

// MaxRequests bounds the requests that one step makes to a store at a time.
const MaxRequests = 64

// Requests is for steps that wait on a store. It runs up to MaxRequests at a time, and
// the first failure cancels the others.
func Requests(ctx context.Context, n int, step func(ctx context.Context, i int) error) error {
	if n == 1 {
		return guarded(func(i int) error { return step(ctx, i) }, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(MaxRequests)
	for i := range n {
		group.Go(func() error { return guarded(func(i int) error { return step(ctx, i) }, i) })
	}
	return group.Wait()
}

// Despite is Limit for steps that do not depend on each other: one that fails
// stops no other. It returns the first error, with the number of the rest.
func Despite(ctx context.Context, workers, n int, step func(i int) error) error {
	var (
		first    error
		failures atomic.Int64
	)
	stopped := Limit(ctx, workers, n, func(i int) error {
		if err := step(i); err != nil && failures.Add(1) == 1 {
			first = err
		}
		return nil
	})
	if more := failures.Load() - 1; more > 0 {
		first = fmt.Errorf("%w (and %d more failed)", first, more)
	}
	return cmp.Or(stopped, first)
}
