package freshettest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/store"
)

// An adapter is an [lsmtest.Engine]. This file has its life as a process.
type adapter struct {
	reader
	db   *freshet.DB // closed, if the last attempt to open failed
	core *engine.Engine

	opts    Options
	storage *storage
	inputs  *memory.CheckedAllocator
	branch  string
	seed    uint64
	needs   []lsmtest.Capability // of the script
	// faulted is set if the open handle may have met a fault, and need not close well.
	faulted  bool
	armed    bool // a fault has been, at any time
	buffered bool
	tuning   freshet.Option // of the writer, once the script has ended

	flush      atomic.Pointer[held] // which expiry may release from the background
	compaction *held
	maintainer *freshet.DB // lasts as long as db, so what it knows grows old
	feeds      feedReaders
	backup     backup
	reads      unfinished // until db is closed or deposed

	// tags has the branch of each, and parents that of each branch but the main one.
	tags, parents map[string]string
	// firstIDs has, for a cursor, the row id past those that were live then.
	firstIDs map[string]uint64
}

const mainBranch = "main"

// sound reports whether no fault is armed or has struck the open handle. Only then does the
// adapter make calls of its own, which would take a fault that is meant for the kit's.
func (a *adapter) sound() bool { return !a.faulted && a.storage.trap == nil }

// small reports whether reading every row once more costs little.
func (a *adapter) small() bool {
	return !slices.ContainsFunc(a.db.Stats().Tables, func(t freshet.TableStats) bool { return t.Rows > 2000 })
}

// startsOld reports whether the database has the first format until it is reopened.
func (a *adapter) startsOld() bool {
	return a.seed%12 == 9 && !a.opts.large() && !slices.ContainsFunc(a.needs, func(c lsmtest.Capability) bool { return slices.Contains(needFormat2, c) })
}

var needFormat2 = []lsmtest.Capability{lsmtest.Groups, lsmtest.BatchSchema, lsmtest.Defaults, lsmtest.WideKeys, lsmtest.TableRenames, lsmtest.RowExpiry}

// kindOf adds the kit's own errors to those of Freshet that mean the same.
func kindOf(err error) error {
	for _, kind := range [...]struct{ ours, kit error }{
		{freshet.ErrUnknownOutcome, lsmtest.ErrUnknownOutcome},
		{freshet.ErrConflict, lsmtest.ErrConflict},
		{freshet.ErrExpired, lsmtest.ErrExpired},
	} {
		if errors.Is(err, kind.ours) {
			err = fmt.Errorf("%w: %w", kind.kit, err)
		}
	}
	return err
}

func (a *adapter) Capabilities() []lsmtest.Capability {
	list := []lsmtest.Capability{
		lsmtest.Limit, lsmtest.MultiTable, lsmtest.Lists, lsmtest.Ordering, lsmtest.Patch,
		lsmtest.DeleteWhere, lsmtest.Truncate, lsmtest.OrderedIndex, lsmtest.Concurrent,
		lsmtest.Floats, lsmtest.Bools, lsmtest.Decimals, lsmtest.Dates, lsmtest.Timestamps, lsmtest.UUIDs,
		lsmtest.Binaries, lsmtest.TypedKeys, lsmtest.Cosine, lsmtest.Dot, lsmtest.Projections,
		lsmtest.Patterns, lsmtest.Predicates, lsmtest.SchemaMerge, lsmtest.FullMerge, lsmtest.StrictFeed,
		lsmtest.Conditions, lsmtest.Moves, lsmtest.Nullability,
	}
	list = append(list, needFormat2...)
	if a.opts.large() {
		list = append(list, lsmtest.Large)
	}
	if a.opts.exact() {
		list = append(list, lsmtest.ExactSearch)
	}
	if a.opts.NoRetention {
		list = append(list, lsmtest.Expiry)
	}
	return list
}

