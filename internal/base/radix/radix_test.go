package radix

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func entries(n int, keep uint64) []uint64 {
	rng, list := rand.New(rand.NewPCG(1, keep)), make([]uint64, n)
	for i := range list {
		list[i] = rng.Uint64() & keep
	}
	return list
}

func TestSortByHash(t *testing.T) {
	// Uniform hashes, few distinct ones, and all in one bucket.
	for _, keep := range []uint64{1<<64 - 1, 0xe0000000_ffffffff, 1<<40 - 1} {
		for _, n := range []int{0, 1, 511, 512, 5000, 300_000} {
			got := entries(n, keep)
			want := slices.Sorted(slices.Values(got))
			SortByHash(got, 512)
			sorted := slices.IsSortedFunc(got, func(a, b uint64) int { return cmp.Compare(a>>32, b>>32) })
			if slices.Sort(got); !sorted || !slices.Equal(got, want) {
				t.Errorf("%d entries within %x: in order %v, or not the same entries", n, keep, sorted)
			}
		}
	}
}

func BenchmarkSort(b *testing.B) {
	unsorted := entries(500_000, 1<<64-1)
	for i, sort := range []func([]uint64){func(entries []uint64) { SortByHash(entries, 512) }, slices.Sort[[]uint64]} {
		b.Run([]string{"radix", "slices"}[i], func(b *testing.B) {
			for b.Loop() {
				sort(slices.Clone(unsorted))
			}
		})
	}
}
