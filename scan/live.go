package scan

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/definition"
)

// This file is the live-mask rule. Nothing else in Freshet decides whether a row is live.
//
//	live = the layer's own mask − the rows whose key is in a newer layer's block-list − those that have expired
//
// The first write of each key to a layer is resolved against the layers below once, when
// a read first needs it. The row that it replaces, its victim, is noted by row id, which
// outlives flushes and merges. Each stack turns those ids into positions, in the order of
// the writes, so the mask of any moment is the layer's own less a prefix of one list.

// victims has, for each write of a layer that is resolved so far, one more than the id of
// the row that it replaces in a lower layer, or zero. Stacks that continue each other share it.
type victims struct {
	resolving gate.Lock // guards ids, and is held across I/O
	ids       []uint64
}

// blocking is the victims of a stack, by the layer that holds them. A goroutine that has
// advancing may take a victims' lock, and then mu, which is never held across I/O.
type blocking struct {
	advancing gate.Lock
	advanced  gate.Event   // when that has been let go
	upTo      atomic.Int64 // the victims of the writes before it are listed in layers
	mu        sync.Mutex   // guards the lists
	layers    []blocked
}

// blocked lists the rows of one layer that newer ones hide. The lists only grow.
type blocked struct {
	positions []uint32
	by        []int // for each, the write that hides it, by its number in the stack
	masks     mask.Tracker
}

// Mask returns the live mask of layer i.
func (v View) Mask(ctx context.Context, i int) (*Mask, error) {
	if err := cmp.Or(v.has(i), v.Resolve(ctx)); err != nil {
		return nil, err
	}
	live, err := v.stack.layers[i].Mask(ctx, v.sees(i))
	if err != nil {
		return nil, err
	}
	if hidden := v.hidden(i); len(hidden) > 0 {
		live = v.stack.blocking.layers[i].masks.At(live, live.Len(), hidden)
	}
	return v.withoutExpired(ctx, i, live)
}

// Live returns the number of live rows in layer i. Unlike Mask, it reads nothing once
// the view is resolved, unless rows expire.
func (v View) Live(ctx context.Context, i int) (int, error) {
	if v.expiry.set {
		live, err := v.Mask(ctx, i)
		if err != nil {
			return 0, err
		}
		return live.Count(), nil
	}
	if err := cmp.Or(v.has(i), v.Resolve(ctx)); err != nil {
		return 0, err
	}
	return v.Span(i).Live - len(v.hidden(i)), nil
}

// Count returns the number of live rows in all the layers.
func (v View) Count(ctx context.Context) (total int64, err error) {
	for i := range v.Layers() {
		n, err := v.Live(ctx, i)
		if err != nil {
			return 0, err
		}
		total += int64(n)
	}
	return total, nil
}

// hidden returns the positions of layer i that newer layers hide. The view must be resolved.
func (v View) hidden(i int) []uint32 {
	b := &v.stack.blocking
	b.mu.Lock()
	defer b.mu.Unlock()
	n, _ := slices.BinarySearch(b.layers[i].by, v.writes)
	//mutant:older-sources-not-blocked
	return b.layers[i].positions[:n]
}

// Resolve finds the rows that the view's writes replace. Every read does this as needed,
// so calling it only moves the cost off the next one.
func (v View) Resolve(ctx context.Context) error {
	// Readers do not queue for the lock. Whoever has it often does their work too, and among
	// hundreds of goroutines each turn would wait for the scheduler.
	for b := &v.stack.blocking; int(b.upTo.Load()) < v.writes; {
		advanced := b.advanced.Next()
		if b.advancing.TryLock() {
			return v.advance(ctx)
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// advance resolves the view's writes. It is called with the lock, and lets go of it.
func (v View) advance(ctx context.Context) (err error) {
	s, b := v.stack, &v.stack.blocking
	defer b.advanced.Fire()
	defer b.advancing.Unlock()
	defer parallel.Guard().End(&err)
	for i := s.resolved; i < len(s.layers); i++ {
		done, n := int(b.upTo.Load())-s.layers[i].first, v.sees(i)
		if n == 0 || done >= n {
			continue
		}
		ids, err := s.victimsOf(ctx, i, n)
		if err != nil {
			return err
		}
		if err := s.block(ctx, ids[done:]); err != nil {
			return err
		}
	}
	return nil
}

// victimsOf resolves the first n writes of layer i.
func (s *Stack) victimsOf(ctx context.Context, i, n int) ([]uint64, error) {
	l := &s.layers[i]
	if err := l.victims.resolving.Lock(ctx); err != nil {
		return nil, err
	}
	defer l.victims.resolving.Unlock()
	from := len(l.victims.ids)
	if from >= n {
		return l.victims.ids[:n], nil
	}
	if had := l.Span(n).Writes; had < n {
		return nil, errs.Invalid("the view is of write %d to layer %d, which has had %d", n, i, had)
	}
	ids := append(l.victims.ids, make([]uint64, n-from)...)
	if i > 0 {
		probes, err := l.BlockList(ctx, from, n)
		if err != nil {
			return nil, err
		}
		sets := s.idCache()
		err = View{stack: s, writes: l.first}.lookup(ctx, probes, 0, i, s.def.Key(), func(write int, e Entry) error {
			if !e.IsRow() {
				return nil
			}
			set, err := sets.of(ctx, e.Source)
			if err == nil {
				ids[write] = set.ID(e.Ref.Index()) + 1
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	l.victims.ids = ids
	return ids, nil
}

// block adds the victims of the next writes to the lists of the layers that hold them.
func (s *Stack) block(ctx context.Context, victims []uint64) error {
	type place struct{ layer, pos uint32 }
	places, sets := make([]place, len(victims)), s.idCache()
	for i, victim := range victims {
		const ahead = 8 // each victim misses the processor's cache
		if i+ahead < len(victims) && victims[i+ahead] != 0 {
			sets.touch(ctx, victims[i+ahead]-1)
		}
		if victim == 0 {
			continue
		}
		gate.Pace(i)
		ref, ok, err := sets.locate(ctx, victim-1)
		if err != nil {
			return err
		}
		if !ok {
			return errs.Corrupt("table "+definition.Table(s.def).Name, "the live row %d is in none of its sources", victim-1)
		}
		places[i] = place{uint32(ref.Source), ref.Position}
	}
	b := &s.blocking
	b.mu.Lock()
	defer b.mu.Unlock()
	first := int(b.upTo.Load())
	for i, p := range places {
		if victims[i] != 0 {
			l := &b.layers[p.layer]
			l.positions, l.by = append(l.positions, p.pos), append(l.by, first+i)
		}
	}
	b.upTo.Add(int64(len(victims)))
	return nil
}
