package column

import "github.com/apache/arrow-go/v18/arrow"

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
