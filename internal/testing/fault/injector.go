package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strings"
	"sync"
	"time"
)

// An Injector counts, delays and spoils the operations of one Disk or Store.
// It is safe for concurrent use.
type Injector struct {
	crashed event

	mu         sync.Mutex
	rng        *rand.Rand
	injections []*Injection
	latency    time.Duration
	stats      Stats
}

// Stats count operations, failed ones too.
type Stats struct {
	counts [32]int

	BytesRead, BytesWritten int64

	// RoundTrips is the length of the longest chain of operations in which each
	// began after the one before had ended. Operations that could overlap must
	// get the chance to, so set a latency; inside testing/synctest that costs no
	// time and makes the count exact.
	RoundTrips int
}

// Count returns the number of operations of the given kinds.
func (s Stats) Count(ops Op) (n int) {
	for i, count := range s.counts {
		if ops&(1<<i) != 0 {
			n += count
		}
	}
	return n
}

// String lists the counts.
func (s Stats) String() string {
	var b strings.Builder
	for i, name := range opNames {
		if s.counts[i] > 0 {
			fmt.Fprintf(&b, "%d %s, ", s.counts[i], name)
		}
	}
	return fmt.Sprintf("%s%d round trips", &b, s.RoundTrips)
}

func newInjector(seed uint64) *Injector {
	return &Injector{crashed: newEvent(), rng: rand.New(rand.NewPCG(seed, 1))}
}

// Inject puts a fault in force. Where several are due, the earliest injected strikes.
func (in *Injector) Inject(f Fault) *Injection { return InjectAfter(in, 0, f) }

// InjectAfter puts a fault in force once n more operations of any kind have begun. It
// is no method, since the methods of an Injector are public.
func InjectAfter(in *Injector, n int, f Fault) *Injection {
	f.Ops, f.Times, f.Err = cmp.Or(f.Ops, Any), cmp.Or(f.Times, 1), cmp.Or(f.Err, ErrInjected)
	j := &Injection{fault: f, dormant: n, reached: newEvent(), released: newEvent()}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.injections = append(in.injections, j)
	return j
}

// Heal releases every injection. It does not undo a crash.
func (in *Injector) Heal() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, j := range in.injections {
		j.Release()
	}
	in.injections = nil
}

// Crash makes every operation fail from now on, those under way too.
func (in *Injector) Crash() { in.crashed.fire(nil) }

// Crashed reports whether there has been a crash.
func (in *Injector) Crashed() bool { return in.crashed.Err() != nil }

// SetLatency makes each operation wait before it is applied.
func (in *Injector) SetLatency(d time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.latency = d
}

// Stats returns the counts since the last ResetStats.
func (in *Injector) Stats() Stats {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.stats
}

// ResetStats zeroes the counts. Call it while no operation is under way.
func (in *Injector) ResetStats() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.stats = Stats{}
}

// An operation is one call on its way through an Injector.
type operation struct {
	kind Op
	name string

	// apply does the work, and returns the bytes read or written.
	apply func() (int, error)

	// spoil, if set, has the side effects of a failure in place of apply.
	spoil func(Effect)
}

func (in *Injector) do(ctx context.Context, op operation) error {
	if in.Crashed() {
		return op.failure(ErrCrashed)
	}
	j, depth, latency := in.begin(op)
	var n int
	defer func() { in.end(op.kind, depth, n) }()

	if latency > 0 {
		select {
		case <-time.After(latency):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if j != nil && !j.fault.After {
		if err := in.strike(ctx, j, op); err != nil {
			return err
		}
	}
	if in.Crashed() {
		return op.failure(ErrCrashed)
	}
	n, err := op.apply()
	if j != nil && j.fault.After {
		if err := in.strike(ctx, j, op); err != nil {
			return err
		}
	}
	// A crash copy may have been taken before apply.
	if in.Crashed() {
		return op.failure(ErrCrashed)
	}
	return err
}

// begin counts an operation and picks the injection that hits it, if any.
func (in *Injector) begin(op operation) (hit *Injection, depth int, latency time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.stats.counts[bits.TrailingZeros32(uint32(op.kind))]++
	for _, j := range in.injections {
		if j.dormant > 0 {
			j.dormant--
			continue
		}
		f := &j.fault
		if f.Ops&op.kind == 0 || !strings.Contains(op.name, f.Name) || j.hits == f.Times || j.released.Err() != nil {
			continue
		}
		if j.seen++; hit == nil && j.seen >= f.Nth && (f.Rate == 0 || in.rng.Float64() < f.Rate) {
			j.hits++
			hit = j
		}
	}
	return hit, in.stats.RoundTrips + 1, in.latency
}

func (in *Injector) end(kind Op, depth, bytes int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.stats.RoundTrips = max(in.stats.RoundTrips, depth)
	if kind&Changes != 0 {
		in.stats.BytesWritten += int64(bytes)
	} else {
		in.stats.BytesRead += int64(bytes)
	}
}

func (in *Injector) strike(ctx context.Context, j *Injection, op operation) error {
	f := j.fault
	if f.Effect == Crash {
		in.Crash()
	}
	j.reached.fire(errors.New(op.String()))

	switch f.Effect {
	case Crash:
		return op.failure(ErrCrashed)
	case Hold:
		select {
		case <-j.released.Done():
		case <-in.crashed.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
		return nil
	}
	if op.spoil != nil && !f.After {
		op.spoil(f.Effect)
	}
	return op.failure(f.Err)
}

func (in *Injector) random(use func(*rand.Rand)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	use(in.rng)
}

func (op operation) String() string { return op.kind.String() + " " + op.name }

func (op operation) failure(err error) error { return fmt.Errorf("%v: %w", op, err) }
