package textindex

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A list is the rows that hold a term, with its places in each: full blocks, and then a tail.
// docs/formats.md has the bytes. In version 1 it is two arrays instead, and has no places.
type list struct {
	n    int
	top  impacts
	last impacts // of the tail

	blockRows           int
	skips, blocks, tail []byte

	positions []uint32
	counts    []uint16
}

const (
	skipSize  = 8 + impactsSize // the position after a block's last; its offset; its impacts
	planeSize = 16              // one bit of the count of each row of a block
	denseGap  = 32              // a bitmap is up to four times larger at this mean gap, and as much quicker to probe
	bitmapped = 0xff            // in place of the low bits of a block's positions
)

// A draft is a list that grows. Its tail is overwritten, and its other slices only get longer.
type draft struct {
	tail   []byte
	full   *sealed // nil until it has a block
	n, end uint32  // its rows, and the position after the last
	recent impacts // of the tail
}

type sealed struct {
	skips, blocks []byte
	drained       int64 // the bytes of earlier blocks, which a writer has taken
	end           uint32
	top           impacts
}

func (d *draft) size() int {
	if d.full == nil {
		return cap(d.tail)
	}
	return cap(d.tail) + cap(d.full.skips) + cap(d.full.blocks) + 80
}

// list returns the rows so far. The tail is valid until the next add.
func (d *draft) list(blockRows int) list {
	l := list{n: int(d.n), top: d.recent, last: d.recent, blockRows: blockRows, tail: d.tail}
	if d.full != nil {
		l.skips, l.blocks, l.top = d.full.skips, d.full.blocks, d.full.top.with(d.recent)
		if len(l.blocks) < 8 {
			l.blocks = slices.Concat(l.blocks, make([]byte, 8))
		}
	}
	return l
}

// A packer adds rows to drafts, and has the room to make their tails into blocks.
type packer struct {
	blockRows             int
	offsets, counts, gaps []uint32
}

// add gives a draft a later row, of some length, that has its term at some ascending places.
func (p *packer) add(d *draft, position, length uint32, places []uint32) {
	tail, step := d.tail, uint64(position-d.end)<<1
	if len(places) == 1 {
		tail = binary.AppendUvarint(tail, step)
	} else {
		tail = binary.AppendUvarint(binary.AppendUvarint(tail, step|1), uint64(len(places)))
	}
	d.tail, d.n, d.end = appendGaps(tail, places), d.n+1, position+1
	d.recent.add(len(places), length)
	if d.n%uint32(p.blockRows) == 0 {
		p.seal(d)
	}
}

func appendGaps(dst []byte, places []uint32) []byte {
	last := uint32(0)
	for _, place := range places {
		dst, last = binary.AppendUvarint(dst, uint64(place-last)), place
	}
	return dst
}

// seal makes a draft's tail into a block.
func (p *packer) seal(d *draft) {
	if d.full == nil {
		d.full = new(sealed)
	}
	p.offsets, p.counts, p.gaps = p.offsets[:0], p.counts[:0], p.gaps[:0]
	var next, allCounts, allGaps uint32
	for at := 0; at < len(d.tail); next++ {
		var step, count uint32
		step, count, at = tailRow(d.tail, at)
		next, allCounts = next+step, allCounts|(count-1)
		p.offsets, p.counts = append(p.offsets, next), append(p.counts, count-1)
		for range count {
			var gap uint64
			gap, at = uvarint(d.tail, at)
			p.gaps, allGaps = append(p.gaps, uint32(gap)), allGaps|uint32(gap)
		}
	}
	f := d.full
	f.skips = le.AppendUint64(le.AppendUint32(le.AppendUint32(f.skips, d.end), uint32(f.drained)+uint32(len(f.blocks))), uint64(d.recent))
	f.blocks = p.appendBlock(f.blocks, d.end-f.end, uint(bits.Len32(allCounts)), uint(bits.Len32(allGaps)))
	f.end, f.top = d.end, f.top.with(d.recent)
	d.tail, d.recent = d.tail[:0], 0
}

// appendBlock stores positions as a bitmap where they are dense, and otherwise by Elias and Fano's
// code. Either way, and since counts lie in planes, a row is found without decoding the others.
func (p *packer) appendBlock(dst []byte, span uint32, planes, width uint) []byte {
	n, low := uint32(len(p.offsets)), uint(bitmapped)
	if span > denseGap*n {
		low = uint(bits.Len32(span/n) - 1)
	}
	dst = append(dst, byte(low), byte(planes), byte(width))
	for plane := range planes {
		var words [planeSize / 8]uint64
		for i, count := range p.counts {
			words[i/64] |= uint64(count>>plane&1) << (i % 64)
		}
		dst = le.AppendUint64(le.AppendUint64(dst, words[0]), words[1])
	}
	if low != bitmapped {
		dst = appendBits(dst, p.offsets, low)
		for i, offset := range p.offsets {
			p.offsets[i] = offset>>low + uint32(i)
		}
	}
	at, size := len(dst), int(p.offsets[n-1]/8+1)
	dst = slices.Grow(dst, size)[:at+size]
	clear(dst[at:])
	for _, bit := range p.offsets {
		dst[at+int(bit/8)] |= 1 << (bit % 8)
	}
	return appendBits(dst, p.gaps, width)
}

// appendBits appends the low bits of each value, and fills the last byte.
func appendBits(dst []byte, values []uint32, width uint) []byte {
	var held uint64
	var n uint
	for _, v := range values {
		held |= uint64(v) & (1<<width - 1) << n
		if n += width; n >= 32 {
			dst, held, n = le.AppendUint32(dst, uint32(held)), held>>32, n-32
		}
	}
	for range (n + 7) / 8 {
		dst, held = append(dst, byte(held)), held>>8
	}
	return dst
}

// tailRow reads the start of a row of a tail: how many positions it skips, and its count. The gaps
// between its places come next.
func tailRow(tail []byte, at int) (step, count uint32, next int) {
	head, at := uvarint(tail, at)
	if head&1 == 0 {
		return uint32(head >> 1), 1, at
	}
	n, at := uvarint(tail, at)
	return uint32(head >> 1), uint32(min(n, uint64(len(tail)-at))), at
}

// uvarint reads at an offset, and stops at the end of p.
func uvarint(p []byte, at int) (v uint64, next int) {
	for shift := uint(0); at < len(p); shift += 7 {
		b := p[at]
		v, at = v|uint64(b&0x7f)<<(shift&63), at+1
		if b < 0x80 {
			break
		}
	}
	return v, at
}

// load returns the eight bytes at an offset, with zeros past the end of p, which has at least eight.
func load(p []byte, at uint) uint64 {
	within := min(at, uint(len(p))-8)
	return le.Uint64(p[within:within+8]) >> (8 * (at - within))
}
