package schema

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/freshet-db/freshet/internal/types/column"
)

// This file reads arrays of any layout. A row is counted from the array's
// offset, and a slot from the start of its buffers.

// nextRun returns the end of the run of rows that starts at from and are all
// NULL, or all not.
func nextRun(d arrow.ArrayData, from, to int) (end int, null bool) {
	valid := column.Buffer(d, 0)
	if len(valid) == 0 || d.NullN() == 0 {
		return to, false
	}
	null = bitutil.BitIsNotSet(valid, d.Offset()+from)
	for end = from + 1; end < to && bitutil.BitIsNotSet(valid, d.Offset()+end) == null; {
		end++
	}
	return end, null
}

// offsetWidth returns the bytes in an offset of a type, or 0 if it has none.
func offsetWidth(id arrow.Type) int {
	switch id {
	case arrow.STRING, arrow.BINARY, arrow.LIST, arrow.MAP, arrow.LIST_VIEW:
		return 4
	case arrow.LARGE_STRING, arrow.LARGE_BINARY, arrow.LARGE_LIST, arrow.LARGE_LIST_VIEW:
		return 8
	}
	return 0
}

// span returns the data bytes, or the rows of the child, that rows [from, to)
// cover. For a list view it must be given one row.
func span(d arrow.ArrayData, dt arrow.DataType, from, to int) (start, end int) {
	from, to = from+d.Offset(), to+d.Offset()
	if fixed, ok := dt.(*arrow.FixedSizeListType); ok {
		return from * int(fixed.Len()), to * int(fixed.Len())
	}
	width := offsetWidth(dt.ID())
	start = int(column.SignedAt(column.Buffer(d, 1), width, from))
	if isListView(dt.ID()) {
		return start, start + int(column.SignedAt(column.Buffer(d, 2), width, from))
	}
	return start, int(column.SignedAt(column.Buffer(d, 1), width, to))
}

func isListView(id arrow.Type) bool { return id == arrow.LIST_VIEW || id == arrow.LARGE_LIST_VIEW }

func isBytesView(id arrow.Type) bool { return id == arrow.STRING_VIEW || id == arrow.BINARY_VIEW }

// viewAt returns one value of a string or binary view, if it lies within the
// array's buffers.
func viewAt(d arrow.ArrayData, row int) ([]byte, bool) {
	header := column.Buffer(d, 1)[(d.Offset()+row)*arrow.ViewHeaderSizeBytes:]
	size := int(binary.LittleEndian.Uint32(header))
	if arrow.IsViewInline(size) {
		return header[4:][:size], true
	}
	data := column.Buffer(d, 2+int(binary.LittleEndian.Uint32(header[8:])))
	start := int(binary.LittleEndian.Uint32(header[12:]))
	if start+size > len(data) {
		return nil, false
	}
	return data[start : start+size], true
}

// childType returns the declared type of child i of a list, map or struct.
func childType(dt arrow.DataType, i int) arrow.DataType {
	if s, ok := dt.(*arrow.StructType); ok {
		return s.Field(i).Type
	}
	return dt.(arrow.ListLikeType).Elem()
}

// sourceOf returns the field of one struct that feeds field i of another, or
// -1. The entries of a map go by position, and other structs by name.
func sourceOf(from, to *arrow.StructType, i int, entries bool) int {
	name := to.Field(i).Name
	if entries || i < from.NumFields() && from.Field(i).Name == name {
		return i
	}
	if j, ok := from.FieldIdx(name); ok {
		return j
	}
	return -1
}
