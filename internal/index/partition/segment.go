package partition

import (
	"encoding/binary"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/kernel"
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

// cell returns where row i lies in a run that has so many rows.
func (s *segment) cell(run []byte, rows, i int) cell {
	first := i &^ (kernel.BlockRows - 1)
	return cell{run[first*s.stride:], min(kernel.BlockRows, rows-first), i - first}
}

// term returns one of the three numbers of a row: its offset, scale or position.
func (c cell) term(i int) []byte { return c.block[4*(i*c.rows+c.row):][:4] }

func (c cell) position() uint32 { return binary.LittleEndian.Uint32(c.term(2)) }

// set copies a row of stride bytes. A block keeps each byte of its rows side by side.
func (c cell) set(from cell, stride int) {
	for i := range 3 {
		*(*[4]byte)(c.term(i)) = [4]byte(from.term(i))
	}
	dst, src := c.block[kernel.BlockTerms*c.rows+c.row:], from.block[kernel.BlockTerms*from.rows+from.row:]
	for d, s, end := 0, 0, (stride-kernel.BlockTerms)*c.rows; d < end; d, s = d+c.rows, s+from.rows {
		dst[d] = src[s]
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
	if len(segments) == 1 && moved == nil && segments[0].pages == nil {
		return segments[0]
	}
	sizes := make([]uint32, b.partitions())
	var kept []place
	for p := range sizes {
		for _, s := range segments {
			sizes[p] += uint32(s.rows(p))
			if moved != nil {
				kept = s.places(kept[:0], p, 0, moved)
				sizes[p] -= uint32(s.rows(p) - len(kept))
			}
		}
	}
	out := newSegment(b.stride(), sizes)
	for p, rows := range sizes {
		run, done := out.run(p), 0
		for _, s := range segments {
			if s.rows(p) == 0 {
				continue
			}
			first := 0
			if moved == nil && done == 0 { // full blocks stay as they are
				first = s.rows(p) &^ (kernel.BlockRows - 1)
				done = copy(run, s.run(p)[:first*s.stride]) / s.stride
			}
			kept = s.places(kept[:0], p, first, moved)
			for _, from := range kept {
				to := out.cell(run, int(rows), done)
				to.set(from.cell, out.stride)
				binary.LittleEndian.PutUint32(to.term(2), from.moved)
				done++
			}
		}
		gate.Pace(p*4 + 3)
	}
	return out
}

// A place is where a row lies, and the position that it is to have.
type place struct {
	cell
	moved uint32
}

// places appends those of a partition's rows, from the first on, that a merge keeps.
func (s *segment) places(dst []place, p, first int, moved []uint32) []place {
	run := s.run(p)
	for i := first; i < s.rows(p); i++ {
		c := s.cell(run, s.rows(p), i)
		if position := c.position(); moved == nil {
			dst = append(dst, place{c, position})
		} else if int(position) < len(moved) && moved[position] != gone {
			dst = append(dst, place{c, moved[position]})
		}
	}
	return dst
}
