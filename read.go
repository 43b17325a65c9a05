package freshet

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/snapshot/search"
	"github.com/freshet-db/freshet/scan"
)

// A Query chooses rows and columns. The zero Query is the whole table.
type Query struct {
	// Where is a SQL condition, with one of Args for each ? in it. docs/filters.md
	// has the language.
	Where string
	Args  []any
	// Columns are those to return, in order. None means all. "_rowid" gives an id
	// that names one version of a row for as long as it is live, for [Table.Take].
	Columns []string
	// Limit is the most rows to return. Zero means no limit.
	Limit int
	// Parts, if not empty, reads only those parts of the table, numbered from zero
	// up to [Table.Parts]. It lets several processes share the scan of one tag.
	Parts []int
	// Sort orders the rows, and ties go by the key. With a limit only the best rows are kept, and an
	// [OrderedIndex] on the first term is walked. Without one, what outgrows the memory budget goes
	// through the system's temporary folder.
	Sort []Order
	// After is the Cursor of the last page's reader, and asks for the rows that follow it. A cursor that
	// is damaged, or is from another table, sort or filter, is [ErrInvalid].
	After string
}

// An Order is one thing to sort by: a column, or a value in one such as meta->>'lang'.
type Order = scan.Order

// Asc sorts from the least value up, with NULLs last.
func Asc(by string) Order { return Order{By: by} }

// Desc sorts from the greatest value down, with NULLs last.
func Desc(by string) Order { return Order{By: by, Descending: true} }

// Parts returns the number of parts that a scan can be split into: one for each
// generation and each memtable. The parts hold no row twice, and are the same for
// every snapshot of one tag or version.
func (t *Table) Parts(ctx context.Context) (int, error) {
	return withView(ctx, t, nil, func(v snapshot.View) (int, error) { return v.Live.Layers(), nil })
}

// withView runs fn on what a read of some columns sees.
func withView[T any](ctx context.Context, t *Table, columns []string, fn func(snapshot.View) (T, error)) (none T, err error) {
	v, s, err := t.view(ctx, columns...)
	if err != nil {
		return none, err
	}
	defer s.Release()
	defer parallel.Guard().End(&err)
	return fn(v)
}

func (t *Table) metrics() *engine.Metrics { return &t.db.engine.Metrics }

func (t *Table) query(q Query) read.Query {
	return read.Query{
		Where: q.Where, Args: q.Args, Columns: q.Columns, Sort: q.Sort, After: q.After, Limit: q.Limit, Parts: q.Parts,
		Workers: t.db.engine.Config.Workers,
	}
}

// Scan streams the live rows that a query chooses, sorted or else in the order of their writes,
// as they are at the call. The result is an array.RecordReader: check its Err at
// the end, and release it.
func (t *Table) Scan(ctx context.Context, q Query) (*scan.Reader, error) {
	return t.stream(ctx, q.Columns, func(v snapshot.View, done func()) (*scan.Reader, error) {
		return read.Scan(ctx, v, t.query(q), done)
	})
}

// stream is withView for a reader, which holds the view until it calls done.
func (t *Table) stream(ctx context.Context, columns []string, start func(v snapshot.View, done func()) (*scan.Reader, error)) (*scan.Reader, error) {
	v, s, err := t.view(ctx, columns...)
	if err != nil {
		return nil, err
	}
	timer := t.metrics().ScanLatency.Start()
	return start(v, func() { s.Release(); timer.Stop() })
}

// Count returns the number of rows that Scan would.
func (t *Table) Count(ctx context.Context, q Query) (int64, error) {
	return withView(ctx, t, nil, func(v snapshot.View) (int64, error) {
		defer t.metrics().ScanLatency.Start().Stop()
		return read.Count(ctx, v, t.query(q))
	})
}

// Get returns the live row with a key: one value for each key column, of any Go
// type that converts to it without loss.
func (t *Table) Get(ctx context.Context, key ...any) (row Row, ok bool, err error) {
	v, s, err := t.view(ctx)
	if err != nil {
		return Row{}, false, err
	}
	defer s.Release()
	defer t.metrics().GetLatency.Start().Stop()
	values, err := read.Get(ctx, v, key)
	if values == nil || err != nil {
		return Row{}, false, err
	}
	return Row{v.Def, values}, true, nil
}

