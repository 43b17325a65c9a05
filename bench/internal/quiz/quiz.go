// Package quiz puts the same nearest-neighbour queries to Freshet and its peers,
// checks their answers, and measures speed against recall.
package quiz

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/internal/base/kernel"
)

// K is the number of hits that a query asks for.
const K = 10

// Hits holds K keys and distances for each query. A key of -1 is no hit.
type Hits struct {
	Keys      []int64
	Distances []float32
}

// NewHits returns no hits for each of some queries.
func NewHits(queries int) Hits {
	return Hits{slices.Repeat([]int64{-1}, queries*K), make([]float32, queries*K)}
}

// Slice returns the hits of the queries [from, to), in place.
func (h Hits) Slice(from, to int) Hits {
	return Hits{h.Keys[from*K : to*K], h.Distances[from*K : to*K]}
}

// A Quiz is some queries and their right answers.
type Quiz struct {
	Rows, Queries dataset.Vectors // the key of a row is its place
	// Cosine is set for that distance, and then all vectors have unit length.
	Cosine bool
	// Allows reports whether a key is live and passes the filter of a query. Nil allows all.
	Allows func(query int, key int64) bool
	// Where, if set, returns the filter of a query.
	Where func(query int) (string, []any)
	// Answers has the keys of each query's nearest rows, nearest first.
	Answers [][]int64
}

// A Searcher answers every query of a quiz, one after another.
type Searcher func(q *Quiz, ef int, into Hits) error

// Slice returns the queries [from, to) of a solved quiz without filters.
func (q *Quiz) Slice(from, to int) *Quiz {
	part := *q
	part.Queries, part.Answers = q.Queries.Slice(from, to), q.Answers[from:to]
	return &part
}

func (q *Quiz) allows(query int, key int64) bool { return q.Allows == nil || q.Allows(query, key) }

// Solve finds the answers.
func (q *Quiz) Solve() { q.Answers = q.Nearest(K) }

// Nearest returns the keys of each query's n nearest rows, by comparing it with them all.
func (q *Quiz) Nearest(n int) [][]int64 {
	const block = 128 // rows that stay in the cache while the queries pass
	keys, distances := make([][]int64, q.Queries.Len()), make([][]float32, q.Queries.Len())
	offer := func(query int, key int64) {
		d := kernel.L2(q.Queries.At(query), q.Rows.At(int(key))) // unit vectors have the same order under cosine
		if len(keys[query]) == n {
			if d >= distances[query][n-1] {
				return
			}
			keys[query], distances[query] = keys[query][:n-1], distances[query][:n-1]
		}
		i, _ := slices.BinarySearch(distances[query], d)
		keys[query], distances[query] = slices.Insert(keys[query], i, key), slices.Insert(distances[query], i, d)
	}
	var wg sync.WaitGroup
	cores := runtime.GOMAXPROCS(0)
	for core := range cores {
		wg.Go(func() {
			for from := 0; from < q.Rows.Len(); from += block {
				for query := core; query < len(keys); query += cores {
					for key := int64(from); key < int64(min(from+block, q.Rows.Len())); key++ {
						if q.allows(query, key) {
							offer(query, key)
						}
					}
				}
			}
		})
	}
	wg.Wait()
	return keys
}

// Distance returns that from a query to a row, by a plain loop in float64.
func (q *Quiz) Distance(query int, key int64) (sum float64) {
	row := q.Rows.At(int(key))
	for d, x := range q.Queries.At(query) {
		diff := float64(x - row[d])
		sum += diff * diff
	}
	if q.Cosine {
		return sum / 2
	}
	return sum
}

// near allows for float32 sums in another order, and for their difference from one.
func near(a, b float64) bool { return math.Abs(a-b) <= max(2e-5*max(a, b), 3e-6) }

// verify returns the true distances of a query's hits. It fails if a hit is
// repeated, deleted, filtered out, or has the distance of another vector.
func (q *Quiz) verify(query int, h Hits) (distances []float64, err error) {
	keys := h.Keys[query*K:][:K]
	for i, key := range keys {
		if key < 0 {
			break
		}
		if key >= int64(q.Rows.Len()) || !q.allows(query, key) || slices.Contains(keys[:i], key) {
			return nil, fmt.Errorf("query %d: key %d must not be among the hits %v", query, key, keys)
		}
		distance := q.Distance(query, key)
		if got := h.Distances[query*K+i]; !near(float64(got), distance) {
			return nil, fmt.Errorf("query %d: key %d is at %g, not %g", query, key, distance, got)
		}
		distances = append(distances, distance)
	}
	return distances, nil
}

// Rescore gives true distances and their order to the hits of a peer that only estimates them.
func (q *Quiz) Rescore(h Hits) {
	for query := range q.Queries.Len() {
		keys := h.Keys[query*K:][:K]
		if i := slices.Index(keys, -1); i >= 0 {
			keys = keys[:i]
		}
		slices.SortFunc(keys, func(a, b int64) int { return cmp.Compare(q.Distance(query, a), q.Distance(query, b)) })
		for i, key := range keys {
			h.Distances[query*K+i] = float32(q.Distance(query, key))
		}
	}
}

// Recall runs a searcher and grades its hits.
func (q *Quiz) Recall(search Searcher, ef int) (float64, error) {
	h := NewHits(q.Queries.Len())
	if err := search(q, ef, h); err != nil {
		return 0, err
	}
	return q.Grade(h)
}

// Grade returns the share of hits that are no farther than the last right one,
// so that ties count.
func (q *Quiz) Grade(h Hits) (float64, error) {
	wanted, missed := 0, 0
	for i, answer := range q.Answers {
		distances, err := q.verify(i, h)
		if err != nil {
			return 0, err
		}
		if len(distances) != len(answer) {
			return 0, fmt.Errorf("query %d has %d hits, not %d", i, len(distances), len(answer))
		}
		wanted += len(answer)
		for j, d := range distances {
			if right := q.Distance(i, answer[j]); d < right && !near(d, right) {
				return 0, fmt.Errorf("query %d: hit %d is nearer than that of the exact search", i, j)
			}
			if last := q.Distance(i, answer[len(answer)-1]); d > last && !near(d, last) {
				missed++
			}
		}
	}
	return 1 - float64(missed)/float64(max(wanted, 1)), nil
}
