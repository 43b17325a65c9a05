package freshettest

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

// synonym returns SQL for a column or, at times, for a value that always equals it.
func synonym(f arrow.Field, d dice) string {
	name := quoted(f.Name)
	if !d.oneIn(4) {
		return name
	}
	form := "(%s)"
	switch dt := f.Type.(type) {
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type, *arrow.Int64Type:
		form = pick(d, "CAST(%s AS BIGINT)", "%s::VARCHAR::BIGINT", "(%s::VARCHAR->>'$')::BIGINT")
	case *arrow.Float32Type, *arrow.Float64Type:
		form = "%s::DOUBLE"
	case *arrow.BooleanType:
		form = pick(d, "%s::VARCHAR::BOOLEAN", "%s::INTEGER::VARCHAR::BOOLEAN")
	case *arrow.StringType, *arrow.LargeStringType:
		form = "TRY_CAST(%s AS VARCHAR)"
	case *arrow.Date32Type:
		form = pick(d, "date_trunc('day', %s)", "%s::TIMESTAMP::DATE")
	case *arrow.TimestampType:
		if dt.Unit == arrow.Second {
			form = "date_trunc('second', %s)"
		}
	case *arrow.StructType: // a list, which can only be counted
		form = pick(d, "%s.length", "%s['items']")
	case arrow.DecimalType:
		if dt.GetPrecision() <= 38 && dt.GetScale() >= 0 {
			form = fmt.Sprintf("%%s::DECIMAL(38,%d)", dt.GetScale())
		}
	}
	return fmt.Sprintf(form, name)
}

// asValue is synonym for a call, which also takes a name as it is.
func asValue(f arrow.Field, d dice) string {
	if !d.oneIn(2) {
		return f.Name
	}
	return synonym(f, d)
}

// sorted spells the order and the filter alike for every page, as a cursor requires.
func (r reader) sorted(schema *arrow.Schema, q lsmtest.SortedQuery, value func(arrow.Field, dice) string) freshet.Query {
	query, d := freshet.Query{Limit: q.Limit, Columns: storedNames(schema, q.Select)}, diceFor(r.seed, fmt.Sprint(q.By))
	query.Where, query.Args = spell(r.seed, schema, q.Where)
	for _, o := range q.By {
		query.Sort = append(query.Sort, freshet.Order{By: value(fieldNamed(schema, o.Column), d), Descending: o.Descending, NullsFirst: o.NullsFirst})
	}
	return query
}

func (r reader) Sort(ctx context.Context, q lsmtest.SortedQuery) ([]lsmtest.Row, error) {
	d := diceFor(r.seed, fmt.Sprint(q.Where, q.By, q.Limit))
	if !d.oneIn(3) {
		rows, _, err := r.Page(ctx, q, "")
		return rows, err
	}
	return attempt(ctx, r, q.Table, d, func(ctx context.Context, t *freshet.Table) ([]lsmtest.Row, error) {
		sql, args := querySQL(q.Table, r.sorted(t.Schema(), q, synonym), d)
		return drain(r.tables.Query(ctx, sql, args...))
	})
}

func querySQL(table string, q freshet.Query, d dice) (sql string, args []any) {
	items := []string{"*"}
	if q.Columns != nil {
		items = nil
	}
	for _, name := range q.Columns {
		items = append(items, quoted(name))
	}
	var terms []string
	for _, o := range q.Sort {
		direction, nulls := pick(d, "", " ASC"), pick(d, "", " NULLS LAST")
		if o.Descending {
			direction = " DESC"
		}
		if o.NullsFirst {
			nulls = " NULLS FIRST"
		}
		terms = append(terms, o.By+direction+nulls)
	}
	if sql = selectFrom(items, table, q.Where); terms != nil {
		sql += " ORDER BY " + strings.Join(terms, ", ")
	}
	if q.Limit > 0 {
		return sql + " LIMIT ?", append(q.Args, q.Limit)
	}
	return sql, q.Args
}

func selectFrom(items []string, table, where string) string {
	sql := "SELECT " + strings.Join(items, ", ") + " FROM " + quoted(table)
	if where != "" {
		sql += " WHERE " + where
	}
	return sql
}

// Page at times also counts the rows of the page.
func (r reader) Page(ctx context.Context, q lsmtest.SortedQuery, cursor string) (rows []lsmtest.Row, next string, err error) {
	d := diceFor(r.seed, fmt.Sprint("page", q.Where, q.By, q.Limit))
	rows, err = attempt(ctx, r, q.Table, d, func(ctx context.Context, t *freshet.Table) ([]lsmtest.Row, error) {
		query := r.sorted(t.Schema(), q, asValue)
		query.After = cursor
		reader, err := t.Scan(ctx, query)
		rows, err := drain(reader, err)
		if err != nil {
			return nil, err
		}
		if next = reader.Cursor(); !d.oneIn(6) {
			return rows, checkColumns(reader.Schema(), t.Schema(), query.Columns)
		}
		n, err := t.Count(ctx, query)
		if err == nil && int(n) != len(rows) {
			err = fmt.Errorf("a page of %d rows counts as %d", len(rows), n)
		}
		return rows, err
	})
	return rows, next, err
}
