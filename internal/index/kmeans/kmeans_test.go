package kmeans

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// blobs returns vectors around some points that lie a gap apart, in turn.
func blobs(n, dim, points int, gap float32) []float32 {
	r, vectors := rand.New(rand.NewPCG(uint64(n), 1)), make([]float32, n*dim)
	for i := range vectors {
		vectors[i] = float32(r.NormFloat64())
	}
	for i := range n {
		vectors[i*dim+i%points] += gap
	}
	return vectors
}

func TestTrainFindsTheBlobs(t *testing.T) {
	for _, dim := range []int{8, 33, 64} {
		vectors := blobs(2000, dim, 5, 30)
		one, err := Train(t.Context(), vectors, dim, Options{Centres: 5, Rounds: 4, Workers: 1})
		if err != nil {
			t.Fatal(err)
		}
		for c := range 5 {
			want := make([]float32, dim)
			want[c] = 30
			if d := kernel.L2(one.At(c), want); d > float32(dim)/100 {
				t.Errorf("%d dimensions: centre %d is %v from its blob", dim, c, d)
			}
		}
		many, err := Train(t.Context(), vectors, dim, Options{Centres: 5, Rounds: 4, Workers: 3})
		if err != nil || !slices.Equal(one.Rows(), many.Rows()) {
			t.Errorf("%d dimensions: the centres depend on the workers (%v)", dim, err)
		}
	}
}

// With a wide gap, bytes cannot tell the centres of one blob apart.
func TestRankIsWithinItsDeviation(t *testing.T) {
	const dim = 64
	for _, gap := range []float32{0, 10, 1e4} {
		c := New(blobs(200, dim, 3, gap), dim)
		var ranker Ranker
		for some := range slices.Chunk(blobs(42, dim, 3, gap), Batch*dim) {
			for i, r := range ranker.Rank(c, some) {
				exact := make([]float32, c.Len())
				kernel.L2Rows(exact, some[i*dim:][:dim], c.Rows())
				if least := slices.Min(exact); exact[r.Nearest] > 1.05*least {
					t.Fatalf("gap %v: the nearest centre is at %v, not %v", gap, least, exact[r.Nearest])
				}
				for j, want := range exact {
					if got, deviation := r.Distance(j); math.Abs(float64(got-want)) > float64(6*deviation+1e-5*want) {
						t.Fatalf("gap %v: got %v ± %v, want %v", gap, got, deviation, want)
					}
				}
			}
		}
	}
}

func TestArrangeKeepsClustersTogether(t *testing.T) {
	const clusters, size = 4, 32
	r := rand.New(rand.NewPCG(1, 2))
	var vectors [][]float32
	for i := range clusters * size {
		vectors = append(vectors, []float32{float32(i%clusters*100) + r.Float32(), r.Float32()})
	}
	Arrange(vectors, func(v []float32) []float32 { return v })
	if runs := slices.CompactFunc(vectors, func(a, b []float32) bool { return int(a[0]/100) == int(b[0]/100) }); len(runs) != clusters {
		t.Errorf("%d clusters lie in %d runs", clusters, len(runs))
	}
}
