package freshettest

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/govalue"
	"github.com/freshet-db/freshet/lsmtest"
)

const rowID = "_rowid"

// A reader reads a database or a snapshot.
type reader struct {
	tables interface {
		Table(name string) (*freshet.Table, error)
		Tables() []string
	}
	exact bool // the adapter declares lsmtest.ExactSearch
}

// wide is the dimension beyond which Freshet may prefer its index for a few dozen rows.
const wide = 256

func (r reader) viewOf(s *freshet.Snapshot, err error) (lsmtest.View, error) {
	return struct {
		reader
		lsmtest.OffsetKeeper
		io.Closer
	}{reader{s, r.exact}, s, s}, kindOf(err)
}

func (r reader) TableNames(context.Context) ([]string, error) { return r.tables.Tables(), nil }

// from calls read with the named table.
func from[T any](r reader, table string, read func(*freshet.Table) (T, error)) (result T, err error) {
	t, err := r.tables.Table(table)
	if err == nil {
		result, err = read(t)
	}
	return result, kindOf(err)
}

func (r reader) Get(ctx context.Context, table string, key lsmtest.Row) (lsmtest.Row, error) {
	return from(r, table, func(t *freshet.Table) (lsmtest.Row, error) {
		spec, err := t.Spec()
		if err != nil {
			return nil, err
		}
		values := make([]any, len(spec.Key))
		for i, name := range spec.Key {
			values[i] = key[name]
			if day, ok := key[name].(lsmtest.Day); ok {
				values[i] = day.Time()
			}
		}
		got, ok, err := t.Get(ctx, values...)
		if !ok {
			return nil, err
		}
		row := lsmtest.Row{}
		for i, v := range got.Values() {
			f := got.Schema().Field(i)
			row[f.Name] = plain(f.Type, v)
		}
		return row, err
	})
}

func (r reader) Scan(ctx context.Context, q lsmtest.Query) ([]lsmtest.Row, error) {
	return from(r, q.Table, func(t *freshet.Table) ([]lsmtest.Row, error) {
		return drain(t.Scan(ctx, freshet.Query{Where: q.Where.SQL(), Limit: q.Limit, Columns: q.Select.Names()}))
	})
}

func (r reader) Count(ctx context.Context, q lsmtest.Query) (int, error) {
	return from(r, q.Table, func(t *freshet.Table) (int, error) {
		n, err := t.Count(ctx, freshet.Query{Where: q.Where.SQL()})
		return int(n), err
	})
}

func (r reader) Search(ctx context.Context, q lsmtest.Nearest) ([]lsmtest.Hit, error) {
	return from(r, q.Table, func(t *freshet.Table) ([]lsmtest.Hit, error) {
		batch, err := t.Search(ctx, freshet.Nearest{
			Column: q.Column, Vector: q.Vector, K: q.K, Where: q.Where.SQL(), Columns: q.Select.Names(),
			Exact: r.exact && len(q.Vector) > wide,
		})
		return hitsOf(batch, "_distance", err)
	})
}

func (r reader) SearchText(ctx context.Context, q lsmtest.Match) ([]lsmtest.Hit, error) {
	return from(r, q.Table, func(t *freshet.Table) ([]lsmtest.Hit, error) {
		batch, err := t.SearchText(ctx, freshet.Match{Column: q.Column, Text: q.Text, K: q.K, Where: q.Where.SQL(), Columns: q.Select.Names()})
		return hitsOf(batch, "_score", err)
	})
}

func (a *adapter) RowIDs(ctx context.Context, table string) (map[uint64]lsmtest.Row, error) {
	return from(a.reader, table, func(t *freshet.Table) (map[uint64]lsmtest.Row, error) {
		rows, err := drain(t.Scan(ctx, freshet.Query{Columns: withRowID(t)}))
		byID := make(map[uint64]lsmtest.Row, len(rows))
		for _, row := range rows {
			byID[cut(row, rowID).(uint64)] = row
		}
		return byID, err
	})
}

func (a *adapter) Take(ctx context.Context, table string, ids []uint64) ([]lsmtest.Row, error) {
	return from(a.reader, table, func(t *freshet.Table) ([]lsmtest.Row, error) {
		batch, err := t.Take(ctx, ids, freshet.Columns(withRowID(t)...))
		if err != nil {
			return nil, err
		}
		defer batch.Release()
		taken, rest := make([]lsmtest.Row, len(ids)), decode(nil, batch)
		for i, id := range ids {
			if len(rest) > 0 && rest[0][rowID] == id {
				taken[i], rest = rest[0], rest[1:]
				delete(taken[i], rowID)
			}
		}
		if len(rest) > 0 {
			return nil, fmt.Errorf("taking the ids %v gave %v out of turn", ids, rest[0])
		}
		return taken, nil
	})
}

func withRowID(t *freshet.Table) []string {
	names := []string{rowID}
	for _, f := range t.Schema().Fields() {
		names = append(names, f.Name)
	}
	return names
}

func (a *adapter) Changes(ctx context.Context, table, cursor string) (ops []lsmtest.Op, next string, err error) {
	rows, err := from(a.reader, table, func(t *freshet.Table) ([]lsmtest.Row, error) {
		feed, err := t.Changes(ctx, freshet.ChangeQuery{Since: cursor})
		if err != nil {
			return nil, err
		}
		defer func() { next = feed.Cursor() }()
		return drain(feed, nil)
	})
	kinds := map[any]lsmtest.OpKind{"upsert": lsmtest.OpUpsert, "delete": lsmtest.OpDelete}
	for _, row := range rows {
		ops = append(ops, lsmtest.Op{Kind: kinds[cut(row, "_op")], Table: table, Rows: []lsmtest.Row{row}})
	}
	return ops, next, err
}

func drain(r array.RecordReader, err error) (rows []lsmtest.Row, _ error) {
	if err != nil {
		return nil, err
	}
	defer r.Release()
	for r.Next() {
		rows = decode(rows, r.RecordBatch())
	}
	return rows, r.Err()
}

func hitsOf(batch arrow.RecordBatch, score string, err error) (hits []lsmtest.Hit, _ error) {
	if err != nil {
		return nil, err
	}
	defer batch.Release()
	for _, row := range decode(nil, batch) {
		hits = append(hits, lsmtest.Hit{Row: row, Score: cut(row, score).(float64)})
	}
	return hits, nil
}

// cut takes a column out of a row.
func cut(row lsmtest.Row, column string) any {
	defer delete(row, column)
	return row[column]
}

func decode(rows []lsmtest.Row, batch arrow.RecordBatch) []lsmtest.Row {
	for i := range int(batch.NumRows()) {
		row := make(lsmtest.Row, batch.NumCols())
		for col, values := range batch.Columns() {
			row[batch.ColumnName(col)] = plain(values.DataType(), govalue.Get(values, i))
		}
		rows = append(rows, row)
	}
	return rows
}
