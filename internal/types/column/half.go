package column

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// Arrow's own conversions of float16 truncate, and lose the values below 2^-14.

const (
	halfSign     = 0x8000
	halfInfinity = 0x7c00
)

// Half returns the value of a float16.
func Half(bits uint16) float32 { return kernel.Half(bits) }

// NearestHalf rounds to a float16, ties to even. If a finite number becomes an
// infinity, it also returns an error.
func NearestHalf(f float64) (float16.Num, error) {
	if math.IsNaN(f) {
		return float16.NaN(), nil
	}
	// Counting in steps of the last place lets a carry out of the fraction raise the exponent.
	exponent := min(max(math.Ilogb(f), -14), 16)
	steps := math.RoundToEven(math.Ldexp(math.Abs(f), 10-exponent))
	bits := uint16(min(float64((exponent+14)<<10)+steps, halfInfinity))
	var err error
	if bits == halfInfinity && !math.IsInf(f, 0) {
		err = fmt.Errorf("%v is outside the range of float16", f)
	}
	if math.Signbit(f) {
		bits |= halfSign
	}
	return float16.FromBits(bits), err
}

// IsHalfVector reports whether a type is a fixed-size list of float16. Wider
// floats are rounded on their way into one, since that is what it is chosen for.
func IsHalfVector(dt arrow.DataType) bool {
	list, ok := dt.(*arrow.FixedSizeListType)
	return ok && list.Elem().ID() == arrow.FLOAT16
}
