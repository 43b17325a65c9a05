package dataset

import (
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// Topics is the number of labels that WithTopics gives.
const Topics = 32

// WithTopics labels vectors, which are in random order, by k-means over the first
// of them. It is not Freshet's k-means, so that tuning that changes no workload.
func WithTopics(dim int, values []float32) Vectors {
	const sample, passes = 20_000, 20
	v := Vectors{dim, values, make([]int64, len(values)/dim)}
	centres := slices.Collect(slices.Chunk(slices.Clone(values[:Topics*dim]), dim))
	label := func(n int) {
		var distances [Topics]float32
		for i := range n {
			for c, centre := range centres {
				distances[c] = kernel.L2(v.At(i), centre)
			}
			v.Labels[i] = int64(slices.Index(distances[:], slices.Min(distances[:])))
		}
	}
	n := min(sample, v.Len())
	for range passes {
		label(n)
		var counts [Topics]float32
		for i, c := range v.Labels[:n] {
			counts[c]++
			for d, x := range v.At(i) {
				centres[c][d] += (x - centres[c][d]) / counts[c] // a running mean
			}
		}
	}
	label(v.Len())
	return v
}
