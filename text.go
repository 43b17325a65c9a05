package freshet

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/search"
)

// Match asks for the rows that best match some words. docs/text.md has the rules.
type Match struct {
	// Column has a text index. It may be left out if only one does.
	Column string
	// Text is split into words as the column is. It has no syntax. A row matches if it has
	// any of them, or with All every one.
	Text string
	// K is the number of rows wanted, at least 1.
	K int
	// Where, Args and Columns are as in [Query].
	Where   string
	Args    []any
	Columns []string

	All bool
	// Query, in place of Text, is what someone typed in a search box: words that must all be there,
	// "a phrase", prefix*, -excluded, and this OR that. Any text is valid.
	Query string
	// In, in place of Column, has several columns to search, each with a weight for its
	// scores. A word may be in any of them.
	In map[string]float64
	// Highlight adds the column "_highlights", a list of [Highlight].
	Highlight bool
}

// A Highlight is a match in a hit: the bytes [Start, End) of its text in a column. Those of
// one column are in order, and neither overlap nor touch.
type Highlight struct {
	Column     string
	Start, End int32
}

// SearchText returns up to K live rows that pass the filter and match, best first. The last
// column is "_score", a float64: BM25, with the statistics of all the table's live rows.
func (t *Table) SearchText(ctx context.Context, q Match) (arrow.RecordBatch, error) {
	return withView(ctx, t, q.Columns, func(v snapshot.View) (arrow.RecordBatch, error) {
		defer t.metrics().TextLatency.Start().Stop()
		words := search.Words{Column: q.Column, In: q.In, Text: q.Text, Query: q.Query, All: q.All, Highlight: q.Highlight}
		return search.Text(ctx, v, t.query(Query{Where: q.Where, Args: q.Args, Columns: q.Columns}), words, q.K)
	})
}

// Hybrid asks for the rows that rank best by some words and a vector together.
type Hybrid struct {
	// These are as in [Match].
	Text, Query    string
	All, Highlight bool
	In             map[string]float64

	// These are as in [Nearest], whose Column is VectorColumn here.
	Vector       []float32
	VectorColumn string
	Ef           int
	Exact        bool
	Metric       Metric
	MaxDistance  *float32

	// K is the number of rows wanted, at least 1.
	K int
	// Depth is the number of rows that each side ranks, if that is more than K. A greater one lets
	// rows that do fairly well on both sides overtake those that only one side finds.
	Depth int
	// TextWeight and VectorWeight are what each side counts for. Zero means 1.
	TextWeight, VectorWeight float64
	// Where, Args and Columns are as in [Query]. The filter applies to both sides.
	Where   string
	Args    []any
	Columns []string
}

// SearchHybrid does what [Table.SearchText] and [Table.Search] do, on one snapshot, and returns the
// best K rows of the two. A row's "_score", the last column, is the sum of weight / (60 + rank) over
// the sides that found it, where the best has rank 1. Before it come "_distance" and "_text_score",
// each NULL if that side did not find the row.
func (t *Table) SearchHybrid(ctx context.Context, q Hybrid) (arrow.RecordBatch, error) {
	return withView(ctx, t, q.Columns, func(v snapshot.View) (arrow.RecordBatch, error) {
		defer t.metrics().SearchLatency.Start().Stop()
		hits, usage, err := search.Both(ctx, v, search.Hybrid{
			Words: search.Words{In: q.In, Text: q.Text, Query: q.Query, All: q.All, Highlight: q.Highlight},
			Nearest: search.Nearest{
				Query:  t.query(Query{Where: q.Where, Args: q.Args, Columns: q.Columns}),
				Column: q.VectorColumn, Vectors: [][]float32{q.Vector},
				K: q.K, Ef: q.Ef, Exact: q.Exact, Metric: string(q.Metric), MaxDistance: q.MaxDistance,
				Unattended: t.snap != nil || t.db.engine.Config.Mode != engine.ReadWrite,
			},
			Depth: q.Depth, TextWeight: q.TextWeight, VectorWeight: q.VectorWeight,
		})
		if err == nil {
			t.metrics().Searches.Add(1, usage)
		}
		return hits, err
	})
}
