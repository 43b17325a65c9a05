package freshettest

import (
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/govalue"
)

// A record is a list of the kit, stored as a struct. One field has the list's items, and the
// others follow from them. So a read can tell whether each kind of nested value came back whole.

// recordTypes are a record's type and a wider one, whose fields are in the reverse order.
var recordTypes = []arrow.DataType{
	arrow.StructOf(
		nullable("items", arrow.ListOf(numbers.Int64)),
		nullable("bounds", arrow.StructOf(nullable("least", numbers.Int64), nullable("most", numbers.Int64))),
		arrow.Field{Name: "length", Type: numbers.Int8},
		nullable("odd", arrow.FixedWidthTypes.Boolean),
		nullable("pair", arrow.FixedSizeListOf(2, numbers.Int16)),
		nullable("places", arrow.MapOf(arrow.BinaryTypes.String, numbers.Int8)),
		nullable("words", arrow.ListOf(arrow.StructOf(nullable("text", arrow.BinaryTypes.String), nullable("place", numbers.Uint8)))),
		nullable("days", arrow.FixedWidthTypes.DayTimeInterval),
		nullable("months", arrow.FixedWidthTypes.MonthInterval),
	),
	reversed(arrow.StructOf(
		nullable("items", arrow.LargeListOf(numbers.Int64)),
		nullable("bounds", arrow.StructOf(nullable("least", numbers.Int64), nullable("most", numbers.Int64))),
		nullable("length", numbers.Int32),
		nullable("odd", arrow.FixedWidthTypes.Boolean),
		nullable("pair", arrow.ListOf(numbers.Int32)),
		nullable("added", arrow.BinaryTypes.String),
		nullable("places", arrow.MapOf(arrow.BinaryTypes.LargeString, numbers.Int64)),
		nullable("words", arrow.ListOf(arrow.StructOf(nullable("place", numbers.Int16), nullable("text", arrow.BinaryTypes.Binary)))),
		nullable("days", arrow.FixedWidthTypes.MonthDayNanoInterval),
		nullable("months", arrow.FixedWidthTypes.MonthDayNanoInterval),
	)),
}

func nullable(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

// reversed returns a type with the fields of a struct, and of those in it, in the reverse order.
func reversed(dt arrow.DataType) arrow.DataType {
	record, ok := dt.(*arrow.StructType)
	if !ok {
		return dt
	}
	fields := record.Fields()
	slices.Reverse(fields)
	for i := range fields {
		fields[i].Type = reversed(fields[i].Type)
	}
	return arrow.StructOf(fields...)
}

func recordOf(list []int64) map[string]any {
	const small = 100 // so that any list fits the narrow fields
	length := int64(len(list) % small)
	items, places, words := []any{}, []govalue.Entry{}, []any{}
	for i, n := range list {
		if i == 1 {
			items = append(items, nil) // no filter finds it
		}
		items = append(items, n)
		places = append(places, govalue.Entry{Key: strconv.Itoa(i), Value: n % small})
		words = append(words, map[string]any{"text": strconv.FormatInt(n, 10), "place": int64(255 - i%small)})
	}
	record := map[string]any{
		"items": items, "length": length, "odd": length%2 == 1, "places": places, "words": words,
		"days": arrow.DayTimeInterval{Days: int32(length), Milliseconds: -7}, "months": arrow.MonthInterval(-length),
	}
	if len(list) > 0 {
		record["bounds"] = map[string]any{"least": slices.Min(list), "most": slices.Max(list)}
		record["pair"] = []any{list[0] % small, -length}
	}
	return record
}

// listOf undoes recordOf. A record that it cannot have made comes back as text, which equals no list.
func listOf(record map[string]any) any {
	list := []int64{}
	items, _ := record["items"].([]any)
	for _, item := range items {
		if n, ok := item.(int64); ok {
			list = append(list, n)
		}
	}
	if text := canonical(record); text != canonical(recordOf(list)) {
		return text
	}
	return list
}

// inNanoseconds returns an interval of any of Arrow's types in the widest.
func inNanoseconds(v any) arrow.MonthDayNanoInterval {
	switch v := v.(type) {
	case arrow.MonthInterval:
		return arrow.MonthDayNanoInterval{Months: int32(v)}
	case arrow.DayTimeInterval:
		return arrow.MonthDayNanoInterval{Days: v.Days, Nanoseconds: int64(v.Milliseconds) * int64(time.Millisecond)}
	}
	return v.(arrow.MonthDayNanoInterval)
}
