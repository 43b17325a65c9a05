package snapshot

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/scan"
)

// Changes returns the net changes since a mark: the deletes that are the newest
// write of their key, then the live rows. Ids ascend with time, so both are those
// with an id from the mark onward. No key is in both. A nil mark gives every row.
func (v View) Changes(ctx context.Context, since *manifest.Mark, columns []string) (*arrow.Schema, iter.Seq2[arrow.RecordBatch, error], error) {
	cols, err := v.columns(columns)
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
		fields[i] = v.schema.Field(col)
		fields[i].Nullable = !slices.Contains(v.Def.Key, col)
	}
	out := arrow.NewSchema(append(fields, arrow.Field{Name: "_op", Type: arrow.BinaryTypes.String}), nil)

	return out, func(yield func(arrow.RecordBatch, error) bool) {
		err := v.changes(ctx, from, cols, func(op string, arrays []arrow.Array) bool {
			n := arrays[0].Len()
			return yield(array.NewRecordBatch(out, append(slices.Clone(arrays), repeat(op, n)), int64(n)), nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}, nil
}

// changes calls emit with each batch of Changes, until it returns false.
func (v View) changes(ctx context.Context, from manifest.Mark, cols []int, emit func(op string, arrays []arrow.Array) bool) (err error) {
	defer parallel.Guard().End(&err)
	//mutant:feed-drops-last-delete-of-batch
	for deletes, err := range v.Deletes(ctx, 0, len(v.Gens)+len(v.Mems), from.Deletes) {
		var arrays []arrow.Array
		if err == nil {
			arrays, err = v.deletedRows(deletes, cols)
		}
		if err != nil || !emit("delete", arrays) {
			return err
		}
	}
	for arrays, err := range v.RowsFrom(ctx, from.Rows, cols) {
		if err != nil || !emit("upsert", arrays) {
			return err
		}
	}
	return nil
}

func repeat(s string, n int) arrow.Array {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	defer b.Release()
	for range n {
		b.Append(s)
	}
	return b.NewArray()
}

// deletedRows returns deletes as rows: their key and ordering value, and NULLs.
func (v View) deletedRows(deletes []genfile.Delete, cols []int) ([]arrow.Array, error) {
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
			arrays[i] = column.Nulls(v.schema.Field(col).Type, len(deletes))
		}
	}
	return arrays, nil
}

// A masked source shows other rows than its live ones.
type masked struct {
	scan.Source
	sizes.Carrier
	mask *scan.Mask
}

func (m masked) Live(context.Context) (*scan.Mask, error) { return m.mask, nil }

// RowsFrom yields, in batches, columns of the live rows from an id onward.
func (v View) RowsFrom(ctx context.Context, id uint64, cols []int) iter.Seq2[[]arrow.Array, error] {
	return v.rowsWhere(ctx, max(v.ids.Source(id), 0), cols, func(source int, live *scan.Mask) (*scan.Mask, error) {
		ids, err := v.IDs(ctx, source)
		if err != nil {
			return nil, err
		}
		first, _ := ids.Position(id)
		return live.From(min(int(first), live.Len())), nil
	})
}

// RowsGone yields, in batches, columns of the live rows that a later view of the
// same table no longer has.
func (v View) RowsGone(ctx context.Context, later View, cols []int) iter.Seq2[[]arrow.Array, error] {
	sets, masks := later.idSets(), map[int]*scan.Mask{}
	return v.rowsWhere(ctx, 0, cols, func(source int, live *scan.Mask) (*scan.Mask, error) {
		ids, err := v.IDs(ctx, source)
		if err == nil {
			err = later.Resolve(ctx)
		}
		if err != nil {
			return nil, err
		}
		var stay []uint32
		for _, pos := range live.AppendLive(nil, 0, live.Len()) {
			there, at, ok, err := later.locate(ctx, sets, ids.ID(pos))
			if ok && masks[there] == nil {
				masks[there], err = later.Live(ctx, there)
			}
			if err != nil {
				return nil, err
			}
			if ok && masks[there].Has(at) {
				stay = append(stay, pos)
			}
		}
		return live.Derive(live.Len(), stay), nil
	})
}

// rowsWhere scans the sources from first onward, each with a narrowed live mask.
func (v View) rowsWhere(ctx context.Context, first int, cols []int, narrow func(int, *scan.Mask) (*scan.Mask, error)) iter.Seq2[[]arrow.Array, error] {
	return func(yield func([]arrow.Array, error) bool) {
		var sources []scan.Source
		err := v.Resolve(ctx)
		for i := first; i < len(v.Gens)+len(v.Mems) && err == nil; i++ {
			s := masked{Carrier: sizes.Carry(v.Sizes())}
			if s.Source, err = v.Source(ctx, i); err != nil {
				break
			}
			if s.mask, err = v.Live(ctx, i); err == nil {
				s.mask, err = narrow(i, s.mask)
			}
			sources = append(sources, s)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		r := scan.New(ctx, v.schema, sources, scan.Options{Columns: cols, Workers: 1})
		defer r.Release()
		for r.Next() {
			if !yield(r.RecordBatch().Columns(), nil) {
				return
			}
		}
		if err := r.Err(); err != nil {
			yield(nil, err)
		}
	}
}
