package column

import (
	"math"
	"testing"
)

func TestEveryHalfConvertsBack(t *testing.T) {
	for bits := range 1 << 16 {
		f := float64(Half(uint16(bits)))
		if half, err := NearestHalf(f); err != nil || !math.IsNaN(f) && half.Uint16() != uint16(bits) {
			t.Fatalf("%#x is %v, which becomes %#x, %v", bits, f, half.Uint16(), err)
		}
	}
	for f, want := range map[float64]float64{0.3: 0.300048828125, 2047.9: 2048, -6e-8: -0x1p-24, 65519: 65504, 65520: math.Inf(1)} {
		half, err := NearestHalf(f)
		if got := float64(Half(half.Uint16())); got != want || (err != nil) != math.IsInf(want, 0) {
			t.Errorf("%v becomes %v, %v; want %v", f, got, err, want)
		}
	}
}
