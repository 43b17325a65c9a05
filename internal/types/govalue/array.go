package govalue

import (
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

var (
	heap    = memory.NewGoAllocator()
	errNull = errors.New("NULL is not allowed here")
)

// Array returns an array of the field's type that holds the values. It takes
// whatever Get gives, Go numbers of any type, named types, pointers, slices,
// arrays, maps and structs, text for UUIDs, decimals and temporal types, and
// what [ByMethods] and [Unwrap] describe.
//
// A nil is NULL, which the field must allow. Where it does not, a nil slice or
// map is an empty one.
func Array(f arrow.Field, values ...any) (arrow.Array, error) {
	b := array.NewBuilder(heap, f.Type)
	b.Reserve(len(values))
	for _, v := range values {
		if err := appendValue(b, &f, reflect.ValueOf(v)); err != nil {
			return nil, errs.Invalid("column %q: %w", f.Name, err)
		}
	}
	return b.NewArray(), nil
}

// Indirect follows pointers and interfaces. It gives the zero Value for nil,
// and gives up on a pointer that leads to itself.
func Indirect(v reflect.Value) reflect.Value {
	for range 16 {
		if v.Kind() != reflect.Pointer && v.Kind() != reflect.Interface {
			break
		}
		v = v.Elem()
	}
	return v
}

// appendValue leaves b unusable if it fails.
func appendValue(b array.Builder, f *arrow.Field, v reflect.Value) error {
	v, err := stored(Indirect(v), f)
	if err != nil {
		return err
	}
	nullable := f.Nullable || f.Type.ID() == arrow.NULL
	if !v.IsValid() || nullable && (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.IsNil() {
		if !nullable {
			return errNull
		}
		b.AppendNull()
		return nil
	}
	switch b := b.(type) {
	case *array.StructBuilder:
		return appendStruct(b, f, v)
	case *array.MapBuilder:
		return appendMap(b, f, v)
	case array.ListLikeBuilder:
		return appendList(b, f, v)
	}
	scalar := v
	if v.Kind() == reflect.Struct {
		scalar = plainNumber(v, f.Type)
	}
	if !appendScalar(b, f, scalar) {
		return misfit(v, f.Type)
	}
	return nil
}

func misfit(v reflect.Value, to any) error {
	var text string
	switch {
	case v.Kind() == reflect.String:
		text = fmt.Sprintf("%.60q", v.String())
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Array || v.Kind() == reflect.Map:
		text = fmt.Sprintf("of length %d", v.Len())
	case v.Kind() <= reflect.Complex128 || v.Type() == timeType:
		text = fmt.Sprint(v)
	default:
		text = "value"
	}
	return fmt.Errorf("%s %s cannot be converted exactly to %v", v.Type(), text, to)
}

func appendScalar(b array.Builder, f *arrow.Field, v reflect.Value) bool {
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(v.Kind() == reflect.Bool && v.Bool())
		return v.Kind() == reflect.Bool
	case *array.Int8Builder:
		return narrow(b.Append, asInt, v)
	case *array.Int16Builder:
		return narrow(b.Append, asInt, v)
	case *array.Int32Builder:
		return narrow(b.Append, asInt, v)
	case *array.Int64Builder:
		return narrow(b.Append, asInt, v)
	case *array.Uint8Builder:
		return narrow(b.Append, asUint, v)
	case *array.Uint16Builder:
		return narrow(b.Append, asUint, v)
	case *array.Uint32Builder:
		return narrow(b.Append, asUint, v)
	case *array.Uint64Builder:
		return narrow(b.Append, asUint, v)
	case *array.Float16Builder:
		return exact(b.Append, asHalf, v)
	case *array.Float32Builder:
		return exact(b.Append, asFloat32, v)
	case *array.Float64Builder:
		return exact(b.Append, asFloat, v)
	case *array.StringBuilder:
		return exact(b.Append, asString, v)
	case *array.LargeStringBuilder:
		return exact(b.Append, asString, v)
	case *array.BinaryBuilder:
		return exact(b.Append, asBytes, v)
	case *array.FixedSizeBinaryBuilder:
		return appendFixed(b, f, v)
	case *array.TimestampBuilder:
		return ticks(b.Append, f.Type, v)
	case *array.Date32Builder:
		return ticks(b.Append, f.Type, v)
	case *array.Date64Builder:
		return ticks(b.Append, f.Type, v)
	case *array.Time32Builder:
		return ticks(b.Append, f.Type, v)
	case *array.Time64Builder:
		return ticks(b.Append, f.Type, v)
	case *array.DurationBuilder:
		return ticks(b.Append, f.Type, v)
	case *array.MonthIntervalBuilder:
		return exact(b.Append, reflect.TypeAssert[arrow.MonthInterval], v)
	case *array.DayTimeIntervalBuilder:
		return exact(b.Append, reflect.TypeAssert[arrow.DayTimeInterval], v)
	case *array.MonthDayNanoIntervalBuilder:
		return exact(b.Append, reflect.TypeAssert[arrow.MonthDayNanoInterval], v)
	}
	dt, ok := f.Type.(arrow.DecimalType)
	return ok && appendDecimal(b, dt, v)
}

// exact, narrow and ticks append even a value that does not fit, and report that: the
// builder is thrown away after a failure.
func exact[T any](add func(T), convert func(reflect.Value) (T, bool), v reflect.Value) bool {
	x, ok := convert(v)
	add(x)
	return ok
}

type integer interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

func narrow[T, Wide integer](add func(T), convert func(reflect.Value) (Wide, bool), v reflect.Value) bool {
	x, ok := convert(v)
	add(T(x))
	return ok && Wide(T(x)) == x
}

func ticks[T integer](add func(T), dt arrow.DataType, v reflect.Value) bool {
	x, ok := asTicks(v, dt)
	add(T(x))
	return ok && int64(T(x)) == x
}

func asString(v reflect.Value) (string, bool) {
	if v.Kind() == reflect.String {
		return v.String(), true
	}
	b, ok := asBytes(v)
	return string(b), ok && utf8.Valid(b)
}

func isBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem().Kind() == reflect.Uint8
}

