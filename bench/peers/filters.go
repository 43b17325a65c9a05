package main

import (
	"context"
	"fmt"

	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

func (r *vectorRun) filters(ctx context.Context) error {
	if err := r.recalls.Measure(r.name, r.quiz(), quiz.Search(ctx, r.table.Table)); err != nil {
		return err
	}
	if err := r.filterAgainstExact(ctx); err != nil {
		return err
	}
	q := r.quiz().WithOutliers()
	t, err := r.loadVectors(ctx, q.Rows, 0)
	if err != nil {
		return err
	}
	defer t.discard() //nolint:errcheck // its answers have been checked by then
	if err := t.buildIndex(ctx, r.searchIndex()); err != nil {
		return err
	}
	return r.recalls.MeasureOutliers(r.name, q, quiz.Search(ctx, t.Table))
}

func (r *vectorRun) filterAgainstExact(ctx context.Context) error {
	q, search := r.quiz().Filtered(quiz.Buckets/2, false), quiz.Search(ctx, r.table.Table)
	recall, err := q.Recall(search, quiz.Exact)
	if err != nil {
		return err
	}
	if recall < 1 {
		return fmt.Errorf("an exact search has a recall of %g", recall)
	}
	measure.Settle()
	rates, err := measure.InTurn(r.Rounds,
		measure.OnCores(1, q.Rate(r.Env, "Freshet filtered search", search, 0)),
		measure.OnCores(1, q.Rate(r.Env, "Freshet exact search", search, quiz.Exact)))
	if err == nil {
		r.Compare("Search with 50% passing, "+r.name+", queries/s", rates[0], "itself, exact", rates[1], measure.Target{Must: 3})
	}
	return err
}
