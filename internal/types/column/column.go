// Package column copies, encodes and summarises Arrow arrays by their physical
// layout, so that the rest of the engine needs no code for each logical type.
//
// It handles the storage types only: no dictionaries, views, unions or
// extensions. Every array that it makes lives on the Go heap. It knows no table,
// and trusts its arrays, but for those that [Assemble] makes of stored bytes.
package column

import (
	"bytes"
	"math"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// A layout is the way that a type arranges its buffers.
type layout uint8

const (
	layoutNull      layout = iota // no buffers
	layoutBits                    // validity, one bit a value
	layoutFixed                   // validity, width bytes a value
	layoutBytes                   // validity, offsets of width bytes, data
	layoutList                    // validity, offsets of width bytes; one child
	layoutFixedList               // validity; one child with width values a row
	layoutStruct                  // validity; one child for each field
)

func layoutOf(dt arrow.DataType) (l layout, width int) {
	switch dt.ID() {
	case arrow.NULL:
		return layoutNull, 0
	case arrow.BOOL:
		return layoutBits, 0
	case arrow.STRING, arrow.BINARY:
		return layoutBytes, 4
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		return layoutBytes, 8
	case arrow.LIST, arrow.MAP:
		return layoutList, 4
	case arrow.LARGE_LIST:
		return layoutList, 8
	case arrow.FIXED_SIZE_LIST:
		return layoutFixedList, int(dt.(*arrow.FixedSizeListType).Len())
	case arrow.STRUCT:
		return layoutStruct, 0
	default:
		return layoutFixed, dt.(arrow.FixedWidthDataType).BitWidth() / 8
	}
}

func childFields(dt arrow.DataType) []arrow.Field {
	if nested, ok := dt.(arrow.NestedType); ok {
		return nested.Fields()
	}
	return nil
}

func cast[T any](b []byte) []T {
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(zero)))
}

// Buffer returns the bytes of buffer i of an array, or nil if it has no such buffer.
func Buffer(d arrow.ArrayData, i int) []byte {
	if buffers := d.Buffers(); i < len(buffers) && buffers[i] != nil {
		return buffers[i].Bytes()
	}
	return nil
}

// validity returns the bitmap of d, which starts at bit d.Offset(), or nil if
// no value is NULL.
func validity(d arrow.ArrayData) []byte {
	if d.NullN() == 0 || len(d.Buffers()) == 0 {
		return nil
	}
	if b := Buffer(d, 0); len(b) > 0 {
		return b
	}
	return nil
}

// CountNulls counts those of rows [from, to) by the validity bitmap. It does not go by the array's
// own claim, nor by Array.NullN, which writes to an array that readers may share.
func CountNulls(d arrow.ArrayData, from, to int) int {
	valid := Buffer(d, 0)
	if len(valid) == 0 || from == to {
		return 0
	}
	return to - from - bitutil.CountSetBits(valid, d.Offset()+from, to-from)
}

func bit(bitmap []byte, i int) bool { return bitmap[i>>3]>>(i&7)&1 != 0 }

// Values returns the values of a fixed-width array, in place.
func Values[T any](d arrow.ArrayData) []T {
	if d.Len() == 0 {
		return nil
	}
	return cast[T](Buffer(d, 1))[d.Offset() : d.Offset()+d.Len()]
}

// span returns the range of data bytes, or of child rows, that rows [from, to)
// of an array with offsets cover.
func span(d arrow.ArrayData, width, from, to int) (start, end int) {
	from, to = from+d.Offset(), to+d.Offset()
	if width == 4 {
		offsets := cast[int32](Buffer(d, 1))
		return int(offsets[from]), int(offsets[to])
	}
	offsets := cast[int64](Buffer(d, 1))
	return int(offsets[from]), int(offsets[to])
}

// Size returns the bytes that rows [from, to) take, apart from validity.
func Size(d arrow.ArrayData, from, to int) int {
	n := to - from
	if n == 0 {
		return 0
	}
	switch l, width := layoutOf(d.DataType()); l {
	case layoutBits:
		return (n + 7) / 8
	case layoutFixed:
		return n * width
	case layoutBytes:
		start, end := span(d, width, from, to)
		return n*width + end - start
	case layoutList:
		start, end := span(d, width, from, to)
		// An element counts for a byte at least, so that bytes bound the offsets.
		return n*width + max(Size(d.Children()[0], start, end), end-start)
	case layoutFixedList:
		return Size(d.Children()[0], (d.Offset()+from)*width, (d.Offset()+to)*width)
	case layoutStruct:
		size := 0
		for _, child := range d.Children() {
			size += Size(child, d.Offset()+from, d.Offset()+to)
		}
		return size
	default:
		return 0
	}
}

// NullSize returns the bytes that one NULL of a type takes.
func NullSize(dt arrow.DataType) int {
	l, width := layoutOf(dt)
	if l != layoutFixedList && l != layoutStruct {
		return width
	}
	size := 0
	for _, f := range childFields(dt) {
		size += NullSize(f.Type)
	}
	if l == layoutFixedList {
		size *= width
	}
	return size
}

// extend lengthens b by n bytes, which hold zeros unless b was longer before,
// and returns the new part as well.
func extend(b []byte, n int) (whole, added []byte) {
	if cap(b)-len(b) < n {
		// Double, where append would add a quarter and copy more often.
		b = slices.Grow(b, max(n, len(b), 8))
	}
	whole = b[:len(b)+n]
	return whole, whole[len(b):]
}

// Equal reports whether row i of a and row j of b, which have one type, are both
// NULL or hold the same bits. All NaNs are one value, as a conversion may change theirs.
func Equal(a arrow.ArrayData, i int, b arrow.ArrayData, j int) bool {
	l, width := layoutOf(a.DataType())
	atA, atB := a.Offset()+i, b.Offset()+j
	nullA := validity(a) != nil && !bit(validity(a), atA)
	nullB := validity(b) != nil && !bit(validity(b), atB)
	switch {
	case l == layoutNull:
		return true
	case nullA || nullB:
		return nullA == nullB
	case l == layoutBits:
		return bit(Buffer(a, 1), atA) == bit(Buffer(b, 1), atB)
	case l == layoutFixed:
		return bytes.Equal(Buffer(a, 1)[atA*width:][:width], Buffer(b, 1)[atB*width:][:width]) || holdsNaN(a, atA) && holdsNaN(b, atB)
	}
	n := 1 // bytes or child rows, from atA and atB
	switch l {
	case layoutFixedList:
		atA, atB, n = atA*width, atB*width, width
	case layoutBytes, layoutList:
		var endA, endB int
		atA, endA = span(a, width, i, i+1)
		atB, endB = span(b, width, j, j+1)
		if n = endA - atA; n != endB-atB {
			return false
		}
	}
	if l == layoutBytes {
		return bytes.Equal(Buffer(a, 2)[atA:][:n], Buffer(b, 2)[atB:][:n])
	}
	for c, child := range a.Children() {
		for k := range n {
			if !Equal(child, atA+k, b.Children()[c], atB+k) {
				return false
			}
		}
	}
	return true
}

func holdsNaN(d arrow.ArrayData, slot int) bool {
	return arrow.IsFloating(d.DataType().ID()) && math.IsNaN(FloatAt(Buffer(d, 1), d.DataType(), slot))
}

// Data returns the data of each array.
func Data(arrays []arrow.Array) []arrow.ArrayData {
	data := make([]arrow.ArrayData, len(arrays))
	for i, a := range arrays {
		data[i] = a.Data()
	}
	return data
}
