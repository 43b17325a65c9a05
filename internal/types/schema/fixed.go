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
	"github.com/freshet-db/freshet/internal/types/temporal"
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

// powerOfTen caps n, since the type of a caller's rows may claim any scale.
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

// addFixed adds values of a type that has width bytes for each.
func (s sink) addFixed(values []byte, dt arrow.DataType, width int) error {
	to, n := s.Type(), len(values)/width
	if isBinary(to.ID()) {
		for value := range slices.Chunk(values, width) {
			s.AppendBytes(value)
		}
		return nil
	}
	wide := bitWidth(to) / 8
	out, _ := s.Extend(n * wide)
	s.EndRows(n)
	switch id := to.ID(); {
	case dt.ID() == id && tick(dt) == tick(to) && scaleOf(dt) == scaleOf(to):
		copy(out, values)
	case id == arrow.FLOAT32 && !arrow.IsDecimal(dt.ID()):
		column.ToFloat32[dt.ID()](arrow.GetData[float32](out), values)
	case arrow.IsFloating(id) && !arrow.IsDecimal(dt.ID()):
		for i := range n {
			if err := column.PutFloat(out[i*wide:][:wide], column.FloatAt(values, dt, i)); err != nil {
				return err
			}
		}
	case id == arrow.INTERVAL_MONTH_DAY_NANO:
		for i := range n {
			arrow.GetData[arrow.MonthDayNanoInterval](out)[i] = intervalOf(arrow.GetData[int32](values[i*width:][:width]))
		}
	case temporal.Tick(dt) != 0 && temporal.Tick(to) != 0:
		return s.putTimes(out, values, dt)
	case temporal.Tick(dt) != 0, width < wide && scaleOf(dt) == scaleOf(to) && padsTo(dt, to):
		putPadded(out, wide, values, width, !arrow.IsUnsignedInteger(dt.ID()))
	default:
		return s.putScaled(out, values, dt)
	}
	return nil
}

// intervalOf takes months, or else days and milliseconds.
func intervalOf(parts []int32) arrow.MonthDayNanoInterval {
	if len(parts) == 2 {
		return arrow.MonthDayNanoInterval{Days: parts[0], Nanoseconds: int64(parts[1]) * int64(time.Millisecond)}
	}
	return arrow.MonthDayNanoInterval{Months: parts[0]}
}

// padsTo reports whether every integer or decimal of a narrower type, whatever its
// digits, is a value of another once it is padded.
func padsTo(from, to arrow.DataType) bool {
	return arrow.IsDecimal(to.ID()) || arrow.IsInteger(to.ID()) && arrow.IsInteger(from.ID())
}

// putPadded gives integers more bytes.
func putPadded(out []byte, wide int, values []byte, width int, signed bool) {
	//mutant:unsigned-padded-with-sign
	for ; len(values) > 0; out, values = out[wide:], values[width:] {
		var pad byte
		if signed && values[width-1] >= 0x80 {
			pad = 0xff
		}
		for i := copy(out, values[:width]); i < wide; i++ {
			out[i] = pad
		}
	}
}

// A Misfit is a time, in its own units, that another type does not have.
type Misfit struct {
	From, To arrow.DataType
	Value    int64
}

func (m *Misfit) Error() string {
	return fmt.Sprintf("the %s value %d is outside the range of %s", m.From, m.Value, m.To)
}

// putTimes changes the unit of times.
func (s sink) putTimes(out, values []byte, dt arrow.DataType) error {
	to := s.Type()
	width, wide := bitWidth(dt)/8, bitWidth(to)/8
	up, down := max(tick(dt)/tick(to), 1), max(tick(to)/tick(dt), 1)
	greatest := int64(math.MaxInt64) >> (64 - 8*wide)
	least, most := ^greatest/up, greatest/up
	for i := range len(values) / width {
		given := column.SignedAt(values, width, i)
		v, rest := given/down, given%down
		if rest < 0 {
			v--
		}
		if v < least || v > most || rest != 0 && !s.loose {
			return &Misfit{dt, to, given}
		}
		if wide == 4 {
			binary.LittleEndian.PutUint32(out[4*i:], uint32(v*up))
		} else {
			binary.LittleEndian.PutUint64(out[8*i:], uint64(v*up))
		}
	}
	return nil
}

// putScaled converts to or from a decimal. Nothing holds a decimal to its
// precision, so each value is checked against the bits that it is to go in.
func (s sink) putScaled(out, values []byte, dt arrow.DataType) error {
	var v, scaled big.Int
	to, scratch := s.Type(), make([]byte, bitWidth(dt)/8)
	factor, wide := powerOfTen(scaleOf(to)-scaleOf(dt)), bitWidth(to)/8
	least, most := rangeOf(to)
	if arrow.IsDecimal(to.ID()) {
		least.Lsh(big.NewInt(-1), uint(8*wide-1))
		most.Not(least)
	}
	for room := range slices.Chunk(out, wide) {
		values = values[copy(scratch, values):]
		scaled.Mul(column.SetInteger(&v, scratch, !arrow.IsUnsignedInteger(dt.ID())), factor)
		switch {
		case scaled.Cmp(least) < 0 || scaled.Cmp(most) > 0:
			return fmt.Errorf("a value has more digits than its type %s allows, and is outside the range of %s", dt, to)
		case arrow.IsFloating(to.ID()):
			_ = column.PutFloat(room, float64(scaled.Int64())) // it is in range
		default:
			column.FillInteger(room, &scaled)
		}
	}
	return nil
}
