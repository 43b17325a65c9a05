package textindex

import (
	"math"
	"math/bits"

	"github.com/freshet-db/freshet/internal/base/sizes"
)

const (
	maxBlockRows = sizes.MaxPostingBlock
	noEnd        = math.MaxUint32
)

// A form is how a cursor has its block.
type form uint8

const (
	unopened form = iota
	dense
	sparse
	decoded
)

// A cursor moves forward through a list, a block at a time. The tail is the last block.
// Whatever the bytes, it stays within them and comes to an end.
type cursor struct {
	list
	block, full int    // the number of its block, and of those that are full
	base, end   uint32 // the block's rows are within these positions
	form        form
	i           int // the row within the block

	// Offsets in blocks, and widths in bits.
	planesAt, lowsAt, bitsAt, gapsAt uint
	planes, low, width               uint
	bit                              uint // how far find has come among the bits
	rank                             int  // the ones before that if they are dense, and the zeros if sparse

	rows, tallies, starts []uint32 // of a decoded block: positions, counts, and in a tail where places start
	room                  []uint32 // for those three
}

// start puts c, which may have been used, at the first block of a list.
func (c *cursor) start(l list) {
	*c = cursor{list: l, full: len(l.skips) / skipSize, room: c.room}
	if need := 3 * min(l.n, maxBlockRows); len(c.room) < need {
		c.room = make([]uint32, need)
	}
	if l.positions != nil {
		c.full = l.n / maxBlockRows
	}
	c.end = c.endOf(0)
}

// close lets go of the index's memory.
func (c *cursor) close() { c.list, c.rows = list{}, nil }

func (c *cursor) endOf(block int) uint32 {
	switch {
	case block >= c.full:
		return noEnd
	case c.positions != nil:
		return c.positions[(block+1)*maxBlockRows-1] + 1
	}
	return le.Uint32(c.skips[block*skipSize:])
}

// reach moves to the block that would hold a position, which is below noEnd.
func (c *cursor) reach(position uint32) {
	if position < c.end {
		return
	}
	before, step := c.block, 1
	for c.endOf(before+step) <= position {
		before, step = before+step, 2*step
	}
	for step /= 2; step > 0; step /= 2 {
		if c.endOf(before+step) <= position {
			before += step
		}
	}
	c.block, c.base, c.end, c.form = before+1, c.endOf(before), c.endOf(before+1), unopened
}

// impacts returns those of the block.
func (c *cursor) impacts() impacts {
	if c.block >= len(c.skips)/skipSize {
		return c.top
	}
	return impacts(le.Uint64(c.skips[c.block*skipSize+8:]))
}

// pass moves on to the first block that a bar admits, or else to the last.
func (c *cursor) pass(b *bar) {
	block := c.block
	for skips := c.skips[min(block*skipSize, len(c.skips)):]; len(skips) >= skipSize && !b.admits(impacts(le.Uint64(skips[8:]))); {
		block, skips = block+1, skips[skipSize:]
	}
	if block > c.block {
		c.block, c.base, c.end, c.form = block, c.endOf(block-1), c.endOf(block), unopened
	}
}

// upTo returns the impacts of the rows from its block up to a position, or of more rows if those are many.
func (c *cursor) upTo(position uint32) (m impacts) {
	const most = 8
	for i, skips := 0, c.skips[min(c.block*skipSize, len(c.skips)):]; i < most && len(skips) >= skipSize; i, skips = i+1, skips[skipSize:] {
		if m = m.with(impacts(le.Uint64(skips[8:]))); le.Uint32(skips) >= position {
			return m
		}
	}
	return c.top
}

// sift notes which of the first candidates, those within its block, the list has. It returns the
// number of the former, and of the latter.
func (c *cursor) sift(rows []candidate, picked *[maxBlockRows]uint8) (seen, n int) {
	rows = rows[:min(len(rows), maxBlockRows)]
	data, base, end, at := c.blocks, c.base, c.end, c.bitsAt
	for i := range rows {
		position := rows[i].position
		if position >= end {
			return i, n
		}
		picked[uint(n)%maxBlockRows] = uint8(i)
		n += int(data[min(at+uint(position-base)/8, uint(len(data))-1)] >> ((position - base) % 8) & 1)
	}
	return len(rows), n
}

