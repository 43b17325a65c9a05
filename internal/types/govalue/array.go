package govalue

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

var errNull = errors.New("NULL is not allowed here")

// Array returns an array of the field's type that holds the values. It takes
// whatever Get gives, Go numbers of any type, named types, pointers, slices,
// arrays, maps and structs, text for UUIDs, decimals and temporal types, and
// what [ByMethods] and [Unwrap] describe.
//
// A nil is NULL, which the field must allow. Where it does not, a nil slice or
// map is an empty one.
func Array(f arrow.Field, values ...any) (arrow.Array, error) {
	b := column.NewBuilder(f.Type)
	b.Reserve(len(values))
	for _, v := range values {
		if err := appendValue(b, &f, reflect.ValueOf(v)); err != nil {
			return nil, errs.Invalid("column %q: %w", f.Name, err)
		}
	}
	return b.Finish(), nil
}

// Append adds one value to a builder of the field's type, as Array would. After an error the builder is of no use.
func Append(b *column.Builder, f *arrow.Field, value any) error {
	return appendValue(b, f, reflect.ValueOf(value))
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
func appendValue(b *column.Builder, f *arrow.Field, v reflect.Value) error {
	v, err := stored(Indirect(v), f)
	if err != nil {
		return err
	}
	nullable := f.Nullable || f.Type.ID() == arrow.NULL
	if !v.IsValid() || nullable && (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.IsNil() {
		if !nullable {
			return errNull
		}
		b.AppendNulls(1)
		return nil
	}
	switch f.Type.ID() {
	case arrow.STRUCT:
		return appendStruct(b, f, v)
	case arrow.MAP:
		return appendMap(b, f, v)
	case arrow.LIST, arrow.LARGE_LIST, arrow.FIXED_SIZE_LIST:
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

// appendScalar reports whether the column holds v exactly. If not, it may append some other value.
func appendScalar(b *column.Builder, f *arrow.Field, v reflect.Value) bool {
	switch id := f.Type.ID(); id {
	case arrow.BOOL:
		b.AppendBool(v.Kind() == reflect.Bool && v.Bool())
		return v.Kind() == reflect.Bool
	case arrow.INT8, arrow.INT16, arrow.INT32, arrow.INT64:
		n, ok := asInt(v)
		return ok && column.PutInteger(b.AppendFixed(), n)
	case arrow.UINT8, arrow.UINT16, arrow.UINT32, arrow.UINT64:
		n, ok := asUint(v)
		return ok && column.PutInteger(b.AppendFixed(), n)
	case arrow.TIMESTAMP, arrow.DATE32, arrow.DATE64, arrow.TIME32, arrow.TIME64, arrow.DURATION:
		n, ok := asTicks(v, f.Type)
		return ok && column.PutInteger(b.AppendFixed(), n)
	case arrow.FLOAT16, arrow.FLOAT32, arrow.FLOAT64:
		x, ok := asFloat(v)
		room := b.AppendFixed()
		_ = column.PutFloat(room, x) // an overflow reads back as another number
		return ok && (column.FloatAt(room, f.Type, 0) == x || math.IsNaN(x))
	case arrow.DECIMAL32, arrow.DECIMAL64, arrow.DECIMAL128, arrow.DECIMAL256:
		n, ok := asDecimal(v, f.Type.(arrow.DecimalType))
		if ok {
			column.FillInteger(b.AppendFixed(), n)
		}
		return ok
	case arrow.STRING, arrow.LARGE_STRING, arrow.BINARY, arrow.LARGE_BINARY:
		data, ok := Bytes(v)
		b.AppendBytes(data)
		return ok && (id == arrow.BINARY || id == arrow.LARGE_BINARY || v.Kind() == reflect.String || utf8.Valid(data))
	case arrow.FIXED_SIZE_BINARY:
		data, ok := Bytes(v)
		if v.Kind() == reflect.String && column.IsUUID(*f) {
			data, ok = ParseUUID(v.String())
		}
		room := b.AppendFixed()
		copy(room, data)
		return ok && len(data) == len(room)
	case arrow.INTERVAL_MONTHS:
		return appendInterval[arrow.MonthInterval](b, v)
	case arrow.INTERVAL_DAY_TIME:
		return appendInterval[arrow.DayTimeInterval](b, v)
	case arrow.INTERVAL_MONTH_DAY_NANO:
		return appendInterval[arrow.MonthDayNanoInterval](b, v)
	}
	return false
}

func appendInterval[T arrow.FixedWidthType](b *column.Builder, v reflect.Value) (ok bool) {
	arrow.GetData[T](b.AppendFixed())[0], ok = reflect.TypeAssert[T](v)
	return ok
}

func isBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem().Kind() == reflect.Uint8
}

// Bytes returns those of a string, or of a slice or array of bytes. They must not be changed.
func Bytes(v reflect.Value) ([]byte, bool) {
	switch {
	case v.Kind() == reflect.String:
		return unsafe.Slice(unsafe.StringData(v.String()), v.Len()), true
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

func appendList(b *column.Builder, f *arrow.Field, v reflect.Value) error {
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Array {
		return misfit(v, f.Type)
	}
	elements := b.Child(0)
	if fixed, ok := f.Type.(*arrow.FixedSizeListType); !ok {
		b.EndRow(elements.Len() + v.Len())
	} else if v.Len() == int(fixed.Len()) {
		b.EndRows(1)
	} else {
		return fmt.Errorf("has %d elements, want %d", v.Len(), fixed.Len())
	}
	if elements.Type().ID() == arrow.FLOAT32 {
		if v.Kind() == reflect.Array && v.CanAddr() {
			v = v.Slice(0, v.Len())
		}
		if vector, ok := reflect.TypeAssert[[]float32](v); ok {
			room, _ := elements.Extend(4 * len(vector))
			copy(room, arrow.GetBytes(vector))
			elements.EndRows(len(vector))
			return nil
		}
	}
	elem := f.Type.(arrow.ListLikeType).ElemField()
	add := appendValue
	if column.IsHalfVector(f.Type) {
		add = appendRounded
	}
	for i := range v.Len() {
		if err := add(elements, &elem, v.Index(i)); err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
	}
	return nil
}

// appendRounded is appendValue for an element of a float16 vector.
func appendRounded(b *column.Builder, f *arrow.Field, v reflect.Value) error {
	if v = Indirect(v); !v.CanFloat() {
		return appendValue(b, f, v)
	}
	return column.PutFloat(b.AppendFixed(), v.Float())
}

func appendMap(b *column.Builder, f *arrow.Field, v reflect.Value) error {
	entries, ok := reflect.TypeAssert[[]Entry](v)
	if v.Kind() == reflect.Map {
		entries = sortedEntries(v)
	} else if !ok {
		return misfit(v, f.Type)
	}
	pairs := b.Child(0)
	pairs.EndRows(len(entries))
	b.EndRow(pairs.Len())
	key, item := f.Type.(*arrow.MapType).KeyField(), f.Type.(*arrow.MapType).ItemField()
	for _, e := range entries {
		if err := appendValue(pairs.Child(0), &key, reflect.ValueOf(e.Key)); err != nil {
			return fmt.Errorf("key: %w", err)
		}
		if err := appendValue(pairs.Child(1), &item, reflect.ValueOf(e.Value)); err != nil {
			return fmt.Errorf("value: %w", err)
		}
	}
	return nil
}

// sortedEntries orders a Go map, so that equal maps are stored alike.
func sortedEntries(m reflect.Value) []Entry {
	entries := make([]Entry, 0, m.Len())
	for k, v := range m.Seq2() {
		entries = append(entries, Entry{k.Interface(), v.Interface()})
	}
	slices.SortFunc(entries, func(x, y Entry) int {
		a, b := reflect.ValueOf(x.Key), reflect.ValueOf(y.Key)
		switch {
		case a.CanInt() && b.CanInt():
			return cmp.Compare(a.Int(), b.Int())
		case a.CanUint() && b.CanUint():
			return cmp.Compare(a.Uint(), b.Uint())
		case a.CanFloat() && b.CanFloat():
			return cmp.Compare(a.Float(), b.Float())
		case a.Kind() == reflect.String && b.Kind() == reflect.String:
			return cmp.Compare(a.String(), b.String())
		}
		return cmp.Compare(fmt.Sprint(x.Key), fmt.Sprint(y.Key))
	})
	return entries
}

func appendStruct(b *column.Builder, f *arrow.Field, v reflect.Value) error {
	dt := f.Type.(*arrow.StructType)
	values := make([]reflect.Value, dt.NumFields())
	switch {
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		for name, value := range v.Seq2() {
			i, ok := dt.FieldIdx(name.String())
			if !ok {
				return fmt.Errorf("there is no field %q in %s", name.String(), dt)
			}
			values[i] = value
		}
	case v.Kind() == reflect.Struct && !isTime(v.Type()):
		links, err := linksOf(v.Type(), dt)
		if err != nil {
			return err
		}
		for _, l := range links {
			values[l.position] = l.get(v)
		}
	default:
		return misfit(v, dt)
	}
	b.EndRows(1)
	for i, value := range values {
		field := dt.Field(i)
		if err := appendValue(b.Child(i), &field, value); err != nil {
			return fmt.Errorf("field %q: %w", field.Name, err)
		}
	}
	return nil
}
