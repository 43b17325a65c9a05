package snapshot

import (
	"context"
	"iter"
	"sort"

	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/pkhash"
)

// Deletes yields, in batches and in order, the deletes of sources [from, to) that
// have an id of at least since and are still the newest write of their key. Their
// keys are borrowed.
func (v View) Deletes(ctx context.Context, from, to int, since uint64) iter.Seq2[[]genfile.Delete, error] {
	return func(yield func([]genfile.Delete, error) bool) {
		step := v.Sizes().DeleteBatch
		for source := from; source < to; source++ {
			first, end, err := v.deleteRange(ctx, source, since)
			for ; first < end && err == nil; first += step {
				var batch []genfile.Delete
				batch, err = v.newest(ctx, source, first, min(first+step, end))
				if len(batch) > 0 && !yield(batch, nil) {
					return
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// deleteRange returns the numbers of a source's deletes from an id onward.
func (v View) deleteRange(ctx context.Context, source int, since uint64) (first, end int, err error) {
	if i := source - len(v.Gens); i >= 0 {
		base, last := v.Mems[i].First.Deletes, v.Mark.Deletes
		if i+1 < len(v.Mems) {
			last = min(last, v.Mems[i+1].First.Deletes)
		}
		return int(max(since, base) - base), int(max(last, base) - base), nil
	}
	g := v.Gens[source]
	if g.DeleteEnd <= since {
		return 0, 0, nil
	}
	first = sort.Search(g.Deletes, func(i int) bool {
		d, readErr := v.Deleted(ctx, Entry{true, genfile.DeleteRef(i), source})
		if readErr != nil {
			err = readErr
		}
		return d.ID >= since
	})
	return first, g.Deletes, err
}

func (v View) newest(ctx context.Context, source, first, end int) ([]genfile.Delete, error) {
	var deletes []genfile.Delete
	var keys pkhash.Keys
	for i := first; i < end; i++ {
		d, err := v.Deleted(ctx, Entry{true, genfile.DeleteRef(i), source})
		if err != nil {
			return nil, err
		}
		deletes = append(deletes, d)
		keys.Add(d.Key, v.Hasher.Sum(d.Key))
	}
	entries, err := v.FindAll(ctx, &keys)
	if err != nil {
		return nil, err
	}
	kept := deletes[:0]
	for i, e := range entries {
		if e == (Entry{true, genfile.DeleteRef(first + i), source}) {
			kept = append(kept, deletes[i])
		}
	}
	return kept, nil
}
