package filter

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

func bytesKernel(dom *domain, s set) kernel {
	decode := func(p *point) string { return string(p.raw) }
	if points, inside, ok := pointsOf(s, decode); ok {
		return newStringSet(points, inside, dom.width).narrow
	}
	if prefix, ok := prefixOf(s); ok {
		return prefixKernel(prefix, true, dom.width)
	}
	if prefix, ok := prefixOf(s.complement()); ok {
		return prefixKernel(prefix, false, dom.width)
	}
	has := searcher(s, decode, strings.Compare)
	return func(d arrow.ArrayData, from int, sel []uint64) {
		values := stringsOf(d, dom.width)
		keep(from, sel, func(row int) bool { return has(values.at(row)) })
	}
}

// prefixOf reports whether a set is all the strings that start a certain way.
func prefixOf(s set) (string, bool) {
	//mutant:prefix-ignores-open-low
	if len(s) != 1 || s[0].low.point == nil || s[0].high.point == nil || s[0].low.open || !s[0].high.open {
		return "", false
	}
	prefix := s[0].low.raw
	return string(prefix), string(column.Successor(prefix)) == string(s[0].high.raw)
}

func prefixKernel(prefix string, inside bool, width int) kernel {
	return func(d arrow.ArrayData, from int, sel []uint64) {
		values := stringsOf(d, width)
		keep(from, sel, func(row int) bool { return strings.HasPrefix(values.at(row), prefix) == inside })
	}
}

// A stringSet tests equality with any of some strings. A sieve, with a bit for
// the fingerprint of each, turns most other values away without a branch.
type stringSet struct {
	points map[string]struct{}
	inside bool // whether the points pass, or all else
	width  int
	sieve  []uint64
	shift  uint // takes a fingerprint to a bit of the sieve
}

func newStringSet(points map[string]struct{}, inside bool, width int) *stringSet {
	size := max(bits.Len(uint(len(points)))+5, 10)
	s := &stringSet{points, inside, width, make([]uint64, 1<<size/64), uint(64 - size)}
	for p := range points {
		h := fingerprint(p) >> s.shift
		s.sieve[h/64] |= 1 << (h % 64)
	}
	return s
}

// fingerprint mixes the length of a string with its first and last eight bytes.
func fingerprint(s string) uint64 {
	const mix = 0x9E3779B97F4A7C15
	b, h := unsafe.Slice(unsafe.StringData(s), len(s)), uint64(len(s))
	switch n := len(b); {
	case n >= 8:
		h += binary.LittleEndian.Uint64(b)*mix + binary.LittleEndian.Uint64(b[n-8:])
	case n > 0:
		h += uint64(b[0])<<8 | uint64(b[n/2])<<16 | uint64(b[n-1])<<24
	}
	return (h ^ h>>32) * mix
}

func (s *stringSet) narrow(d arrow.ArrayData, from int, sel []uint64) {
	values, sieve, shift := stringsOf(d, s.width), s.sieve, s.shift%64
	for i, w := range sel {
		base, found := from+i*64, uint64(0)
		for left := w; left != 0; left &= left - 1 {
			h := fingerprint(values.at(base+bits.TrailingZeros64(left))) >> shift
			found |= left & -left & -(sieve[h/64] >> (h % 64) & 1)
		}
		for left := found; left != 0; left &= left - 1 {
			if _, ok := s.points[values.at(base+bits.TrailingZeros64(left))]; !ok {
				found &^= left & -left
			}
		}
		sel[i] = w & (found ^ -bit(!s.inside))
	}
}

// extents says where each row lies in an array's data or child.
type extents struct {
	small       []int32
	large       []int64
	first, size int // if all rows have one size
}

// extentsOf takes the size of each row, or -1 for an array with offsets.
func extentsOf(d arrow.ArrayData, size int) extents {
	if size >= 0 {
		return extents{first: d.Offset() * size, size: size}
	}
	if id := d.DataType().ID(); id == arrow.LARGE_STRING || id == arrow.LARGE_BINARY || id == arrow.LARGE_LIST {
		return extents{large: arrow.GetData[int64](column.Buffer(d, 1))[d.Offset():]}
	}
	return extents{small: arrow.GetData[int32](column.Buffer(d, 1))[d.Offset():]}
}

func (x *extents) start(row int) int {
	if x.small != nil {
		return int(x.small[row])
	}
	if x.large != nil {
		return int(x.large[row])
	}
	return x.first + row*x.size
}

// byteStrings views the values of a string or binary array in place.
type byteStrings struct {
	extents
	data string
}

func stringsOf(d arrow.ArrayData, width int) byteStrings {
	data := column.Buffer(d, 1+int(bit(width < 0)))
	return byteStrings{extentsOf(d, width), unsafe.String(unsafe.SliceData(data), len(data))}
}

func (s *byteStrings) at(row int) string { return s.data[s.start(row):s.start(row+1)] }
