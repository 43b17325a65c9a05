package freshettest

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/lsmtest"
)

const rowID = "_rowid"

// A reader reads a database or a snapshot.
type reader struct {
	tables   catalog
	exact    bool // the adapter declares lsmtest.ExactSearch
	buffered bool // a read that shows row ids would sync the log
	seed     uint64
}

// A catalog is a database or a snapshot.
type catalog interface {
	Table(name string) (*freshet.Table, error)
	Tables() []string
	Query(ctx context.Context, sql string, args ...any) (*freshet.Rows, error)
	Offsets(ctx context.Context) (map[string]int64, error)
}

// of returns a reader like r, of other tables.
func (r reader) of(tables catalog) reader {
	r.tables = tables
	return r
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

// attempt is from for a read that a mishap may strike.
func attempt[T any](ctx context.Context, r reader, table string, d dice, read func(context.Context, *freshet.Table) (T, error)) (T, error) {
	return from(r, table, func(t *freshet.Table) (T, error) {
		return despiteMishap(ctx, d, func(ctx context.Context) (T, error) { return read(ctx, t) })
	})
}

func (r reader) Get(ctx context.Context, table string, key lsmtest.Row) (lsmtest.Row, error) {
	d := diceFor(r.seed, key.String())
	return attempt(ctx, r, table, d, func(ctx context.Context, t *freshet.Table) (lsmtest.Row, error) {
		got, err := getRow(ctx, t, key, d)
		if err != nil || !got.Exists() {
			return nil, err
		}
		row := lsmtest.Row{}
		for i, v := range got.Values() {
			f := got.Schema().Field(i)
			row[kitName(f.Name)] = plain(&f, v)
		}
		if d.oneIn(8) {
			err = checkScanned(got)
		}
		return row, err
	})
}

// getRow at times asks for the key in a batch, among others that may come twice.
func getRow(ctx context.Context, t *freshet.Table, key lsmtest.Row, d dice) (freshet.Row, error) {
	spec, err := t.Spec()
	if err != nil {
		return freshet.Row{}, err
	}
	partsOf := func(row lsmtest.Row) (parts []any) {
		for _, stored := range spec.Key {
			f := fieldNamed(spec.Schema, kitName(stored))
			part := goValue(d, f, toStored(&f, row[kitName(stored)]))
			if n, ok := part.(int64); ok && d.oneIn(3) {
				part = int(n)
			}
			parts = append(parts, part)
		}
		return parts
	}
	if !d.oneIn(12) {
		row, _, err := t.Get(ctx, partsOf(key)...)
		return row, err
	}
	others, err := drain(t.Scan(ctx, freshet.Query{Columns: spec.Key, Limit: pick(d, 4, 4, 40)}))
	if err != nil {
		return freshet.Row{}, err
	}
	at := d.IntN(len(others) + 1)
	var keys []any
	for _, row := range slices.Insert(others, at, key) {
		if parts := partsOf(row); len(parts) == 1 {
			keys = append(keys, parts[0])
		} else {
			keys = append(keys, parts)
		}
	}
	rows, err := t.GetMany(ctx, keys...)
	if err != nil {
		return freshet.Row{}, err
	}
	return rows[at], nil
}

func (a *adapter) RowIDs(ctx context.Context, table string) (map[uint64]lsmtest.Row, error) {
	return from(a.reader, table, func(t *freshet.Table) (map[uint64]lsmtest.Row, error) {
		rows, err := drain(t.Scan(ctx, freshet.Query{Columns: withRowID(t)}))
		byID := make(map[uint64]lsmtest.Row, len(rows))
		var next uint64
		for _, row := range rows {
			id := cut(row, rowID).(uint64)
			if id < next {
				return nil, fmt.Errorf("a scan gave row id %d after %d, not in the order of the writes", id, next-1)
			}
			byID[id], next = row, id+1
		}
		return byID, err
	})
}

// Take at times asks for some ids again, and for those just past the ones that the kit knows.
func (a *adapter) Take(ctx context.Context, table string, ids []uint64) ([]lsmtest.Row, error) {
	d, asked := diceFor(a.seed, "take"), ids
	if len(ids) > 0 && d.oneIn(2) {
		asked = append(slices.Clip(ids), slices.Max(ids)+1, pick(d, ids...), math.MaxUint64, ids[0], ids[0])
	}
	return attempt(ctx, a.reader, table, d, func(ctx context.Context, t *freshet.Table) ([]lsmtest.Row, error) {
		columns := withRowID(t)
		if d.oneIn(2) {
			d.Shuffle(len(columns), func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
		}
		batch, err := t.Take(ctx, asked, freshet.Columns(columns...))
		if err != nil {
			return nil, err
		}
		defer batch.Release()
		if err := checkColumns(batch.Schema(), t.Schema(), columns); err != nil {
			return nil, err
		}
		taken, rest := make([]lsmtest.Row, len(asked)), decode(nil, batch)
		for i, id := range asked {
			if len(rest) > 0 && rest[0][rowID] == id {
				taken[i], rest = rest[0], rest[1:]
				delete(taken[i], rowID)
			}
		}
		if len(rest) > 0 {
			return nil, fmt.Errorf("taking the ids %v gave %v out of turn", asked, rest[0])
		}
		for i := len(ids); i < len(asked); i++ {
			if first := taken[slices.Index(asked, asked[i])]; !taken[i].Equal(first) {
				return nil, fmt.Errorf("taking the id %d twice gave %v and %v", asked[i], first, taken[i])
			}
		}
		return taken[:len(ids)], nil
	})
}

func withRowID(t *freshet.Table) []string {
	names := []string{rowID}
	for _, f := range t.Schema().Fields() {
		names = append(names, f.Name)
	}
	return names
}

// drain looks at no batch before the reader is released, since each must outlast that.
func drain(r array.RecordReader, err error) (rows []lsmtest.Row, _ error) {
	if err != nil {
		return nil, err
	}
	var batches []arrow.RecordBatch
	for r.Next() {
		batches = append(batches, r.RecordBatch())
	}
	err = r.Err()
	r.Release()
	for _, batch := range batches {
		rows = decode(rows, batch)
	}
	return rows, err
}

func sameRows(a, b []lsmtest.Row) bool { return slices.EqualFunc(a, b, lsmtest.Row.Equal) }

// cut takes a column out of a row.
func cut(row lsmtest.Row, column string) any {
	defer delete(row, column)
	return row[column]
}

func decode(rows []lsmtest.Row, batch arrow.RecordBatch) []lsmtest.Row {
	fields := batch.Schema().Fields()
	for col := range fields {
		fields[col].Name = kitName(fields[col].Name)
	}
	nulls := make([]int, len(fields))
	for i := range int(batch.NumRows()) {
		row := make(lsmtest.Row, batch.NumCols())
		for col, values := range batch.Columns() {
			v := govalue.Get(values, i)
			if row[fields[col].Name] = plain(&fields[col], v); v == nil {
				nulls[col]++
			}
		}
		rows = append(rows, row)
	}
	for col, values := range batch.Columns() {
		if values.NullN() != nulls[col] && batch.NumRows() > 0 { // which makes the last row equal no other
			rows[len(rows)-1]["the count of NULLs in "+fields[col].Name] = int64(values.NullN())
		}
	}
	return rows
}
