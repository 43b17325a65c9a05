package read

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/stream"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// A Position is what a copy of a table has: the writes before a mark, less the rows that had expired,
// under one version of its definition.
type Position struct {
	manifest.Mark
	Cutoff  schema.Cutoff
	Version uint32
}

// Changes returns the net changes since a position: the deletes that are the newest
// write of their key, then the live rows. Ids ascend with time, so both are those
// with an id from the mark onward. No key is in both. A nil position gives every row.
func Changes(ctx context.Context, v snapshot.View, since *Position, names []string) (*arrow.Schema, stream.Producer, error) {
	cols, err := columns(v, names)
	if err != nil {
		return nil, nil, err
	}
	for _, col := range v.Def.Key {
		if !slices.Contains(cols, col) {
			return nil, nil, errs.Invalid("the columns of a change feed must include the key column %q", v.Def.Fields[col].Name)
		}
	}
	from := Position{Mark: manifest.Mark{Deletes: v.Mark.Deletes}}
	if since != nil {
		from = *since
	}
	then, ok := v.Under(from.Cutoff)
	if !ok {
		return nil, nil, errs.New(errs.ErrExpired, "the column by which rows of table %q expired has been dropped since the cursor; start again without one", v.Def.Name)
	}
	if from.Deletes < v.DeleteFloor {
		return nil, nil, errs.New(errs.ErrExpired, "the cursor has expired: table %q no longer has all the deletes since; start again without one", v.Def.Name)
	}
	fields := make([]arrow.Field, len(cols))
	for i, col := range cols {
		fields[i] = v.Schema.Field(col)
		fields[i].Nullable = !slices.Contains(v.Def.Key, col)
	}
	out := arrow.NewSchema(append(fields, arrow.Field{Name: "_op", Type: arrow.BinaryTypes.String}), nil)
	return out, func(emit func(arrow.RecordBatch) error) error {
		f := feed{v, then, from.Mark, cols, func(op string, arrays []arrow.Array) error {
			n := arrays[0].Len()
			return emit(array.NewRecordBatch(out, append(slices.Clone(arrays), column.Repeat(op, n)), int64(n)))
		}}
		if since == nil {
			return RowsFrom(ctx, v, 0, cols, f.upserts)
		}
		return f.run(ctx)
	}, nil
}

// A feed is the changes that take a copy to a view.
type feed struct {
	now   snapshot.View
	then  snapshot.View // the same writes, under the copy's cutoff
	since manifest.Mark
	cols  []int
	emit  func(op string, arrays []arrow.Array) error
}

func (f feed) upserts(arrays []arrow.Array) error { return f.emit("upsert", arrays) }

func (f feed) run(ctx context.Context) error {
	v, from := f.now, f.since
	//mutant:feed-drops-last-delete-of-batch
	for deletes, err := range v.Live.Deletes(ctx, 0, v.Live.Layers(), from.Deletes) {
		if err != nil {
			return err
		}
		deletes = slices.DeleteFunc(deletes, func(d pkhash.Delete) bool { return !v.Def.IsWholeKey(d.Key) })
		arrays, err := deletedRows(v, deletes, f.cols)
		if err != nil {
			return err
		}
		if err := f.emit("delete", arrays); err != nil {
			return err
		}
	}
	if f.now.Cutoff == (schema.Cutoff{}) && f.then.Cutoff == (schema.Cutoff{}) {
		return RowsFrom(ctx, v, from.Rows, f.cols, f.upserts)
	}
	return f.runExpiring(ctx)
}

// runExpiring gives the changes to rows, some of which only the clock has made. An expired row is
// a delete, unless it had expired for the copy already.
func (f feed) runExpiring(ctx context.Context) error {
	newest := f.now.At(f.now.Mark)
	// masks returns the rows of a source that are live, and the older ones that the copy has.
	masks := func(source int, ids *scan.RowIDs) (live, copied *scan.Mask, err error) {
		if live, err = f.now.Live.Mask(ctx, source); err != nil {
			return nil, nil, err
		}
		if copied, err = f.then.Live.Mask(ctx, source); err != nil {
			return nil, nil, err
		}
		return live, copied.AndNot(fromID(copied, ids, f.since.Rows)), nil
	}
	err := rowsWhere(ctx, newest, 0, f.cols, f.expired, func(source int, ids *scan.RowIDs, all *scan.Mask) (*scan.Mask, error) {
		live, copied, err := masks(source, ids)
		if err != nil {
			return nil, err
		}
		unknown := all.AndNot(fromID(all, ids, f.since.Rows)).AndNot(copied)
		return all.AndNot(live).AndNot(unknown), nil
	})
	if err != nil {
		return err
	}
	return rowsWhere(ctx, newest, 0, f.cols, f.upserts, func(source int, ids *scan.RowIDs, _ *scan.Mask) (*scan.Mask, error) {
		live, copied, err := masks(source, ids)
		if err != nil {
			return nil, err
		}
		return live.AndNot(copied), nil
	})
}

// expired gives rows as deletes.
func (f feed) expired(arrays []arrow.Array) error {
	arrays = slices.Clone(arrays)
	for i, col := range f.cols {
		if def := f.now.Def; col != def.OrderBy && !slices.Contains(def.Key, col) {
			arrays[i] = column.Nulls(arrays[i].DataType(), arrays[i].Len())
		}
	}
	return f.emit("delete", arrays)
}

// deletedRows returns deletes as rows: their key and ordering value, and NULLs.
func deletedRows(v snapshot.View, deletes []pkhash.Delete, cols []int) ([]arrow.Array, error) {
	builders := map[int]*column.Builder{}
	for _, col := range append(slices.Clone(v.Def.Key), v.Def.OrderBy) {
		if col >= 0 {
			builders[col] = column.NewBuilder(v.Def.Fields[col].Type)
		}
	}
	for _, d := range deletes {
		var err error
		for _, col := range v.Def.Key {
			if d.Key, err = builders[col].AppendDecoded(d.Key); err != nil {
				return nil, errs.Corrupt("table "+v.Def.Name, "delete %d: %v", d.ID, err)
			}
		}
		if v.Def.OrderBy >= 0 {
			builders[v.Def.OrderBy].AppendRank(d.Rank)
		}
	}
	arrays := make([]arrow.Array, len(cols))
	for i, col := range cols {
		if b := builders[col]; b != nil {
			arrays[i] = b.Finish()
		} else {
			arrays[i] = column.Nulls(v.Schema.Field(col).Type, len(deletes))
		}
	}
	return arrays, nil
}
