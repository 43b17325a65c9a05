package freshet_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
)

func TestGraphFindsRowsUnlikeTheRest(t *testing.T) {
	sentinel := func(_ int, v []float32) { v[0] = -999 }
	for _, c := range []struct {
		name             string
		metric           freshet.Metric
		rows, dim, every int
		change           func(i int, v []float32) // makes a row one of the group
		apart            float32                  // splits the other rows into two clusters
	}{
		{"a sentinel", freshet.L2, 10_000, 32, 70, sentinel, 0},
		{"several groups", freshet.L2, 6000, 32, 60, func(i int, v []float32) { v[i/60%3] = -9999 }, 0},
		{"more than a walk holds", freshet.Cosine, 6000, 48, 50, func(_ int, v []float32) { v[0] += 999 }, 0},
		{"copies beside two clusters", freshet.Dot, 8000, 32, 55, func(_ int, v []float32) { clear(v); v[9] = 85 }, 100},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(1, 0))
			var values []any
			var group [][]float32
			for i := range c.rows {
				v := make([]float32, c.dim)
				for j := range v {
					v[j] = float32(random.NormFloat64())
				}
				if i%c.every == c.every-1 {
					c.change(i, v)
					group = append(group, v)
				} else {
					v[i%2] += c.apart
				}
				values = append(values, i, v)
			}
			r := newRig(t, freshet.TableSpec{
				Schema:  columns("id", i64, "v", arrow.FixedSizeListOf(int32(c.dim), arrow.PrimitiveTypes.Float32)),
				Indexes: []freshet.Index{freshet.VectorIndex("v", c.metric, freshet.WithGraphLinks(16))},
			})
			r.put("id v", values...)
			check(t, r.db.Flush(t.Context()))
			check(t, r.db.WaitForIndexes(t.Context()))
			same(t, r.db.Stats().Tables[0].Indexes[0].Covered, int64(c.rows))

			verify := func(q freshet.Nearest) {
				t.Helper()
				got := r.distances(q, group)
				q.Exact = true
				want, missed := r.distances(q, group), 0
				for i := 0; i < len(want); i += q.K {
					for _, d := range want[i : i+q.K] {
						if !slices.Contains(got[i:i+q.K], d) {
							missed++
						}
					}
				}
				if missed > len(want)/100 {
					t.Errorf("with K %d and filter %q, %d of %d hits were missed", q.K, q.Where, missed, len(want))
				}
			}
			verify(freshet.Nearest{K: 1})
			r.reopen()
			verify(freshet.Nearest{K: 10})
			verify(freshet.Nearest{K: 10, Where: "id >= 1000"})
			verify(freshet.Nearest{K: 3, Where: "id >= 5000"})

			// Half of the rows move to a second graph.
			r.put("id v", values[:c.rows]...)
			check(t, r.db.Flush(t.Context()))
			check(t, r.db.WaitForIndexes(t.Context()))
			verify(freshet.Nearest{K: 10})
		})
	}
}

// distances returns those of the hits of each vector, back to back.
func (r *rig) distances(q freshet.Nearest, vectors [][]float32) []float32 {
	r.Helper()
	hits, err := r.SearchMany(r.Context(), q, vectors)
	check(r.T, err)
	return hits.Column(int(hits.NumCols()) - 1).(*array.Float32).Float32Values()
}
