package filter

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

func bytesKernel(s set) kernel {
	decode := func(p *point) string { return string(p.raw) }
	if points, inside, ok := pointsOf(s, decode); ok {
		return newStringSet(points, inside).narrow
	}
	if prefix, ok := prefixOf(s); ok {
		return prefixKernel(prefix, true)
	}
	if prefix, ok := prefixOf(s.complement()); ok {
		return prefixKernel(prefix, false)
	}
	has := searcher(s, decode, strings.Compare)
	return func(d arrow.ArrayData, from int, sel []uint64) {
		values := column.StringsOf(d)
		keep(from, sel, func(row int) bool { return has(values.At(row)) })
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

func prefixKernel(prefix string, inside bool) kernel {
	return func(d arrow.ArrayData, from int, sel []uint64) {
		values := column.StringsOf(d)
		keep(from, sel, func(row int) bool { return strings.HasPrefix(values.At(row), prefix) == inside })
	}
}

// A stringSet tests equality with any of some strings. A sieve, with a bit for
// the fingerprint of each, turns most other values away without a branch.
type stringSet struct {
	points map[string]struct{}
	inside bool // whether the points pass, or all else
	sieve  []uint64
	shift  uint // takes a fingerprint to a bit of the sieve
}

func newStringSet(points map[string]struct{}, inside bool) *stringSet {
	size := max(bits.Len(uint(len(points)))+5, 10)
	s := &stringSet{points, inside, make([]uint64, 1<<size/64), uint(64 - size)}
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
	values, sieve, shift := column.StringsOf(d), s.sieve, s.shift%64
	for i, w := range sel {
		base, found := from+i*64, uint64(0)
		for left := w; left != 0; left &= left - 1 {
			h := fingerprint(values.At(base+bits.TrailingZeros64(left))) >> shift
			found |= left & -left & -(sieve[h/64] >> (h % 64) & 1)
		}
		for left := found; left != 0; left &= left - 1 {
			if _, ok := s.points[values.At(base+bits.TrailingZeros64(left))]; !ok {
				found &^= left & -left
			}
		}
		sel[i] = w & (found ^ -bit(!s.inside))
	}
}
