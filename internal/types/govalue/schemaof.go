package govalue

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
)

// SchemaOf derives a schema that Bind accepts from a struct type. Names are in
// snake_case unless tagged. Pointers, slices and maps are nullable. A
// time.Time is a timestamp in nanoseconds, a [16]byte a UUID, and a [N]float32
// a vector, as is a []float32 with the tag option dim=N. So too with
// float16.Num. A sql.Null type or a driver.Valuer is a nullable column of its values.
func SchemaOf(t reflect.Type) (*arrow.Schema, error) {
	t, err := rowType(t)
	if err != nil {
		return nil, err
	}
	fields, err := fieldsOf(t, nil)
	if err != nil {
		return nil, errs.Invalid("%s: %w", t, err)
	}
	return arrow.NewSchema(fields, nil), nil
}

func fieldsOf(t reflect.Type, within []reflect.Type) ([]arrow.Field, error) {
	members, err := membersOf(t)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("%s has no exported fields", t)
	}
	fields := make([]arrow.Field, len(members))
	for i, m := range members {
		f, err := fieldOf(cmp.Or(m.tag, snakeCase(m.name)), m.typ, m.dim, within)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", m.name, err)
		}
		if slices.ContainsFunc(fields[:i], func(o arrow.Field) bool { return o.Name == f.Name }) {
			return nil, fmt.Errorf("two fields give the name %q", f.Name)
		}
		f.Nullable = f.Nullable || m.pointer != nil
		fields[i] = f
	}
	return fields, nil
}

var (
	typesByType = map[reflect.Type]arrow.DataType{
		halfType:                                      arrow.FixedWidthTypes.Float16,
		durationType:                                  arrow.FixedWidthTypes.Duration_ns,
		reflect.TypeFor[arrow.MonthInterval]():        arrow.FixedWidthTypes.MonthInterval,
		reflect.TypeFor[arrow.DayTimeInterval]():      arrow.FixedWidthTypes.DayTimeInterval,
		reflect.TypeFor[arrow.MonthDayNanoInterval](): arrow.FixedWidthTypes.MonthDayNanoInterval,
	}
	typesByKind = map[reflect.Kind]arrow.DataType{
		reflect.Bool:    arrow.FixedWidthTypes.Boolean,
		reflect.Int:     arrow.PrimitiveTypes.Int64,
		reflect.Int8:    arrow.PrimitiveTypes.Int8,
		reflect.Int16:   arrow.PrimitiveTypes.Int16,
		reflect.Int32:   arrow.PrimitiveTypes.Int32,
		reflect.Int64:   arrow.PrimitiveTypes.Int64,
		reflect.Uint:    arrow.PrimitiveTypes.Uint64,
		reflect.Uint8:   arrow.PrimitiveTypes.Uint8,
		reflect.Uint16:  arrow.PrimitiveTypes.Uint16,
		reflect.Uint32:  arrow.PrimitiveTypes.Uint32,
		reflect.Uint64:  arrow.PrimitiveTypes.Uint64,
		reflect.Float32: arrow.PrimitiveTypes.Float32,
		reflect.Float64: arrow.PrimitiveTypes.Float64,
		reflect.String:  arrow.BinaryTypes.String,
	}
)

// fieldOf is given the types that enclose t, to catch one that holds itself.
func fieldOf(name string, t reflect.Type, dim int, within []reflect.Type) (arrow.Field, error) {
	f := arrow.Field{Name: name, Nullable: t.Kind() == reflect.Slice || t.Kind() == reflect.Map}
	if slices.Contains(within, t) {
		return f, fmt.Errorf("%s holds itself", t)
	}
	within = append(within, t)
	if inner, ok := wrapped(t); ok {
		f, err := fieldOf(name, inner, dim, within)
		f.Nullable = true
		return f, err
	}
	plain, err := plainFieldOf(f, t, dim, within)
	dt := valueType(t)
	if dt == nil || dim != 0 {
		return plain, err
	}
	// The column of a driver.Valuer notes the type that it would have without the methods, if any.
	f.Type, f.Nullable = dt, true
	if err == nil {
		f.Metadata = arrow.NewMetadata([]string{column.ValuerKey}, []string{plain.Type.Name()})
	}
	return f, nil
}

// plainFieldOf fills in the type of f by what t is made of.
func plainFieldOf(f arrow.Field, t reflect.Type, dim int, within []reflect.Type) (arrow.Field, error) {
	if dim != 0 && (t.Kind() != reflect.Slice || t.Elem().Kind() != reflect.Float32 && t.Elem() != halfType) {
		return f, fmt.Errorf("the option dim needs a []float32 or a []float16.Num, not %s", t)
	}
	if dim > limits.Dimension {
		return f, fmt.Errorf("dim=%d is over the limit of %d", dim, limits.Dimension)
	}
	var err error
	switch {
	case typesByType[t] != nil:
		f.Type = typesByType[t]
	case typesByKind[t.Kind()] != nil:
		f.Type = typesByKind[t.Kind()]
	case isTime(t):
		f.Type = &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"}
	case isBytes(t) && t.Kind() == reflect.Slice:
		f.Type = arrow.BinaryTypes.Binary
	case isBytes(t):
		f.Type = &arrow.FixedSizeBinaryType{ByteWidth: t.Len()}
		if t.Len() == 16 {
			f.Metadata = column.UUIDMetadata
		}
	default:
		f.Type, err = nestedTypeOf(t, dim, within)
	}
	return f, err
}

func nestedTypeOf(t reflect.Type, dim int, within []reflect.Type) (arrow.DataType, error) {
	switch t.Kind() {
	case reflect.Struct:
		fields, err := fieldsOf(t, within)
		return arrow.StructOf(fields...), err
	case reflect.Slice, reflect.Array, reflect.Map:
	default:
		return nil, fmt.Errorf("%s has no column type", t)
	}
	elem, err := fieldOf("item", t.Elem(), 0, within)
	if err != nil {
		return nil, err
	}
	// Elements are nullable in the types that Arrow libraries make by default.
	elem.Nullable = true
	switch {
	case t.Kind() == reflect.Array:
		return arrow.FixedSizeListOfField(int32(t.Len()), elem), nil
	case dim != 0:
		return arrow.FixedSizeListOfField(int32(dim), elem), nil
	case t.Kind() == reflect.Slice:
		return arrow.ListOfField(elem), nil
	}
	key, err := fieldOf("key", t.Key(), 0, within)
	if err != nil {
		return nil, err
	}
	key.Nullable = false
	return arrow.MapOfFields(key, elem), nil
}

// snakeCase keeps an initialism whole: HTTPServer is http_server, and UserIDs
// is user_ids.
func snakeCase(name string) string {
	var out strings.Builder
	r := []rune(name + "_")
	for i, c := range r[:len(r)-1] {
		if i > 0 && unicode.IsUpper(c) && r[i-1] != '_' {
			wordFollows := unicode.IsLower(r[i+1]) && (r[i+1] != 's' || unicode.IsLower(r[i+2]))
			if !unicode.IsUpper(r[i-1]) || wordFollows {
				out.WriteByte('_')
			}
		}
		out.WriteRune(unicode.ToLower(c))
	}
	return out.String()
}
