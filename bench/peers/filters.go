package main

import (
	"context"
	"fmt"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// passing lists how many of the buckets each filter passes.
var passing = []int64{buckets, 500, 100, 10, 1}

const (
	filterQueries           = 200
	outliers, outlierFactor = 10, 1000
)

func (r *vectorRun) filters(ctx context.Context) error {
	if err := r.recallRow(ctx, "by bucket", r.table, r.rows, false); err != nil {
		return err
	}
	if err := r.recallRow(ctx, "by bucket, without the query's cluster or class", r.table, r.rows, true); err != nil {
		return err
	}
	if err := r.filterAgainstExact(ctx); err != nil {
		return err
	}

	rows := r.rows.Pick(firstKeys(r.rows.Len()))
	for _, key := range shuffledKeys(rows.Len(), 3)[:outliers] {
		vector := rows.At(int(key))
		for d := range vector {
			vector[d] *= outlierFactor
		}
	}
	t, err := r.loadVectors(ctx, rows, 0)
	if err != nil {
		return err
	}
	defer t.discard() //nolint:errcheck // its answers have been checked by then
	if err := t.buildGraphs(ctx); err != nil {
		return err
	}
	return r.recallRow(ctx, "by bucket, with outliers", t, rows, false)
}

// filteredQuiz asks for the rows of the first buckets, and if strangers is set,
// only for those whose label is not the query's.
func (r *vectorRun) filteredQuiz(rows dataset.Vectors, pass int64, strangers bool) *quiz {
	q := &quiz{rows: rows, queries: r.queries.Slice(0, min(filterQueries, r.queries.Len()))}
	q.allows = func(query int, key int64) bool {
		return bucket(key) < pass && (!strangers || rows.Labels[key] != q.queries.Labels[query])
	}
	if strangers {
		q.where = func(query int) (string, []any) {
			return "bucket < ? AND label <> ?", []any{pass, q.queries.Labels[query]}
		}
	} else if pass < buckets {
		q.where = func(int) (string, []any) { return "bucket < ?", []any{pass} }
	}
	return q
}

// recallRow reports the recall with default settings under each filter.
func (r *vectorRun) recallRow(ctx context.Context, kind string, t *freshetTable, rows dataset.Vectors, strangers bool) error {
	cells, least := []string{r.name, kind}, 1.0
	for _, pass := range passing {
		q := r.filteredQuiz(rows, pass, strangers)
		if err := q.solve(ctx, t); err != nil {
			return err
		}
		recall, err := q.recall(t.searcher(ctx, false), 0)
		if err != nil {
			return err
		}
		cells, least = append(cells, fmt.Sprintf("%.3f", recall)), min(least, recall)
	}
	r.recalls.Add(append(cells, measure.Verdict(least >= 0.95))...)
	return nil
}

func (r *vectorRun) filterAgainstExact(ctx context.Context) error {
	q := r.filteredQuiz(r.rows, buckets/2, false)
	measure.Settle()
	rates, err := measure.InTurn(r.Rounds,
		onCores(1, r.queryRate("Freshet filtered search", q, r.table.searcher(ctx, false), 0)),
		onCores(1, r.queryRate("Freshet exact search", q, r.table.searcher(ctx, true), 0)))
	if err == nil {
		r.compare("Search with 50% passing, "+r.name+", queries/s", rates[0], "itself, exact", rates[1], target{must: 3})
	}
	return err
}
