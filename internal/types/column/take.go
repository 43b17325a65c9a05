package column

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// Take copies the given rows of src, in the order given.
func (b *Builder) Take(src arrow.ArrayData, rows []uint32) {
	if len(rows) == 0 {
		return
	}
	switch b.layout {
	case layoutBits:
		b.values = growBits(b.values, b.n+len(rows))
		takeBits(b.values, b.n, Buffer(src, 1), src.Offset(), rows)
		b.takeValidity(validity(src), src.Offset(), rows)
	case layoutFixed, layoutBytes:
		l := Locate(src)
		b.TakeFlat(&l, rows)
	default:
		b.Reserve(len(rows))
		for i := 0; i < len(rows); {
			first := i
			for i++; i < len(rows) && rows[i] == rows[i-1]+1; {
				i++
			}
			b.Append(src, int(rows[first]), int(rows[i-1])+1)
		}
	}
}

// TakeFlat is Take through a Locator that is flat.
func (b *Builder) TakeFlat(src *Locator, rows []uint32) {
	switch {
	case len(rows) == 0:
		return
	case b.layout == layoutFixed:
		var added []byte
		b.values, added = extend(b.values, len(rows)*b.width)
		takeFixed(added, src.rows, b.width, rows)
	case b.width == 4:
		takeBytes[int32](b, src, rows)
	default:
		takeBytes[int64](b, src, rows)
	}
	b.takeValidity(src.valid, src.offset, rows)
}

func (b *Builder) takeValidity(valid []byte, offset int, rows []uint32) {
	if valid == nil {
		b.addValid(len(rows))
		return
	}
	b.growValidity(len(rows))
	b.nulls += len(rows) - takeBits(b.valid, b.n, valid, offset, rows)
	b.n += len(rows)
}

// takeBits copies chosen bits to the clear bits of dst from at onward, and
// returns how many are set.
func takeBits(dst []byte, at int, src []byte, offset int, rows []uint32) (set int) {
	pending := dst[at>>3]
	for _, row := range rows {
		i := offset + int(row)
		v := src[i>>3] >> (i & 7) & 1
		set += int(v)
		pending |= v << (at & 7)
		if at++; at&7 == 0 {
			dst[at>>3-1], pending = pending, 0
		}
	}
	if at&7 != 0 {
		dst[at>>3] = pending
	}
	return set
}

func takeFixed(dst, src []byte, width int, rows []uint32) {
	switch width {
	case 1:
		gather(dst, src, rows)
	case 2:
		gather(cast[uint16](dst), cast[uint16](src), rows)
	case 4:
		gather(cast[uint32](dst), cast[uint32](src), rows)
	case 8:
		gather(cast[uint64](dst), cast[uint64](src), rows)
	case 16:
		gather(cast[[2]uint64](dst), cast[[2]uint64](src), rows)
	default:
		for i, row := range rows {
			copy(dst[i*width:], src[int(row)*width:][:width])
		}
	}
}

func gather[T any](dst, src []T, rows []uint32) {
	dst = dst[:len(rows)]
	for i, row := range rows {
		dst[i] = src[row]
	}
}

func takeBytes[O int32 | int64](b *Builder, src *Locator, rows []uint32) {
	offsets, data := cast[O](src.rows), src.data
	ends, end := cast[O](b.growOffsets(len(rows))), O(len(b.values))
	for i, row := range rows {
		end += offsets[row+1] - offsets[row]
		ends[i] = end
	}
	var dst []byte
	b.values, dst = extend(b.values, int(end)-len(b.values))
	for _, row := range rows {
		dst = dst[copy(dst, data[offsets[row]:offsets[row+1]]):]
	}
}

// A Locator leads straight to the memory of an array's rows. Through the array
// that takes four more pointers, each of which misses the cache when rows are
// few and far between.
type Locator struct {
	rows   []byte // the values or the offsets, if they have width bytes a row
	valid  []byte // starts at bit offset; nil without NULLs
	width  int
	offset int
	data   []byte // of strings and binary
	layout layout
}

// Locate returns the Locator of an array.
func Locate(d arrow.ArrayData) Locator {
	layout, width := layoutOf(d.DataType())
	l := Locator{layout: layout, valid: validity(d), offset: d.Offset()}
	if layout == layoutFixed || layout == layoutBytes || layout == layoutList {
		l.rows, l.width = Buffer(d, 1)[d.Offset()*width:], width
	}
	if layout == layoutBytes {
		l.data = Buffer(d, 2)
	}
	return l
}

// Flat reports whether the Locator reaches all of each row, for [Builder.TakeFlat].
func (l *Locator) Flat() bool { return l.layout == layoutFixed || l.layout == layoutBytes }

// Touch starts to bring the first bytes that a read of a row needs into the
// processor's cache.
func (l *Locator) Touch(row int) {
	kernel.Prefetch(l.rows[row*l.width:][:min(l.width, 1)])
	if l.valid != nil {
		kernel.Prefetch(l.valid[(l.offset+row)/8:][:1])
	}
}

// TouchBody is Touch for the start of what a row's offsets point to. It reads them.
func (l *Locator) TouchBody(row int) {
	if l.layout != layoutBytes || l.width != 4 {
		return
	}
	if offsets := cast[int32](l.rows); offsets[row] < offsets[row+1] {
		kernel.Prefetch(l.data[offsets[row]:][:min(offsets[row+1]-offsets[row], 128)])
	}
}

// Count appends the rows [from, to).
func Count(rows []uint32, from, to int) []uint32 {
	rows = slices.Grow(rows, to-from)
	for row := from; row < to; row++ {
		rows = append(rows, uint32(row))
	}
	return rows
}
