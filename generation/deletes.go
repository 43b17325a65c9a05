package generation

import (
	"cmp"
	"context"
	"iter"
	"sort"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/pkhash"
)

// Deletes yields the deletes from an id onward. A generation stores a delete only where
// that is its last write of the key.
func (h *Handle) Deletes(ctx context.Context, since uint64, _ int) iter.Seq2[pkhash.Delete, error] {
	return func(yield func(pkhash.Delete, error) bool) {
		if h.info.DeleteEnd <= since {
			return
		}
		var failure error
		first := sort.Search(h.info.Deletes, func(i int) bool {
			d, err := h.DeleteAt(ctx, pkhash.DeleteRef(i))
			failure = cmp.Or(failure, err)
			return d.ID >= since
		})
		if failure != nil {
			yield(pkhash.Delete{}, failure)
			return
		}
		for i := first; i < h.info.Deletes; i++ {
			d, err := h.DeleteAt(ctx, pkhash.DeleteRef(i))
			if !yield(d, err) || err != nil {
				return
			}
		}
	}
}

// DeleteAt returns the delete that a lookup has found. Its key is borrowed, as a column is.
func (h *Handle) DeleteAt(ctx context.Context, ref pkhash.Ref) (_ pkhash.Delete, err error) {
	defer parallel.Guard().End(&err)
	f, err := h.openFile(ctx)
	if err != nil {
		return pkhash.Delete{}, err
	}
	return f.deleteAt(ctx, int(ref.Index()))
}

func (f *file) deleteAt(ctx context.Context, i int) (pkhash.Delete, error) {
	if i >= f.Info.Deletes {
		return pkhash.Delete{}, errs.Corrupt(f.object.Name, "its key index names delete %d of %d", i, f.Info.Deletes)
	}
	c := i >> f.ChunkBits
	chunk, err := f.deleteChunks[c].Load(ctx, f.budget(), func() ([]byte, int, error) {
		return f.object.Read(ctx, f.Deletes[c])
	})
	if err := cmp.Or(err, f.object.Uncut()); err != nil {
		return pkhash.Delete{}, err
	}
	d, ok := f.DeleteIn(chunk, i)
	if !ok {
		return d, errs.Corrupt(f.object.Name, "its deletes at offset %d are malformed", f.Deletes[c].Offset)
	}
	return d, nil
}
