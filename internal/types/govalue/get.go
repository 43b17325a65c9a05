// Package govalue converts between Go values and Arrow arrays of storage
// types. A conversion that would lose information is an error. It knows
// fields but not tables: whether a row may be written is for package schema to say.
package govalue

import (
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// An Entry is one pair of a map value.
type Entry = struct{ Key, Value any }

// Get returns a copy of one value, which never aliases the array:
//
//	NULL                          nil
//	bool, integers, float64       the same Go type
//	float16, float32              float32
//	strings                       string
//	binary, fixed_size_binary     []byte
//	decimals                      string, exact
//	timestamp, date               time.Time in UTC
//	time, duration                time.Duration; arrow.Duration beyond its 292 years
//	intervals                     Arrow's interval types
//	fixed_size_list<float32>      []float32, unless an element is NULL
//	other lists                   []any
//	struct                        map[string]any
//	map                           []Entry
func Get(a arrow.Array, row int) any {
	if a.IsNull(row) {
		return nil
	}
	switch a := a.(type) {
	case *array.Null:
		return nil
	case *array.Boolean:
		return a.Value(row)
	case *array.Int8:
		return a.Value(row)
	case *array.Int16:
		return a.Value(row)
	case *array.Int32:
		return a.Value(row)
	case *array.Int64:
		return a.Value(row)
	case *array.Uint8:
		return a.Value(row)
	case *array.Uint16:
		return a.Value(row)
	case *array.Uint32:
		return a.Value(row)
	case *array.Uint64:
		return a.Value(row)
	case *array.Float16:
		return column.Half(a.Value(row).Uint16())
	case *array.Float32:
		return a.Value(row)
	case *array.String: // the commonest, ahead of the slower tests for interfaces
		return strings.Clone(a.Value(row))
	case *array.Float64:
		return a.Value(row)
	case *array.Timestamp:
		return temporal.Instant(int64(a.Value(row)), temporal.Tick(a.DataType()))
	case *array.Date32:
		return temporal.Instant(int64(a.Value(row)), day)
	case *array.Date64:
		return temporal.Instant(int64(a.Value(row)), time.Millisecond)
	case *array.Time32:
		return span(int64(a.Value(row)), temporal.Tick(a.DataType()))
	case *array.Time64:
		return span(int64(a.Value(row)), temporal.Tick(a.DataType()))
	case *array.Duration:
		return span(int64(a.Value(row)), temporal.Tick(a.DataType()))
	case *array.MonthInterval:
		return a.Value(row)
	case *array.DayTimeInterval:
		return a.Value(row)
	case *array.MonthDayNanoInterval:
		return a.Value(row)
	case *array.Decimal32:
		return formatDecimal(itoa(int64(a.Value(row))), a.DataType())
	case *array.Decimal64:
		return formatDecimal(itoa(int64(a.Value(row))), a.DataType())
	case *array.Decimal128:
		return formatDecimal(a.Value(row).BigInt().String(), a.DataType())
	case *array.Decimal256:
		return formatDecimal(a.Value(row).BigInt().String(), a.DataType())
	case *array.Struct:
		dt := a.DataType().(*arrow.StructType)
		out := make(map[string]any, dt.NumFields())
		for i := range dt.NumFields() {
			out[dt.Field(i).Name] = Get(a.Field(i), row)
		}
		return out
	case *array.Map:
		return getMap(a, row)
	case *array.Dictionary:
		return Get(a.Dictionary(), a.GetValueIndex(row))
	case array.ListLike:
		return getList(a, row)
	case array.ExtensionArray:
		return Get(a.Storage(), row)
	case interface{ Value(int) string }:
		return strings.Clone(a.Value(row))
	case interface{ Value(int) []byte }:
		return append([]byte{}, a.Value(row)...) // never nil, which would stand for NULL
	}
	return strings.Clone(a.ValueStr(row))
}

func getMap(a *array.Map, row int) []Entry {
	from, to := a.ValueOffsets(row)
	// Keys and Items ignore the offset of the entries.
	entries := a.ListValues().(*array.Struct)
	out := make([]Entry, to-from)
	for i := range out {
		out[i] = Entry{Get(entries.Field(0), int(from)+i), Get(entries.Field(1), int(from)+i)}
	}
	return out
}

func getList(a array.ListLike, row int) any {
	start, end := a.ValueOffsets(row)
	from, to, elems := int(start), int(end), a.ListValues()
	if floats, ok := elems.(*array.Float32); ok && a.DataType().ID() == arrow.FIXED_SIZE_LIST && from < to && column.CountNulls(floats.Data(), from, to) == 0 {
		return slices.Clone(floats.Float32Values()[from:to])
	}
	out := make([]any, to-from)
	for i := range out {
		out[i] = Get(elems, from+i)
	}
	return out
}
