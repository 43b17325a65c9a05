package main

import (
	"math"
	"testing"

	"github.com/freshet-db/freshet/bench/internal/dataset"
)

func TestRecallJudgesHits(t *testing.T) {
	// The vector of key i is the number i, the query is zero, and key 15 is deleted.
	q := &quiz{
		rows:    dataset.Vectors{Dim: 1, Labels: make([]int64, 20)},
		queries: dataset.Vectors{Dim: 1, Values: []float32{0}, Labels: []int64{0}},
		allows:  func(_ int, key int64) bool { return key != 15 },
	}
	for key := range q.rows.Len() {
		q.rows.Values = append(q.rows.Values, float32(key))
	}
	q.exact = [][]float64{q.plainSearch(0)}
	for _, c := range []struct {
		name     string
		lastKey  int64
		distance float32
		recall   float64 // zero for an error
	}{
		{"right", 9, 81, 1},
		{"too far", 12, 144, 0.9},
		{"repeated", 8, 64, 0},
		{"deleted", 15, 225, 0},
		{"stale", 12, 81, 0},
		{"too few", -1, 0, 0},
	} {
		got, err := q.recall(func(_ *quiz, _ int, into hits) error {
			for i := range k {
				into.keys[i], into.distances[i] = int64(i), float32(i*i)
			}
			into.keys[k-1], into.distances[k-1] = c.lastKey, c.distance
			return nil
		}, 0)
		if got != c.recall || (err != nil) != (c.recall == 0) {
			t.Errorf("%s: got %g, %v; want %g", c.name, got, err, c.recall)
		}
	}
}

func TestRateAtEqualRecall(t *testing.T) {
	c := &curve{points: []point{{10, 0.9, 4000}, {40, 0.999, 1000}}}
	for recall, want := range map[float64]float64{0.5: 4000, 0.99: 2000, 0.999: 1000, 0.9995: 0} {
		if got := c.rateAt(recall); math.Abs(got-want) > 0.01 {
			t.Errorf("at %g: %g queries/s, want %g", recall, got, want)
		}
	}
}
