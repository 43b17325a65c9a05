package column

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// SignedAt reads one of some signed integers of up to eight bytes.
func SignedAt(values []byte, width, slot int) int64 {
	switch width {
	case 1:
		return int64(int8(values[slot]))
	case 2:
		return int64(cast[int16](values)[slot])
	case 4:
		return int64(cast[int32](values)[slot])
	}
	return cast[int64](values)[slot]
}

// IntegerAt reads an integer or temporal value. A uint64 may come out negative.
func IntegerAt(values []byte, dt arrow.DataType, slot int) int64 {
	bits := dt.(arrow.FixedWidthDataType).BitWidth()
	n := SignedAt(values, bits/8, slot)
	if arrow.IsUnsignedInteger(dt.ID()) {
		n &= 1<<bits - 1
	}
	return n
}

// FloatAt reads a float or an integer.
func FloatAt(values []byte, dt arrow.DataType, slot int) float64 {
	switch dt.ID() {
	case arrow.FLOAT16:
		return float64(Half(cast[uint16](values)[slot]))
	case arrow.FLOAT32:
		return float64(cast[float32](values)[slot])
	case arrow.FLOAT64:
		return cast[float64](values)[slot]
	}
	return float64(IntegerAt(values, dt, slot))
}

// PutInteger stores n in the width of out, and reports whether that holds all of it.
func PutInteger[T int64 | uint64](out []byte, n T) bool {
	var all [8]byte
	binary.LittleEndian.PutUint64(all[:], uint64(n))
	spare := 64 - 8*copy(out, all[:])
	return n<<spare>>spare == n
}

// PutFloat rounds f to the width of out. The error is that of [NearestHalf].
func PutFloat(out []byte, f float64) error {
	switch len(out) {
	case 2:
		half, err := NearestHalf(f)
		binary.LittleEndian.PutUint16(out, half.Uint16())
		return err
	case 4:
		binary.LittleEndian.PutUint32(out, math.Float32bits(float32(f)))
	default:
		binary.LittleEndian.PutUint64(out, math.Float64bits(f))
	}
	return nil
}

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
