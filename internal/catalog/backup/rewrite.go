package backup

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

// deleteChunk is how many deletes share a checksum, and are lost together.
const deleteChunk = 1 << 12

// A wreck is a generation of which any part but the metadata may be damaged.
type wreck struct {
	*manifest.Generation
	def     *schema.Table
	hasher  pkhash.Hasher
	file    *genfile.File
	columns *generation.Generation // under def
	release func()
}

// openWreck returns nil if the metadata is damaged.
func (s *salvager) openWreck(ctx context.Context, def *schema.Table, g *manifest.Generation, hasher pkhash.Hasher) (*wreck, error) {
	needed := g.File
	needed.Size = g.Meta.Offset + g.Meta.Size // the rest may be cut off
	object := s.src.Acquire(needed)
	file, err := genfile.Open(ctx, object, &g.Info)
	if err != nil {
		object.Release()
		_, err = s.note(g.Name, err)
		return nil, err
	}
	return &wreck{g, def, hasher, file, generation.As(def, file, object), object.Release}, nil
}

// unlessCorrupt returns an error that is not damage.
func unlessCorrupt(err error) error {
	if errors.Is(err, errs.ErrCorrupt) {
		return nil
	}
	return err
}

// rewrite stores the live rows and the deletes of generation i that can be read.
// It returns nil if there are none. The older versions of the other rows stay
// dead, since each older generation has a deletion vector of its own.
func (s *salvager) rewrite(ctx context.Context, t *manifest.Table, i int, hasher pkhash.Hasher) (*manifest.Generation, error) {
	g := t.Generations[i]
	lose := func(l Loss) {
		l.Table = t.Def.Name
		s.Lost = append(s.Lost, l)
	}
	w, err := s.openWreck(ctx, t.Def, g, hasher)
	if w == nil {
		if err == nil && g.Rows-g.Dead()+g.Deletes > 0 {
			lose(Loss{Object: g.Name, Rows: g.Rows - g.Dead(), Deletes: g.Deletes, Reason: "nothing in it can be checked without its metadata"})
		}
		return nil, err
	}
	defer w.release()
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
		live = mask.Full(g.Rows).From(g.Rows)
	}
	ids, err := w.file.IDs(ctx)
	if errors.Is(err, errs.ErrCorrupt) {
		lose(Loss{Object: g.Name, Reason: "its row ids are lost, so its rows have others"})
		dense := rowid.Dense(g.IDs.First, g.Rows)
		ids = &dense
	} else if err != nil {
		return nil, err
	}
	info, err := genfile.Write(ctx, s.dst.Store, s.newName(manifest.ExtGeneration), t.Def, hasher, sizes.Default(), func(out *genfile.Writer) error {
		if err := w.copyRows(ctx, out, live, ids); err != nil {
			return err
		}
		return w.eachDelete(ctx, out.WriteDelete)
	})
	if err != nil {
		return nil, err
	}
	if rows, deletes := live.Count()-info.Rows, g.Deletes-info.Deletes; rows+deletes > 0 {
		lose(Loss{Object: g.Name, Rows: rows, Deletes: deletes, Reason: "the blocks that held them fail their checksums"})
	}
	if info.Rows+info.Deletes == 0 {
		return nil, s.dst.Store.Delete(ctx, info.Name)
	}
	return &manifest.Generation{Info: info}, nil
}

// copyRows copies the live rows of each block whose columns are all whole.
func (w *wreck) copyRows(ctx context.Context, out *genfile.Writer, live *mask.Mask, ids *rowid.Set) error {
	out.Range = rowid.Range{First: w.IDs.First, End: w.IDs.First}
	written := 0
	for b, bounds := 0, w.file.Bounds(); b+1 < len(bounds); b++ {
		rows := live.AppendLive(nil, bounds[b], bounds[b+1])
		cols, err := w.take(ctx, b, rows)
		if cols == nil {
			if err = unlessCorrupt(err); err != nil {
				return err
			}
			continue
		}
		change := record.Change{Def: w.def}
		change.SetKeys(w.hasher, column.Data(cols))
		for i, row := range rows {
			id := ids.ID(uint32(bounds[b]) + row)
			if written == 0 {
				out.IDs, out.Range.First = rowid.Dense(id, 0), id
			}
			out.IDs.Add(id)
			out.Range.End = id + 1
			out.AddKey(change.Keys.Key(i), change.Keys.Hash(i), genfile.RowRef(written))
			written++
		}
		if err := out.WriteBlock(cols); err != nil {
			return err
		}
	}
	return nil
}

// take returns some rows of a block, or nil for none.
func (w *wreck) take(ctx context.Context, block int, rows []uint32) (cols []arrow.Array, err error) {
	for col := 0; col < len(w.def.Fields) && len(rows) > 0; col++ {
		a, err := w.columns.Column(ctx, block, col)
		if err != nil {
			return nil, err
		}
		cols = append(cols, column.Take(a, rows))
	}
	return cols, ctx.Err()
}

// eachDelete calls fn for the deletes that are whole.
func (w *wreck) eachDelete(ctx context.Context, fn func(genfile.Delete) error) error {
	for i := 0; i < w.Deletes; i++ {
		d, err := w.file.Delete(ctx, i)
		if err == nil {
			err = fn(d)
		} else if err = unlessCorrupt(err); err == nil {
			i |= deleteChunk - 1
		}
		if err != nil {
			return err
		}
	}
	return nil
}