// RecallFloor also tells the kit that a search without AlwaysWalk is exact only
// while the table is small.
func (a *adapter) RecallFloor() float64 { return 0.95 }

func (a *adapter) open(ctx context.Context, takeover bool) error {
	return a.adopt(a.dial(ctx, takeover))
}

// A writer is a handle that the adapter has yet to go on with.
type writer struct {
	db   *freshet.DB
	core *engine.Engine
}

func (a *adapter) dial(ctx context.Context, takeover bool) (w writer, err error) {
	opts := append(a.options(), func(c *engine.Config) {
		c.Takeover, c.Opened = takeover, func(e *engine.Engine) { w.core = e }
		c.Large = func(int) { _ = a.flush.Load().release(context.WithoutCancel(ctx)) } // as in makeRoom
		if a.startsOld() {
			c.Format = 1
		}
	}, a.tuning)
	if a.buffered {
		// No history lasts this long, so only its steps sync.
		opts = append(opts, freshet.WithBufferedWrites(time.Hour))
	}
	// The log keeps this context's values, so an outage costs its retries no time.
	w.db, err = freshet.OpenStore(retry.Hurry(ctx), a.storage.store, opts...)
	return w, err
}

func (a *adapter) adopt(w writer, err error) error {
	if a.faulted = err != nil || a.storage.trap != nil; err == nil {
		a.db, a.core, a.reader = w.db, w.core, reader{w.db, a.opts.exact(), a.buffered, a.seed}
	}
	return kindOf(err)
}

// options returns those that a writer and its followers share.
func (a *adapter) options() []freshet.Option {
	opts, d := []freshet.Option{a.opts.configure, a.storage.clock.configure, freshet.WithBranch(a.branch)}, diceFor(a.seed, "options")
	if d.oneIn(3) {
		opts = append(opts, freshet.WithParallelism(pick(d, 1, 3, 8)))
	}
	if d.oneIn(8) {
		opts = append(opts, freshet.WithoutVersionHint())
	}
	if period, limit := a.retained(); limit > 0 {
		opts = append(opts, freshet.WithRetention(period), freshet.WithRetentionCap(limit))
	}
	return opts
}

// retained returns the database's period and cap. A small cap is another way to promise no
// retention, in which the oldest version falls anywhere.
func (a *adapter) retained() (period time.Duration, limit int64) {
	if d := diceFor(a.seed, "cap"); a.opts.NoRetention && !a.startsOld() && d.oneIn(5) {
		return time.Hour, pick[int64](d, 1, 4<<10, 16<<10)
	}
	return a.Retention(), 0
}

func (a *adapter) PassTime(ctx context.Context, d time.Duration) error {
	a.feeds.dismiss()
	a.storage.clock.advance(d)
	a.core.Tick()
	return a.backUp(ctx)
}

// Retention is what the manual promises of a new database, not what the engine says.
func (a *adapter) Retention() time.Duration {
	if a.opts.NoRetention {
		return 0
	}
	return time.Hour
}

func (a *adapter) BufferWrites(ctx context.Context) error {
	a.buffered = true
	return a.Reopen(ctx)
}

func (a *adapter) SyncWrites(ctx context.Context) error { return kindOf(a.db.Sync(retry.Hurry(ctx))) }

// restart asks for a takeover only after a fault, since a clean close needs none.
func (a *adapter) restart(ctx context.Context, branch string) error {
	faulted := a.faulted || a.storage.trap != nil
	if err := errors.Join(a.dismissOthers(), a.db.Close()); err != nil && !faulted {
		return err
	}
	a.branch = branch
	return a.open(ctx, faulted)
}

func (a *adapter) Reopen(ctx context.Context) error {
	err := a.restart(ctx, a.branch)
	if err == nil && a.startsOld() && a.sound() {
		err = a.db.Upgrade(ctx)
	}
	if err != nil || a.tuning != nil {
		return err
	}
	return a.backUp(ctx)
}

