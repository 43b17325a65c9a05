package backup

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// deleteChunk is how many deletes share a checksum, and are lost together.
const deleteChunk = 1 << 12

// A wreck is a generation of which any part but the metadata may be damaged. As a layer it
// shows what can still be read, so that an ordinary merge copies that.
type wreck struct {
	*generation.Generation
	meta *manifest.Generation
	// These are set before it is merged.
	whole *scan.Mask
	ids   *scan.RowIDs
	// withdrawn has the deletes that Deletes has passed over as never made.
	withdrawn map[int]bool
}

// openWreck returns nil if the metadata is damaged.
func (s *salvager) openWreck(ctx context.Context, def *scan.Definition, g *manifest.Generation) (*wreck, error) {
	info := g.Info
	info.Size = g.Meta.Offset + g.Meta.Size // the rest may be cut off
	handle := generation.NewHandle(s.src, def, info, generation.Options{Deletions: g.Deletions})
	opened, err := handle.Open(ctx)
	if err != nil {
		_ = handle.Close() // it only frees
		_, err = s.note(g.Name, err)
		return nil, err
	}
	return &wreck{Generation: opened, meta: g, withdrawn: map[int]bool{}}, nil
}

func (w *wreck) Mask(context.Context, int) (*scan.Mask, error) { return w.whole, nil }

func (w *wreck) RowIDs(context.Context) (*scan.RowIDs, error) { return w.ids, nil }

// Deletes yields those that are whole. The rows of a truncated generation are left out: no
// cursor outlives a salvage, and they hold off no late event.
func (w *wreck) Deletes(ctx context.Context, since uint64, _ int) iter.Seq2[pkhash.Delete, error] {
	return func(yield func(pkhash.Delete, error) bool) {
		for i := 0; i < w.meta.Deletes; i++ {
			d, err := w.DeleteAt(ctx, pkhash.DeleteRef(i))
			switch {
			case errors.Is(err, errs.ErrCorrupt):
				i |= deleteChunk - 1
			case errors.Is(err, errs.ErrNotFound):
				w.withdrawn[i] = true
			case err == nil && d.ID < since:
			case !yield(d, err) || err != nil:
				return
			}
		}
	}
}

// intact returns live without the rows of the blocks that have a damaged column.
func (w *wreck) intact(ctx context.Context, live *scan.Mask) (*scan.Mask, error) {
	var lost []uint32
	for b, bounds := 0, w.Bounds(); b+1 < len(bounds); b++ {
		rows := live.AppendLive(nil, bounds[b], bounds[b+1])
		if len(rows) == 0 {
			continue
		}
		_, err := column.ReadBlock(ctx, w, b, definition.Table(w.Definition()).All)
		if errors.Is(err, errs.ErrCorrupt) {
			for _, row := range rows {
				lost = append(lost, uint32(bounds[b])+row)
			}
		} else if err != nil {
			return nil, err
		}
	}
	return live.Derive(live.Len(), lost), nil
}

// rewrite stores the live rows and the deletes of generation i that can be read.
// It returns nil if there are none. The older versions of the other rows stay
// dead, since each older generation has a deletion vector of its own.
func (s *salvager) rewrite(ctx context.Context, t *manifest.Table, i int, def *scan.Definition) (*manifest.Generation, error) {
	g := t.Generations[i]
	lose := func(l Loss) {
		l.Table = t.Def.Name
		s.Lost = append(s.Lost, l)
	}
	w, err := s.openWreck(ctx, def, g)
	if w == nil {
		if err == nil && g.Rows-g.Dead()+g.Deletes > 0 {
			lose(Loss{Object: g.Name, Rows: g.Rows - g.Dead(), Deletes: g.Deletes, Reason: "nothing in it can be checked without its metadata"})
		}
		return nil, err
	}
	defer w.Close()
	live, err := s.live(ctx, w, t.Generations[i+1:])
	if err != nil {
		return nil, err
	}
	if live == nil {
		object := g.Name
		if g.Deletions != nil {
			object = g.Deletions.File.Name
		}
		lose(Loss{Object: object, Rows: g.Rows - g.Dead(), Reason: fmt.Sprintf(
			"the rows of %s are left out, as nothing else tells which %d of its %d were replaced or deleted", g.Name, g.Dead(), g.Rows)})
		live = mask.Empty(g.Rows)
	}
	w.ids, err = w.Generation.RowIDs(ctx)
	if errors.Is(err, errs.ErrCorrupt) {
		lose(Loss{Object: g.Name, Reason: "its row ids are lost, so its rows have others"})
		w.ids = new(rowid.Dense(g.IDs.First, g.Rows))
	} else if err != nil {
		return nil, err
	}
	if w.whole, err = w.intact(ctx, live); err != nil {
		return nil, err
	}
	stack, err := scan.NewStack([]scan.Layer{w}, scan.StackOptions{Resolved: 1})
	if err != nil {
		return nil, err
	}
	merged, err := flush.Merge(ctx, s.dst.Store, s.newName(manifest.ExtGeneration), stack.Now(), flush.Run{To: 1})
	if err != nil {
		return nil, err
	}
	info := merged.Info
	if rows, deletes := live.Count()-info.Rows, g.Deletes-len(w.withdrawn)-info.Deletes; rows+deletes > 0 {
		lose(Loss{Object: g.Name, Rows: rows, Deletes: deletes, Reason: "the blocks that held them fail their checksums"})
	}
	if info.Rows+info.Deletes == 0 {
		return nil, s.dst.Store.Delete(ctx, info.Name)
	}
	return &manifest.Generation{Info: info}, nil
}

// live returns the live mask of a generation, or nil if it cannot be known.
func (s *salvager) live(ctx context.Context, w *wreck, newer []*manifest.Generation) (live *mask.Mask, err error) {
	if rows := w.meta.Rows; w.meta.Dead() == rows {
		return mask.Empty(rows), nil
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
		if g.Withdrawn != nil {
			return nil, nil // some of its rows replaced nothing
		}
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
		cols, err := column.ReadBlock(ctx, w, b, w.Definition().Key())
		if err == nil {
			keys.Reset()
			keys.AddRows(w.Definition().Hasher(), column.Data(cols))
			fn(&keys)
		} else if !errors.Is(err, errs.ErrCorrupt) {
			return err
		}
	}
	return ctx.Err()
}
