package cell

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow/float16"
)

// arrow-go's own conversions of float16 truncate, and lose the values below 2^-14.

const (
	halfSign     = 0x8000
	halfInfinity = 0x7c00
)

func fromHalf(h float16.Num) float64 {
	bits := int(h.Uint16())
	if bits&halfInfinity != 0 {
		return float64(h.Float32())
	}
	return math.Copysign(math.Ldexp(float64(bits&^halfSign), -24), -float64(bits&halfSign-1))
}

func toHalf(f float64) float16.Num {
	if math.IsNaN(f) {
		return float16.NaN()
	}
	// Counting in steps of the last place lets a carry out of the fraction raise the exponent.
	exponent := min(max(math.Ilogb(f), -14), 16)
	steps := math.RoundToEven(math.Ldexp(math.Abs(f), 10-exponent))
	bits := uint16(min(float64((exponent+14)<<10)+steps, halfInfinity))
	if math.Signbit(f) {
		bits |= halfSign
	}
	return float16.FromBits(bits)
}

func (st *Style) float16(v Value) (float16.Num, error) {
	f, err := st.float(v, 32)
	half := toHalf(f)
	switch back := fromHalf(half); {
	case err != nil || math.IsNaN(f) || back == f:
		return half, err
	case math.IsInf(back, 0):
		return half, errRange
	case st.exact || back == 0 || f == math.Trunc(f):
		return half, errDigits
	}
	return half, nil
}
