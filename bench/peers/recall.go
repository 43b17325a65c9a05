package main

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
)

const (
	k = 10
	// tolerance allows for float32 sums in another order.
	tolerance = 2e-5
	// audited is the number of exact answers that a plain loop checks.
	audited = 3
)

// hits holds k keys and distances for each query. A key of -1 is no hit.
type hits struct {
	keys      []int64
	distances []float32
}

func newHits(queries int) hits {
	return hits{slices.Repeat([]int64{-1}, queries*k), make([]float32, queries*k)}
}

// copyFrom stores a result of Freshet's, from the hits of a query on.
func (h hits) copyFrom(query int, found arrow.RecordBatch) {
	defer found.Release()
	c := found.Columns()
	copy(h.keys[query*k:], c[0].(*array.Int64).Int64Values())
	copy(h.distances[query*k:], c[len(c)-1].(*array.Float32).Float32Values())
}

// A quiz is some queries and their right answers.
type quiz struct {
	rows, queries dataset.Vectors // the key of a row is its place
	// allows reports whether a key is live and passes the filter of a query.
	allows func(query int, key int64) bool
	// where, if set, returns the filter of a query.
	where func(query int) (string, []any)
	// exact has the distances of each query's nearest rows.
	exact [][]float64
}

func allowAll(int, int64) bool { return true }

// A searcher answers every query of a quiz, one after another.
type searcher func(q *quiz, ef int, into hits) error

func (f *freshetTable) searcher(ctx context.Context, exact bool) searcher {
	return func(q *quiz, ef int, into hits) error {
		nearest := freshet.Nearest{K: k, Ef: ef, Exact: exact, Columns: []string{"id"}}
		for i := range q.queries.Len() {
			nearest.Vector = q.queries.At(i)
			if q.where != nil {
				nearest.Where, nearest.Args = q.where(i)
			}
			found, err := f.Search(ctx, nearest)
			if err != nil {
				return err
			}
			into.copyFrom(i, found)
		}
		return nil
	}
}

// bulkSearcher answers a quiz without filters in one call.
func (f *freshetTable) bulkSearcher(ctx context.Context, exact bool) searcher {
	return func(q *quiz, ef int, into hits) error {
		vectors := slices.Collect(slices.Chunk(q.queries.Values, q.queries.Dim))
		found, err := f.SearchMany(ctx, freshet.Nearest{K: k, Ef: ef, Exact: exact, Columns: []string{"id"}}, vectors)
		if err == nil {
			into.copyFrom(0, found)
		}
		return err
	}
}

// solve takes the right answers from Freshet's exact search of a table, and
// checks the first few against a plain loop over the rows.
func (q *quiz) solve(ctx context.Context, t *freshetTable) error {
	all, err := t.follow(ctx, 0)
	if err != nil {
		return err
	}
	defer all.db.Close()
	search := all.bulkSearcher(ctx, true)
	if q.where != nil {
		search = all.searcher(ctx, true)
	}
	h := newHits(q.queries.Len())
	if err := search(q, 0, h); err != nil {
		return err
	}
	q.exact = make([][]float64, q.queries.Len())
	for i := range q.exact {
		if q.exact[i], err = q.verify(i, h); err != nil {
			return err
		}
	}
	for i := range min(audited, len(q.exact)) {
		if want := q.plainSearch(i); !slices.EqualFunc(q.exact[i], want, near) {
			return fmt.Errorf("query %d: an exact search found the distances %v, and a plain loop %v", i, q.exact[i], want)
		}
	}
	return nil
}

func (q *quiz) plainSearch(query int) []float64 {
	var distances []float64
	for key := range int64(q.rows.Len()) {
		if q.allows(query, key) {
			distances = append(distances, q.distance(query, key))
		}
	}
	slices.Sort(distances)
	return distances[:min(k, len(distances))]
}

func (q *quiz) distance(query int, key int64) (sum float64) {
	row := q.rows.At(int(key))
	for d, x := range q.queries.At(query) {
		diff := float64(x - row[d])
		sum += diff * diff
	}
	return sum
}

func near(a, b float64) bool { return math.Abs(a-b) <= tolerance*max(a, b) }

// verify returns the true distances of a query's hits. It fails if a hit is
// repeated, deleted, filtered out, or has the distance of another vector.
func (q *quiz) verify(query int, h hits) (distances []float64, err error) {
	keys := h.keys[query*k:][:k]
	for i, key := range keys {
		if key < 0 {
			break
		}
		if key >= int64(q.rows.Len()) || !q.allows(query, key) || slices.Contains(keys[:i], key) {
			return nil, fmt.Errorf("query %d: key %d must not be among the hits %v", query, key, keys)
		}
		distance := q.distance(query, key)
		if got := h.distances[query*k+i]; !near(float64(got), distance) {
			return nil, fmt.Errorf("query %d: key %d is at %g, not %g", query, key, distance, got)
		}
		distances = append(distances, distance)
	}
	return distances, nil
}

// recall returns the share of a searcher's hits that are no farther than the
// last right one, so that ties count.
func (q *quiz) recall(search searcher, ef int) (float64, error) {
	h := newHits(q.queries.Len())
	if err := search(q, ef, h); err != nil {
		return 0, err
	}
	wanted, missed := 0, 0
	for i, exact := range q.exact {
		distances, err := q.verify(i, h)
		if err != nil {
			return 0, err
		}
		if len(distances) != len(exact) {
			return 0, fmt.Errorf("query %d has %d hits, not %d", i, len(distances), len(exact))
		}
		wanted += len(exact)
		for j, d := range distances {
			if d < exact[j] && !near(d, exact[j]) {
				return 0, fmt.Errorf("query %d: hit %d is nearer than that of the exact search", i, j)
			}
			if last := exact[len(exact)-1]; d > last && !near(d, last) {
				missed++
			}
		}
	}
	return 1 - float64(missed)/float64(max(wanted, 1)), nil
}
