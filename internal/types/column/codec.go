package column

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// Parts yields the nodes and buffers of an array in the order of Arrow IPC.
// Past their end it yields zeros, which Assemble then finds too short.
type Parts interface {
	Node() (rows, nulls int)
	Buffer() []byte
}

// Shape returns how many nodes and buffers an array of a type has in Arrow IPC.
func Shape(dt arrow.DataType) (nodes, buffers int) {
	l, _ := layoutOf(dt)
	nodes = 1
	buffers = [...]int{layoutBits: 2, layoutFixed: 2, layoutBytes: 3, layoutList: 2, layoutFixedList: 1, layoutStruct: 1}[l]
	for _, f := range childFields(dt) {
		n, b := Shape(f.Type)
		nodes, buffers = nodes+n, buffers+b
	}
	return nodes, buffers
}

// Assemble makes an array over the given buffers, in place. It checks every
// length and offset, so that no use of the array can go out of bounds.
func Assemble(dt arrow.DataType, parts Parts) (arrow.ArrayData, error) {
	n, nulls := parts.Node()
	if n < 0 || n > math.MaxInt32 || nulls < 0 || nulls > n {
		return nil, fmt.Errorf("%d rows of %s with %d NULLs", n, dt, nulls)
	}
	l, width := layoutOf(dt)
	if l == layoutNull {
		return newData(dt, n, n, nil, nil, nil, nil), nil
	}
	valid := parts.Buffer()
	if nulls > 0 && (len(valid)*8 < n || bitutil.CountSetBits(valid, 0, n) != n-nulls) {
		return nil, fmt.Errorf("the validity of %s does not match its NULL count", dt)
	}
	var offsets, values []byte
	need := n // bytes of values, or rows of each child
	switch l {
	case layoutBits:
		need = (n + 7) / 8
	case layoutFixed, layoutFixedList:
		need = n * width
	case layoutBytes, layoutList:
		offsets = parts.Buffer()
		if need = LastOffset(offsets, width, n); need < 0 {
			return nil, fmt.Errorf("the offsets of %s are short or out of order", dt)
		}
	}
	if l == layoutBits || l == layoutFixed || l == layoutBytes {
		if values = parts.Buffer(); len(values) < need {
			return nil, fmt.Errorf("%d rows of %s need %d bytes and have %d", n, dt, need, len(values))
		}
	}
	var children []arrow.ArrayData
	for _, f := range childFields(dt) {
		child, err := Assemble(f.Type, parts)
		if err != nil {
			return nil, err
		}
		if child.Len() < need {
			return nil, fmt.Errorf("%d rows of %s need %d child rows and have %d", n, dt, need, child.Len())
		}
		children = append(children, child)
	}
	if dt.ID() == arrow.MAP && children[0].NullN()+children[0].Children()[0].NullN() > 0 {
		return nil, errors.New("a map has a NULL key")
	}
	return newData(dt, n, nulls, valid, offsets, values, children), nil
}

// LastOffset returns the end of n rows, or -1 if their offsets are not sound.
func LastOffset(offsets []byte, width, n int) int {
	switch {
	case n == 0:
		return 0
	case len(offsets) < (n+1)*width:
		return -1
	case width == 4:
		return lastIfSorted(cast[int32](offsets)[:n+1])
	default:
		return lastIfSorted(cast[int64](offsets)[:n+1])
	}
}

func lastIfSorted[O int32 | int64](offsets []O) int {
	if offsets[0] < 0 || !slices.IsSorted(offsets) {
		return -1
	}
	return int(offsets[len(offsets)-1])
}

// Encode appends rows [from, to) of d to dst as the nodes and buffers of Arrow
// IPC, with varints in place of the flatbuffer and without padding.
func Encode(dst []byte, d arrow.ArrayData, from, to int) []byte {
	n, at := to-from, d.Offset()+from
	l, width := layoutOf(d.DataType())
	dst = binary.AppendUvarint(dst, uint64(n))
	if l == layoutNull {
		return append(dst, 0)
	}
	valid, nulls := validity(d), 0
	if valid != nil {
		nulls = n - bitutil.CountSetBits(valid, at, n)
	}
	dst = binary.AppendUvarint(dst, uint64(nulls))
	if nulls > 0 {
		dst = encodeBits(dst, valid, at, n)
	} else {
		dst = append(dst, 0)
	}
	start, end := at, at+n // of the values, or of the children
	switch {
	case n == 0:
		start, end = 0, 0
		if l == layoutBytes || l == layoutList {
			dst = append(dst, 0)
		}
	case l == layoutFixed || l == layoutFixedList:
		start, end = start*width, end*width
	case l == layoutBytes || l == layoutList:
		start, end = span(d, width, from, to)
		var offsets []byte
		dst, offsets = encodeRoom(dst, (n+1)*width)
		rebase(offsets, Buffer(d, 1)[at*width:], width, -start)
	}
	switch l {
	case layoutBits:
		dst = encodeBits(dst, Buffer(d, 1), at, n)
	case layoutFixed, layoutBytes:
		dst = binary.AppendUvarint(dst, uint64(end-start))
		dst = append(dst, Buffer(d, len(d.Buffers())-1)[start:end]...)
	}
	for _, child := range d.Children() {
		dst = Encode(dst, child, start, end)
	}
	return dst
}

func encodeRoom(dst []byte, size int) (whole, added []byte) {
	return extend(binary.AppendUvarint(dst, uint64(size)), size)
}

func encodeBits(dst, bitmap []byte, at, n int) []byte {
	dst, added := encodeRoom(dst, (n+7)/8)
	clear(added)
	bitutil.CopyBitmap(bitmap, at, n, added, 0)
	return dst
}
