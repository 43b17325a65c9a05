package cell

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// unwrap returns a field with the type of its values in place of a dictionary or extension type.
func unwrap(f arrow.Field) arrow.Field {
	switch dt := f.Type.(type) {
	case *arrow.DictionaryType:
		f.Type = dt.ValueType
	case arrow.ExtensionType:
		f.Type = dt.StorageType()
		if dt.ExtensionName() == column.UUIDName {
			f.Metadata = column.UUIDMetadata
		}
	default:
		return f
	}
	return unwrap(f)
}

// StorageField returns the field under which a table keeps a file's column, or names the type that it
// cannot keep. Of the column's own metadata only the marks of a UUID and of a Valuer remain.
func StorageField(f arrow.Field) (_ arrow.Field, err error) {
	if f = unwrap(f); column.IsUUID(f) {
		f.Metadata = column.UUIDMetadata
		return f, nil
	}
	plain, valued := f.Metadata.GetValue(column.ValuerKey)
	f.Metadata = (arrow.Metadata{})
	if valued {
		f.Metadata = arrow.NewMetadata([]string{column.ValuerKey}, []string{plain})
	}
	f.Type, err = schema.StorageType(f.Type)
	return f, err
}

// class groups the types whose values mean the same when they are spelt the same.
type class int

const (
	otherClass class = iota
	numberClass
	textClass
	bytesClass
	momentClass
	clockClass
	listClass
)

func classOf(f arrow.Field) class {
	f = unwrap(f)
	switch id := f.Type.ID(); id {
	case arrow.STRING, arrow.LARGE_STRING, arrow.STRING_VIEW:
		return textClass
	case arrow.BINARY, arrow.LARGE_BINARY, arrow.BINARY_VIEW, arrow.FIXED_SIZE_BINARY:
		if !column.IsUUID(f) {
			return bytesClass
		}
	case arrow.DATE32, arrow.DATE64, arrow.TIMESTAMP:
		return momentClass
	case arrow.TIME32, arrow.TIME64:
		return clockClass
	case arrow.LIST, arrow.LARGE_LIST, arrow.FIXED_SIZE_LIST, arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW:
		return listClass
	default:
		if arrow.IsInteger(id) || arrow.IsFloating(id) || arrow.IsDecimal(id) {
			return numberClass
		}
	}
	return otherClass
}

// copiedClass is classOf for values that are copied and not spelt. A UUID is then its bytes.
func copiedClass(f arrow.Field) class {
	if column.IsUUID(unwrap(f)) {
		return bytesClass
	}
	return classOf(f)
}

// convertible reports whether from's values, where to can take them, mean the same there.
func convertible(from, to arrow.Field, classify func(arrow.Field) class) bool {
	from = unwrap(from)
	a, b := classify(from), classify(to)
	switch {
	case from.Type.ID() == arrow.NULL:
		return true
	case a == bytesClass || b == bytesClass: // a file's text may be the bytes, or their base64
		return a == b
	case a == textClass || b == textClass:
		return true
	case to.Type.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
		return schema.Converts(from.Type, to.Type)
	case a == listClass && b == listClass:
		return convertible(from.Type.(arrow.ListLikeType).ElemField(), to.Type.(arrow.ListLikeType).ElemField(), classify)
	case a != otherClass || from.Type.ID() != to.Type.ID():
		return a == b && a != otherClass
	}
	switch src := from.Type.(type) {
	case *arrow.MapType:
		dst := to.Type.(*arrow.MapType)
		return convertible(src.KeyField(), dst.KeyField(), classify) && convertible(src.ItemField(), dst.ItemField(), classify)
	case *arrow.StructType:
		for _, member := range src.Fields() {
			if target, ok := to.Type.(*arrow.StructType).FieldByName(member.Name); !ok || !convertible(member, target, classify) {
				return false
			}
		}
	}
	return true
}

