package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// The Indexer builds each index that a source lacks, a step at a time, and stores those that
// cover a whole generation. No write, flush or read waits for it.
type Indexer struct {
	*handle
	sequencer *Sequencer
	committer *committer
	trainer   *trainer
	lock      gate.Lock
}

// A task is one index of one source that has work left.
type task struct {
	view   snapshot.View
	source int
	index  *index.Index
	rows   int // that it should cover
}

// urgency orders tasks. Cheap indexes go before graphs, and an index that has
// been begun goes before one that would take more memory.
func (t task) urgency() (u int) {
	if t.index.Spec.Kind != schema.Vector || t.index.Partitioned {
		u += 4
	}
	if t.source < len(t.view.Gens) {
		u += 2
	}
	if t.index.Covered(t.rows) > 0 {
		u++
	}
	return u
}

// WaitForIndexes returns when every index covers the rows written before the call.
func (ix *Indexer) WaitForIndexes(ctx context.Context) error {
	s := ix.Peek()
	if err := ix.sequencer.writable(); err != nil {
		return err
	}
	before := map[uint64]uint64{}
	for i, t := range s.Tables {
		before[t.ID] = s.Marks[i].Rows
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

// buildIndexes indexes the rows of each table below its id in before. If that is nil, it
// does whatever is due in the background.
func (ix *Indexer) buildIndexes(ctx context.Context, before map[uint64]uint64) (failures error) {
	failed := map[*index.Index]bool{} // one damaged generation must not hold up the rest
	for {
		x, err := ix.indexOnce(ctx, before, failed)
		if x != nil && x.Partitioned {
			ix.wake(training) // it waits for the table to be coded
		}
		failures = errors.Join(failures, err)
		if x == nil || fatal(err) || ctx.Err() != nil {
			return cmp.Or(failures, ctx.Err())
		}
		if err != nil {
			failed[x] = true
		}
	}
}

// indexOnce takes one step, and returns the index that it was for, if any.
func (ix *Indexer) indexOnce(ctx context.Context, before map[uint64]uint64, skip map[*index.Index]bool) (*index.Index, error) {
	if err := ix.lock.Lock(ctx); err != nil {
		return nil, err
	}
	defer ix.lock.Unlock()
	defer ix.accountIndexes()
	s, err := ix.Acquire()
	if err != nil {
		return nil, err
	}
	defer func() { s.Release() }()
	t, ok := ix.nextTask(s, before, skip)
	if !ok {
		return nil, nil
	}
	if t.source < len(t.view.Gens) {
		at, _ := s.Index(t.view.ID)
		s = s.WithoutMemtables()
		t.view = s.View(at)
	}
	return t.index, ix.step(ctx, t)
}

// step extends an index by some rows, or stores it if it can be finished for a generation.
func (ix *Indexer) step(ctx context.Context, t task) error {
	src, err := t.view.Source(ctx, t.source)
	if err != nil {
		return err
	}
	col := t.view.Def.ColumnOf(t.index.Spec)
	covered, workers := t.index.Covered(t.rows), ix.Config.Workers
	if t.source >= len(t.view.Gens) || t.index.Spec.Kind == schema.Vector && covered < t.rows {
		return t.index.Extend(ctx, src, col, min(covered+ix.Config.Sizes.IndexStep, t.rows), workers)
	}
	x := t.index
	if x.Partitioned {
		live, err := src.Live(ctx) // its view is of the flushed writes alone
		if err != nil {
			return err
		}
		if x, err = x.Pruned(ctx, live, src, col, workers); err != nil {
			return err
		}
	}
	j, began := ix.committer.begin(), time.Now()
	defer j.end(ctx)
	entry, err := x.Store(ctx, src, col, workers, ix.store, j.name(manifest.ExtIndex))
	if err != nil {
		return err
	}
	err = ix.committer.commit(ctx, j, func(_ *snapshot.State, ed *edit) error { return attach(ed, t, entry) })
	if err == nil {
		ix.Config.Logger.Debug("freshet: stored an index", "table", t.view.Def.Name, "column", t.view.Def.Fields[col].Name,
			"kind", x.Spec.Kind, "rows", t.rows, "bytes", entry.Size, "took", time.Since(began))
	} else if errors.Is(err, errDropped) {
		return nil
	}
	return err
}

// nextTask returns the most urgent task, other than those in skip.
func (ix *Indexer) nextTask(s *snapshot.State, before map[uint64]uint64, skip map[*index.Index]bool) (best task, ok bool) {
	consider := func(t task) {
		// Codes by a codebook that is about to be replaced would be work wasted.
		doomed := before == nil && t.index.Codebook != nil && t.index.Codebook == ix.trainer.replacing.Load()
		if t.index.Ready() && !doomed && !skip[t.index] && (!ok || t.urgency() > best.urgency()) {
			best, ok = t, true
		}
	}
	for i, table := range s.Tables {
		if len(table.Def.Indexes) == 0 {
			continue
		}
		v := s.View(i)
		end, lag := v.Mark.Rows, ix.env.Lag()
		if before != nil {
			end, lag = min(end, before[table.ID]), 0
		}
		for source, g := range v.Gens {
			for _, x := range g.Indexes {
				if (!x.Stored() || ix.littered(g, x)) && g.Rows > 0 && g.IDs.First < end {
					consider(task{view: v, source: source, index: x, rows: g.Rows})
				}
			}
		}
		if before == nil && ix.Budget.Indexes.Load() > ix.Budget.IndexLimit() {
			continue // the memtables' indexes wait for their generation
		}
		for m, mem := range v.Mems {
			rows := min(v.Live.Span(len(v.Gens)+m).Rows, int(end-min(end, mem.First.Rows)))
			for _, x := range mem.Indexes {
				lag := lag
				if x.Partitioned && x.Overshadowed() {
					lag = 0 // or it would never overtake its stand-in
				} else if x.Partitioned && before == nil {
					continue // the coder keeps this one up
				}
				if rows-x.Covered(rows) > lag {
					consider(task{view: v, source: len(v.Gens) + m, index: x, rows: rows})
				}
			}
		}
	}
	return best, ok
}

// littered reports whether an eighth of the rows in a stored index are dead. Codes
// are so small that they are worth storing again long before the generation is.
func (ix *Indexer) littered(g *snapshot.Generation, x *index.Index) bool {
	pruned := g.Generation.Indexes[x.Spec.ID].Pruned
	return x.Partitioned && g.Dead()-pruned > max((g.Rows-pruned)/8, 4*ix.env.Lag())
}

// attach adds a stored index to its generation, if both are still wanted.
func attach(ed *edit, t task, entry manifest.Index) error {
	table := ed.Edit(t.view.ID)
	if table == nil {
		return errDropped
	}
	at := table.Find(t.view.Gens[t.source].Name)
	if at < 0 {
		return errDropped
	}
	g := table.Edit(at)
	if g.Indexes == nil {
		g.Indexes = map[uint32]manifest.Index{}
	}
	if t.index.Partitioned {
		entry.Pruned = t.view.Gens[t.source].Dead()
	}
	g.Indexes[t.index.Spec.ID] = entry
	if table.Def != t.view.Def {
		table.Redefine(table.Def)
	}
	return nil
}
