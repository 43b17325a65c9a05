package backup

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// live returns the live mask of a generation, or nil if it cannot be known.
func (s *salvager) live(ctx context.Context, w *wreck, newer []*manifest.Generation) (live *mask.Mask, err error) {
	if rows := w.meta.Rows; w.meta.Dead() == rows {
		return mask.Full(rows).From(rows), nil
	}
	live, err = w.Live(ctx)
	if errors.Is(err, errs.ErrCorrupt) {
		return s.recompute(ctx, w, newer)
	}
	return live, err
}

// recompute finds the rows whose key has a later write. All of those are dead, and
// the manifest has the number of dead rows, so if the two agree there is no other.
// They do not if such a write is lost, or was a delete that has expired.
func (s *salvager) recompute(ctx context.Context, w *wreck, newer []*manifest.Generation) (*mask.Mask, error) {
	var rows pkhash.BlockList
	if err := w.eachBlockOfKeys(ctx, rows.Add); err != nil || rows.Len() != w.meta.Rows {
		return nil, err
	}
	dead := make([]uint64, (w.meta.Rows+63)/64)
	for _, pos := range rows.Earlier() {
		if pos >= 0 {
			dead[pos/64] |= 1 << (pos % 64)
		}
	}
	block := func(key []byte) {
		if pos, ok := rows.Find(key, w.Definition().Hasher().Sum(key), w.meta.Rows); ok {
			dead[pos/64] |= 1 << (pos % 64)
		}
	}
	blockDeletes := func(of *wreck) error {
		for d, err := range of.Deletes(ctx, 0, scan.All) {
			if err != nil {
				return err
			}
			block(d.Key)
		}
		return nil
	}
	// A generation has a delete only where that is its last write of the key.
	if err := blockDeletes(w); err != nil {
		return nil, err
	}
	for _, g := range newer {
		later, err := s.openWreck(ctx, w.Definition(), g)
		if later != nil {
			err = errors.Join(blockDeletes(later), later.eachBlockOfKeys(ctx, func(keys *pkhash.Keys) {
				for i := range keys.Len() {
					block(keys.Key(i))
				}
			}))
			_ = later.Close() // it only frees
		}
		if err != nil {
			return nil, err
		}
	}
	if live := mask.FromDead(w.meta.Rows, dead); w.meta.Rows-live.Count() == w.meta.Dead() {
		return live, nil
	}
	return nil, nil
}

// eachBlockOfKeys calls fn with the keys of each block whose key columns are whole.
func (w *wreck) eachBlockOfKeys(ctx context.Context, fn func(*pkhash.Keys)) error {
	var keys pkhash.Keys
	for b := range len(w.Bounds()) - 1 {
		var cols []arrow.ArrayData
		for _, col := range w.Definition().Key() {
			a, err := w.Column(ctx, b, col)
			if err == nil {
				cols = append(cols, a.Data())
			} else if !errors.Is(err, errs.ErrCorrupt) {
				return err
			}
		}
		if len(cols) == len(w.Definition().Key()) {
			keys.Reset()
			keys.AddRows(w.Definition().Hasher(), cols)
			fn(&keys)
		}
	}
	return ctx.Err()
}
