// Package dataset makes the synthetic data of the benchmarks.
package dataset

import (
	"math"
	"math/rand/v2"
)

// Dim is the number of elements of a clustered vector.
const Dim = 128

const (
	latent   = 32
	clusters = 64
)

// Clustered returns n vectors, one after another, that are about as hard to
// search as SIFT descriptors: a mixture of 64 Gaussians in 32 dimensions,
// projected to Dim, with noise, and cut off at zero.
//
// The mixture is always the same. The seed chooses the draws from it, so rows
// and queries take different seeds.
func Clustered(n int, seed uint64) []float32 {
	var projection [Dim][latent]float64
	var means, deviations [clusters][latent]float64
	rng := rand.New(rand.NewPCG(0, 0))
	for d := range projection {
		for l := range latent {
			projection[d][l] = 7 * rng.NormFloat64()
		}
	}
	for c := range clusters {
		for l, rank := range rng.Perm(latent) {
			means[c][l] = rng.NormFloat64() / math.Sqrt(1+float64(l)/4)
			deviations[c][l] = 1 / math.Sqrt(1+float64(rank)/6)
		}
	}

	rng = rand.New(rand.NewPCG(seed, 1))
	vectors := make([]float32, 0, n*Dim)
	for range n {
		var z [latent]float64
		c := rng.IntN(clusters)
		for l := range z {
			z[l] = means[c][l] + deviations[c][l]*rng.NormFloat64()
		}
		for d := range projection {
			x := 20 + 4*rng.NormFloat64()
			for l, weight := range &projection[d] {
				x += weight * z[l]
			}
			vectors = append(vectors, float32(max(x, 0)))
		}
	}
	return vectors
}
