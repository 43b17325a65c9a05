package schema

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

// This file converts numbers, and the other values of a fixed width.

func isNumber(id arrow.Type) bool {
	return arrow.IsInteger(id) || arrow.IsFloating(id) || arrow.IsDecimal(id)
}

// widensNumber reports whether one numeric type has all the values of another.
func widensNumber(from, to arrow.DataType) bool {
	if arrow.IsFloating(from.ID()) {
		return arrow.IsFloating(to.ID()) && bitWidth(from) < bitWidth(to)
	}
	if scaleOf(from) > scaleOf(to) {
		return false
	}
	least, most := rangeOf(from)
	low, high := rangeOf(to)
	factor := powerOfTen(scaleOf(to) - scaleOf(from))
	return least.Mul(least, factor).Cmp(low) >= 0 && most.Mul(most, factor).Cmp(high) <= 0
}

// isPadding reports whether a widening only adds bits to a decimal, or involves
// no decimal and makes no float16.
func isPadding(from, to arrow.DataType) bool {
	return arrow.IsDecimal(from.ID()) == arrow.IsDecimal(to.ID()) && scaleOf(from) == scaleOf(to) &&
		bitWidth(from) <= bitWidth(to) && to.ID() != arrow.FLOAT16
}

func scaleOf(dt arrow.DataType) int {
	if decimal, ok := dt.(arrow.DecimalType); ok {
		return int(decimal.GetScale())
	}
	return 0
}

// powerOfTen is bounded, since the types of a caller's rows may have any numbers in them.
func powerOfTen(n int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(min(n, 4*maxScale))), nil)
}

// rangeOf returns the ends of the run of whole numbers that a type has, in units
// of its last digit.
func rangeOf(dt arrow.DataType) (least, most *big.Int) {
	one, bits := big.NewInt(1), uint(bitWidth(dt))
	switch id := dt.ID(); {
	case arrow.IsDecimal(id):
		most = powerOfTen(int(dt.(arrow.DecimalType).GetPrecision()))
		most.Sub(most, one)
	case arrow.IsFloating(id):
		most = new(big.Int).Lsh(one, significandBits[id])
	case arrow.IsUnsignedInteger(id):
		most = new(big.Int).Lsh(one, bits)
		return new(big.Int), most.Sub(most, one)
	default:
		least = new(big.Int).Lsh(big.NewInt(-1), bits-1)
		return least, new(big.Int).Not(least)
	}
	return new(big.Int).Neg(most), most
}

var significandBits = map[arrow.Type]uint{arrow.FLOAT16: 11, arrow.FLOAT32: 24, arrow.FLOAT64: 53}

func (s *sink) addFixed(values []byte, dt arrow.DataType, width int) error {
	id := s.dt.ID()
	if isBinary(id) {
		for value := range slices.Chunk(values, width) {
			s.values = append(s.values, value...)
			s.addOffset(len(s.values))
		}
		return nil
	}
	n, wide, factor := len(values)/width, bitWidth(s.dt)/8, tick(dt)/tick(s.dt)
	if dt.ID() == id && factor == 1 && scaleOf(dt) == scaleOf(s.dt) {
		s.values = append(s.values, values...)
		return nil
	}
	s.values = slices.Grow(s.values, n*wide+8)
	if arrow.IsDecimal(dt.ID()) || arrow.IsDecimal(id) {
		return s.addScaled(values, dt, width)
	}
	for i := range n {
		switch {
		case arrow.IsFloating(id):
			if err := s.addFloat(floatAt(values, dt, i)); err != nil {
				return err
			}
		case id == arrow.INTERVAL_MONTH_DAY_NANO:
			s.addInterval(cast[int32](values[i*width:][:width]))
		default:
			v, limit := integerAt(values, dt, i), int64(math.MaxInt64)>>(64-8*wide)
			if factor > 1 && (v > limit/factor || v < -limit/factor) {
				return fmt.Errorf("the %s value %d is outside the range of %s", dt, v, s.dt)
			}
			s.values = appendInteger(s.values, wide, v*factor)
		}
	}
	return nil
}

func (s *sink) addFloat(f float64) error {
	switch s.dt.ID() {
	case arrow.FLOAT16:
		half, err := column.NearestHalf(f)
		s.values = binary.LittleEndian.AppendUint16(s.values, half.Uint16())
		return err
	case arrow.FLOAT32:
		s.values = binary.LittleEndian.AppendUint32(s.values, math.Float32bits(float32(f)))
	default:
		s.values = binary.LittleEndian.AppendUint64(s.values, math.Float64bits(f))
	}
	return nil
}

// addInterval takes months, or else days and milliseconds.
func (s *sink) addInterval(parts []int32) {
	v := arrow.MonthDayNanoInterval{Months: parts[0]}
	if len(parts) == 2 {
		v = arrow.MonthDayNanoInterval{Days: parts[0], Nanoseconds: int64(parts[1]) * int64(time.Millisecond)}
	}
	s.values = append(s.values, arrow.GetBytes([]arrow.MonthDayNanoInterval{v})...)
}

// addScaled converts to or from a decimal. Nothing holds a decimal to its
// precision, so each value is checked against the bits that it is to go in.
func (s *sink) addScaled(values []byte, dt arrow.DataType, width int) error {
	var v, scaled big.Int
	factor, wide, scratch := powerOfTen(scaleOf(s.dt)-scaleOf(dt)), bitWidth(s.dt)/8, make([]byte, 32)
	least, most := rangeOf(s.dt)
	if arrow.IsDecimal(s.dt.ID()) {
		least.Lsh(big.NewInt(-1), uint(8*wide-1))
		most.Not(least)
	}
	for value := range slices.Chunk(values, width) {
		digits := append(scratch[:0], value...)
		setInteger(&v, digits, !arrow.IsUnsignedInteger(dt.ID()))
		scaled.Mul(&v, factor)
		switch {
		case scaled.Cmp(least) < 0 || scaled.Cmp(most) > 0:
			return fmt.Errorf("a value has more digits than its type %s allows, and is outside the range of %s", dt, s.dt)
		case arrow.IsFloating(s.dt.ID()):
			_ = s.addFloat(float64(scaled.Int64())) // it is in range
		default:
			s.values = append(s.values, fillInteger(scratch[:wide], &scaled)...)
		}
	}
	return nil
}

// setInteger reads little-endian two's complement, and spoils b.
func setInteger(v *big.Int, b []byte, signed bool) {
	slices.Reverse(b)
	if !signed || b[0] < 0x80 {
		v.SetBytes(b)
		return
	}
	v.Not(v.SetBytes(invert(b)))
}

// fillInteger is the reverse of setInteger, and spoils v.
func fillInteger(b []byte, v *big.Int) []byte {
	if v.Sign() < 0 {
		invert(v.Not(v).FillBytes(b))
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

func floatAt(values []byte, dt arrow.DataType, slot int) float64 {
	switch dt.ID() {
	case arrow.FLOAT16:
		return float64(column.Half(cast[uint16](values)[slot]))
	case arrow.FLOAT32:
		return float64(cast[float32](values)[slot])
	case arrow.FLOAT64:
		return cast[float64](values)[slot]
	}
	return float64(integerAt(values, dt, slot))
}
