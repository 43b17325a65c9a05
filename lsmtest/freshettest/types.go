package freshettest

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/freshet-db/freshet/lsmtest"
)

const extensionKey, uuidExtension = "ARROW:extension:name", "arrow.uuid"

// fixedTypes has the kit's types that take no parameters.
var fixedTypes = map[lsmtest.Type]arrow.DataType{
	lsmtest.Int64:   arrow.PrimitiveTypes.Int64,
	lsmtest.Int32:   arrow.PrimitiveTypes.Int32,
	lsmtest.String:  arrow.BinaryTypes.String,
	lsmtest.List:    arrow.ListOf(arrow.PrimitiveTypes.Int64),
	lsmtest.Float64: arrow.PrimitiveTypes.Float64,
	lsmtest.Float32: arrow.PrimitiveTypes.Float32,
	lsmtest.Bool:    arrow.FixedWidthTypes.Boolean,
	lsmtest.Date:    arrow.FixedWidthTypes.Date32,
	lsmtest.Binary:  arrow.BinaryTypes.Binary,
}

var timeUnits = map[time.Duration]arrow.TimeUnit{
	time.Second: arrow.Second, time.Millisecond: arrow.Millisecond, time.Nanosecond: arrow.Nanosecond,
	time.Microsecond: arrow.Microsecond, 0: arrow.Microsecond,
}

func fieldOf(c lsmtest.Column) arrow.Field {
	f := arrow.Field{Name: c.Name, Type: fixedTypes[c.Type], Nullable: true}
	switch precision, scale := int32(c.Precision), int32(c.Scale); {
	case c.Type == lsmtest.Vector:
		f.Type = arrow.FixedSizeListOf(int32(c.Dim), arrow.PrimitiveTypes.Float32)
	case c.Type == lsmtest.Decimal && precision > decimal128.MaxPrecision:
		f.Type = &arrow.Decimal256Type{Precision: precision, Scale: scale}
	case c.Type == lsmtest.Decimal:
		f.Type = &arrow.Decimal128Type{Precision: precision, Scale: scale}
	case c.Type == lsmtest.Timestamp:
		f.Type = &arrow.TimestampType{Unit: timeUnits[c.Unit], TimeZone: "UTC"}
	case c.Type == lsmtest.UUID:
		f.Type = &arrow.FixedSizeBinaryType{ByteWidth: 16}
		f.Metadata = arrow.NewMetadata([]string{extensionKey}, []string{uuidExtension})
	}
	return f
}

// standIns has, for types that the kit lacks, the nearest that it has.
var standIns = map[arrow.Type]lsmtest.Type{
	arrow.INT8: lsmtest.Int32, arrow.INT16: lsmtest.Int32, arrow.UINT8: lsmtest.Int32, arrow.UINT16: lsmtest.Int32,
	arrow.UINT32: lsmtest.Int64, arrow.UINT64: lsmtest.Int64,
	arrow.TIME32: lsmtest.Int32, arrow.TIME64: lsmtest.Int64, arrow.DURATION: lsmtest.Int64,
	arrow.FLOAT16: lsmtest.Float32, arrow.DATE64: lsmtest.Date, arrow.LARGE_STRING: lsmtest.String,
	arrow.LARGE_BINARY: lsmtest.Binary, arrow.FIXED_SIZE_BINARY: lsmtest.Binary,
	arrow.LIST: lsmtest.List, arrow.LARGE_LIST: lsmtest.List, arrow.FIXED_SIZE_LIST: lsmtest.List,
}

// columnOf returns the kit's column for a field as it is stored, and whether fieldOf
// gives its type back. The column has no Type if nothing can stand in.
func columnOf(f arrow.Field) (c lsmtest.Column, exact bool) {
	c = lsmtest.Column{Name: f.Name, Type: standIns[f.Type.ID()]}
	switch dt := f.Type.(type) {
	case *arrow.FixedSizeListType:
		if id := dt.Elem().ID(); id == arrow.FLOAT32 || id == arrow.FLOAT16 {
			c.Type, c.Dim = lsmtest.Vector, int(dt.Len())
			return c, id == arrow.FLOAT32
		}
	case *arrow.ListType:
		return c, dt.Elem().ID() == arrow.INT64
	case *arrow.TimestampType:
		c.Type, c.Unit = lsmtest.Timestamp, dt.Unit.Multiplier()
		return c, true
	case *arrow.FixedSizeBinaryType:
		if name, _ := f.Metadata.GetValue(extensionKey); name == uuidExtension {
			c.Type = lsmtest.UUID
			return c, true
		}
	case arrow.DecimalType:
		c.Type, c.Precision = lsmtest.Decimal, int(dt.GetPrecision())
		c.Scale = max(0, min(int(dt.GetScale()), c.Precision))
		return c, arrow.TypeEqual(dt, fieldOf(c).Type)
	}
	for name, dt := range fixedTypes {
		if dt.ID() == f.Type.ID() {
			c.Type = name
			return c, true
		}
	}
	return c, false
}
