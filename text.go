package freshet

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/search"
)

// Match asks for the rows that best match some words.
type Match struct {
	// Column has a text index. It may be left out if only one does.
	Column string
	// Text is split into words and case-folded as the column is. It has no syntax.
	Text string
	// K is the number of rows wanted, at least 1.
	K int
	// Where, Args and Columns are as in [Query].
	Where   string
	Args    []any
	Columns []string
}

// SearchText returns up to K live rows that pass the filter and have any of the
// words, best first. The last column is "_score", a float64: BM25, with the
// statistics of all the table's live rows.
func (t *Table) SearchText(ctx context.Context, q Match) (arrow.RecordBatch, error) {
	return withView(ctx, t, q.Columns, func(v snapshot.View) (arrow.RecordBatch, error) {
		defer t.metrics().TextLatency.Start().Stop()
		return search.Text(ctx, v, t.query(Query{Where: q.Where, Args: q.Args, Columns: q.Columns}), q.Column, q.Text, q.K)
	})
}