// Convert returns an array's values in the type of another field. It changes no value, except that it
// rounds the elements of a vector. With an error it returns the row at fault.
func Convert(a arrow.Array, from, to arrow.Field, style Style) (_ arrow.Array, row int, _ error) {
	if ext, ok := a.(array.ExtensionArray); ok {
		a, from.Type = ext.Storage(), unwrap(from).Type
	}
	if arrow.TypeEqual(a.DataType(), to.Type) {
		return array.MakeFromData(column.Relabel(a.Data(), to.Type)), 0, nil
	}
	if vectors, ok := toVectors(a, to.Type); ok {
		return vectors, 0, nil
	}
	// What a write would convert needs no way round by text, except to find a row at fault.
	if schema.Converts(a.DataType(), to.Type) && convertible(from, to, copiedClass) {
		if converted, err := schema.Convert(a, to.Type); err == nil {
			return array.MakeFromData(column.Relabel(converted.Data(), to.Type)), 0, nil
		}
	}
	style.exact = !schema.IsVector(to.Type)
	format := spelling{exact: classOf(to) != textClass}.of(from, a)
	if raw, ok := a.(interface{ Value(int) []byte }); ok && classOf(from) == bytesClass && classOf(to) == textClass {
		// Older Parquet writers do not mark their text as such.
		format = withNulls(a, each(String, raw.Value, func(dst, text []byte) []byte { return append(dst, text...) }))
	} else if numbered := classOf(from) == numberClass && classOf(to) == momentClass; !numbered && !convertible(from, to, classOf) {
		return nil, 0, fmt.Errorf("the input's %s cannot become the column's %s", TypeName(unwrap(from)), TypeName(to))
	}
	out := NewColumn(to, style)
	var v Value
	for row := range a.Len() {
		v.Text, v.Kind = format(v.Text[:0], row)
		if !utf8.Valid(v.Text) {
			return nil, row, errors.New(Quote(v.Text) + " is not UTF-8 text")
		}
		if err := out.Append(v); err != nil {
			return nil, row, err
		}
	}
	return out.Finish(), 0, nil
}

// toVectors is the quick way for lists of the numbers that embeddings come in. It leaves a
// NULL element, an overflow or a wrong length to the way by text, which names the row.
func toVectors(a arrow.Array, dt arrow.DataType) (arrow.Array, bool) {
	list, ok := a.DataType().(arrow.ListLikeType)
	usual := []arrow.Type{arrow.FLOAT32, arrow.FLOAT64, arrow.INT64, arrow.UINT8}
	if !ok || !slices.Contains(usual, list.Elem().ID()) || !schema.IsVector(dt) || column.IsHalfVector(dt) {
		return nil, false
	}
	vectors, err := schema.Cast(a, dt, false)
	if err != nil {
		return nil, false
	}
	elements := vectors.(*array.FixedSizeList).ListValues().(*array.Float32)
	isInf := func(x float32) bool { return math.IsInf(float64(x), 0) }
	return vectors, elements.NullN() == 0 && !slices.ContainsFunc(elements.Float32Values(), isInf)
}

// Unify returns a field that holds the values of two, if there is an obvious one.
func Unify(a, b arrow.Field) (arrow.Field, bool) {
	a.Nullable, b.Nullable = true, true
	x, y := a.Type.ID(), b.Type.ID()
	switch class := classOf(a); {
	case y == arrow.NULL || arrow.TypeEqual(a.Type, b.Type):
	case x == arrow.NULL:
		return b, true
	case class != classOf(b):
		return a, false
	case class == textClass:
	case class == bytesClass:
		a.Type = arrow.BinaryTypes.Binary
	case class == listClass:
		elem, ok := Unify(a.Type.(arrow.ListLikeType).ElemField(), b.Type.(arrow.ListLikeType).ElemField())
		a.Type = arrow.ListOfField(elem)
		return a, ok
	case arrow.IsUnsignedInteger(x) && arrow.IsUnsignedInteger(y):
		a.Type = arrow.PrimitiveTypes.Uint64
	case arrow.IsInteger(x) && arrow.IsInteger(y):
		a.Type = arrow.PrimitiveTypes.Int64
		if x == arrow.UINT64 || y == arrow.UINT64 {
			a.Type = &arrow.Decimal128Type{Precision: 38}
		}
	case class == numberClass && !arrow.IsDecimal(x) && !arrow.IsDecimal(y):
		a.Type = arrow.PrimitiveTypes.Float64
	case class == numberClass && !arrow.IsFloating(x) && !arrow.IsFloating(y):
		wholeA, scaleA := digitsOf(a.Type)
		wholeB, scaleB := digitsOf(b.Type)
		scale := max(scaleA, scaleB)
		dt := decimalType("decimal", []string{strconv.Itoa(max(wholeA, wholeB) + scale), strconv.Itoa(scale)})
		if dt == nil {
			return a, false
		}
		a.Type = dt
	case x == arrow.TIMESTAMP && y == arrow.TIMESTAMP:
		s, t := a.Type.(*arrow.TimestampType), b.Type.(*arrow.TimestampType)
		a.Type = &arrow.TimestampType{Unit: max(s.Unit, t.Unit), TimeZone: s.TimeZone}
		return a, (s.TimeZone == "") == (t.TimeZone == "")
	default:
		return a, false
	}
	return a, true
}

// digitsOf returns the digits of a decimal or an integer before and after the point.
func digitsOf(dt arrow.DataType) (whole, scale int) {
	if decimal, ok := dt.(arrow.DecimalType); ok {
		return int(decimal.GetPrecision() - decimal.GetScale()), max(int(decimal.GetScale()), 0)
	}
	bits := dt.(arrow.FixedWidthDataType).BitWidth()
	return len(strconv.FormatUint(math.MaxUint64>>(64-bits), 10)), 0
}
