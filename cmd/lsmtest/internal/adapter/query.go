package adapter

import (
	"context"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/protocol"
	"github.com/freshet-db/freshet/lsmtest"
)

func scanArgs(q lsmtest.Query) args {
	var limit any
	if q.Limit > 0 {
		limit = q.Limit
	}
	return args{"table": q.Table, "where": protocol.FilterOf(q.Where), "limit": limit, "select": q.Select}
}

func sortArgs(q lsmtest.SortedQuery) args {
	a := scanArgs(q.Query)
	a["order"] = protocol.Each(q.By, func(o lsmtest.Order) protocol.Order { return protocol.Order(o) })
	return a
}

func (o object) rows(ctx context.Context, call string, a args) ([]lsmtest.Row, error) {
	rows, err := ask[[]protocol.Row](ctx, o, call, a)
	return protocol.Each(rows, protocol.Row.Kit), err
}

func (o object) Scan(ctx context.Context, q lsmtest.Query) ([]lsmtest.Row, error) {
	return o.rows(ctx, "scan", scanArgs(q))
}

func (o object) Sort(ctx context.Context, q lsmtest.SortedQuery) ([]lsmtest.Row, error) {
	return o.rows(ctx, "sort", sortArgs(q))
}

func (o object) Page(ctx context.Context, q lsmtest.SortedQuery, cursor string) ([]lsmtest.Row, string, error) {
	a := sortArgs(q)
	a["cursor"] = cursor
	page, err := demand[protocol.Page](ctx, o, "page", a)
	return protocol.Each(page.Rows, protocol.Row.Kit), page.Cursor, err
}

func (o object) Aggregate(ctx context.Context, s lsmtest.Summary) ([]lsmtest.Row, error) {
	return o.rows(ctx, "aggregate", args{
		"table": s.Table, "where": protocol.FilterOf(s.Where), "by": append([]string{}, s.By...), "measures": protocol.Each(s.Of, protocol.MeasureOf),
	})
}