func asBytes(v reflect.Value) ([]byte, bool) {
	switch {
	case v.Kind() == reflect.String:
		return []byte(v.String()), true
	case !isBytes(v.Type()):
		return nil, false
	case v.Kind() == reflect.Array && !v.CanAddr():
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	return v.Bytes(), true
}

// ParseUUID reads 32 hexadecimal digits with any hyphens, which may be in braces
// or follow "urn:uuid:".
func ParseUUID(text string) ([]byte, bool) {
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "urn:uuid:")
	id, err := hex.DecodeString(strings.ReplaceAll(strings.Trim(digits, "{}"), "-", ""))
	return id, err == nil && len(id) == 16
}

func appendFixed(b *array.FixedSizeBinaryBuilder, f *arrow.Field, v reflect.Value) bool {
	data, ok := asBytes(v)
	if v.Kind() == reflect.String && column.IsUUID(*f) {
		data, ok = ParseUUID(v.String())
	}
	if !ok || len(data) != f.Type.(*arrow.FixedSizeBinaryType).ByteWidth {
		return false
	}
	b.Append(data)
	return true
}

func appendDecimal(b array.Builder, dt arrow.DecimalType, v reflect.Value) bool {
	n, ok := asDecimal(v, dt)
	if !ok {
		return false
	}
	switch b := b.(type) {
	case *array.Decimal32Builder:
		b.Append(decimal.Decimal32(n.Int64()))
	case *array.Decimal64Builder:
		b.Append(decimal.Decimal64(n.Int64()))
	case *array.Decimal128Builder:
		b.Append(decimal128.FromBigInt(n))
	case *array.Decimal256Builder:
		b.Append(decimal256.FromBigInt(n))
	}
	return true
}
