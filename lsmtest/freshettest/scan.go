package freshettest

import (
	"context"
	"fmt"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/scan"
)

// queries returns q as Freshet takes it or, at times on a snapshot, one query for each part
// of the table.
func (r reader) queries(ctx context.Context, t *freshet.Table, q lsmtest.Query, d dice) ([]freshet.Query, error) {
	schema := t.Schema()
	query := freshet.Query{Limit: q.Limit, Columns: storedNames(schema, q.Select)}
	query.Where, query.Args = spell(r.seed, schema, q.Where)
	if _, fixed := r.tables.(*freshet.Snapshot); !fixed || q.Limit > 0 || !d.oneIn(4) {
		return []freshet.Query{query}, nil
	}
	parts, err := t.Parts(ctx)
	queries := slices.Repeat([]freshet.Query{query}, parts)
	for part := range queries {
		queries[part].Parts = []int{part}
	}
	if parts > 2 { // they may come in any order, and twice
		queries[1].Parts, queries = []int{1, 0, 1}, queries[1:]
	}
	return queries, err
}

func (r reader) Scan(ctx context.Context, q lsmtest.Query) ([]lsmtest.Row, error) {
	d := diceFor(r.seed, q.Where.String())
	return attempt(ctx, r, q.Table, d, func(ctx context.Context, t *freshet.Table) (rows []lsmtest.Row, _ error) {
		queries, err := r.queries(ctx, t, q, d)
		for i := 0; i < len(queries) && err == nil; i++ {
			var more []lsmtest.Row
			more, err = r.scan(ctx, t, queries[i], d)
			rows = append(rows, more...)
		}
		return rows, err
	})
}

func (r reader) scan(ctx context.Context, t *freshet.Table, q freshet.Query, d dice) ([]lsmtest.Row, error) {
	if q.Parts == nil && !r.buffered && d.oneIn(10) {
		return scanStack(ctx, t, q)
	}
	reader, err := t.Scan(ctx, q)
	rows, err := drain(reader, err)
	switch {
	case err != nil:
	case d.oneIn(4):
		err = checkColumns(reader.Schema(), t.Schema(), q.Columns)
	case q.Limit > 0 && d.oneIn(3):
		err = checkFirst(ctx, t, q, rows)
	case q.Where != "" && q.Columns == nil && d.oneIn(8):
		err = checkStructs(ctx, t, q, rows)
	}
	return rows, err
}

// scanStack reads the table's sources through package scan, as a mirror of it would.
func scanStack(ctx context.Context, t *freshet.Table, q freshet.Query) ([]lsmtest.Row, error) {
	stack, err := t.Stack(ctx)
	if err != nil {
		return nil, err
	}
	defer stack.Close()
	schema, opts := stack.Definition().Schema(), scan.Options{Limit: q.Limit}
	for col, f := range schema.Fields() {
		if q.Columns == nil || slices.Contains(q.Columns, f.Name) {
			opts.Columns = append(opts.Columns, col)
		}
	}
	if opts.Filter, err = scan.Compile(schema, q.Where, q.Args...); err != nil {
		return nil, err
	}
	sources, err := stack.Sources(ctx)
	if err != nil {
		return nil, err
	}
	return drain(scan.New(ctx, schema, sources, opts), nil)
}

// checkFirst requires that a limit has left the first rows. The kit would take any.
func checkFirst(ctx context.Context, t *freshet.Table, q freshet.Query, rows []lsmtest.Row) error {
	q.Limit = 0
	all, err := drain(t.Scan(ctx, q))
	if err == nil && !sameRows(rows, all[:min(len(rows), len(all))]) {
		return fmt.Errorf("a scan with a limit gave %v, which are not the first of %v", rows, all)
	}
	return err
}

// Count also tries a limit, which the kit never gives it.
func (r reader) Count(ctx context.Context, q lsmtest.Query) (int, error) {
	d := diceFor(r.seed, q.Where.String())
	return attempt(ctx, r, q.Table, d, func(ctx context.Context, t *freshet.Table) (total int, _ error) {
		queries, err := r.queries(ctx, t, q, d)
		if err != nil {
			return 0, err
		}
		for _, query := range queries {
			n, err := t.Count(ctx, query)
			if err != nil {
				return 0, err
			}
			total, query.Limit = total+int(n), 1+d.IntN(int(n)+1)
			limited, err := t.Count(ctx, query)
			if err != nil {
				return 0, err
			}
			if limited != min(n, int64(query.Limit)) {
				return 0, fmt.Errorf("%d rows count as %d under a limit of %d", n, limited, query.Limit)
			}
		}
		return total, nil
	})
}