func (a *adapter) Switch(ctx context.Context, name string) error { return a.restart(ctx, name) }

func (a *adapter) Crash(ctx context.Context) error {
	err := a.finishReads()
	a.storage.Crash()
	// These only free memory and goroutines: nothing reaches the storage any more.
	_, _, _, _ = a.flush.Load().release(ctx), a.compaction.release(ctx), a.dismissOthers(), a.db.Close()
	a.storage.recover()
	return errors.Join(err, a.open(ctx, true))
}

func (a *adapter) Inject(f lsmtest.Fault) func() bool {
	a.armed = true
	disarm := a.storage.arm(f)
	return func() bool {
		struck := disarm()
		a.faulted = a.faulted || struck
		return struck
	}
}

func (a *adapter) Close() error {
	err := errors.Join(a.dismissOthers(), a.closeAndAudit(context.Background()), a.backup.close())
	if n := a.inputs.CurrentAlloc(); n != 0 {
		err = errors.Join(err, fmt.Errorf("%d bytes of input are still retained", n))
	}
	return errors.Join(err, a.storage.checkReleased())
}

// openReadOnly opens a follower that catches up only when it is asked to.
func (a *adapter) openReadOnly(ctx context.Context, st store.Store, branch string) (*freshet.DB, error) {
	return freshet.OpenStore(ctx, st, append(a.options(), freshet.WithBranch(branch), freshet.WithReadOnly(), freshet.WithRefreshInterval(0))...)
}

func (a *adapter) Follow(ctx context.Context) (lsmtest.Follower, error) {
	opts := append(a.options(), freshet.WithReadOnly(), freshet.WithRefreshInterval(time.Millisecond))
	db, err := freshet.OpenStore(ctx, a.storage.forFollower(), opts...)
	return follower{db, a.reader}, kindOf(err)
}

type follower struct {
	db   *freshet.DB
	like reader
}

func (f follower) Snapshot(ctx context.Context) (lsmtest.View, error) {
	return f.like.viewOf(f.db.Snapshot(ctx))
}

func (f follower) CatchUp(ctx context.Context) error {
	_, err := despiteMishap(ctx, diceFor(f.like.seed, "refresh"), func(ctx context.Context) (any, error) { return nil, f.db.Refresh(ctx) })
	return kindOf(err)
}

func (f follower) Close() error { return f.db.Close() }

type rival struct{ a *adapter }

// depose leaves the writer open, and goes on as another process.
func (r rival) depose() (deposed, error) {
	err := r.a.dismissOthers()
	r.a.storage.connect()
	return deposed{r.a.db, r.a}, err
}

func (r rival) Takeover(ctx context.Context) (lsmtest.Deposed, error) {
	old, err := r.depose()
	return old, errors.Join(err, r.a.open(ctx, true))
}

func (r rival) HoldTakeover(ctx context.Context, n int) (lsmtest.Deposed, lsmtest.Release, error) {
	old, err := r.depose()
	if err != nil {
		return nil, nil, err
	}
	var next writer
	gate := r.a.storage.Inject(Fault{Effect: Hold, Nth: n})
	h := hold(func() (err error) {
		next, err = r.a.dial(ctx, true)
		return err
	}, gate.Reached(), gate.Release)
	return old, func(ctx context.Context) error {
		if err := h.release(ctx); err != nil {
			return kindOf(err)
		}
		return r.a.adopt(next, nil)
	}, nil
}

type deposed struct {
	db        *freshet.DB
	successor *adapter
}

func (d deposed) Write(ctx context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	return resultOf(d.successor.writeTo(ctx, d.db, b))
}

func (d deposed) Close() error { return d.db.Close() }

type graphCounter struct{ a *adapter }

func (g graphCounter) GraphSearches() int {
	searches := &g.a.core.Metrics.Searches
	return int(searches.Graph.Load() + searches.Partitions.Load())
}
