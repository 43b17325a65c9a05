package schema

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/temporal"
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

// A rule says which conversions count.
type rule uint8

const (
	inWrite   rule = iota // those that may fail for a row, too
	always                // those that hold for every value
	inFormat1             // those of always that every reader of format 1 can make
)

// widens reports whether every value of one storage type is a value of another.
// It is transitive.
func widens(from, to arrow.DataType) bool { return compatible(from, to, always) }

// Converts reports whether rows of any type may be written to a column. Unlike
// a widening, the conversion can fail for a row.
func Converts(from, to arrow.DataType) bool { return compatible(from, to, inWrite) }

func compatible(from, to arrow.DataType, r rule) bool {
	from = physical(from)
	if from == nil {
		return false
	}
	if from.ID() == arrow.NULL || sameType(from, to) {
		return true
	}
	switch from := from.(type) {
	case *arrow.DictionaryType:
		return from.IndexType != nil && arrow.IsInteger(from.IndexType.ID()) && compatible(from.ValueType, to, r)
	case *arrow.StructType:
		to, ok := to.(*arrow.StructType)
		return ok && compatibleStructs(from, to, r)
	case *arrow.MapType:
		to, ok := to.(*arrow.MapType)
		return ok && (from.KeysSorted || !to.KeysSorted || r == inWrite) &&
			compatibleFields(from.KeyField(), to.KeyField(), r) && compatibleFields(from.ItemField(), to.ItemField(), r)
	case arrow.ListLikeType:
		return isList(to.ID()) && compatibleLists(from, to.(arrow.ListLikeType), r)
	}
	switch f, t := from.ID(), to.ID(); {
	case isNumber(f):
		return isNumber(t) && widensNumber(from, to) && (r != inFormat1 || isPadding(from, to))
	case isString(f) && isString(t) || isBinary(f) && isBinary(t):
		return r == inWrite || offsetWidth(t) == 8
	case isBinary(t) && (isString(f) || f == arrow.FIXED_SIZE_BINARY && bitWidth(from) > 0):
		return r == inWrite || r == always && offsetWidth(f) <= offsetWidth(t)
	}
	return compatibleTimes(from, to, r)
}

// compatibleTimes allows a finer unit in a write, but as a widening only where
// that leaves room for every value.
func compatibleTimes(from, to arrow.DataType, r rule) bool {
	t, fits := to.ID(), tick(from) >= tick(to)
	stamp, _ := to.(*arrow.TimestampType)
	switch from := from.(type) {
	case *arrow.TimestampType:
		// A zone only says how to show an instant, but a time without one is no instant.
		return stamp != nil && (from.TimeZone == "") == (stamp.TimeZone == "") && (from.Unit == stamp.Unit || fits && r == inWrite)
	case *arrow.Date32Type, *arrow.Date64Type:
		if stamp == nil || !fits {
			return t == arrow.DATE64
		}
		// A date is its midnight in UTC, which in another zone may show the day before.
		return r == inWrite && temporal.IsUTC(stamp.TimeZone) || r == always && stamp.TimeZone == "" && stamp.Unit <= arrow.Millisecond
	case *arrow.DurationType:
		return t == arrow.DURATION && fits && r == inWrite
	case *arrow.Time32Type, *arrow.Time64Type:
		return (t == arrow.TIME32 || t == arrow.TIME64) && fits && (r != inFormat1 || bitWidth(from) < bitWidth(to))
	case *arrow.MonthIntervalType, *arrow.DayTimeIntervalType:
		return t == arrow.INTERVAL_MONTH_DAY_NANO && r != inFormat1
	}
	return false
}

// physical returns the storage type of an extension, and any other type as it is.
func physical(dt arrow.DataType) arrow.DataType {
	for dt != nil && dt.ID() == arrow.EXTENSION {
		dt = dt.(arrow.ExtensionType).StorageType()
	}
	return dt
}

func compatibleFields(from, to arrow.Field, r rule) bool {
	return (to.Nullable || !from.Nullable || r == inWrite) && compatible(from.Type, to.Type, r)
}

func compatibleLists(from, to arrow.ListLikeType, r rule) bool {
	fixedFrom, _ := from.(*arrow.FixedSizeListType)
	fixedTo, _ := to.(*arrow.FixedSizeListType)
	if fixedFrom != nil && fixedTo != nil && fixedFrom.Len() != fixedTo.Len() {
		return false
	}
	if r == inWrite {
		return column.IsHalfVector(to) && from.Elem() != nil && arrow.IsFloating(from.Elem().ID()) || compatible(from.Elem(), to.Elem(), r)
	}
	if offsetWidth(from.ID()) > offsetWidth(to.ID()) || r == inFormat1 && fixedFrom != nil && fixedTo == nil {
		return false
	}
	return compatibleFields(from.ElemField(), to.ElemField(), r)
}

// compatibleStructs matches fields by name, as with columns.
func compatibleStructs(from, to *arrow.StructType, r rule) bool {
	matched := 0
	for _, f := range to.Fields() {
		if source, ok := from.FieldByName(f.Name); ok && compatibleFields(source, f, r) {
			matched++
		} else if ok || !f.Nullable {
			return false
		}
	}
	return matched == from.NumFields()
}

func bitWidth(dt arrow.DataType) int { return dt.(arrow.FixedWidthDataType).BitWidth() }

// tick returns the nanoseconds in one unit of a temporal type, and 1 for others.
func tick(dt arrow.DataType) int64 { return max(int64(temporal.Tick(dt)), 1) }

// asStored returns the field that a program wants, with the stored field in place
// of each part that holds the same Go type laid out plainly.
//
// SchemaOf gives a sql.Null type or a driver.Valuer a column of its values. A table
// may instead have been made with the type's own fields. Structs are still written
// to it and read from it, so it serves that program.
func asStored(want, have arrow.Field) arrow.Field {
	if plain, ok := want.Metadata.GetValue(column.ValuerKey); ok && have.Metadata.FindKey(column.ValuerKey) < 0 && isOrWidens(plain, have.Type) {
		return have
	}
	stored, _ := have.Type.(*arrow.StructType)
	if inner, ok := nullWrapped(stored); ok && !widens(want.Type, have.Type) && widens(asStored(want, inner).Type, inner.Type) {
		return have
	}
	wanted, children := childrenOf(want.Type), childrenOf(have.Type)
	if want.Type.ID() != have.Type.ID() || len(wanted) == 0 {
		return want
	}
	for i, child := range wanted {
		if stored == nil {
			wanted[i] = asStored(child, children[i])
		} else if other, ok := stored.FieldByName(child.Name); ok {
			wanted[i] = asStored(child, other)
		}
	}
	if dt := parseType(spell(want.Type), wanted); dt != nil {
		want.Type = dt
	}
	return want
}

// nullWrapped returns the value in a struct of a value and whether it is valid.
func nullWrapped(dt *arrow.StructType) (arrow.Field, bool) {
	if dt == nil || dt.NumFields() != 2 || dt.Field(1).Name != "valid" || dt.Field(1).Type.ID() != arrow.BOOL {
		return arrow.Field{}, false
	}
	return dt.Field(0), true
}

// isOrWidens reports whether dt is of the Arrow type with a name, or wider.
func isOrWidens(name string, dt arrow.DataType) bool {
	for _, plain := range plainTypes {
		if plain.Name() == name {
			return widens(plain, dt)
		}
	}
	return dt.Name() == name
}
