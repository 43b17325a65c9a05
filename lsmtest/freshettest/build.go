package freshettest

import (
	"math"
	"math/big"
	"reflect"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/freshet-db/freshet/internal/types/govalue"
)

// appendValue adds a stored value. It does without Freshet's own conversions, which reads
// then put to the test.
func appendValue(b array.Builder, v any) {
	if v == nil {
		b.AppendNull()
		return
	}
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(v.(bool))
	case interface{ Append(string) }:
		b.Append(textOf(v))
	case *array.BinaryDictionaryBuilder:
		_ = b.AppendString(textOf(v)) // inputTypes has chosen an index that is wide enough
	case interface{ Append([]byte) }:
		b.Append([]byte(textOf(v)))
	case *array.StructBuilder:
		b.Append(true)
		for i, f := range b.Type().(*arrow.StructType).Fields() {
			appendValue(b.FieldBuilder(i), v.(map[string]any)[f.Name])
		}
	case *array.MapBuilder:
		b.Append(true)
		for _, e := range v.([]govalue.Entry) {
			appendValue(b.KeyBuilder(), e.Key)
			appendValue(b.ItemBuilder(), e.Value)
		}
	case array.ListLikeBuilder:
		appendList(b, v)
	default:
		if !appendNumber(b, v) {
			appendTime(b, argument(v))
		}
	}
}

func textOf(v any) string {
	switch v := v.(type) {
	case []byte:
		return string(v)
	case [16]byte:
		return string(v[:])
	}
	return v.(string)
}

func appendList(b array.ListLikeBuilder, v any) {
	items := reflect.ValueOf(v)
	if fixed, ok := b.(*array.FixedSizeListBuilder); ok {
		fixed.Append(true) // its AppendWithSize panics
	} else {
		b.(array.VarLenListLikeBuilder).AppendWithSize(true, items.Len())
	}
	if floats, ok := b.ValueBuilder().(*array.Float32Builder); ok {
		floats.AppendValues(v.([]float32), nil)
		return
	}
	for i := range items.Len() {
		appendValue(b.ValueBuilder(), items.Index(i).Interface())
	}
}

// appendNumber reports false if b is not for numbers.
func appendNumber(b array.Builder, v any) bool {
	switch b := b.(type) {
	case *array.Int8Builder:
		b.Append(int8(bitsOf(v)))
	case *array.Int16Builder:
		b.Append(int16(bitsOf(v)))
	case *array.Int32Builder:
		b.Append(int32(bitsOf(v)))
	case *array.Int64Builder:
		b.Append(int64(bitsOf(v)))
	case *array.Uint8Builder:
		b.Append(uint8(bitsOf(v)))
	case *array.Uint16Builder:
		b.Append(uint16(bitsOf(v)))
	case *array.Uint32Builder:
		b.Append(uint32(bitsOf(v)))
	case *array.Uint64Builder:
		b.Append(bitsOf(v))
	case *array.Float16Builder:
		b.Append(halfOf(floatOf(v)))
	case *array.Float32Builder:
		b.Append(float32(floatOf(v)))
	case *array.Float64Builder:
		b.Append(floatOf(v))
	case *array.Decimal32Builder:
		b.Append(decimal.Decimal32(unitsOf(v, b.Type()).Int64()))
	case *array.Decimal64Builder:
		b.Append(decimal.Decimal64(unitsOf(v, b.Type()).Int64()))
	case *array.Decimal128Builder:
		b.Append(decimal128.FromBigInt(unitsOf(v, b.Type())))
	case *array.Decimal256Builder:
		b.Append(decimal256.FromBigInt(unitsOf(v, b.Type())))
	default:
		return false
	}
	return true
}

// bitsOf returns an integer in two's complement.
func bitsOf(v any) uint64 {
	exact, ok := v.(*big.Rat)
	switch {
	case !ok:
		return uint64(v.(int64))
	case exact.Sign() < 0:
		return uint64(exact.Num().Int64())
	}
	return exact.Num().Uint64()
}

func floatOf(v any) float64 {
	if exact, ok := v.(*big.Rat); ok {
		x, _ := exact.Float64()
		return x
	}
	return reflect.ValueOf(v).Float()
}

// halfOf takes a number that a float16 holds. Arrow's own conversion loses the subnormal ones.
func halfOf(x float64) float16.Num {
	if steps := math.Abs(x) * (1 << 24); steps < 1<<10 {
		return float16.FromBits(uint16(math.Float64bits(x)>>63<<15) | uint16(steps))
	}
	return float16.New(float32(x))
}

func appendTime(b array.Builder, v any) {
	ticks := func() int64 {
		return int64(v.(time.Duration) / b.Type().(arrow.TemporalWithUnit).TimeUnit().Multiplier())
	}
	switch b := b.(type) {
	case *array.Date32Builder:
		b.Append(arrow.Date32FromTime(v.(time.Time)))
	case *array.Date64Builder:
		b.Append(arrow.Date64(v.(time.Time).UnixMilli()))
	case *array.TimestampBuilder:
		b.AppendTime(v.(time.Time))
	case *array.Time32Builder:
		b.Append(arrow.Time32(ticks()))
	case *array.Time64Builder:
		b.Append(arrow.Time64(ticks()))
	case *array.DurationBuilder:
		b.Append(arrow.Duration(ticks()))
	case *array.MonthIntervalBuilder:
		b.Append(v.(arrow.MonthInterval))
	case *array.DayTimeIntervalBuilder:
		b.Append(v.(arrow.DayTimeInterval))
	case *array.MonthDayNanoIntervalBuilder:
		b.Append(inNanoseconds(v))
	}
}
