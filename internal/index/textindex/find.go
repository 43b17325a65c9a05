package textindex

import "math/bits"

// This file finds rows in a list without decoding its blocks.

// find reports whether the list has a position, which is not before the last one sought.
func (c *cursor) find(position uint32) bool {
	c.openAt(position)
	return c.findOpen(position)
}

func (c *cursor) openAt(position uint32) {
	if position >= c.end || c.form == unopened {
		c.reach(position)
		c.open()
	}
}

// rankOf moves to the row at an offset of a dense block.
func (c *cursor) rankOf(offset uint) {
	rank, bit := c.rank, c.bit
	for ; bit+64 <= offset; bit += 64 {
		rank += bits.OnesCount64(load(c.blocks, c.bitsAt+bit/8))
	}
	c.rank, c.bit, c.i = rank, bit, rank+bits.OnesCount64(load(c.blocks, c.bitsAt+bit/8)&(1<<(offset%64)-1))
}

func (c *cursor) findOpen(position uint32) bool {
	switch offset := uint(position - c.base); c.form {
	case dense:
		if load(c.blocks, c.bitsAt+offset/8)>>(offset%8)&1 == 0 {
			return false
		}
		c.rankOf(offset)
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

// warm reads a little of the blocks for some rows, all at once, so that their cache misses overlap.
func (c *cursor) warm(rows []candidate, offsets *[3 * maxBlockRows]uint32) {
	n, block, end := 0, c.block, c.end
	for i := 0; i < len(rows) && n < len(offsets); i++ {
		position := rows[i].position
		if position < end {
			continue
		}
		if block = c.blockAfter(block, position); block >= len(c.skips)/skipSize {
			break
		}
		skips := c.skips[(block-1)*skipSize:]
		base, at := le.Uint32(skips), le.Uint32(skips[skipSize+4:])
		end = le.Uint32(skips[skipSize:])
		offsets[n], offsets[n+1], offsets[n+2] = at, at+64, at+128
		if end-base <= denseGap*maxBlockRows {
			offsets[n+2] = at + 2*planeSize + (position-base)/8
		}
		n += 3
	}
	var sum byte
	for _, at := range offsets[:n] {
		sum += c.blocks[min(int(at), len(c.blocks)-1)]
	}
	c.warmth = sum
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
	before, earlier := uint(c.i), firstRows(c.i)
	for plane := range c.planes {
		at := c.planesAt + plane*planeSize
		before += uint(bits.OnesCount64(load(c.blocks, at)&earlier[0])+bits.OnesCount64(load(c.blocks, at+8)&earlier[1])) << plane
	}
	at := 8*c.gapsAt + before*c.width
	for range min(uint(count), 8*uint(len(c.blocks))) {
		place += uint32(load(c.blocks, at/8) >> (at % 8) & (1<<c.width - 1))
		dst, at = append(dst, place), at+c.width
	}
	return dst
}
