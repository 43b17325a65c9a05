package scan

import (
	"context"
	"iter"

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

// Deletes yields, in batches and in order, the deletes of the layers [from, to) that have
// an id of at least since and are still the newest write of their key. Their keys are
// borrowed.
func (v View) Deletes(ctx context.Context, from, to int, since uint64) iter.Seq2[[]pkhash.Delete, error] {
	return func(yield func([]pkhash.Delete, error) bool) {
		size := definition.Sizes(v.stack.def).DeleteBatch
		for i := from; i < to; i++ {
			if err := v.has(i); err != nil {
				yield(nil, err)
				return
			}
			var batch []pkhash.Delete
			end := func() (more bool) {
				newest, err := v.unhidden(ctx, i, batch)
				batch = nil
				if len(newest) == 0 && err == nil {
					return true
				}
				return yield(newest, err) && err == nil
			}
			for d, err := range v.stack.layers[i].Deletes(ctx, since, v.sees(i)) {
				if err != nil {
					yield(nil, err)
					return
				}
				batch = append(batch, d)
				if len(batch) == size && !end() {
					return
				}
			}
			if len(batch) > 0 && !end() {
				return
			}
		}
	}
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
