package scan

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/pkhash"
)

// Deleted returns the delete that an entry names. Its key is borrowed.
func (v View) Deleted(ctx context.Context, e Entry) (pkhash.Delete, error) {
	if !e.Found || e.IsRow() || v.has(e.Source) != nil {
		return pkhash.Delete{}, errs.Invalid("the entry is not a delete of this view")
	}
	return v.stack.layers[e.Source].DeleteAt(ctx, e.Ref)
}

// Deletes yields, in batches and in the order of their ids, the deletes of the layers
// [from, to) that have an id of at least since and are still the newest write of their key.
// Their keys are borrowed.
func (v View) Deletes(ctx context.Context, from, to int, since uint64) iter.Seq2[[]pkhash.Delete, error] {
	return func(yield func([]pkhash.Delete, error) bool) {
		if err := v.deletes(ctx, from, to, since, yield); err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}

var errEnough = errors.New("no more deletes are wanted")

// A resumption is a layer with deletes left, none of which has a lower id.
type resumption struct {
	layer int
	id    uint64
}

// deletes goes through one layer at a time, for as long as that has the lowest ids. Mostly that
// is to its end, but a truncation gives an old layer's rows newer ids than any delete had.
func (v View) deletes(ctx context.Context, from, to int, since uint64, yield func([]pkhash.Delete, error) bool) error {
	var left []resumption
	for i := from; i < to; i++ {
		if err := v.has(i); err != nil {
			return err
		}
		for d, err := range v.stack.layers[i].Deletes(ctx, since, v.sees(i)) {
			if err != nil {
				return err
			}
			left = append(left, resumption{i, d.ID})
			break
		}
	}
	for len(left) > 0 {
		slices.SortStableFunc(left, func(a, b resumption) int { return cmp.Compare(a.id, b.id) })
		last := uint64(math.MaxUint64)
		if len(left) > 1 {
			last = left[1].id
		}
		more, err := v.resume(ctx, &left[0], last, yield)
		if err != nil {
			return err
		}
		if !more {
			left = left[1:]
		}
	}
	return nil
}

// resume yields a layer's deletes up to the id last, and moves r past them.
func (v View) resume(ctx context.Context, r *resumption, last uint64, yield func([]pkhash.Delete, error) bool) (more bool, _ error) {
	var batch []pkhash.Delete
	end := func() error {
		newest, err := v.unhidden(ctx, r.layer, batch)
		if batch = nil; len(newest) > 0 && !yield(newest, nil) {
			return errEnough
		}
		return err
	}
	size := definition.Sizes(v.stack.def).DeleteBatch
	for d, err := range v.stack.layers[r.layer].Deletes(ctx, r.id, v.sees(r.layer)) {
		if err != nil {
			return false, err
		}
		if d.ID > last {
			r.id, more = d.ID, true
			break
		}
		if batch = append(batch, d); len(batch) < size {
			continue
		}
		if err := end(); err != nil {
			return false, err
		}
	}
	if len(batch) == 0 {
		return more, nil
	}
	return more, end()
}

// unhidden returns those deletes of a layer whose key no newer layer has.
func (v View) unhidden(ctx context.Context, layer int, deletes []pkhash.Delete) (_ []pkhash.Delete, err error) {
	defer parallel.Guard().End(&err)
	var keys pkhash.Keys
	for _, d := range deletes {
		keys.Add(d.Key, v.stack.def.Hasher().Sum(d.Key))
	}
	hidden := make([]bool, len(deletes))
	err = v.lookup(ctx, probeAll(&keys), layer+1, v.Layers(), v.stack.def.Key(), func(key int, _ Entry) error {
		hidden[key] = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	kept := deletes[:0]
	for i, d := range deletes {
		if !hidden[i] {
			kept = append(kept, d)
		}
	}
	return kept, nil
}
