package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

type embedded struct {
	ID     int64
	Text   string
	Vector [dataset.Dim]float32
}

// hybrid times SearchHybrid against SearchText and then Search, for the same words, vector and filter.
func (r *race) hybrid(ctx context.Context) error {
	queries, err := kind{"any", 3}.draw(r.texts, max(audited, r.Capped(1000)))
	if err := errors.Join(err, create[embedded](ctx, r, freshet.VectorIndex("vector", freshet.L2))); err != nil {
		return err
	}
	defer r.close()
	vectors, rows := dataset.LabelledClusters(len(r.texts)+len(queries), 1), make([]embedded, len(r.texts))
	for i, text := range r.texts {
		rows[i] = embedded{int64(i), text, [dataset.Dim]float32(vectors.At(i))}
	}
	if err := errors.Join(upsert(ctx, r.table, rows)(), r.db.Flush(ctx), r.db.WaitForIndexes(ctx)); err != nil {
		return err
	}
	columns := []string{"id"}
	side := func(name string, search func(words string, vector []float32) (hits int64, _ error)) measure.Side {
		return measure.OnCores(1, func() (float64, error) {
			measure.Settle()
			seconds, err := measure.Seconds(name, func() error {
				for i, words := range queries {
					if hits, err := search(words, vectors.At(len(rows)+i)); err != nil || hits != topK {
						return errors.Join(err, fmt.Errorf("%q has %d hits", words, hits))
					}
				}
				return nil
			})
			return 1e6 * seconds / float64(len(queries)), err
		})
	}
	for _, filter := range [][2]string{{"Hybrid search", ""}, {"Hybrid search, of half the rows", fmt.Sprint("id >= ", len(rows)/2)}} {
		where := filter[1]
		times, err := measure.InTurn(r.Rounds, side("hybrid", func(words string, vector []float32) (int64, error) {
			hits, err := r.table.SearchHybrid(ctx, freshet.Hybrid{Text: words, Vector: vector, K: topK, Where: where, Columns: columns})
			if err != nil {
				return 0, err
			}
			return hits.NumRows(), nil
		}), side("halves", func(words string, vector []float32) (int64, error) {
			_, err := r.table.SearchText(ctx, freshet.Match{Text: words, K: topK, Where: where, Columns: columns})
			hits, failed := r.table.Search(ctx, freshet.Nearest{Vector: vector, K: topK, Where: where, Columns: columns})
			if err := errors.Join(err, failed); err != nil {
				return 0, err
			}
			return hits.NumRows(), nil
		}))
		if err != nil {
			return err
		}
		r.Compare(filter[0]+", µs", times[0], "its two halves", times[1], measure.Target{Must: 1.2, Ceiling: true})
	}
	return nil
}
