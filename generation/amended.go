package generation

import (
	"context"
	"math"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
)

// This file shows a generation as a database has amended it: see genfile.Amendment. In a
// truncated one, the delete that stands for a row is numbered after the file's own deletes.

// amend returns what a write that the key index has found now stands for, unless it was withdrawn.
func (h *Handle) amend(ctx context.Context, ref pkhash.Ref) (_ pkhash.Ref, ok bool, err error) {
	if h.withdrawals != nil {
		if gone, err := h.isWithdrawn(ctx, ref); err != nil || gone {
			return 0, false, err
		}
	}
	if ref.IsDelete() {
		return ref, true, nil
	}
	if h.dead() > 0 {
		if live, err := h.vector(ctx); err != nil || !live.Has(ref.Index()) {
			return pkhash.Forgotten, err == nil, err
		}
	}
	if h.info.Truncated != nil {
		ref = pkhash.DeleteRef(h.info.Deletes + int(ref.Index()))
	}
	return ref, true, nil
}

// isWithdrawn reports whether a write counts as never made. Such writes are few among many, so
// unlike a mask their set is read where it is stored, which may be a mapped file.
func (h *Handle) isWithdrawn(ctx context.Context, ref pkhash.Ref) (_ bool, err error) {
	w := h.info.Withdrawn
	if w == nil {
		return false, nil
	}
	defer parallel.Guard().End(&err)
	withdrawn, err := h.withdrawn.Load(ctx, nil, func() (_ *roaring.Bitmap, _ int, err error) {
		defer parallel.Guard().End(&err)
		data, _, err := h.withdrawals.Read(ctx, w.At)
		if err != nil {
			return nil, 0, err
		}
		withdrawn, err := genfile.ParseVector(w.File.Name, data, h.info.Rows+h.info.Deletes, w.Rows)
		return withdrawn, 0, err
	})
	if err != nil {
		return false, err
	}
	return withdrawn.Contains(h.info.WriteOf(ref)), h.withdrawals.Uncut()
}

// truncatedRows is Deletes for the rows of a truncated generation.
func (h *Handle) truncatedRows(ctx context.Context, since uint64, yield func(pkhash.Delete, error) bool) error {
	t := h.info.Truncated
	if t.Rows == 0 {
		return nil
	}
	live, err := h.vector(ctx)
	if err != nil {
		return err
	}
	g, err := h.Open(ctx)
	if err != nil {
		return err
	}
	first := int(max(since, t.FirstDelete) - t.FirstDelete)
	for b, bounds := column.BlockOf(g.Bounds(), uint32(first)), g.Bounds(); b+1 < len(bounds); b++ {
		rows := live.AppendLive(nil, bounds[b], bounds[b+1])
		if len(rows) == 0 {
			continue
		}
		keys := new(pkhash.Keys) // a new one, since the caller may keep the last block's
		if err := g.addKeys(ctx, keys, b); err != nil {
			return err
		}
		for _, row := range rows {
			if pos := bounds[b] + int(row); pos >= first && !yield(deleteOf(t, keys.Key(int(row)), uint32(pos)), nil) {
				return nil
			}
		}
	}
	return nil
}

// truncatedRow returns the delete that stands for one row.
func (h *Handle) truncatedRow(ctx context.Context, pos uint32) (_ pkhash.Delete, err error) {
	defer parallel.Guard().End(&err)
	blocks, block, row, err := h.RowAt(ctx, pos)
	if err != nil {
		return pkhash.Delete{}, err
	}
	cols, err := column.ReadBlock(ctx, blocks, block, h.def.Key())
	if err != nil {
		return pkhash.Delete{}, err
	}
	var key []byte
	for _, col := range cols {
		key = column.AppendOrdered(key, col.Data(), row)
	}
	return deleteOf(h.info.Truncated, key, pos), nil
}

func deleteOf(t *genfile.Truncation, key []byte, pos uint32) pkhash.Delete {
	return pkhash.Delete{Key: key, ID: t.FirstDelete + uint64(pos), Rank: math.MinInt64, Time: t.Time}
}
