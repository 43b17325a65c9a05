package freshettest

import (
	"context"
	"fmt"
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
	tables interface {
		Table(name string) (*freshet.Table, error)
		Tables() []string
	}
	exact bool // the adapter declares lsmtest.ExactSearch
	seed  uint64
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
		got, err := getRow(ctx, t, key, diceFor(r.seed, key.String()))
		if err != nil || !got.Exists() {
			return nil, err
		}
		row := lsmtest.Row{}
		for i, v := range got.Values() {
			f := got.Schema().Field(i)
			row[f.Name] = plain(&f, v)
		}
		return row, nil
	})
}

// getRow at times asks for the key in a batch, among others that may come twice.
func getRow(ctx context.Context, t *freshet.Table, key lsmtest.Row, d dice) (freshet.Row, error) {
	spec, err := t.Spec()
	if err != nil {
		return freshet.Row{}, err
	}
	partsOf := func(row lsmtest.Row) (parts []any) {
		for _, name := range spec.Key {
			parts = append(parts, argument(row[name]))
		}
		return parts
	}
	if !d.oneIn(12) {
		row, _, err := t.Get(ctx, partsOf(key)...)
		return row, err
	}
	others, err := drain(t.Scan(ctx, freshet.Query{Columns: spec.Key, Limit: 4}))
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

// eachPart calls read with q or, at times on a snapshot, with each part of the table in turn.
func (r reader) eachPart(ctx context.Context, q lsmtest.Query, read func(*freshet.Table, freshet.Query) error) error {
	t, err := r.tables.Table(q.Table)
	if err != nil {
		return kindOf(err)
	}
	query := freshet.Query{Limit: q.Limit, Columns: q.Select.Names()}
	query.Where, query.Args = spell(r.seed, q.Where)
	if _, fixed := r.tables.(*freshet.Snapshot); !fixed || q.Limit > 0 || !diceFor(r.seed, query.Where).oneIn(4) {
		return kindOf(read(t, query))
	}
	parts, err := t.Parts(ctx)
	for part := 0; part < parts && err == nil; part++ {
		query.Parts = []int{part}
		err = read(t, query)
	}
	return kindOf(err)
}

func (r reader) Scan(ctx context.Context, q lsmtest.Query) (rows []lsmtest.Row, _ error) {
	err := r.eachPart(ctx, q, func(t *freshet.Table, query freshet.Query) error {
		more, err := drain(t.Scan(ctx, query))
		rows = append(rows, more...)
		return err
	})
	return rows, err
}

// Count also tries a limit, which the kit never gives it.
func (r reader) Count(ctx context.Context, q lsmtest.Query) (total int, _ error) {
	err := r.eachPart(ctx, q, func(t *freshet.Table, query freshet.Query) error {
		n, err := t.Count(ctx, query)
		if total += int(n); err != nil {
			return err
		}
		query.Limit = 1 + diceFor(r.seed, query.Where).IntN(int(n)+1)
		limited, err := t.Count(ctx, query)
		if err == nil && limited != min(n, int64(query.Limit)) {
			return fmt.Errorf("%d rows count as %d under a limit of %d", n, limited, query.Limit)
		}
		return err
	})
	return total, err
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
	d, r := diceFor(a.seed, table), a.reader
	if d.oneIn(4) {
		s, err := a.db.Snapshot(ctx)
		if err != nil {
			return nil, "", err
		}
		defer s.Close()
		r.tables = s
	}
	rows, err := from(r, table, func(t *freshet.Table) ([]lsmtest.Row, error) {
		q := freshet.ChangeQuery{Since: cursor}
		if d.oneIn(3) {
			q.Columns = withRowID(t)[1:]
			slices.Reverse(q.Columns)
		}
		feed, err := t.Changes(ctx, q)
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

// cut takes a column out of a row.
func cut(row lsmtest.Row, column string) any {
	defer delete(row, column)
	return row[column]
}

func decode(rows []lsmtest.Row, batch arrow.RecordBatch) []lsmtest.Row {
	fields := batch.Schema().Fields()
	for i := range int(batch.NumRows()) {
		row := make(lsmtest.Row, batch.NumCols())
		for col, values := range batch.Columns() {
			row[fields[col].Name] = plain(&fields[col], govalue.Get(values, i))
		}
		rows = append(rows, row)
	}
	return rows
}
