package column

import (
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// SetInteger sets v to a stored integer or decimal of any width, and spoils b.
func SetInteger(v *big.Int, b []byte, signed bool) *big.Int {
	slices.Reverse(b)
	if !signed || b[0] < 0x80 {
		return v.SetBytes(b)
	}
	return v.Not(v.SetBytes(invert(b)))
}

// FillInteger stores v in b, which must be wide enough, and returns b.
func FillInteger(b []byte, v *big.Int) []byte {
	if v.Sign() < 0 {
		var complement big.Int
		invert(complement.Not(v).FillBytes(b))
	} else {
		v.FillBytes(b)
	}
	slices.Reverse(b)
	return b
}

func invert(b []byte) []byte {
	for i := range b {
		b[i] = ^b[i]
	}
	return b
}

// ToFloat32 has, for each type of integer and float, the function that fills dst with the
// nearest float32 to each of the stored values.
var ToFloat32 = map[arrow.Type]func(dst []float32, values []byte){
	arrow.INT8: toFloat32[int8], arrow.INT16: toFloat32[int16], arrow.INT32: toFloat32[int32], arrow.INT64: toFloat32[int64],
	arrow.UINT8: toFloat32[uint8], arrow.UINT16: toFloat32[uint16], arrow.UINT32: toFloat32[uint32], arrow.UINT64: toFloat32[uint64],
	arrow.FLOAT32: toFloat32[float32], arrow.FLOAT64: toFloat32[float64],
	arrow.FLOAT16: func(dst []float32, values []byte) { kernel.Widen(dst, cast[uint16](values)[:len(dst)]) },
}

func toFloat32[T arrow.IntType | arrow.UintType | float32 | float64](dst []float32, values []byte) {
	for i, v := range cast[T](values)[:len(dst)] {
		dst[i] = float32(v)
	}
}