// open finds the parts of a full block, and decodes any other.
func (c *cursor) open() {
	c.i, c.bit, c.rank = 0, 0, 0
	switch {
	case c.positions != nil:
		c.openArrays()
		return
	case c.block >= c.full:
		c.openTail()
		return
	}
	at := uint(le.Uint32(c.skips[c.block*skipSize+4:]))
	header, last, n := uint(load(c.blocks, at)), uint(c.end-1-c.base), uint(c.blockRows)
	c.planesAt, c.planes, c.width = at+3, min(header>>8&0xff, 32), min(header>>16&0xff, 32)
	c.lowsAt = c.planesAt + c.planes*planeSize
	c.form, c.low, c.bitsAt = dense, 0, c.lowsAt
	if header&0xff != bitmapped {
		c.form, c.low = sparse, header&31
		c.bitsAt, last = c.lowsAt+(n*c.low+7)/8, last>>c.low+n-1
	}
	c.gapsAt = min(c.bitsAt+last/8+1, uint(len(c.blocks)))
}

func (c *cursor) openArrays() {
	from := c.block * maxBlockRows
	c.rows, c.form = c.positions[from:min(from+maxBlockRows, c.n)], decoded
}

func (c *cursor) openTail() {
	size := len(c.room) / 3
	rows, tallies, starts, tail := c.room[:size], c.room[size:2*size], c.room[2*size:], c.tail
	n := 0
	for at, next := 0, c.base; at < len(tail) && n < size; n++ {
		var step, count uint32
		step, count, at = tailRow(tail, at)
		rows[n], tallies[n], starts[n] = next+step, count, uint32(at)
		for next += step + 1; count > 0 && at < len(tail); at++ {
			count -= uint32(^tail[at] >> 7)
		}
	}
	c.rows, c.tallies, c.starts, c.form = rows[:n], tallies[:n], starts[:n], decoded
}

// decode fills rows.
func (c *cursor) decode() {
	if c.form == unopened {
		c.open()
	}
	if c.form == decoded {
		return
	}
	rows, data, n := c.room[:c.blockRows], c.blocks, 0
	for at, first := c.bitsAt, uint32(0); at < c.gapsAt && n < len(rows); at, first = at+8, first+64 {
		for w := load(data, at); w != 0 && n < len(rows); w &= w - 1 {
			rows[n] = first + uint32(bits.TrailingZeros64(w))
			n++
		}
	}
	base, low, at := c.base, c.low&31, 8*c.lowsAt
	if c.form == dense {
		for i := range rows {
			rows[i] += base
		}
	} else {
		for i, lows := 0, uint32(1)<<low-1; i < len(rows); {
			w := load(data, at/8) >> (at % 8)
			for stop := at + 56; at+low <= stop && i < len(rows); i, at, w = i+1, at+low, w>>low {
				rows[i] = base + (rows[i]-uint32(i))<<low + uint32(w)&lows
			}
		}
	}
	c.rows, c.form, c.i = rows[:n], decoded, 0
}

// allCounts returns the count of each of rows.
func (c *cursor) allCounts() []uint32 {
	if c.positions == nil && c.block >= c.full {
		return c.tallies
	}
	tallies := c.room[len(c.room)/3:][:len(c.rows)]
	if c.positions != nil {
		for i, count := range c.counts[c.block*maxBlockRows:][:len(tallies)] {
			tallies[i] = uint32(count)
		}
		return tallies
	}
	for i := range tallies {
		tallies[i] = 1
	}
	for half := range 2 * c.planes {
		for w := load(c.blocks, c.planesAt+8*half); w != 0; w &= w - 1 {
			if i := int(half%2*64) + bits.TrailingZeros64(w); i < len(tallies) {
				tallies[i] += 1 << (half / 2)
			}
		}
	}
	return tallies
}

// find reports whether the list has a position, which is not before the last one sought.
func (c *cursor) find(position uint32) bool {
	if position >= c.end {
		c.reach(position)
	}
	if c.form == unopened {
		c.open()
	}
	switch offset := uint(position - c.base); c.form {
	case dense:
		w := load(c.blocks, c.bitsAt+offset/64*8)
		if w>>(offset%64)&1 == 0 {
			return false
		}
		for ; c.bit+64 <= offset; c.bit += 64 {
			c.rank += bits.OnesCount64(load(c.blocks, c.bitsAt+c.bit/8))
		}
		c.i = c.rank + bits.OnesCount64(w&(1<<(offset%64)-1))
		return true
	case sparse:
		return c.findSparse(offset)
	}
	i, rows := c.i, c.rows
	for i+8 < len(rows) && rows[i+8] <= position {
		i += 8
	}
	for i < len(rows) && rows[i] < position {
		i++
	}
	c.i = i
	return i < len(rows) && rows[i] == position
}

