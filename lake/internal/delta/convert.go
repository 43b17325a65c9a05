package delta

import (
	"fmt"
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

// Convert returns rows of a column in the type of the data files. It refuses a
// value that would change. The array comes from a column.Builder, so it has no
// offset at any depth.
func (s *Schema) Convert(col int, a arrow.Array) (arrow.Array, error) {
	f := s.Arrow.Field(col)
	d, err := convert(a.Data(), f.Type, nil)
	if err != nil {
		return nil, errs.Invalid("column %q: %w", f.Name, err)
	}
	return array.MakeFromData(d), nil
}

// validity is a bitmap of the rows that are not NULL. Nil means all of them.
type validity []byte

func (v validity) has(row int) bool { return v == nil || bitutil.BitIsSet(v, row) }

// convert also makes NULL whatever lies under a NULL, where any bytes may be.
func convert(d arrow.ArrayData, to arrow.DataType, valid validity) (_ arrow.ArrayData, err error) {
	if own := d.Buffers()[0]; own != nil && own.Len() > 0 {
		both := make(validity, bitutil.BytesForBits(int64(d.Len())))
		copy(both, own.Bytes())
		for i := range min(len(valid), len(both)) {
			both[i] &= valid[i]
		}
		valid = both
	}
	buffers, children := []*memory.Buffer{nil}, []arrow.ArrayData(nil)
	switch to := to.(type) {
	case *arrow.StructType:
		children = make([]arrow.ArrayData, to.NumFields())
		for i := 0; i < len(children) && err == nil; i++ {
			children[i], err = convert(d.Children()[i], to.Field(i).Type, valid)
		}
	case arrow.ListLikeType:
		offsets, elements := packLists(d, valid)
		elements, err = convert(elements, to.Elem(), nil)
		buffers, children = append(buffers, bufferOf(offsets)), []arrow.ArrayData{elements}
	case arrow.BinaryDataType:
		offsets := make([]int32, d.Len()+1)
		for row := range offsets {
			offsets[row] = int32(offsetOf(d, row))
		}
		buffers = append(buffers, bufferOf(offsets), d.Buffers()[len(d.Buffers())-1])
	default:
		var values *memory.Buffer
		values, err = convertFixed(d, to, valid)
		buffers = append(buffers, values)
	}
	if err != nil {
		return nil, err
	}
	nulls := 0
	if valid != nil {
		buffers[0], nulls = memory.NewBufferBytes(valid), d.Len()-bitutil.CountSetBits(valid, 0, d.Len())
	}
	return array.NewData(to, d.Len(), buffers, children, nulls, 0), nil
}

func bufferOf[T arrow.FixedWidthType](values []T) *memory.Buffer {
	return memory.NewBufferBytes(arrow.GetBytes(values))
}

// offsetOf returns where a row of lists or of bytes starts.
func offsetOf(d arrow.ArrayData, row int) int {
	if row == 0 {
		return 0
	}
	switch dt := d.DataType().(type) {
	case *arrow.FixedSizeListType:
		return row * int(dt.Len())
	case *arrow.FixedSizeBinaryType:
		return row * dt.ByteWidth
	case *arrow.LargeListType, *arrow.LargeStringType, *arrow.LargeBinaryType:
		return int(arrow.GetData[int64](d.Buffers()[1].Bytes())[row])
	}
	return int(arrow.GetData[int32](d.Buffers()[1].Bytes())[row])
}

// packLists returns lists without the elements of those that are NULL.
func packLists(d arrow.ArrayData, valid validity) (offsets []int32, elements arrow.ArrayData) {
	offsets, elements = make([]int32, d.Len()+1), d.Children()[0]
	for row := range d.Len() {
		if offsets[row+1] = offsets[row]; valid.has(row) {
			offsets[row+1] += int32(offsetOf(d, row+1) - offsetOf(d, row))
		}
	}
	if int(offsets[d.Len()]) == elements.Len() {
		return offsets, elements
	}
	packed := column.NewBuilder(elements.DataType())
	for row := range d.Len() {
		if valid.has(row) {
			packed.Append(elements, offsetOf(d, row), offsetOf(d, row+1))
		}
	}
	return offsets, packed.Finish().Data()
}

func convertFixed(d arrow.ArrayData, to arrow.DataType, valid validity) (*memory.Buffer, error) {
	switch from := d.DataType().(type) {
	case *arrow.Uint8Type:
		return mapValues(d, valid, func(v uint8) (int16, bool) { return int16(v), true })
	case *arrow.Uint16Type:
		return mapValues(d, valid, func(v uint16) (int32, bool) { return int32(v), true })
	case *arrow.Uint32Type:
		return mapValues(d, valid, func(v uint32) (int64, bool) { return int64(v), true })
	case *arrow.Uint64Type:
		return mapValues(d, valid, func(v uint64) (decimal128.Num, bool) { return decimal128.FromU64(v), true })
	case *arrow.Float16Type:
		return mapValues(d, valid, func(v uint16) (float32, bool) { return column.Half(v), true })
	case *arrow.Time32Type:
		return mapValues(d, valid, func(v int32) (int64, bool) { return int64(v), true })
	case *arrow.Date64Type:
		const day = int64(24 * time.Hour / time.Millisecond)
		return mapValues(d, valid, func(v int64) (int32, bool) { return int32(v / day), int64(int32(v/day))*day == v })
	case *arrow.TimestampType:
		if to.ID() == arrow.TIMESTAMP {
			return convertTimestamps(d, from.Unit, valid)
		}
	case arrow.DecimalType:
		return convertDecimals(d, to.(arrow.DecimalType).GetPrecision(), valid)
	}
	return d.Buffers()[1], nil
}

func convertTimestamps(d arrow.ArrayData, unit arrow.TimeUnit, valid validity) (*memory.Buffer, error) {
	if unit != arrow.Nanosecond {
		scale := int64(unit.Multiplier() / time.Microsecond)
		least, most := math.MinInt64/scale, math.MaxInt64/scale
		return mapValues(d, valid, func(v int64) (int64, bool) { return v * scale, least <= v && v <= most })
	}
	values, err := mapValues(d, valid, func(v int64) (int64, bool) { return v / 1000, v%1000 == 0 })
	if err != nil {
		err = fmt.Errorf("%w, which counts microseconds; RawNanos (--raw-nanos) publishes such columns as integers", err)
	}
	return values, err
}

func convertDecimals(d arrow.ArrayData, digits int32, valid validity) (*memory.Buffer, error) {
	fit := func(v decimal128.Num) (decimal128.Num, bool) { return v, v.FitsInPrecision(digits) }
	switch d.DataType().ID() {
	case arrow.DECIMAL32:
		return mapValues(d, valid, func(v int32) (decimal128.Num, bool) { return fit(decimal128.FromI64(int64(v))) })
	case arrow.DECIMAL64:
		return mapValues(d, valid, func(v int64) (decimal128.Num, bool) { return fit(decimal128.FromI64(v)) })
	case arrow.DECIMAL128:
		return mapValues(d, valid, fit)
	default:
		return mapValues(d, valid, func(v decimal256.Num) (decimal128.Num, bool) {
			return decimal128.New(int64(v.Array()[1]), v.Array()[0]), v.FitsInPrecision(digits)
		})
	}
}

func mapValues[From any, To arrow.FixedWidthType](d arrow.ArrayData, valid validity, exact func(From) (To, bool)) (*memory.Buffer, error) {
	values := make([]To, d.Len())
	for row, v := range column.Values[From](d) {
		ok := true
		if valid.has(row) {
			values[row], ok = exact(v)
		}
		if !ok {
			return nil, fmt.Errorf("the %s value %v has no exact equal in Delta", d.DataType(), show(d, row))
		}
	}
	return bufferOf(values), nil
}

// show gives a value as it is stored: a date would hide its odd milliseconds.
func show(d arrow.ArrayData, row int) any {
	if id := d.DataType().ID(); id == arrow.DATE64 || id == arrow.TIMESTAMP {
		return column.Values[int64](d)[row]
	}
	return array.MakeFromData(d).ValueStr(row)
}
