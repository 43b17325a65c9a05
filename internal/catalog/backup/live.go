package backup

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/pkhash"
)

func readDeletions(ctx context.Context, pool *blob.Pool, g *manifest.Generation) (*mask.Mask, error) {
	object := pool.Acquire(g.Deletions.File)
	defer object.Release()
	data, _, err := object.Read(ctx, g.Deletions.At)
	if err != nil {
		return nil, err
	}
	return genfile.DecodeDeletions(object.Name, data, g.Rows, g.Dead())
}

// live returns the live mask of a generation, or nil if it cannot be known.
func (s *salvager) live(ctx context.Context, w *wreck, newer []*manifest.Generation) (live *mask.Mask, err error) {
	switch {
	case w.Dead() == w.Rows:
		return mask.Full(w.Rows).From(w.Rows), nil
	case w.Deletions == nil:
		live, err = w.file.Live(ctx)
	default:
		live, err = readDeletions(ctx, s.src, w.Generation)
	}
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
	if err := w.eachBlockOfKeys(ctx, rows.Add); err != nil || rows.Len() != w.Rows {
		return nil, err
	}
	dead := make([]uint64, (w.Rows+63)/64)
	for _, pos := range rows.Earlier() {
		if pos >= 0 {
			dead[pos/64] |= 1 << (pos % 64)
		}
	}
	block := func(key []byte) {
		if pos, ok := rows.Find(key, w.hasher.Sum(key), w.Rows); ok {
			dead[pos/64] |= 1 << (pos % 64)
		}
	}
	blockDelete := func(d genfile.Delete) error { block(d.Key); return nil }
	// A generation has a delete only where that is its last write of the key.
	if err := w.eachDelete(ctx, blockDelete); err != nil {
		return nil, err
	}
	for _, g := range newer {
		later, err := s.openWreck(ctx, w.def, g, w.hasher)
		if later != nil {
			err = errors.Join(later.eachDelete(ctx, blockDelete), later.eachBlockOfKeys(ctx, func(keys *pkhash.Keys) {
				for i := range keys.Len() {
					block(keys.Key(i))
				}
			}))
			later.release()
		}
		if err != nil {
			return nil, err
		}
	}
	if live := mask.FromDead(w.Rows, dead); w.Rows-live.Count() == w.Dead() {
		return live, nil
	}
	return nil, nil
}

// eachBlockOfKeys calls fn with the keys of each block whose key columns are whole.
func (w *wreck) eachBlockOfKeys(ctx context.Context, fn func(*pkhash.Keys)) error {
	var keys pkhash.Keys
	for b := range len(w.file.Bounds()) - 1 {
		var cols []arrow.ArrayData
		for _, col := range w.def.Key {
			a, err := w.columns.Column(ctx, b, col)
			if err == nil {
				cols = append(cols, a.Data())
			} else if !errors.Is(err, errs.ErrCorrupt) {
				return err
			}
		}
		if len(cols) == len(w.def.Key) {
			keys.Reset()
			keys.AddRows(w.hasher, cols)
			fn(&keys)
		}
	}
	return ctx.Err()
}
