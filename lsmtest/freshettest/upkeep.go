package freshettest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine/compact"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/lsmtest"
)

func (a *adapter) Flush(ctx context.Context) error { return a.db.Flush(ctx) }

// WaitForIndexes lets a held flush go first if it may need one of its own: a tiny
// budget has room for only a few rows of a text or ordered index, such as the one that a key implies.
func (a *adapter) WaitForIndexes(ctx context.Context) error {
	for _, t := range a.core.Peek().Tables {
		if a.opts.Tiny && slices.ContainsFunc(t.Recipes, func(r index.Recipe) bool { return r.Spec.Kind != schema.Vector }) {
			_ = a.flush.Load().release(ctx) // the kit gets the error from its own release
		}
	}
	w, err := a.core.Writer()
	if err != nil {
		return err
	}
	compactions := w.Metrics.Compactions.Load()
	stalled := a.compaction.running() || a.flush.Load().holds() // a held flush stops every write of a generation
	if err := a.db.WaitForIndexes(ctx); err != nil || !a.opts.Background || !a.opts.AlwaysWalk || stalled {
		return err
	}
	// A compaction that began before the index was built replaces indexed rows by unindexed ones.
	none := func(compact.Policy, *manifest.Table) (compact.Run, bool) { return compact.Run{}, false }
	_, err = w.Compactor.CompactOnce(ctx, 0, none, nil) // it only waits its turn
	if err != nil || w.Metrics.Compactions.Load() == compactions {
		return err
	}
	return a.db.WaitForIndexes(ctx)
}

func (a *adapter) Compact(ctx context.Context) error {
	if a.sound() && diceFor(a.seed, "compact").oneIn(4) && a.small() {
		var scans unfinished
		return errors.Join(scans.start(ctx, a.db, nil), a.db.Compact(ctx), scans.finish())
	}
	return a.db.Compact(ctx)
}

// held is work that has been stopped halfway, or has ended without getting there.
type held struct {
	resume   func()
	released atomic.Bool
	done     chan struct{}
	err      error
}

func hold(work func() error, reached <-chan struct{}, resume func()) *held {
	h := &held{resume: sync.OnceFunc(resume), done: make(chan struct{})}
	go func() {
		defer close(h.done)
		h.err = work()
	}()
	select {
	case <-reached:
	case <-h.done:
	}
	return h
}

// holds reports whether there is work that has not been released.
func (h *held) holds() bool { return h != nil && !h.released.Load() }

// running reports whether there is work that has not ended.
func (h *held) running() bool {
	if h == nil {
		return false
	}
	select {
	case <-h.done:
		return false
	default:
		return true
	}
}

// release may be called again, and on nil.
func (h *held) release(ctx context.Context) error {
	if h == nil {
		return nil
	}
	h.released.Store(true)
	h.resume()
	select {
	case <-h.done:
		return h.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Freeze holds a real flush at its first write of a generation.
func (a *adapter) Freeze(ctx context.Context) (lsmtest.Release, error) {
	// The hold could be reached by background work before the flush has frozen anything.
	w, err := a.core.Writer()
	if err == nil {
		err = w.Sequencer.Freeze(ctx)
	}
	if err != nil {
		return nil, err
	}
	db, gate := a.db, a.storage.Inject(Fault{Effect: Hold, Ops: OpChanges &^ (OpRemove | OpDelete), Name: manifest.ExtGeneration, Times: -1})
	flush := hold(func() error { return db.Flush(ctx) }, gate.Reached(), gate.Release)
	a.flush.Store(flush)
	return flush.release, nil
}

// makeRoom lets a held flush go before a write would have to wait for it.
func (a *adapter) makeRoom(ctx context.Context) {
	if a.core.Budget.Memtables.Load() >= 3*a.core.Config.MemtableSize {
		_ = a.flush.Load().release(ctx) // the kit gets the error from its own release
	}
}

func (a *adapter) CompactSpan(ctx context.Context, span lsmtest.Span) (lsmtest.Release, error) {
	w, err := a.core.Writer()
	if err != nil {
		return nil, err
	}
	state := w.Peek()
	at, err := state.Named(span.Table)
	if err != nil {
		return nil, err
	}
	choose := func(_ compact.Policy, t *manifest.Table) (compact.Run, bool) {
		to := len(t.Generations) - span.Skip
		return compact.Run{From: max(to-span.Count, 0), To: to}, to > 0
	}
	reached, resumed := make(chan struct{}), make(chan struct{})
	a.compaction = hold(func() error {
		_, err := w.Compactor.CompactOnce(ctx, state.Tables[at].ID, choose, func() { close(reached); <-resumed })
		return err
	}, reached, func() { close(resumed) })
	return a.compaction.release, nil
}

// Layout describes the first table.
func (a *adapter) Layout() string {
	v := a.core.Peek().View(0)
	var parts []string
	add := func(has bool, part string) {
		if has {
			parts = append(parts, part)
		}
	}
	active, dead := v.Mems[len(v.Mems)-1].First, false
	for _, g := range v.Gens {
		dead = dead || g.Dead() > 0
	}
	add(v.Mark != active, "memtable")
	add(v.Next != active, "frozen memtable")
	add(len(v.Gens) == 1, "one generation")
	add(len(v.Gens) > 1, "several generations")
	add(dead, "deletion vectors")
	add(len(parts) == 0, "empty")
	return strings.Join(parts, ", ")
}

// LatestVersion asks a follower after a fault: the writer does not know of a commit whose
// outcome it never learnt.
func (a *adapter) LatestVersion(ctx context.Context) (string, error) {
	if !a.faulted {
		return strconv.FormatUint(a.db.Stats().Version, 10), nil
	}
	db, err := a.openReadOnly(ctx, a.storage.forFollower(), a.branch)
	if err != nil {
		return "", kindOf(err)
	}
	version := db.Stats().Version
	return strconv.FormatUint(version, 10), db.Close()
}

func (a *adapter) AtVersion(ctx context.Context, name string) (lsmtest.View, error) {
	return a.viewOf(a.db.Snapshot(ctx, freshet.At(name)))
}