// GetMany returns a Row for each key, all as of one moment. A composite key is a
// []any. The Row of an absent key is the zero Row.
func (t *Table) GetMany(ctx context.Context, keys ...any) ([]Row, error) {
	return withView(ctx, t, nil, func(v snapshot.View) ([]Row, error) {
		defer t.metrics().GetLatency.Start().Stop()
		found, err := read.GetMany(ctx, v, keys)
		if err != nil {
			return nil, err
		}
		rows := make([]Row, len(found))
		for i, values := range found {
			if values != nil {
				rows[i] = Row{v.Def, values}
			}
		}
		return rows, nil
	})
}

// Take returns the rows with the given ids, in that order. An id whose row has
// been replaced or deleted is left out; ask for "_rowid" to see which.
func (t *Table) Take(ctx context.Context, ids []uint64, opts ...TakeOption) (arrow.RecordBatch, error) {
	var q Query
	apply(&q, opts)
	return withView(ctx, t, q.Columns, func(v snapshot.View) (arrow.RecordBatch, error) {
		defer t.metrics().GetLatency.Start().Stop()
		return read.Take(ctx, v, ids, q.Columns)
	})
}

// A TakeOption configures [Table.Take].
type TakeOption func(*Query)

// Columns chooses the columns to return, as [Query.Columns] does.
func Columns(names ...string) TakeOption {
	names = slices.Clone(names)
	return func(q *Query) { q.Columns = names }
}

// Nearest asks for the rows nearest to a vector.
type Nearest struct {
	// Column is a fixed-size list of float32 or float16. It may be left out if the
	// table has only one, or an index on only one.
	Column string
	Vector []float32
	// K is the number of rows wanted, at least 1.
	K int
	// Where, Args and Columns are as in [Query]. The filter applies before the top K.
	Where   string
	Args    []any
	Columns []string
	// Ef is how many rows the index considers: more finds better neighbours, more
	// slowly. Zero picks a value for K and the number of rows.
	Ef int
	// Exact compares the vector with every row, and ignores the index.
	Exact bool
	// Metric defaults to that of the column's index, or else L2. Any other is exact.
	Metric Metric
	// MaxDistance, if set, leaves out the rows that are farther, so there may be
	// fewer than K.
	MaxDistance *float32
	// Explain, if set, receives what the search did.
	Explain *SearchStats
}

// Search returns the K nearest live rows that pass the filter and have a vector,
// or all of them if they are fewer, nearest first. The last column is "_distance",
// a float32. Distances are exact; only the choice of rows may be approximate.
func (t *Table) Search(ctx context.Context, q Nearest) (arrow.RecordBatch, error) {
	return t.search(ctx, q, [][]float32{q.Vector}, false)
}

// SearchMany is Search for each of vectors, in place of q.Vector, on as many cores
// as [WithParallelism] allows. Before "_distance" comes "_query", an int64: the
// index of the vector.
func (t *Table) SearchMany(ctx context.Context, q Nearest, vectors [][]float32) (arrow.RecordBatch, error) {
	return t.search(ctx, q, vectors, true)
}

func (t *Table) search(ctx context.Context, q Nearest, vectors [][]float32, numbered bool) (arrow.RecordBatch, error) {
	return withView(ctx, t, q.Columns, func(v snapshot.View) (arrow.RecordBatch, error) {
		defer t.metrics().SearchLatency.Start().Stop()
		hits, usage, err := search.Vectors(ctx, v, search.Nearest{
			Query:  t.query(Query{Where: q.Where, Args: q.Args, Columns: q.Columns}),
			Column: q.Column, Vectors: vectors, Numbered: numbered,
			K: q.K, Ef: q.Ef, Exact: q.Exact, Metric: string(q.Metric), MaxDistance: q.MaxDistance,
			Unattended: t.snap != nil || t.db.engine.Config.Mode != engine.ReadWrite,
		})
		if err == nil {
			t.metrics().Searches.Add(len(vectors), usage)
		}
		if q.Explain != nil {
			*q.Explain = searchStatsOf(len(vectors), usage)
		}
		return hits, err
	})
}
