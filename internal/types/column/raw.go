package column

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// This file is for a caller that makes values instead of copying them. It appends a single
// value whole. Otherwise it adds the content of rows, with Extend or to the children, and
// counts the rows with EndRow or EndRows.

// Type returns that of the rows.
func (b *Builder) Type() arrow.DataType { return b.dt }

// Child returns the Builder of a list's elements, a map's entries or a struct's field i.
func (b *Builder) Child(i int) *Builder { return b.children[i] }

// AppendBool adds a boolean.
func (b *Builder) AppendBool(v bool) {
	b.values = growBits(b.values, b.n+1)
	bitutil.SetBitTo(b.values, b.n, v)
	b.addValid(1)
}

// AppendBytes adds a string or binary value.
func (b *Builder) AppendBytes(v []byte) {
	b.appendValues(v)
	b.EndRow(len(b.values))
}

// AppendFixed adds a value of a fixed width, and returns its bytes for the caller to fill.
func (b *Builder) AppendFixed() (room []byte) {
	b.values, room = extend(b.values, b.width)
	b.addValid(1)
	return room
}

// Extend returns room for more bytes of values, which the caller fills, and its offset.
func (b *Builder) Extend(size int) (room []byte, offset int) {
	b.values, room = extend(b.values, size)
	return room, len(b.values) - size
}

// EndRows ends n rows, none NULL, of a type without offsets.
func (b *Builder) EndRows(n int) { b.addValid(n) }

// EndRow ends a row that is not NULL at an offset among the bytes or the elements.
func (b *Builder) EndRow(offset int) {
	if end := b.growOffsets(1); b.width == 4 {
		binary.LittleEndian.PutUint32(end, uint32(offset))
	} else {
		binary.LittleEndian.PutUint64(end, uint64(offset))
	}
	b.addValid(1)
}

// Data is Finish for rows that are yet to be checked: arrow-go panics if it is asked to
// make an array of some unsound ones. The Builder must not be used again.
func (b *Builder) Data() arrow.ArrayData { return b.data(false) }
