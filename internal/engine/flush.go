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
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/wal"
)

const (
	// maxMemtables is how many memtables' worth of writes may wait for a flush.
	maxMemtables = 4
	// stallAttempts is how often a waiting writer sees a flush fail before it gives up.
	stallAttempts = 4
)

// A freeze is every table's memtable, ended at one position in the log.
type freeze struct {
	log      wal.Position
	ticket   wal.Ticket
	progress *snapshot.Progress
	ends     map[uint64]manifest.Mark // by table
	bytes    int64
}

// full reports whether the memtables are due for a freeze by their size or that
// of their log. The caller holds the sequencer.
func (e *Engine) full() bool {
	return e.sequencer.memBytes >= e.Config.MemtableSize || e.sequencer.logBytes >= 2*e.Config.MemtableSize
}

// freeze ends the memtables, if anything was written. The caller holds the sequencer.
func (e *Engine) freeze() {
	seq := &e.sequencer
	if seq.logBytes == 0 {
		return
	}
	f := &freeze{progress: seq.tip, ends: map[uint64]manifest.Mark{}, bytes: seq.memBytes}
	f.log, f.ticket = e.log.Cut()
	seq.memBytes, seq.logBytes = 0, 0
	e.update(func(s *snapshot.State) *snapshot.State {
		for i, t := range s.Tables {
			f.ends[t.ID] = seq.tip.Marks[i]
		}
		e.frozen = append(e.frozen, f)
		return &snapshot.State{Layout: s.Freeze(seq.tip), Progress: s.Progress}
	})
	e.Budget.Trim()
	e.flusher.wake()
}

// Freeze ends the memtables and leaves their flush to others.
func (e *Engine) Freeze(ctx context.Context) error {
	return e.exclusively(ctx, func(context.Context) error { e.freeze(); return nil }, false)
}

// Flush puts every write before the call into generations.
func (e *Engine) Flush(ctx context.Context) error {
	if err := e.Freeze(ctx); err != nil {
		return err
	}
	return e.do(ctx, e.flushFrozen)
}

// flushDue is the flusher's work.
func (e *Engine) flushDue(ctx context.Context) error {
	age := maxObjectLogAge
	if e.local {
		age = maxLogAge
	}
	if err := e.flushFrozen(ctx); err != nil {
		return err
	}
	return e.exclusively(ctx, func(context.Context) error {
		if e.full() || e.Config.Now().Sub(e.sequencer.since) >= age {
			e.freeze()
		}
		return nil
	}, false)
}

// waiting returns the freezes that are not flushed, oldest first.
func (e *Engine) waiting() []*freeze {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.frozen)
}

// flushFrozen flushes, in order, what is frozen now.
func (e *Engine) flushFrozen(ctx context.Context) error {
	for _, f := range e.waiting() {
		if err := e.flush(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// waitForMemory holds a writer back while the memtables are over their share. It
// waits only for a flush, and runs that itself if nobody else is.
func (e *Engine) waitForMemory(ctx context.Context) error {
	limit := min(max(e.Budget.MemtableLimit(), 2*e.Config.MemtableSize), maxMemtables*e.Config.MemtableSize)
	if e.Budget.Memtables.Load() < limit {
		return nil
	}
	e.Metrics.Stalls.Add(1)
	defer func(start time.Time) { e.Metrics.StallTime.Add(int64(time.Since(start))) }(time.Now())
	return e.do(ctx, func(ctx context.Context) error {
		for failures := 0; e.Budget.Memtables.Load() >= limit; {
			frozen := e.waiting()
			if len(frozen) == 0 {
				return nil // the write itself will freeze them
			}
			err := e.flush(ctx, frozen[0])
			if err == nil {
				continue
			}
			if failures++; failures == stallAttempts || fatal(err) || ctx.Err() != nil || errors.Is(err, errs.ErrNoSpace) {
				return fmt.Errorf("nothing was written, as memory is full and cannot be flushed: %w", errs.Without(err, errs.ErrUnknownOutcome))
			}
			if err := retry.Wait(ctx, failures, 10*time.Millisecond, time.Second); err != nil {
				return err
			}
		}
		return nil
	})
}

// flush commits a freeze, unless that is done. All earlier ones must be.
func (e *Engine) flush(ctx context.Context, f *freeze) error {
	if err := e.flushing.Lock(ctx); err != nil {
		return err
	}
	defer e.flushing.Unlock()
	if err := e.catchUp(ctx); err != nil || !slices.Contains(e.waiting(), f) {
		return err
	}
	if err := e.drain(ctx, f.progress, f.ticket); err != nil {
		return err
	}
	j := e.begin()
	defer j.end(ctx)
	written, err := e.writeGenerations(ctx, j, f)
	if err != nil {
		return err
	}
	return e.commit(ctx, j, func(s *snapshot.State, ed *edit) error {
		//mutant:flush-forgets-offsets
		ed.Log, ed.Tail, ed.Offsets = f.log, nil, f.progress.Offsets
		//mutant:flush-stores-later-offsets
		ed.installed = func() { e.flushed(f, written) }
		tables := make([]*manifest.Table, len(written))
		for i, w := range written {
			tables[i] = ed.Edit(w.table)
		}
		var mu sync.Mutex
		return parallel.Requests(ctx, len(written), func(ctx context.Context, i int) error {
			at, _ := s.Index(written[i].table)
			v := s.Tables[at].At(f.ends[written[i].table])
			live, err := blockedBy(ctx, v)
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
			return errors.Join(err, e.attachDeletions(ctx, j, t, live))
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
func (e *Engine) writeGenerations(ctx context.Context, j *job, f *freeze) ([]newGeneration, error) {
	s, err := e.Acquire()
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
		info, err := flush.Memtable(ctx, e.store, j.name(manifest.ExtGeneration), views[i].Mems[0].View())
		written[i] = newGeneration{views[i].ID, &manifest.Generation{Info: info}}
		return err
	})
}

// blockedBy returns the live masks of the generations in which a view's unflushed writes
// block rows, and nil for the others.
func blockedBy(ctx context.Context, v snapshot.View) ([]*scan.Mask, error) {
	masks := make([]*scan.Mask, len(v.Gens))
	for i, g := range v.Gens {
		live, err := v.Live.Live(ctx, i)
		if err == nil && live < g.Rows-g.Dead() {
			masks[i], err = v.Live.Mask(ctx, i)
		}
		if err != nil {
			return nil, err
		}
	}
	return masks, nil
}

func (e *Engine) flushed(f *freeze, written []newGeneration) {
	e.mu.Lock()
	e.frozen = slices.Delete(e.frozen, 0, 1)
	e.mu.Unlock()
	e.Budget.Memtables.Add(-f.bytes)
	e.log.Release(f.log)
	e.Metrics.Flushes.Add(1)
	for _, w := range written {
		e.Metrics.BytesFlushed.Add(w.generation.Size)
	}
	e.collector.wake()
}
