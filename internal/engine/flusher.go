package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
)

const (
	// maxMemtables is how many memtables' worth of writes may wait for a flush.
	maxMemtables = 4
	// stallAttempts is how often a waiting writer sees a flush fail before it gives up.
	stallAttempts = 4
)

// The Flusher turns frozen memtables into generations. It commits them in order, so the
// replay mark never passes one that has failed.
type Flusher struct {
	*handle
	sequencer *Sequencer
	committer *committer
	lock      gate.Lock
}

// Flush puts every write before the call into generations.
func (fl *Flusher) Flush(ctx context.Context) error {
	if err := fl.sequencer.Freeze(ctx); err != nil {
		return err
	}
	return fl.do(ctx, fl.flushFrozen)
}

// flushDue flushes what is frozen, and then freezes again if that is due.
func (fl *Flusher) flushDue(ctx context.Context) error {
	if err := fl.flushFrozen(ctx); err != nil {
		return err
	}
	return fl.sequencer.freezeIfDue(ctx)
}

// flushFrozen flushes, in order, what is frozen now.
func (fl *Flusher) flushFrozen(ctx context.Context) error {
	for _, f := range fl.sequencer.frozen.list() {
		if err := fl.flush(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// waitForMemory holds a writer back while the memtables are over their share. It
// waits only for a flush, and runs that itself if nobody else is.
func (fl *Flusher) waitForMemory(ctx context.Context) error {
	limit := min(max(fl.Budget.MemtableLimit(), 2*fl.Config.MemtableSize), maxMemtables*fl.Config.MemtableSize)
	if fl.Budget.Memtables.Load() < limit {
		return nil
	}
	defer fl.stall("memory")()
	return fl.do(ctx, func(ctx context.Context) error {
		for failures := 0; fl.Budget.Memtables.Load() >= limit; {
			frozen := fl.sequencer.frozen.list()
			if len(frozen) == 0 {
				return nil // the write itself will freeze them
			}
			err := fl.flush(ctx, frozen[0])
			if err == nil {
				continue
			}
			failures++
			if failures == stallAttempts || fatal(err) || ctx.Err() != nil || errors.Is(err, errs.ErrNoSpace) {
				return fmt.Errorf("nothing was written, as memory is full and cannot be flushed: %w", errs.Without(err, errs.ErrUnknownOutcome))
			}
			if err := retry.Wait(ctx, failures, 10*time.Millisecond, time.Second); err != nil {
				return err
			}
		}
		return nil
	})
}

// flush commits a freeze, unless another caller has. All earlier ones must be committed.
func (fl *Flusher) flush(ctx context.Context, f *freeze) error {
	if err := fl.lock.Lock(ctx); err != nil {
		return err
	}
	defer fl.lock.Unlock()
	if err := fl.committer.catchUp(ctx); err != nil || !slices.Contains(fl.sequencer.frozen.list(), f) {
		return err
	}
	if err := fl.sequencer.drain(ctx, f.progress, f.ticket); err != nil {
		return err
	}
	j, began := fl.committer.begin(), time.Now()
	defer j.end(ctx)
	written, err := fl.writeGenerations(ctx, j, f)
	if err != nil {
		return err
	}
	return fl.committer.commit(ctx, j, func(s *snapshot.State, ed *edit) error {
		//mutant:flush-forgets-offsets
		ed.Log, ed.Tail, ed.Offsets = f.log, nil, f.progress.Offsets
		//mutant:flush-stores-later-offsets
		ed.installed = func() { fl.flushed(f, written, began) }
		tables := make([]*manifest.Table, len(written))
		for i, w := range written {
			tables[i] = ed.Edit(w.table)
		}
		var mu sync.Mutex
		return parallel.Requests(ctx, len(written), func(ctx context.Context, i int) error {
			at, _ := s.Index(written[i].table)
			v := s.Tables[at].At(f.ends[written[i].table])
			live, err := v.Blocked(ctx)
			if err != nil {
				return err
			}
			t, g := tables[i], written[i].generation
			t.Next, t.Generations = v.Mark, append(t.Generations, g)
			mu.Lock()
			for gen, m := range live {
				if m != nil {
					ed.Live[t.Generations[gen].Name] = m
				}
			}
			ed.Indexes[g.Name] = v.Mems[0].Indexes
			ed.Live[g.Name], err = v.Live.Mask(ctx, len(v.Gens))
			mu.Unlock()
			return errors.Join(err, j.attachDeletions(ctx, t, live))
		})
	})
}

// A newGeneration is a table's part of a flush.
type newGeneration struct {
	table      uint64
	generation *manifest.Generation
}

// writeGenerations writes the oldest memtable of each table that the freeze
// found writes in, and resolves its keys.
func (fl *Flusher) writeGenerations(ctx context.Context, j *job, f *freeze) ([]newGeneration, error) {
	s, err := fl.Acquire()
	if err != nil {
		return nil, err
	}
	defer s.Release()
	var views []snapshot.View
	for _, id := range slices.Sorted(maps.Keys(f.ends)) {
		if at, ok := s.Index(id); ok && s.Tables[at].Next != f.ends[id] {
			views = append(views, s.Tables[at].At(f.ends[id]))
		}
	}
	written := make([]newGeneration, len(views))
	return written, parallel.Requests(ctx, 2*len(views), func(ctx context.Context, i int) error {
		if i >= len(views) {
			return views[i-len(views)].Live.Resolve(ctx)
		}
		info, err := flush.Memtable(ctx, fl.store, j.name(manifest.ExtGeneration), views[i].Mems[0].View())
		written[i] = newGeneration{views[i].ID, &manifest.Generation{Info: info}}
		return err
	})
}

// flushed frees the memory and the log of a freeze, once readers see its generations.
func (fl *Flusher) flushed(f *freeze, written []newGeneration, began time.Time) {
	fl.sequencer.frozen.pop()
	fl.Budget.Memtables.Add(-f.bytes)
	fl.sequencer.log.Release(f.log)
	fl.Metrics.Flushes.Add(1)
	var rows, bytes int64
	for _, w := range written {
		rows, bytes = rows+int64(w.generation.Rows), bytes+w.generation.Size
	}
	fl.Metrics.BytesFlushed.Add(bytes)
	fl.Config.Logger.Debug("freshet: flushed", "tables", len(written), "rows", rows, "bytes", bytes, "took", time.Since(began))
	fl.wake(collecting)
}
