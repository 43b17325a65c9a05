package column

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
)

// This file lets rows travel one at a time, as a sort needs. The encoding is never stored
// beyond the process, and its reader trusts it.

// AppendRow appends one row of any type: a byte that is zero for NULL, then the value.
func AppendRow(dst []byte, d arrow.ArrayData, row int) []byte {
	if !ValidityOf(d).Has(row) {
		return append(dst, 0)
	}
	dst = append(dst, 1)
	l, width := layoutOf(d.DataType())
	start, end := d.Offset()+row, d.Offset()+row+1
	switch l {
	case layoutBits:
		return append(dst, Buffer(d, 1)[start>>3]>>(start&7)&1)
	case layoutFixed:
		return append(dst, Buffer(d, 1)[start*width:end*width]...)
	case layoutFixedList:
		start, end = start*width, end*width
	case layoutBytes, layoutList:
		start, end = span(d, width, row, row+1)
		dst = binary.AppendUvarint(dst, uint64(end-start))
	}
	if l == layoutBytes {
		return append(dst, Buffer(d, 2)[start:end]...)
	}
	for _, child := range d.Children() {
		for i := start; i < end; i++ {
			dst = AppendRow(dst, child, i)
		}
	}
	return dst
}

// AppendRow adds the row that enc starts with, and returns the rest of enc.
func (b *Builder) AppendRow(enc []byte) (rest []byte) {
	if enc[0] == 0 {
		b.AppendNulls(1)
		return enc[1:]
	}
	enc = enc[1:]
	n := 1 // bytes, or rows of each child
	switch b.layout {
	case layoutBits:
		b.AppendBool(enc[0] != 0)
		return enc[1:]
	case layoutFixed:
		return enc[copy(b.AppendFixed(), enc):]
	case layoutFixedList:
		n = b.width
	case layoutBytes, layoutList:
		length, size := binary.Uvarint(enc)
		n, enc = int(length), enc[size:]
	}
	if b.layout == layoutBytes {
		b.AppendBytes(enc[:n])
		return enc[n:]
	}
	for _, child := range b.children {
		for range n {
			enc = child.AppendRow(enc)
		}
	}
	if b.layout == layoutList {
		b.EndRow(b.children[0].n)
	} else {
		b.EndRows(1)
	}
	return enc
}
