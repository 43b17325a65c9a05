package textindex

import (
	"math"
	"math/bits"
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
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

	warmth byte // keeps warm's reads from being optimised away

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
	c.block = c.blockAfter(c.block, position)
	c.base, c.end, c.form = c.endOf(c.block-1), c.endOf(c.block), unopened
}

// blockAfter returns the block for a position that is past some block.
func (c *cursor) blockAfter(block int, position uint32) int {
	if skips := c.skips[min(block*skipSize, len(c.skips)):]; len(skips) >= 9*skipSize {
		// It is mostly near, and counting takes no branch.
		passed := 0
		for i := 1; i <= 8; i++ {
			passed += oneIf(le.Uint32(skips[i*skipSize:]) <= position)
		}
		if passed < 8 && le.Uint32(skips[(passed+1)*skipSize:]) > position {
			return block + passed + 1
		}
	}
	step := 1
	for c.endOf(block+step) <= position {
		block, step = block+step, 2*step
	}
	for step /= 2; step > 0; step /= 2 {
		block += step * oneIf(c.endOf(block+step) <= position)
	}
	return block + 1
}

// impacts returns those of the block.
func (c *cursor) impacts() impacts {
	if c.block >= len(c.skips)/skipSize {
		return c.last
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
	if len(rows) == kernel.PostingRows && kernel.UnpackRows((*[kernel.PostingRows]uint32)(rows), data, c.lowsAt, c.bitsAt, c.gapsAt, c.low, c.base) {
		c.rows, c.form, c.i = rows, decoded, 0
		return
	}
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
	if len(tallies) == kernel.PostingRows && c.lowsAt <= uint(len(c.blocks)) && kernel.SumPlanes((*[kernel.PostingRows]uint32)(tallies), c.blocks[c.planesAt:c.lowsAt]) {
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

// A rowSet has a bit for each row of a block.
type rowSet [maxBlockRows / 64]uint64

func firstRows(n int) rowSet { return rowSet{1<<uint(n) - 1, 1<<uint(max(n, 64)-64) - 1} }

// within returns the decoded rows in [from, to).
func (c *cursor) within(from, to uint32) rowSet {
	first, end := 0, len(c.rows)
	if from > c.base {
		first, _ = slices.BinarySearch(c.rows, from)
	}
	if to < c.end {
		end, _ = slices.BinarySearch(c.rows, to)
	}
	before, all := firstRows(first), firstRows(end)
	return rowSet{all[0] &^ before[0], all[1] &^ before[1]}
}

// repeated returns the rows that may have the term more than once.
func (c *cursor) repeated() (set rowSet) {
	if c.positions != nil || c.block >= c.full {
		return firstRows(maxBlockRows)
	}
	for half := range 2 * c.planes {
		set[half%2] |= load(c.blocks, c.planesAt+8*half)
	}
	return set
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
