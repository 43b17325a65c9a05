package partition

import (
	"encoding/binary"

	"github.com/freshet-db/freshet/internal/gate"
	"github.com/freshet-db/freshet/internal/kernel"
)

// A segment is the codes of some rows, grouped by partition. Those of a partition
// are a run of blocks, all full but the last. It is immutable.
type segment struct {
	stride   int
	starts   []uint32 // the rows before each partition, then all of them
	body     []byte   // with kernel.BlockSpare more capacity; nil if pages has it
	pages    *pages
	borrowed bool // body is the caller's
}

func (s *segment) len() int       { return int(s.starts[len(s.starts)-1]) }
func (s *segment) rows(p int) int { return int(s.starts[p+1] - s.starts[p]) }

// run returns the blocks of a partition that has rows, or nil if they have yet to
// be fetched.
func (s *segment) run(p int) []byte {
	if s.pages != nil {
		return s.pages.run(s, p)
	}
	return s.body[int(s.starts[p])*s.stride : int(s.starts[p+1])*s.stride]
}

// A cell is where one row lies in a block.
type cell struct {
	block     []byte
	rows, row int
}

// cell returns that of row i of a run of some rows.
func (s *segment) cell(run []byte, rows, i int) cell {
	first := i &^ (kernel.BlockRows - 1)
	return cell{run[first*s.stride:], min(kernel.BlockRows, rows-first), i - first}
}

// term returns one of the three numbers of a row: its offset, scale or position.
func (c cell) term(i int) []byte { return c.block[4*(i*c.rows+c.row):][:4] }

func (c cell) position() uint32 { return binary.LittleEndian.Uint32(c.term(2)) }

// set copies a row of so many bytes.
func (c cell) set(from cell, stride int) {
	for i := range 3 {
		copy(c.term(i), from.term(i))
	}
	dst, src := c.block[kernel.BlockTerms*c.rows+c.row:], from.block[kernel.BlockTerms*from.rows+from.row:]
	for i := range stride - kernel.BlockTerms {
		dst[i*c.rows] = src[i*from.rows]
	}
}

// newSegment returns one with room for a number of rows in each partition.
func newSegment(stride int, sizes []uint32) *segment {
	s := &segment{stride: stride, starts: make([]uint32, len(sizes)+1)}
	for p, n := range sizes {
		s.starts[p+1] = s.starts[p] + n
	}
	s.body = make([]byte, s.len()*stride, s.len()*stride+kernel.BlockSpare)
	return s
}

// group returns the segment of some records. Those with a negative partition are
// left out.
func (b *Codebook) group(records []byte, partitions []int32) *segment {
	sizes := make([]uint32, b.partitions())
	for _, p := range partitions {
		if p >= 0 {
			sizes[p]++
		}
	}
	s := newSegment(b.stride(), sizes)
	clear(sizes)
	for i, p := range partitions {
		if p >= 0 {
			s.cell(s.run(int(p)), s.rows(int(p)), int(sizes[p])).set(cell{records[i*s.stride:], 1, 0}, s.stride)
			sizes[p]++
		}
	}
	return s
}

// gone is the new position of a row that a merge leaves out.
const gone = ^uint32(0)

// merge returns the rows of some segments, which are at hand, as one. If moved is
// not nil, it has the new position for each old one; those past its end are gone.
func (b *Codebook) merge(segments []*segment, moved []uint32) *segment {
	each := func(p int, fn func(from cell, position uint32)) {
		for _, s := range segments {
			for i := range s.rows(p) {
				from := s.cell(s.run(p), s.rows(p), i)
				if position := from.position(); moved == nil {
					fn(from, position)
				} else if int(position) < len(moved) && moved[position] != gone {
					fn(from, moved[position])
				}
			}
		}
	}
	sizes := make([]uint32, b.partitions())
	for p := range sizes {
		each(p, func(cell, uint32) { sizes[p]++ })
	}
	out := newSegment(b.stride(), sizes)
	for p, rows := range sizes {
		run, i := out.run(p), 0
		each(p, func(from cell, position uint32) {
			to := out.cell(run, int(rows), i)
			to.set(from, out.stride)
			binary.LittleEndian.PutUint32(to.term(2), position)
			i++
		})
		gate.Pace(p*64 + 63)
	}
	return out
}
