package parts_test

import (
	"context"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/examples/parts"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/vecsearch"
)

func TestKit(t *testing.T) {
	lsmtest.Run(t, factory(store.NewMemory), lsmtest.Config{Require: required})
}

func TestKitOnADisk(t *testing.T) {
	onDisk := func() store.Store { return store.NewLocal(t.TempDir()) }
	lsmtest.Run(t, factory(onDisk), lsmtest.Config{Require: required, Histories: 20, SkipScenarios: true})
}

var required = []lsmtest.Capability{lsmtest.Flush, lsmtest.Compact, lsmtest.Search, lsmtest.ExactSearch, lsmtest.Reopen, lsmtest.Concurrent}

// An adapter turns the kit's rows into Arrow's, and back.
type adapter struct {
	*parts.Table
	st      store.Store
	columns *arrow.Schema
	key     []string
}

func factory(newStore func() store.Store) lsmtest.Factory {
	return func(ctx context.Context, s lsmtest.Setup) (_ lsmtest.Engine, err error) {
		var fields []arrow.Field
		for _, c := range s.Tables[0].Columns {
			field := arrow.Field{Name: c.Name, Type: arrow.PrimitiveTypes.Int64, Nullable: !slices.Contains(s.Tables[0].Key, c.Name)}
			switch c.Type {
			case lsmtest.String:
				field.Type = arrow.BinaryTypes.String
			case lsmtest.Vector:
				field.Type = arrow.FixedSizeListOf(int32(c.Dim), arrow.PrimitiveTypes.Float32)
			}
			fields = append(fields, field)
		}
		a := &adapter{st: newStore(), columns: arrow.NewSchema(fields, nil), key: s.Tables[0].Key}
		a.Table, err = parts.Open(ctx, a.st, a.columns, a.key...)
		return a, err
	}
}

func (a *adapter) Capabilities() []lsmtest.Capability {
	return []lsmtest.Capability{lsmtest.ExactSearch, lsmtest.Concurrent}
}

func (a *adapter) Reopen(ctx context.Context) (err error) {
	if err = a.Close(); err == nil {
		a.Table, err = parts.Open(ctx, a.st, a.columns, a.key...)
	}
	return err
}

func (a *adapter) batch(rows ...lsmtest.Row) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, a.columns)
	for _, row := range rows {
		for i, field := range b.Fields() {
			switch v := row[a.columns.Field(i).Name].(type) {
			case int64:
				field.(*array.Int64Builder).Append(v)
			case string:
				field.(*array.StringBuilder).Append(v)
			case []float32:
				list := field.(*array.FixedSizeListBuilder)
				list.Append(true)
				list.ValueBuilder().(*array.Float32Builder).AppendValues(v, nil)
			default:
				field.AppendNull()
			}
		}
	}
	return b.NewRecordBatch()
}

func (a *adapter) rows(cols []arrow.Array) (rows []lsmtest.Row) {
	for i := 0; len(cols) > 0 && i < cols[0].Len(); i++ {
		row := lsmtest.Row{}
		for j, col := range cols {
			if col.IsNull(i) {
				continue
			}
			switch name := a.columns.Field(j).Name; col := col.(type) {
			case *array.Int64:
				row[name] = col.Value(i)
			case *array.String:
				row[name] = col.Value(i)
			case *array.FixedSizeList:
				from, to := col.ValueOffsets(i)
				row[name] = col.ListValues().(*array.Float32).Float32Values()[from:to]
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func (a *adapter) Write(ctx context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	var ops []parts.Op
	for _, op := range b.Ops {
		ops = append(ops, parts.Op{Rows: a.batch(op.Rows...), Delete: op.Kind == lsmtest.OpDelete})
	}
	return lsmtest.Result{}, a.Table.Write(ctx, ops...)
}

func (a *adapter) Get(ctx context.Context, _ string, key lsmtest.Row) (lsmtest.Row, error) {
	var cols []arrow.Array
	for _, name := range a.key {
		cols = append(cols, a.batch(key).Column(a.columns.FieldIndices(name)[0]))
	}
	found, err := a.Table.Get(ctx, cols...)
	if rows := a.rows(found); len(rows) > 0 {
		return rows[0], err
	}
	return nil, err
}

func (a *adapter) Scan(ctx context.Context, q lsmtest.Query) (rows []lsmtest.Row, err error) {
	where, err := scan.Compile(a.columns, q.Where.SQL())
	if err == nil {
		err = a.Table.Scan(ctx, where, func(b arrow.RecordBatch) { rows = append(rows, a.rows(b.Columns())...) })
	}
	return rows, err
}

func (a *adapter) Search(ctx context.Context, q lsmtest.Nearest) (hits []lsmtest.Hit, err error) {
	where, err := scan.Compile(a.columns, q.Where.SQL())
	if err != nil {
		return nil, err
	}
	cols, distances, err := a.Table.Search(ctx, vecsearch.Query{Column: a.columns.FieldIndices(q.Column)[0], K: q.K, Filter: where}, q.Vector)
	for i, row := range a.rows(cols) {
		hits = append(hits, lsmtest.Hit{Row: row, Score: float64(distances[i])})
	}
	return hits, err
}
