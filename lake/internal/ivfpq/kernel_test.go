package ivfpq

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// smallInts gives floats whose sums and products are exact in any order.
func smallInts(rng *rand.Rand, n int) []float32 {
	v := make([]float32, n)
	for i := range v {
		v[i] = float32(rng.IntN(41) - 20)
	}
	return v
}

func randomCodes(rng *rand.Rand, n int) []byte {
	codes := make([]byte, n)
	for i := range codes {
		codes[i] = byte(rng.Uint32())
	}
	return codes
}

func TestKernelsMatchTheirTwins(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		dim := 1 + rng.IntN(20)
		tables, plain := make([][words]byte, dim), make([][words]byte, dim)
		for m := range dim {
			values := (*[words]float32)(smallInts(rng, words))
			values[rng.IntN(words)] = float32(math.NaN())
			quantize(&tables[m], values, -20, 7.3, 255)
			quantizeGo(&plain[m], values, -20, 7.3, 255)
		}
		rows := block * rng.IntN(4)
		codes, sums, wantSums := randomCodes(rng, dim*rows), make([]uint16, rows), make([]uint16, rows)
		lookUp(sums, tables, codes)
		lookUpGo(wantSums, plain, codes)
		if !slices.Equal(sums, wantSums) {
			t.Fatalf("lookUp: got %v, want %v", sums, wantSums)
		}
	}
}

func BenchmarkLookUp(b *testing.B) {
	const rows, subs = 4096, 16
	out, tables := make([]uint16, rows), make([][words]byte, subs)
	codes := randomCodes(rand.New(rand.NewPCG(1, 1)), subs*rows)
	for name, kernel := range map[string]func([]uint16, [][words]byte, []byte){"chosen": lookUp, "plain": lookUpGo} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				kernel(out, tables, codes)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/rows, "ns/row")
		})
	}
}
