package quiz

import (
	"fmt"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// Buckets is the number of values in the column "bucket".
const Buckets = 1000

// bucket is a column for filters that has nothing to do with the vectors.
func bucket(key int64) int64 { return dataset.Uniform(Buckets)(key) }

// Filtered returns a solved quiz of the first 200 queries. It asks for the rows of the
// first buckets, and if strangers is set, only for those whose label is not the query's.
func (q *Quiz) Filtered(pass int64, strangers bool) *Quiz {
	f := &Quiz{Rows: q.Rows, Queries: q.Queries.Slice(0, min(200, q.Queries.Len())), Cosine: q.Cosine}
	f.Allows = func(query int, key int64) bool {
		return bucket(key) < pass && (!strangers || f.Rows.Labels[key] != f.Queries.Labels[query])
	}
	if strangers {
		f.Where = func(query int) (string, []any) {
			return "bucket < ? AND label <> ?", []any{pass, f.Queries.Labels[query]}
		}
	} else if pass < Buckets {
		f.Where = func(int) (string, []any) { return "bucket < ?", []any{pass} }
	}
	f.Solve()
	return f
}

// WithOutliers returns an unsolved quiz under L2, on a copy of the rows in which
// ten are a thousand times as long.
func (q *Quiz) WithOutliers() *Quiz {
	rows := q.Rows.Pick(dataset.FirstKeys(q.Rows.Len()))
	for _, key := range dataset.ShuffledKeys(rows.Len(), 3)[:10] {
		vector := rows.At(int(key))
		for d := range vector {
			vector[d] *= 1000
		}
	}
	return &Quiz{Rows: rows, Queries: q.Queries}
}

// A FilterTable has the recall with default settings, by the share of rows that a filter passes.
type FilterTable struct{ *measure.Table }

// NewFilterTable returns an empty one.
func NewFilterTable() FilterTable {
	return FilterTable{measure.NewTable("Set", "Filter", "100%", "50%", "10%", "1%", "0.1%", "Recall of 0.95")}
}

// Measure adds the rows for a table that holds a quiz's rows.
func (t FilterTable) Measure(set string, q *Quiz, search Searcher) error {
	if err := t.row(set, "by bucket", q, search, false); err != nil {
		return err
	}
	return t.row(set, "by bucket, without the query's cluster or class", q, search, true)
}

// MeasureOutliers adds the row for a quiz from WithOutliers.
func (t FilterTable) MeasureOutliers(set string, q *Quiz, search Searcher) error {
	return t.row(set, "by bucket, with outliers", q, search, false)
}

func (t FilterTable) row(set, kind string, q *Quiz, search Searcher, strangers bool) error {
	cells, least := []string{set, kind}, 1.0
	for _, pass := range []int64{Buckets, 500, 100, 10, 1} {
		recall, err := q.Filtered(pass, strangers).Recall(search, 0)
		if err != nil {
			return fmt.Errorf("%s, %d of them: %w", kind, pass, err)
		}
		cells, least = append(cells, fmt.Sprintf("%.3f", recall)), min(least, recall)
	}
	t.Add(append(cells, measure.Verdict(least >= 0.95))...)
	return nil
}
