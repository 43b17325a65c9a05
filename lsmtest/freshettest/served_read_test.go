package freshettest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc/metadata"

	"github.com/freshet-db/freshet/lsmtest"
)

// A remote reads by SELECT. It has no handle, so it learns even a table's columns from the server.
type remote struct {
	wire    *wire
	seed    uint64
	headers []string  // names and values
	schemas *sync.Map // by table, until a definition may have changed
}

func (w *wire) remote(seed uint64, headers ...string) remote {
	return remote{w, seed, headers, new(sync.Map)}
}

// Close makes a remote a view. The server holds nothing for one.
func (remote) Close() error { return nil }

func (r remote) context(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, r.headers...)
}

func (r remote) schema(ctx context.Context, table string) (*arrow.Schema, error) {
	if known, ok := r.schemas.Load(table); ok {
		return known.(*arrow.Schema), nil
	}
	described, err := r.wire.client.GetExecuteSchema(ctx, selectFrom([]string{"*"}, table, ""))
	if err != nil {
		return nil, errorOf(err)
	}
	schema, err := flight.DeserializeSchema(described.GetSchema(), memory.DefaultAllocator)
	if err == nil {
		r.schemas.Store(table, schema)
	}
	return schema, err
}

// read runs the statement that spell returns for a table's schema.
func (r remote) read(ctx context.Context, label, table string, spell func(*arrow.Schema) statement) ([]lsmtest.Row, error) {
	ctx = r.context(ctx)
	schema, err := r.schema(ctx, table)
	if err != nil {
		return nil, err
	}
	s := spell(schema)
	result, err := r.wire.query(ctx, label, s.sql, s.args...)
	rows, err := drain(relabelled{result, s.labels}, err)
	if err != nil {
		return nil, fmt.Errorf("%s with %v: %w", s.sql, s.args, errorOf(err))
	}
	return rows, nil
}

type statement struct {
	sql    string
	args   []any
	labels []arrow.Field // of the first columns, if the result's own will not do
}

func (r remote) TableNames(ctx context.Context) (names []string, _ error) {
	ctx = r.context(ctx)
	info, err := r.wire.client.GetTables(ctx, &flightsql.GetTablesOpts{})
	if err != nil {
		return nil, errorOf(err)
	}
	rows, err := drain(r.wire.fetch(labelled(ctx, "list of tables"), info))
	for _, row := range rows {
		names = append(names, row["table_name"].(string))
	}
	return names, errorOf(err)
}

func (r remote) Get(ctx context.Context, table string, key lsmtest.Row) (lsmtest.Row, error) {
	var where *lsmtest.Filter
	for _, name := range slices.Sorted(maps.Keys(key)) {
		if term := compared(name, lsmtest.Eq, key[name]); where == nil {
			where = term
		} else {
			where = &lsmtest.Filter{Op: lsmtest.And, Operands: []*lsmtest.Filter{where, term}}
		}
	}
	rows, err := r.scan(ctx, "get", lsmtest.SortedQuery{Query: lsmtest.Query{Table: table, Where: where}})
	switch len(rows) {
	case 0:
		return nil, err
	case 1:
		return rows[0], err
	}
	return nil, fmt.Errorf("the key %v has the rows %v", key, rows)
}

func (r remote) Scan(ctx context.Context, q lsmtest.Query) ([]lsmtest.Row, error) {
	return r.scan(ctx, "scan", lsmtest.SortedQuery{Query: q})
}

func (r remote) Sort(ctx context.Context, q lsmtest.SortedQuery) ([]lsmtest.Row, error) {
	return r.scan(ctx, "sort", q)
}

func (r remote) scan(ctx context.Context, label string, q lsmtest.SortedQuery) ([]lsmtest.Row, error) {
	return r.read(ctx, label, q.Table, func(schema *arrow.Schema) (s statement) {
		query := reader{seed: r.seed}.sorted(schema, q, synonym)
		query.Where, query.Args = spellWith(sendable, r.seed, schema, q.Where)
		s.sql, s.args = querySQL(q.Table, query, diceFor(r.seed, query.Where))
		return s
	})
}

func (r remote) Count(ctx context.Context, q lsmtest.Query) (int, error) {
	rowCount := lsmtest.Measure{Func: lsmtest.FuncCount}
	rows, err := r.aggregate(ctx, "count", lsmtest.Summary{Table: q.Table, Where: q.Where, Of: []lsmtest.Measure{rowCount}})
	if err != nil {
		return 0, err
	} else if len(rows) != 1 {
		return 0, fmt.Errorf("a count gave the rows %v", rows)
	}
	return int(rows[0][rowCount.Name()].(int64)), nil
}

