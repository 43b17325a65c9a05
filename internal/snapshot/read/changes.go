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
	"github.com/freshet-db/freshet/pkhash"
)

// Changes returns the net changes since a mark: the deletes that are the newest
// write of their key, then the live rows. Ids ascend with time, so both are those
// with an id from the mark onward. No key is in both. A nil mark gives every row.
func Changes(ctx context.Context, v snapshot.View, since *manifest.Mark, names []string) (*arrow.Schema, stream.Producer, error) {
	cols, err := columns(v, names)
	if err != nil {
		return nil, nil, err
	}
	for _, col := range v.Def.Key {
		if !slices.Contains(cols, col) {
			return nil, nil, errs.Invalid("the columns of a change feed must include the key column %q", v.Def.Fields[col].Name)
		}
	}
	from := manifest.Mark{Deletes: v.Mark.Deletes}
	if since != nil {
		from = *since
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
		return changes(ctx, v, from, cols, func(op string, arrays []arrow.Array) error {
			n := arrays[0].Len()
			return emit(array.NewRecordBatch(out, append(slices.Clone(arrays), column.Repeat(op, n)), int64(n)))
		})
	}, nil
}

// changes calls emit with each batch of Changes.
func changes(ctx context.Context, v snapshot.View, from manifest.Mark, cols []int, emit func(op string, arrays []arrow.Array) error) error {
	//mutant:feed-drops-last-delete-of-batch
	for deletes, err := range v.Live.Deletes(ctx, 0, v.Live.Layers(), from.Deletes) {
		if err != nil {
			return err
		}
		arrays, err := deletedRows(v, deletes, cols)
		if err != nil {
			return err
		}
		if err := emit("delete", arrays); err != nil {
			return err
		}
	}
	return RowsFrom(ctx, v, from.Rows, cols, func(arrays []arrow.Array) error { return emit("upsert", arrays) })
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
