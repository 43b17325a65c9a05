package quiz

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/freshet-db/freshet/bench/internal/dataset"
)

func TestRecallJudgesHits(t *testing.T) {
	// The vector of key i is the number i, the query is zero, and key 15 is deleted.
	q := &Quiz{
		Rows:    dataset.Vectors{Dim: 1, Labels: make([]int64, 20)},
		Queries: dataset.Vectors{Dim: 1, Values: []float32{0}, Labels: []int64{0}},
		Allows:  func(_ int, key int64) bool { return key != 15 },
	}
	for key := range q.Rows.Len() {
		q.Rows.Values = append(q.Rows.Values, float32(key))
	}
	q.Solve()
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
		got, err := q.Recall(func(_ *Quiz, _ int, into Hits) error {
			for i := range K {
				into.Keys[i], into.Distances[i] = int64(i), float32(i*i)
			}
			into.Keys[K-1], into.Distances[K-1] = c.lastKey, c.distance
			return nil
		}, 0)
		if got != c.recall || (err != nil) != (c.recall == 0) {
			t.Errorf("%s: got %g, %v; want %g", c.name, got, err, c.recall)
		}
	}
}

func TestRateAtEqualRecall(t *testing.T) {
	c := &Curve{Points: []Point{{10, 0.9, 4000}, {40, 0.999, 1000}}}
	for recall, want := range map[float64]float64{0.5: 4000, 0.99: 2000, 0.999: 1000, 0.9995: 0} {
		if got := c.RateAt(recall); math.Abs(got-want) > 0.01 {
			t.Errorf("at %g: %g queries/s, want %g", recall, got, want)
		}
	}
}

func TestNarrowKeepsTheRates(t *testing.T) {
	c := &Curve{Points: []Point{{10, 0.5, 9000}, {20, 0.9, 4000}, {80, 0.999, 1000}, {160, 1, 500}}}
	c.Narrow(0.99)
	if len(c.Points) != 2 || math.Abs(c.RateAt(0.99)-2000) > 0.01 || c.EfAt(0.95) != 25 {
		t.Errorf("kept %v, with %g queries/s at 0.99 and ef %d at 0.95", c.Points, c.RateAt(0.99), c.EfAt(0.95))
	}
}

func TestNearestAgreesWithSorting(t *testing.T) {
	q := &Quiz{
		Rows:    dataset.LabelledClusters(300, 1),
		Queries: dataset.LabelledClusters(5, 2),
		Allows:  func(query int, key int64) bool { return key%5 != int64(query) },
	}
	for query, got := range q.Nearest(K) {
		want := slices.DeleteFunc(dataset.FirstKeys(300), func(key int64) bool { return !q.Allows(query, key) })
		slices.SortFunc(want, func(a, b int64) int { return cmp.Compare(q.Distance(query, a), q.Distance(query, b)) })
		if !slices.Equal(got, want[:K]) {
			t.Errorf("query %d: got %v, want %v", query, got, want[:K])
		}
	}
}
