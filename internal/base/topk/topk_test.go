package topk

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBestIsTheStartOfASort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var best Best[float64]
	for range 500 {
		k := 1 + random.IntN(20)
		want := make([]Hit[float64], random.IntN(40))
		best.Reset(k)
		for _, id := range random.Perm(len(want)) {
			distance := []float64{-1, 0, 1, 2, 3, math.Inf(1), math.NaN()}[random.IntN(7)]
			best.Offer(distance, uint64(id))
			if math.IsNaN(distance) {
				distance = math.Inf(1)
			}
			want[id] = Hit[float64]{distance, uint64(id)}
		}
		slices.SortStableFunc(want, func(a, b Hit[float64]) int { return cmp.Compare(a.Distance, b.Distance) })
		bound := math.Inf(1)
		if len(want) >= k {
			want, bound = want[:k], want[k-1].Distance
		}
		if got := best.Bound(); got != bound || !slices.Equal(best.Sorted(), want) {
			t.Fatalf("k=%d: got %v within %v, want %v", k, best.Sorted(), got, want)
		}
	}
}