func (r remote) Aggregate(ctx context.Context, s lsmtest.Summary) ([]lsmtest.Row, error) {
	return r.aggregate(ctx, "aggregate", s)
}

func (r remote) aggregate(ctx context.Context, label string, s lsmtest.Summary) ([]lsmtest.Row, error) {
	rows, err := r.read(ctx, label, s.Table, func(schema *arrow.Schema) statement {
		d := diceFor(r.seed, fmt.Sprint(s))
		summary, labels := reader{seed: r.seed}.summary(schema, s, d, synonym)
		summary.Where, summary.Args = spellWith(sendable, r.seed, schema, s.Where)
		return statement{groupingSQL(s.Table, summary, d), summary.Args, labels}
	})
	return rows, refusalOf(err)
}

// ranked selects the columns of q and some scores, and orders by the last of those.
func (r remote) ranked(schema *arrow.Schema, q lsmtest.Query, direction string, scores []string, args ...any) statement {
	names := storedNames(schema, q.Select)
	if names == nil {
		for _, f := range schema.Fields() {
			names = append(names, f.Name)
		}
	}
	for i, name := range names {
		names[i] = quoted(name)
	}
	items := append(names, scores...)
	where, more := spellWith(sendable, r.seed, schema, q.Where)
	sql := fmt.Sprintf("%s ORDER BY %d %s LIMIT %d", selectFrom(items, q.Table, where), len(items), direction, q.Limit)
	return statement{sql: sql, args: append(args, more...)}
}

func distanceSQL(column string) string { return "distance(" + quoted(column) + ", ?)" }
func wordsSQL(column string) string    { return "score(" + quoted(column) + ", ?, 'any')" }

func (r remote) search(ctx context.Context, label string, q lsmtest.Query, direction, score string, arg any) (hits []lsmtest.Hit, _ error) {
	rows, err := r.read(ctx, label, q.Table, func(schema *arrow.Schema) statement {
		return r.ranked(schema, q, direction, []string{score + " AS ranking"}, arg)
	})
	for _, row := range rows {
		hits = append(hits, lsmtest.Hit{Row: row, Score: cut(row, "ranking").(float64)})
	}
	return hits, err
}

func (r remote) Search(ctx context.Context, q lsmtest.Nearest) ([]lsmtest.Hit, error) {
	query := lsmtest.Query{Table: q.Table, Where: q.Where, Limit: q.K, Select: q.Select}
	return r.search(ctx, "vector search", query, "ASC", distanceSQL(q.Column), q.Vector)
}

func (r remote) SearchText(ctx context.Context, q lsmtest.Match) ([]lsmtest.Hit, error) {
	query := lsmtest.Query{Table: q.Table, Where: q.Where, Limit: q.K, Select: q.Select}
	return r.search(ctx, "text search", query, "DESC", wordsSQL(q.Column), spellWords(diceFor(r.seed, q.Text), q.Text))
}

func (r remote) SearchPhrase(ctx context.Context, q lsmtest.Match) ([]lsmtest.Hit, error) {
	query := lsmtest.Query{Table: q.Table, Where: q.Where, Limit: q.K, Select: q.Select}
	return r.search(ctx, "phrase search", query, "DESC", "score("+quoted(q.Column)+", ?)", `"`+q.Text+`"`)
}

func (r remote) SearchHybrid(ctx context.Context, q lsmtest.Hybrid) (hits []lsmtest.HybridHit, _ error) {
	rows, err := r.read(ctx, "hybrid search", q.Table, func(schema *arrow.Schema) statement {
		query := lsmtest.Query{Table: q.Table, Where: q.Where, Limit: q.K, Select: q.Select}
		words, near := wordsSQL(q.TextColumn), distanceSQL(q.VectorColumn)
		return r.ranked(schema, query, "DESC", []string{words, near, "hybrid(" + words + ", " + near + ")"}, q.Text, q.Vector, q.Text, q.Vector)
	})
	for _, row := range rows {
		hits = append(hits, fusedHit(lsmtest.Hit{Row: row, Score: cut(row, scoreField.Name).(float64)}))
	}
	return hits, err
}
