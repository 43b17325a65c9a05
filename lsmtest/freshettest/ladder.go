package freshettest

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/lsmtest"
)

// The kit's decimal(1, 0) has 19 values. Those of any type with an order can stand for them,
// so the kit's model can judge the types that it lacks, as values, in filters and as keys.
// The digits 9 and -9 are the ends of the type. The others lie around its middle, where a
// sign or a carry goes wrong.

const ladderKey, greatestDigit = "freshettest:ladder", 9

var (
	numbers        = arrow.PrimitiveTypes
	halves, date64 = arrow.FixedWidthTypes.Float16, arrow.FixedWidthTypes.Date64
	clocks         = arrow.FixedWidthTypes
)

// Each of the ladders is a type for digits, and then some that it widens to in turn.
// Between them they have each way in which Freshet converts a value.
var ladders = [][]arrow.DataType{
	{numbers.Int8, numbers.Int16, numbers.Int64},
	{numbers.Int8, halves, numbers.Float32},
	{numbers.Int16, numbers.Int32, decimalOf(64, 12, 2)},
	{numbers.Int16, numbers.Float32, numbers.Float64},
	{numbers.Int32, numbers.Float64},
	{numbers.Int64, decimalOf(128, 19, 0), decimalOf(256, 40, 5)},
	{numbers.Uint8, numbers.Uint16, numbers.Uint64},
	{numbers.Uint8, numbers.Int16, decimalOf(32, 7, 2)},
	{numbers.Uint8, halves, numbers.Float64},
	{numbers.Uint16, numbers.Uint32, numbers.Int64},
	{numbers.Uint16, numbers.Float32},
	{numbers.Uint32, numbers.Float64},
	{numbers.Uint32, decimalOf(64, 10, 0)},
	{numbers.Uint64, decimalOf(128, 20, 0)},
	{numbers.Uint64, decimalOf(256, 25, 3)},
	{halves, numbers.Float32, numbers.Float64},
	{decimalOf(32, 2, 0), numbers.Int8, decimalOf(128, 4, 1)},
	{decimalOf(128, 4, 0), numbers.Int16},
	{decimalOf(64, 7, 0), numbers.Float32},
	{decimalOf(32, 5, -2), numbers.Int32},
	{decimalOf(64, 18, 4), decimalOf(256, 76, 40)},
	{decimalOf(256, 9, 2), decimalOf(32, 9, 2)},
	{arrow.FixedWidthTypes.Date32, instants(arrow.Second, "")},
	{date64, instants(arrow.Millisecond, "")},
	{instants(arrow.Second, "UTC"), instants(arrow.Second, "-08:00")},
	{instants(arrow.Millisecond, "")},
	{instants(arrow.Nanosecond, "+09:00"), instants(arrow.Nanosecond, "UTC")},
	{clocks.Time32s, clocks.Time32ms, clocks.Time64ns},
	{clocks.Time32ms, clocks.Time64us},
	{clocks.Time64us, clocks.Time64ns},
	{clocks.Duration_s},
	{clocks.Duration_ns},
	{&arrow.FixedSizeBinaryType{ByteWidth: 3}, arrow.BinaryTypes.Binary, arrow.BinaryTypes.LargeBinary},
	{arrow.BinaryTypes.String, arrow.BinaryTypes.Binary},
	{arrow.BinaryTypes.LargeString, arrow.BinaryTypes.LargeBinary},
}

func decimalOf(bits int, precision, scale int32) arrow.DataType {
	ids := map[int]arrow.Type{32: arrow.DECIMAL32, 64: arrow.DECIMAL64, 128: arrow.DECIMAL128, 256: arrow.DECIMAL256}
	dt, _ := arrow.NewDecimalType(ids[bits], precision, scale) // the callers keep to the width's precision
	return dt
}

func instants(unit arrow.TimeUnit, zone string) arrow.DataType {
	return &arrow.TimestampType{Unit: unit, TimeZone: zone}
}

// rungs are the values that stand for the digits on one ladder, from -9 up.
type rungs struct {
	values []any
	digits map[string]int64 // by canonical value
}

var allRungs = sync.OnceValue(func() []rungs {
	all := make([]rungs, len(ladders))
	for i, types := range ladders {
		all[i].digits = map[string]int64{}
		for digit := int64(-greatestDigit); digit <= greatestDigit; digit++ {
			v := rung(types[0], digit)
			all[i].values, all[i].digits[canonical(v)] = append(all[i].values, v), digit
		}
	}
	return all
})

// rungsOf returns nil for a field that is on no ladder.
func rungsOf(f *arrow.Field) *rungs {
	note, ok := f.Metadata.GetValue(ladderKey)
	if !ok {
		return nil
	}
	n, _ := strconv.Atoi(note) // formOf wrote it
	return &allRungs()[n]
}

