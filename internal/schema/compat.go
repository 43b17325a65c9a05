package schema

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// sameType is arrow.TypeEqual, which allocates, with the common cases in front.
func sameType(a, b arrow.DataType) bool {
	if a == b || a == nil || b == nil || a.ID() != b.ID() {
		return a == b
	}
	switch a := a.(type) {
	case *arrow.FixedSizeListType:
		b := b.(*arrow.FixedSizeListType)
		return a.Len() == b.Len() && sameElem(a.ElemField(), b.ElemField())
	case *arrow.ListType:
		return sameElem(a.ElemField(), b.(*arrow.ListType).ElemField())
	case *arrow.TimestampType:
		b := b.(*arrow.TimestampType)
		return a.Unit == b.Unit && a.TimeZone == b.TimeZone
	case *arrow.FixedSizeBinaryType:
		return *a == *b.(*arrow.FixedSizeBinaryType)
	case *arrow.Decimal128Type:
		return *a == *b.(*arrow.Decimal128Type)
	}
	return plainNames[a.ID()] != "" || arrow.TypeEqual(a, b)
}

func sameElem(a, b arrow.Field) bool { return a.Nullable == b.Nullable && sameType(a.Type, b.Type) }

// widens reports whether every value of one storage type is a value of another.
// It is transitive.
func widens(from, to arrow.DataType) bool { return compatible(from, to, true) }

// converts reports whether rows of any type may be written to a column. Unlike
// a widening, the conversion can fail for a row.
func converts(from, to arrow.DataType) bool { return compatible(from, to, false) }

func compatible(from, to arrow.DataType, always bool) bool {
	from = physical(from)
	if from == nil {
		return false
	}
	if from.ID() == arrow.NULL || sameType(from, to) {
		return true
	}
	f, t := from.ID(), to.ID()
	switch from := from.(type) {
	case *arrow.DictionaryType:
		return from.IndexType != nil && arrow.IsInteger(from.IndexType.ID()) && compatible(from.ValueType, to, always)
	case *arrow.StructType:
		to, ok := to.(*arrow.StructType)
		return ok && compatibleStructs(from, to, always)
	case *arrow.MapType:
		to, ok := to.(*arrow.MapType)
		return ok && (from.KeysSorted || !to.KeysSorted || !always) &&
			compatibleFields(from.KeyField(), to.KeyField(), always) && compatibleFields(from.ItemField(), to.ItemField(), always)
	case arrow.ListLikeType:
		return isList(t) && compatibleLists(from, to.(arrow.ListLikeType), always)
	case arrow.DecimalType:
		to, ok := to.(arrow.DecimalType)
		return ok && from.GetScale() == to.GetScale() && from.GetPrecision() <= to.GetPrecision() && from.BitWidth() <= to.BitWidth()
	case *arrow.TimestampType:
		// A zone only says how to show an instant, but a time without one is no instant.
		to, ok := to.(*arrow.TimestampType)
		return ok && (from.TimeZone == "") == (to.TimeZone == "") && (from.Unit == to.Unit || from.Unit < to.Unit && !always)
	case *arrow.DurationType:
		return t == f && !always && tick(from) > tick(to)
	case *arrow.Time32Type, *arrow.Time64Type:
		return (t == arrow.TIME32 || t == arrow.TIME64) && tick(from) > tick(to) && (!always || bitWidth(from) < bitWidth(to))
	case *arrow.Date32Type:
		return t == arrow.DATE64
	}
	if isString(f) && isString(t) || isBinary(f) && isBinary(t) {
		return !always || t == arrow.LARGE_STRING || t == arrow.LARGE_BINARY
	}
	return widensNumber(from, to)
}

// physical returns the storage type of an extension, and any other type as it is.
func physical(dt arrow.DataType) arrow.DataType {
	for dt != nil && dt.ID() == arrow.EXTENSION {
		dt = dt.(arrow.ExtensionType).StorageType()
	}
	return dt
}

func compatibleFields(from, to arrow.Field, always bool) bool {
	return (to.Nullable || !from.Nullable || !always) && compatible(from.Type, to.Type, always)
}

func compatibleLists(from, to arrow.ListLikeType, always bool) bool {
	fixedFrom, _ := from.(*arrow.FixedSizeListType)
	fixedTo, _ := to.(*arrow.FixedSizeListType)
	if fixedFrom != nil && fixedTo != nil && fixedFrom.Len() != fixedTo.Len() {
		return false
	}
	if always && from.ID() != to.ID() && (from.ID() != arrow.LIST || to.ID() != arrow.LARGE_LIST) {
		return false
	}
	return compatibleFields(from.ElemField(), to.ElemField(), always)
}

// compatibleStructs matches fields by name, as with columns.
func compatibleStructs(from, to *arrow.StructType, always bool) bool {
	matched := 0
	for _, f := range to.Fields() {
		if source, ok := from.FieldByName(f.Name); ok && compatibleFields(source, f, always) {
			matched++
		} else if ok || !f.Nullable {
			return false
		}
	}
	return matched == from.NumFields()
}

func widensNumber(from, to arrow.DataType) bool {
	f, t := from.ID(), to.ID()
	switch {
	case arrow.IsInteger(f) && arrow.IsInteger(t):
		return bitWidth(from) < bitWidth(to) && (arrow.IsUnsignedInteger(f) || arrow.IsSignedInteger(t))
	case arrow.IsInteger(f) || arrow.IsFloating(f):
		// A float's significand takes more than half of its bits.
		return (t == arrow.FLOAT32 || t == arrow.FLOAT64) && bitWidth(from) < bitWidth(to)
	}
	return false
}

func bitWidth(dt arrow.DataType) int { return dt.(arrow.FixedWidthDataType).BitWidth() }

// tick returns the nanoseconds in one unit of a temporal type, and 1 for others.
func tick(dt arrow.DataType) int64 {
	switch dt := dt.(type) {
	case *arrow.Date32Type:
		return int64(24 * time.Hour)
	case *arrow.Date64Type:
		return int64(time.Millisecond)
	case arrow.TemporalWithUnit:
		return int64(dt.TimeUnit().Multiplier())
	}
	return 1
}
