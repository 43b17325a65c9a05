package freshettest

import (
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/lsmtest"
)

// encode returns the rows of op with the columns that they name. One time in three
// those are in another order, and of types that Freshet must convert.
func (a *adapter) encode(schema *arrow.Schema, op lsmtest.Op, d dice) (_ arrow.RecordBatch, err error) {
	fields := slices.DeleteFunc(schema.Fields(), func(f arrow.Field) bool {
		return !slices.ContainsFunc(op.Rows, func(r lsmtest.Row) bool { _, named := r[kitName(f.Name)]; return named })
	})
	foreign := d.oneIn(3)
	if foreign {
		d.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	}
	columns := make([]arrow.Array, len(fields))
	for i, f := range fields {
		switch values := valuesOf(f, op); {
		case !foreign:
			columns[i] = a.build(f.Type, values)
		case d.oneIn(3):
			if columns[i], err = a.fromGoValues(f, values, d); err != nil {
				return nil, err
			}
		default:
			columns[i] = a.foreignColumn(f, values, d)
		}
		defer columns[i].Release()
		fields[i].Type = columns[i].DataType()
	}
	padded := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(op.Rows)+2*op.Padding))
	defer padded.Release()
	return padded.NewSlice(int64(op.Padding), int64(op.Padding+len(op.Rows))), nil
}

func (a *adapter) build(dt arrow.DataType, values []any) arrow.Array {
	b := array.NewBuilder(a.inputs, dt)
	defer b.Release()
	for _, v := range values {
		appendValue(b, v)
	}
	return b.NewArray()
}

// fromGoValues returns values as Freshet converts those of a struct, to the field's first type.
func (a *adapter) fromGoValues(f arrow.Field, values []any, d dice) (arrow.Array, error) {
	if types, at := a.typesOf(f); at >= 0 {
		f.Type = types[0]
	}
	f.Nullable, values = true, blurred(d, f.Type, values) // a NULL is left for the write to refuse
	for i, v := range values {
		values[i] = goValue(d, f, v)
	}
	return govalue.Array(f, values...)
}

// foreignColumn returns values in a type that the field takes. It may have other values under its NULLs.
func (a *adapter) foreignColumn(f arrow.Field, values []any, d dice) arrow.Array {
	types, at := a.typesOf(f)
	if f.Nullable && !slices.ContainsFunc(values, func(v any) bool { return v != nil }) && d.oneIn(3) {
		return array.NewNull(len(values))
	}
	filled, valid, nulls := slices.Clone(values), make([]byte, (len(values)+7)/8), 0
	for i, v := range values {
		if v == nil {
			filled[i], nulls = toStored(&f, padding(f)), nulls+1
		} else {
			bitutil.SetBit(valid, i)
		}
	}
	dt := pick(d, append(inputTypes(f.Type, filled), types[:max(at, 0)]...)...)
	if list, ok := dt.(arrow.ListLikeType); ok && list.Elem().ID() != arrow.FLOAT16 {
		values, filled = blurred(d, f.Type, values), blurred(d, f.Type, filled)
	}
	if nulls == 0 || dt.ID() == arrow.DICTIONARY || d.oneIn(3) {
		return a.build(dt, values)
	}
	whole := a.build(dt, filled)
	defer whole.Release()
	buffers := append([]*memory.Buffer{memory.NewBufferBytes(valid)}, whole.Data().Buffers()[1:]...)
	masked := array.NewData(dt, len(values), buffers, whole.Data().Children(), nulls, 0)
	defer masked.Release()
	return array.MakeFromData(masked)
}

// valuesOf returns a column of op as it is stored, with its padding.
func valuesOf(f arrow.Field, op lsmtest.Op) []any {
	var margin []any
	if op.Padding > 0 {
		margin = slices.Repeat([]any{toStored(&f, padding(f))}, op.Padding)
	}
	values, name := append(make([]any, 0, len(op.Rows)+2*op.Padding), margin...), kitName(f.Name)
	for _, row := range op.Rows {
		values = append(values, toStored(&f, row[name]))
	}
	return append(values, margin...)
}

// all reports whether each value is a T that passes a test.
func all[T any](values []any, test func(T) bool) bool {
	return !slices.ContainsFunc(values, func(v any) bool { t, ok := v.(T); return !ok || !test(t) })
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
	bytes := arrow.BinaryTypes
	switch stored.ID() {
	case arrow.INT64:
		add(within(math.MinInt32, math.MaxInt32), numbers.Int32)
		add(within(0, math.MaxUint32), numbers.Uint32)
		fallthrough
	case arrow.INT32:
		add(within(math.MinInt16, math.MaxInt16), numbers.Int16)
		add(within(math.MinInt8, math.MaxInt8), numbers.Int8)
		add(within(0, math.MaxUint8), numbers.Uint8)
	case arrow.FLOAT64:
		add(all(values, func(x float64) bool { return float64(float32(x)) == x || math.IsNaN(x) }), numbers.Float32)
	case arrow.STRING, arrow.LARGE_STRING:
		add(true, bytes.String, bytes.LargeString, bytes.StringView, &arrow.DictionaryType{IndexType: numbers.Int32, ValueType: bytes.String})
		add(len(values) < math.MaxUint8, &arrow.DictionaryType{IndexType: numbers.Uint8, ValueType: bytes.String})
	case arrow.BINARY, arrow.LARGE_BINARY:
		add(true, bytes.Binary, bytes.LargeBinary, bytes.BinaryView)
	case arrow.LIST, arrow.LARGE_LIST:
		add(true, arrow.ListOf(numbers.Int64), arrow.LargeListOf(numbers.Int64), arrow.ListViewOf(numbers.Int64), arrow.LargeListViewOf(numbers.Int64))
		if first, _ := values[0].([]int64); len(first) > 0 {
			add(all(values, func(list []int64) bool { return len(list) == len(first) }), arrow.FixedSizeListOf(int32(len(first)), numbers.Int64))
		}
	case arrow.FIXED_SIZE_LIST:
		vector := stored.(*arrow.FixedSizeListType)
		add(true, arrow.ListOf(numbers.Float32))
		add(vector.Elem().ID() == arrow.FLOAT16, arrow.FixedSizeListOf(vector.Len(), numbers.Float32), arrow.FixedSizeListOf(vector.Len(), numbers.Float64))
	case arrow.STRUCT:
		add(true, reversed(stored))
	case arrow.DATE64:
		add(true, arrow.FixedWidthTypes.Date32)
	case arrow.DURATION:
		add(all(values, func(v time.Duration) bool { return v%time.Second == 0 }), clocks.Duration_s)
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
