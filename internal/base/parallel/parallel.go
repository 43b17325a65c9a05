// Package parallel has the one loop that runs numbered steps on several goroutines,
// and guards goroutines against faults in mapped files. It starts no goroutine that
// outlives a call, and knows nothing of what the steps do.
package parallel

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
)

// Crew calls step for 0 … n-1 on up to workers goroutines, and returns when no call is
// running. The goroutines are numbered, so that each can have memory of its own, and the
// caller's is number 0. Crew starts no more calls once one has failed, and returns that
// first error.
func Crew(workers, n int, step func(worker, i int) error) error {
	l := &loop{n: n, step: step}
	for worker := 1; worker < min(workers, n); worker++ {
		l.others.Go(func() { l.fail(l.work(worker)) })
	}
	if min(workers, n) > 1 {
		// The scheduler keeps the newest goroutine for this core, which stays busy, and an idle core
		// sleeps some 50 µs before it takes that one. So the newest is one with nothing to do.
		l.others.Go(func() {})
	}
	l.fail(l.work(0))
	l.others.Wait()
	return l.err
}

type loop struct {
	n      int
	step   func(worker, i int) error
	next   atomic.Int64
	others sync.WaitGroup
	failed atomic.Bool
	err    error // belongs to whoever set failed, until all have ended
}

func (l *loop) work(worker int) (err error) {
	defer Guard().End(&err)
	for err == nil {
		i := int(l.next.Add(1)) - 1
		if i >= l.n || l.failed.Load() {
			break
		}
		err = l.step(worker, i)
	}
	return err
}

func (l *loop) fail(err error) {
	if err != nil && !l.failed.Swap(true) {
		l.err = err
	}
}

// Limit is a [Crew] that also stops once ctx is done.
func Limit(ctx context.Context, workers, n int, step func(i int) error) error {
	return Crew(workers, n, func(_, i int) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return step(i)
	})
}

// For is [Limit] on all cores.
func For(ctx context.Context, n int, step func(i int) error) error {
	return Limit(ctx, runtime.GOMAXPROCS(0), n, step)
}

// Cancelling is a [Crew] for steps that wait: the first failure cancels the context of
// the others. It is for a step to heed that. Since one may be waiting for another, all
// are called, unless they run one by one.
func Cancelling(ctx context.Context, workers, n int, step func(ctx context.Context, i int) error) error {
	if min(workers, n) <= 1 {
		return Crew(1, n, func(_, i int) error { return step(ctx, i) })
	}
	shared, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	guarded := func(i int) (err error) {
		defer Guard().End(&err)
		return step(shared, i)
	}
	var first loop
	_ = Crew(workers, n, func(_, i int) error {
		if err := guarded(i); err != nil {
			first.fail(err) // before the cancellation makes the others fail too
			cancel(err)
		}
		return nil
	})
	return first.err
}

// MaxRequests bounds the requests that one step makes to a store at a time.
const MaxRequests = 64

// Width returns the workers for steps that use a store: one, unless they wait on a remote one.
func Width(remote bool) int {
	if remote {
		return MaxRequests
	}
	return 1
}

// Requests is [Cancelling] for steps that wait on a store, up to MaxRequests at a time.
func Requests(ctx context.Context, n int, step func(ctx context.Context, i int) error) error {
	return Cancelling(ctx, MaxRequests, n, step)
}

// All is [Requests] for steps that differ.
func All(ctx context.Context, steps ...func(context.Context) error) error {
	if len(steps) == 0 {
		return nil // which is common, and need not allocate
	}
	return Requests(ctx, len(steps), func(ctx context.Context, i int) error { return steps[i](ctx) })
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
