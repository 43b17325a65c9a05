package generation

import (
	"cmp"
	"context"
	"iter"
	"math"
	"sort"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/pkhash"
)

// Deletes yields the deletes from an id onward. A generation stores a delete only where
// that is its last write of the key.
func (h *Handle) Deletes(ctx context.Context, since uint64, _ int) iter.Seq2[pkhash.Delete, error] {
	return func(yield func(pkhash.Delete, error) bool) {
		if h.info.DeleteEnd <= since {
			return
		}
		more, err := h.storedDeletes(ctx, since, yield)
		if more && h.info.Truncated != nil {
			err = h.truncatedRows(ctx, since, yield)
		}
		if err != nil {
			yield(pkhash.Delete{}, err)
		}
	}
}

// storedDeletes is Deletes for those in the file. It reports whether yield wants more.
func (h *Handle) storedDeletes(ctx context.Context, since uint64, yield func(pkhash.Delete, error) bool) (more bool, err error) {
	first := sort.Search(h.info.Deletes, func(i int) bool {
		d, failure := h.storedDelete(ctx, i)
		err = cmp.Or(err, failure)
		return d.ID >= since
	})
	if err != nil {
		return false, err
	}
	for i := first; i < h.info.Deletes; i++ {
		if gone, err := h.isWithdrawn(ctx, pkhash.DeleteRef(i)); err != nil {
			return false, err
		} else if gone {
			continue
		}
		if d, err := h.storedDelete(ctx, i); err != nil || !yield(d, nil) {
			return false, err
		}
	}
	return true, nil
}

// DeleteAt returns the delete that a lookup has found. Its key is borrowed, as a column is.
func (h *Handle) DeleteAt(ctx context.Context, ref pkhash.Ref) (pkhash.Delete, error) {
	i := int(ref.Index())
	if h.info.Truncated != nil && i >= h.info.Deletes {
		return h.truncatedRow(ctx, uint32(i-h.info.Deletes))
	}
	if gone, err := h.isWithdrawn(ctx, ref); err != nil {
		return pkhash.Delete{}, err
	} else if gone {
		return pkhash.Delete{}, errs.New(errs.ErrNotFound, "delete %d of %s was withdrawn", i, h.info.Name)
	}
	return h.storedDelete(ctx, i)
}

// storedDelete returns the file's i-th delete, as amended.
func (h *Handle) storedDelete(ctx context.Context, i int) (_ pkhash.Delete, err error) {
	defer parallel.Guard().End(&err)
	f, err := h.openFile(ctx)
	if err != nil {
		return pkhash.Delete{}, err
	}
	d, err := f.deleteAt(ctx, i)
	d.ID, d.Time = d.ID+h.info.DeleteShift, cmp.Or(h.info.Committed, d.Time)
	if h.rekeyed() {
		d.Key, _ = f.Table.KeyUnder(nil, d.Key, definition.Table(h.def)) // a wider key has every value
	}
	if h.info.Truncated != nil {
		d.Rank = math.MinInt64
	}
	return d, err
}

func (f *file) deleteAt(ctx context.Context, i int) (pkhash.Delete, error) {
	if i >= f.Info.Deletes {
		return pkhash.Delete{}, errs.Corrupt(f.object.Name, "its key index names delete %d of %d", i, f.Info.Deletes)
	}
	c := i >> f.ChunkBits
	chunk, err := f.deleteChunks[c].Load(ctx, f.object.Shelf, func() ([]byte, int, error) {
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
