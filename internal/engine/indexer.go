package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// errCramped ends a round in which the budget has no room for more of a memtable's index.
var errCramped = errors.New("an index has no room to grow")

// The Indexer builds each index that a source lacks, a step at a time, and stores those that
// cover a whole generation. No write, flush or read waits for it.
type Indexer struct {
	*handle
	sequencer *Sequencer
	flusher   *Flusher
	committer *committer
	trainer   *trainer
	lock      gate.Lock
}

// WaitForIndexes returns when every index covers the rows written before the call. It
// flushes those that there is no memory to index.
func (ix *Indexer) WaitForIndexes(ctx context.Context) error {
	s := ix.Peek()
	if err := ix.sequencer.writable(); err != nil {
		return err
	}
	before := map[uint64]uint64{}
	for i, t := range s.Tables {
		before[t.ID] = s.Mark(i).Rows
	}
	return ix.do(ctx, func(ctx context.Context) (failures error) {
		// Only rows that are coded show whether a codebook still suits them, and only
		// its use shows that it is damaged.
		for range 2 {
			failures = ix.trainer.trainDue(ctx, true)
			failures = errors.Join(failures, ix.buildIndexes(ctx, before))
			if failures != nil && !errors.Is(failures, errs.ErrCorrupt) {
				break
			}
		}
		return failures
	})
}

// buildIndexes makes a [pass].
func (ix *Indexer) buildIndexes(ctx context.Context, before map[uint64]uint64) (failures error) {
	p := &pass{before: before, failed: map[*index.Index]bool{}}
	for {
		did, err := ix.indexOnce(ctx, p)
		if errors.Is(err, errCramped) && before != nil {
			err = ix.flusher.Flush(ctx) // a generation's index needs no room
			did = err == nil
		} else if errors.Is(err, errCramped) {
			err = nil // later rounds leave it out
		}
		failures = errors.Join(failures, err)
		if !did || fatal(err) || ctx.Err() != nil {
			return cmp.Or(failures, ctx.Err())
		}
	}
}

// indexOnce takes a step in each task of a round, and reports whether there was any.
func (ix *Indexer) indexOnce(ctx context.Context, p *pass) (did bool, failures error) {
	if err := ix.lock.Lock(ctx); err != nil {
		return false, err
	}
	defer ix.lock.Unlock()
	defer ix.accountIndexes()
	s, err := ix.Acquire()
	if err != nil {
		return false, err
	}
	defer func() { s.Release() }()
	round := ix.nextRound(s, p)
	if len(round) == 0 {
		return false, nil
	}
	if round[0].flushed() {
		s = withoutMemtables(s, round)
	}
	if slices.ContainsFunc(round, func(t task) bool { return t.index.Partitioned }) {
		defer ix.wake(training) // it waits for the table to be coded
	}
	j := ix.committer.begin()
	defer j.end(ctx)
	var stored []storedIndex
	for _, t := range round {
		if entry, err := ix.step(ctx, j, t); err != nil {
			p.failed[t.index], failures = !errors.Is(err, errCramped), errors.Join(failures, err)
			break
		} else if entry != nil {
			stored = append(stored, storedIndex{t, *entry})
		}
	}
	if err := ix.commit(ctx, j, stored); err != nil {
		for _, x := range stored {
			p.failed[x.index] = true
		}
		failures = errors.Join(failures, err)
	}
	p.steps += len(round)
	return true, failures
}

// withoutMemtables trades a state for that of the generations which some tasks are of, and moves the tasks to it.
func withoutMemtables(s *snapshot.State, tasks []task) *snapshot.State {
	var tables []uint64
	for _, t := range tasks {
		tables = append(tables, t.view.ID)
	}
	s = s.WithoutMemtables(slices.Compact(tables)...)
	for i, t := range tasks {
		tasks[i].view = s.ViewOf(t.view.ID)
	}
	return s
}

// step extends an index by some rows. If it can be finished for a generation, it stores it instead,
// and returns its entry.
func (ix *Indexer) step(ctx context.Context, j *job, t task) (*manifest.Index, error) {
	src, err := t.view.Source(ctx, t.source)
	if err != nil {
		return nil, err
	}
	col := t.view.Def.ColumnOf(t.index.Spec)
	covered, workers := t.index.Covered(t.rows), ix.Config.Workers
	switch upTo := min(covered+ix.Config.Sizes.IndexStep, t.rows); {
	case t.index.Spec.Kind == schema.Vector && (!t.flushed() || covered < t.rows):
		return nil, t.index.Extend(ctx, src, col, upTo, workers)
	case !t.flushed() && t.index.Cramped(ix.pool):
		return nil, errCramped
	case !t.flushed():
		return nil, t.index.Grow(ctx, ix.pool, src, col, upTo)
	}
	x := t.index
	if x.Partitioned {
		live, err := src.Live(ctx) // its view is of the flushed writes alone
		if err != nil {
			return nil, err
		}
		if x, err = x.Pruned(ctx, live, src, col, workers); err != nil {
			return nil, err
		}
	}
	began := time.Now()
	entry, err := x.Store(ctx, src, col, workers, ix.pool, j.indexName)
	if err != nil {
		return nil, err
	}
	ix.Config.Logger.Debug("freshet: stored an index", "table", t.view.Def.Name, "column", t.view.Def.Fields[col].Name,
		"kind", x.Spec.Kind, "rows", t.rows, "bytes", entry.Size, "took", time.Since(began))
	return &entry, nil
}

// indexName names an index, or a temporary file on the way to one. Those have the same
// extension, so that every release collects them after a crash.
func (j *job) indexName() string { return j.name(manifest.ExtIndex) }

// A storedIndex is a task's file, which no manifest names yet.
type storedIndex struct {
	task
	entry manifest.Index
}

// commit attaches those of some indexes that are still wanted.
func (ix *Indexer) commit(ctx context.Context, j *job, stored []storedIndex) error {
	if len(stored) == 0 {
		return nil
	}
	err := ix.committer.commit(ctx, j, func(_ *snapshot.State, ed *edit) error {
		err := errDropped
		var table *manifest.Table
		for _, x := range stored { // which are in the order of their tables
			if table == nil || table.ID != x.view.ID {
				table = ed.Edit(x.view.ID)
			}
			if table != nil && x.attach(table) {
				err = nil
			}
		}
		return err
	})
	if errors.Is(err, errDropped) {
		return nil
	}
	return err
}

// attach adds the index to its generation in an edited table, and reports whether that is still there.
func (x storedIndex) attach(table *manifest.Table) bool {
	at := table.Find(x.view.Gens[x.source].Name)
	if at < 0 {
		return false
	}
	g := table.Edit(at)
	if g.Indexes == nil {
		g.Indexes = map[uint32]manifest.Index{}
	}
	if x.index.Partitioned {
		x.entry.Pruned = x.view.Gens[x.source].Dead()
	}
	g.Indexes[x.index.Spec.ID] = x.entry
	if table.Def != x.view.Def {
		table.Redefine(table.Def)
	}
	return true
}