// rung returns the value of a type that stands for a digit.
func rung(dt arrow.DataType, digit int64) any {
	const day = 24 * time.Hour
	epoch, first, last := time.Unix(0, 0).UTC(), time.Time{}, time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)
	var tick time.Duration
	if dt, ok := dt.(arrow.TemporalWithUnit); ok {
		tick = dt.TimeUnit().Multiplier()
	}
	steps := time.Duration(digit)
	switch dt.ID() {
	case arrow.DATE32, arrow.DATE64:
		return atEnds(digit, first, epoch.Add(steps*day), last)
	case arrow.TIMESTAMP:
		if tick == time.Nanosecond {
			first, last = time.Unix(0, math.MinInt64).Add(time.Second).UTC(), time.Unix(0, math.MaxInt64).UTC()
		}
		return atEnds(digit, first, epoch.Add(steps*tick), last)
	case arrow.TIME32, arrow.TIME64:
		return atEnds(digit, 0, day/2+steps*tick, day-tick)
	case arrow.DURATION:
		longest := math.MaxInt64 / tick * tick
		return atEnds(digit, -longest, steps*tick, longest)
	case arrow.FIXED_SIZE_BINARY:
		return binary.BigEndian.AppendUint32(nil, uint32(atEnds(digit, 0, 1<<23+digit, 1<<24-1)))[1:]
	case arrow.STRING, arrow.LARGE_STRING:
		return []byte(atEnds(digit, "", string(rune(utf8.RuneSelf+digit)), string(utf8.MaxRune)))
	case arrow.FLOAT16:
		if digit*digit < 5*5 {
			return big.NewRat(digit, 1<<24) // the subnormal numbers
		}
		return big.NewRat(atEnds(digit, -2*65504, digit, 2*65504), 2)
	}
	return numberRung(dt, digit)
}

func numberRung(dt arrow.DataType, digit int64) *big.Rat {
	one := big.NewRat(1, 1)
	if dt, ok := dt.(arrow.DecimalType); ok {
		most := new(big.Rat).Sub(unitsInOne(dt.GetPrecision()), one)
		units := atEnds(digit, new(big.Rat).Neg(most), big.NewRat(digit, 1), most)
		return units.Quo(units, unitsInOne(dt.GetScale()))
	}
	half := new(big.Rat).SetUint64(1 << (dt.(arrow.FixedWidthDataType).BitWidth() - 1))
	n := atEnds(digit, new(big.Rat).Neg(half), big.NewRat(digit, 1), new(big.Rat).Sub(half, one))
	if arrow.IsUnsignedInteger(dt.ID()) {
		n.Add(n, half)
	}
	return n
}

func atEnds[T any](digit int64, least, between, greatest T) T {
	switch digit {
	case -greatestDigit:
		return least
	case greatestDigit:
		return greatest
	}
	return between
}

// byDigits returns a filter that means the same as f. Where f compares a column on a ladder
// with one that is not, whose values mean something else, it tries each digit in turn.
func byDigits(schema *arrow.Schema, f *lsmtest.Filter) *lsmtest.Filter {
	onLadder := func(name string) bool { return rungsOf(new(fieldNamed(schema, name))) != nil }
	if len(f.Operands) > 0 {
		each := &lsmtest.Filter{Op: f.Op}
		for _, o := range f.Operands {
			each.Operands = append(each.Operands, byDigits(schema, o))
		}
		return each
	}
	if !slices.ContainsFunc(f.Values, func(v any) bool { return isRef(v) && onLadder(string(v.(lsmtest.Ref))) != onLadder(f.Column) }) {
		return f
	}
	either := &lsmtest.Filter{Op: lsmtest.Or}
	if f.Op == lsmtest.In {
		for _, v := range f.Values {
			either.Operands = append(either.Operands, byDigits(schema, compared(f.Column, lsmtest.Eq, v)))
		}
		return either
	}
	both := func(a, b *lsmtest.Filter) {
		either.Operands = append(either.Operands, &lsmtest.Filter{Op: lsmtest.And, Operands: []*lsmtest.Filter{a, b}})
	}
	digits, op, other := string(f.Values[0].(lsmtest.Ref)), f.Op, f.Column
	if onLadder(f.Column) {
		digits, op, other = other, mirrored[op], digits
	}
	for n := int64(-greatestDigit); n <= greatestDigit; n++ {
		both(compared(digits, lsmtest.Eq, big.NewRat(n, 1)), compared(other, op, big.NewRat(n, 1)))
	}
	// Without a digit the whole is unknown, even if the other column fails each comparison.
	both(&lsmtest.Filter{Op: lsmtest.IsNull, Column: digits}, compared(digits, lsmtest.Eq, nil))
	return either
}

func compared(column string, op lsmtest.Operator, v any) *lsmtest.Filter {
	return &lsmtest.Filter{Op: op, Column: column, Values: []any{v}}
}
