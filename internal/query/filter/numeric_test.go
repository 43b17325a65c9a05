package filter

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// The first of each two kernels is the assembly, where there is any.
func TestRangeKernels(t *testing.T) {
	floats := []float64{math.Inf(-1), -1, math.Copysign(0, -1), 0, 1e-40, 1, 2, math.Inf(1), math.NaN()}
	var narrow []float32
	for _, f := range floats {
		narrow = append(narrow, float32(f))
	}
	checkRange(t, floats, inFloats, rangeFloat64, rangeFloats[float64])
	checkRange(t, narrow, inFloats, rangeFloat32, rangeFloats[float32])
	checkRange(t, []uint64{0, 1, 1 << 32, 1<<63 - 1, 1 << 63, 1<<64 - 1}, inIntegers, rangeUint64, rangeIntegers[uint64])
	checkRange(t, []uint32{0, 1, 1 << 16, 1<<31 - 1, 1 << 31, 1<<32 - 1}, inIntegers, rangeUint32, rangeIntegers[uint32])
	checkRange(t, []uint8{0, 1, 127, 128, 255}, inIntegers, rangeIntegers[uint8])
}

func inFloats[F float](v, low, high F) bool { return low <= v && v <= high }

func inIntegers[U unsigned](v, low, high U) bool {
	if low > high {
		return low <= v || v <= high
	}
	return low <= v && v <= high
}

func checkRange[T any](t *testing.T, pool []T, in func(v, low, high T) bool, kernels ...rangeFunc[T]) {
	t.Helper()
	r := rand.New(rand.NewPCG(1, 2))
	pick := func() T { return pool[r.IntN(len(pool))] }
	for range 500 {
		values := make([]T, 1+r.IntN(400))
		p, density := pass[T]{pick(), pick(), -r.Uint64N(2)}, r.Float64()*r.Float64()*2
		sel, want := make([]uint64, (len(values)+63)/64), make([]uint64, (len(values)+63)/64)
		for i := range values {
			if values[i] = pick(); r.Float64() < density {
				sel[i/64] |= 1 << (i % 64)
				want[i/64] |= bit(in(values[i], p.low, p.high) == (p.flip == 0)) << (i % 64)
			}
		}
		for k, kernel := range kernels {
			got := slices.Clone(sel)
			if kernel(values, p, got); !slices.Equal(got, want) {
				t.Fatalf("kernel %d for %T, %+v: got %x, want %x", k, values, p, got, want)
			}
		}
	}
}