// findSparse passes as many zeros as the high bits of an offset count. The ones that come next are
// the rows with those high bits. It mostly has one branch that is hard to predict.
func (c *cursor) findSparse(offset uint) bool {
	const stride = 56
	data, low := c.blocks, c.low&31
	high, bit, passed := offset>>low, c.bit, uint(c.rank)
	if high > 0 {
		w := ^load(data, c.bitsAt+bit/8) & (1<<stride - 1)
		for n := uint(bits.OnesCount64(w)); passed+n < high; n = uint(bits.OnesCount64(w)) {
			passed, bit = passed+n, bit+stride
			w = ^load(data, c.bitsAt+bit/8) & (1<<stride - 1)
		}
		c.bit, c.rank = bit, int(passed)
		bit += nthBit(w, int(high-passed)) + 1
	}
	i, lows, rows := bit-high, uint64(1)<<low-1, uint(bits.TrailingZeros64(^(load(data, c.bitsAt+bit/8) >> (bit % 8))))
	wanted := uint64(offset) & lows
	if rows <= 3 && 3*low <= stride {
		w := load(data, c.lowsAt+i*low/8) >> (i * low % 8)
		equal := oneIf(w&lows == wanted) | oneIf(w>>low&lows == wanted)<<1 | oneIf(w>>low>>low&lows == wanted)<<2
		equal &= 1<<rows - 1
		c.i = int(i) + bits.TrailingZeros8(uint8(equal))
		return equal != 0
	}
	for ; i < uint(c.blockRows) && load(data, c.bitsAt+bit/8)>>(bit%8)&1 != 0; i, bit = i+1, bit+1 {
		if load(data, c.lowsAt+i*low/8)>>(i*low%8)&lows == wanted {
			c.i = int(i)
			return true
		}
	}
	return false
}

// nthBit returns where the nth set bit of w is, counting from one.
func nthBit(w uint64, n int) uint {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	sums := w - w>>1&0x5555555555555555
	sums = sums&0x3333333333333333 + sums>>2&0x3333333333333333
	sums = (sums + sums>>4) & 0x0f0f0f0f0f0f0f0f * ones // in each byte, the bits up to its end
	at := uint(bits.TrailingZeros64((sums|highs-uint64(n)*ones)&highs)) & 56
	return at + uint(nthInByte[byte(w>>at)][(n-1-int(byte(sums<<8>>at)))&7])
}

var nthInByte = func() (table [256][8]uint8) {
	for b := range table {
		for n, w := 0, uint8(b); w != 0; n, w = n+1, w&(w-1) {
			table[b][n] = uint8(bits.TrailingZeros8(w))
		}
	}
	return table
}()

// count returns how often the row that was found has the term.
func (c *cursor) count() uint32 {
	switch {
	case c.positions != nil:
		return uint32(c.counts[c.block*maxBlockRows+c.i])
	case c.block >= c.full:
		return c.tallies[c.i]
	}
	count, i := uint32(1), uint(c.i)
	for plane := range c.planes {
		count += uint32(load(c.blocks, c.planesAt+plane*planeSize+i/64*8)>>(i%64)&1) << plane
	}
	return count
}

// places appends where that row has it.
func (c *cursor) places(dst []uint32) []uint32 {
	count, place := c.count(), uint32(0)
	if c.block >= c.full {
		for at := int(c.starts[c.i]); count > 0; count-- {
			var gap uint64
			gap, at = uvarint(c.tail, at)
			place += uint32(gap)
			dst = append(dst, place)
		}
		return dst
	}
	i := uint(c.i)
	before, first, second := i, uint64(1)<<i-1, uint64(1)<<(max(i, 64)-64)-1
	for plane := range c.planes {
		at := c.planesAt + plane*planeSize
		before += uint(bits.OnesCount64(load(c.blocks, at)&first)+bits.OnesCount64(load(c.blocks, at+8)&second)) << plane
	}
	at := 8*c.gapsAt + before*c.width
	for range min(uint(count), 8*uint(len(c.blocks))) {
		place += uint32(load(c.blocks, at/8) >> (at % 8) & (1<<c.width - 1))
		dst, at = append(dst, place), at+c.width
	}
	return dst
}

// walk decodes each block of a list in turn.
func (c *cursor) walk(l list, visit func()) {
	for c.start(l); ; c.reach(c.end) {
		c.decode()
		if visit(); c.end == noEnd {
			return
		}
	}
}
