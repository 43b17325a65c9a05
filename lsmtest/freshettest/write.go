package freshettest

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/retry"
	"github.com/freshet-db/freshet/lsmtest"
)

func (a *adapter) Write(ctx context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	a.makeRoom(ctx)
	return a.writeTo(retry.Hurry(ctx), a.db, b)
}

func (a *adapter) Offsets(ctx context.Context) (map[string]int64, error) { return a.db.Offsets(ctx) }

func (a *adapter) ResetOffset(ctx context.Context, source string) error {
	a.makeRoom(ctx)
	var b freshet.Batch
	b.ResetOffset(source)
	_, err := a.db.Write(retry.Hurry(ctx), &b)
	return kindOf(err)
}

// writeTo gives db rows with the columns as they are now, which a deposed writer may not know.
func (a *adapter) writeTo(ctx context.Context, db *freshet.DB, b lsmtest.Batch) (lsmtest.Result, error) {
	var batch freshet.Batch
	for _, op := range b.Ops {
		t, err := db.Table(op.Table)
		if err != nil {
			return lsmtest.Result{}, err
		}
		switch op.Kind {
		case lsmtest.OpDeleteWhere:
			batch.DeleteWhere(t, op.Where.SQL())
			continue
		case lsmtest.OpTruncate:
			batch.Truncate(t)
			continue
		}
		present, err := a.db.Table(op.Table)
		if err != nil {
			return lsmtest.Result{}, err
		}
		rows := encode(a.inputs, present.Schema(), op)
		defer discard(rows)
		switch {
		case op.Kind == lsmtest.OpPatch:
			batch.Patch(t, rows)
		case op.Kind == lsmtest.OpDelete:
			batch.Delete(t, rows)
		case len(b.Ops) == 1 && len(b.Advances) == 0 && neverLate(t):
			// Unlike a Batch, this path reads the caller's buffers in place.
			return lsmtest.Result{}, kindOf(t.Upsert(ctx, rows))
		default:
			batch.Upsert(t, rows)
		}
	}
	for _, advance := range b.Advances {
		batch.Advance(advance.Source, advance.From, advance.To)
	}
	result, err := db.Write(ctx, &batch)
	return lsmtest.Result{Duplicate: result.Duplicate, Late: result.Late, Missing: result.Missing}, kindOf(err)
}

func neverLate(t *freshet.Table) bool {
	spec, err := t.Spec()
	return err == nil && spec.OrderBy == ""
}

// encode returns the rows of op with the columns that they name.
func encode(mem memory.Allocator, schema *arrow.Schema, op lsmtest.Op) arrow.RecordBatch {
	fields := slices.DeleteFunc(schema.Fields(), func(f arrow.Field) bool {
		return !slices.ContainsFunc(op.Rows, func(r lsmtest.Row) bool { _, named := r[f.Name]; return named })
	})
	b := array.NewRecordBuilder(mem, arrow.NewSchema(fields, nil))
	defer b.Release()
	for i, f := range fields {
		for row := -op.Padding; row < len(op.Rows)+op.Padding; row++ {
			if row >= 0 && row < len(op.Rows) {
				appendValue(b.Field(i), op.Rows[row][f.Name])
			} else {
				appendValue(b.Field(i), padding(f))
			}
		}
	}
	padded := b.NewRecordBatch()
	defer padded.Release()
	return padded.NewSlice(int64(op.Padding), int64(op.Padding+len(op.Rows)))
}

// discard overwrites the buffers of a batch, as a caller that reuses them would.
func discard(rows arrow.RecordBatch) {
	for _, col := range rows.Columns() {
		overwrite(col.Data())
	}
	rows.Release()
}

func overwrite(data arrow.ArrayData) {
	for _, buf := range data.Buffers() {
		if buf != nil {
			memory.Set(buf.Bytes(), 0x5a)
		}
	}
	for _, child := range data.Children() {
		overwrite(child)
	}
}
