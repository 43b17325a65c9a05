package freshettest

import (
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/lsmtest"
)

// encode returns the rows of op with the columns that they name. One time in three
// those are in another order, and of types that Freshet must convert.
func encode(mem memory.Allocator, schema *arrow.Schema, op lsmtest.Op, d dice) arrow.RecordBatch {
	fields := slices.DeleteFunc(schema.Fields(), func(f arrow.Field) bool {
		return !slices.ContainsFunc(op.Rows, func(r lsmtest.Row) bool { _, named := r[f.Name]; return named })
	})
	foreign := d.oneIn(3)
	if foreign {
		d.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	}
	columns := make([]arrow.Array, len(fields))
	for i, f := range fields {
		values := valuesOf(f, op)
		if foreign {
			fields[i].Type = pick(d, inputTypes(f.Type, values)...)
		}
		b := array.NewBuilder(mem, fields[i].Type)
		for _, v := range values {
			appendValue(b, v)
		}
		columns[i] = b.NewArray()
		b.Release()
		defer columns[i].Release()
	}
	padded := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(op.Rows)+2*op.Padding))
	defer padded.Release()
	return padded.NewSlice(int64(op.Padding), int64(op.Padding+len(op.Rows)))
}

// valuesOf returns a column of op as it is stored, with its padding.
func valuesOf(f arrow.Field, op lsmtest.Op) []any {
	var margin []any
	if op.Padding > 0 {
		margin = slices.Repeat([]any{padding(f)}, op.Padding)
	}
	values, s := append(make([]any, 0, len(op.Rows)+2*op.Padding), margin...), stretchOf(f)
	for _, row := range op.Rows {
		v := row[f.Name]
		if short, ok := v.([]float32); ok {
			v = s.apply(short)
		}
		values = append(values, v)
	}
	return append(values, margin...)
}

// all reports whether each value that is not NULL passes a test.
func all[T any](values []any, test func(T) bool) bool {
	return !slices.ContainsFunc(values, func(v any) bool { return v != nil && !test(v.(T)) })
}

// inputTypes returns types in which a write may bring some values to a column.
func inputTypes(stored arrow.DataType, values []any) []arrow.DataType {
	types := []arrow.DataType{stored}
	add := func(fits bool, more ...arrow.DataType) {
		if fits {
			types = append(types, more...)
		}
	}
	within := func(low, high int64) bool { return all(values, func(n int64) bool { return low <= n && n <= high }) }
	numbers, bytes := arrow.PrimitiveTypes, arrow.BinaryTypes
	switch stored.ID() {
	case arrow.INT64:
		add(within(math.MinInt32, math.MaxInt32), numbers.Int32)
		fallthrough
	case arrow.INT32:
		add(within(math.MinInt16, math.MaxInt16), numbers.Int16)
		add(within(0, math.MaxUint8), numbers.Uint8)
	case arrow.FLOAT64:
		add(all(values, func(x float64) bool { return float64(float32(x)) == x || math.IsNaN(x) }), numbers.Float32)
	case arrow.STRING, arrow.LARGE_STRING:
		add(true, bytes.String, bytes.LargeString, bytes.StringView, &arrow.DictionaryType{IndexType: numbers.Int32, ValueType: bytes.String})
	case arrow.BINARY, arrow.LARGE_BINARY:
		add(true, bytes.Binary, bytes.LargeBinary, bytes.BinaryView)
	case arrow.LIST, arrow.LARGE_LIST:
		add(true, arrow.ListOf(numbers.Int64), arrow.LargeListOf(numbers.Int64))
	case arrow.DATE64:
		add(true, arrow.FixedWidthTypes.Date32)
	case arrow.TIMESTAMP:
		inSeconds := &arrow.TimestampType{Unit: arrow.Second, TimeZone: stored.(*arrow.TimestampType).TimeZone}
		add(all(values, func(t time.Time) bool { return t.Nanosecond() == 0 }), inSeconds)
	}
	if dt, ok := stored.(arrow.DecimalType); ok && dt.GetScale() > 0 && dt.GetPrecision() <= decimal128.MaxPrecision && dt.GetPrecision() > 1 {
		coarser, unit := &arrow.Decimal128Type{Precision: dt.GetPrecision() - 1, Scale: dt.GetScale() - 1}, big.NewInt(10)
		add(all(values, func(x *big.Rat) bool { return new(big.Int).Rem(unitsOf(x, dt), unit).Sign() == 0 }), coarser)
	}
	return types
}

// appendValue does without Freshet's own conversions, which reads then put to the test.
func appendValue(b array.Builder, v any) {
	if v == nil {
		b.AppendNull()
		return
	}
	switch b := b.(type) {
	case *array.Int64Builder:
		b.Append(v.(int64))
	case *array.Int32Builder:
		b.Append(int32(v.(int64)))
	case *array.Int16Builder:
		b.Append(int16(v.(int64)))
	case *array.Uint8Builder:
		b.Append(uint8(v.(int64)))
	case interface{ Append(string) }:
		b.Append(v.(string))
	case *array.BinaryDictionaryBuilder:
		_ = b.AppendString(v.(string)) // it fails only beyond 2³¹ values
	case *array.FixedSizeListBuilder:
		b.Append(true)
		b.ValueBuilder().(*array.Float32Builder).AppendValues(v.([]float32), nil)
	case array.ListLikeBuilder:
		b.Append(true)
		b.ValueBuilder().(*array.Int64Builder).AppendValues(v.([]int64), nil)
	case *array.Float64Builder:
		b.Append(v.(float64))
	case *array.Float32Builder:
		b.Append(float32(v.(float64)))
	case *array.BooleanBuilder:
		b.Append(v.(bool))
	case *array.Decimal32Builder:
		b.Append(decimal.Decimal32(unitsOf(v, b.Type()).Int64()))
	case *array.Decimal64Builder:
		b.Append(decimal.Decimal64(unitsOf(v, b.Type()).Int64()))
	case *array.Decimal128Builder:
		b.Append(decimal128.FromBigInt(unitsOf(v, b.Type())))
	case *array.Decimal256Builder:
		b.Append(decimal256.FromBigInt(unitsOf(v, b.Type())))
	case *array.Date32Builder:
		b.Append(arrow.Date32(v.(lsmtest.Day)))
	case *array.Date64Builder:
		b.Append(arrow.Date64(v.(lsmtest.Day).Time().UnixMilli()))
	case *array.TimestampBuilder:
		b.AppendTime(v.(time.Time))
	case *array.FixedSizeBinaryBuilder:
		id := v.([16]byte)
		b.Append(id[:])
	case interface{ Append([]byte) }:
		b.Append(v.([]byte))
	}
}

// discard overwrites the buffers of a batch, as a caller that reuses them would.
func discard(rows arrow.RecordBatch) {
	for _, col := range rows.Columns() {
		overwrite(col.Data())
	}
	rows.Release()
}

func overwrite(data arrow.ArrayData) {
	for _, buf := range data.Buffers() {
		if buf != nil {
			memory.Set(buf.Bytes(), 0x5a)
		}
	}
	for _, child := range data.Children() {
		overwrite(child)
	}
	if data.DataType().ID() == arrow.DICTIONARY {
		overwrite(data.Dictionary())
	}
}
