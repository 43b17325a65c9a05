// Package mask implements the live mask: a dense set of row positions that
// snapshots share page by page.
package mask

import (
	"math/bits"
	"slices"
)

const (
	pageBits  = 1 << 14
	pageWords = pageBits / 64
)

type page [pageWords]uint64

// A Mask says which of the positions [0, Len) are live. It is immutable.
type Mask struct {
	// dead has a bit for each position that is not live, so that a mask grows
	// without writing. A nil page has no such bit.
	dead  []*page
	n     int
	nDead int
}

// Full returns a mask of n live positions.
func Full(n int) *Mask {
	return &Mask{dead: make([]*page, pages(n)), n: n}
}

func pages(n int) int { return (n + pageBits - 1) / pageBits }

// FromDead returns a mask of n positions in which those set in dead are not
// live. Bits from n upward must be clear.
func FromDead(n int, dead []uint64) *Mask {
	m := Full(n)
	for i, w := range dead {
		if w == 0 {
			continue
		}
		if m.dead[i/pageWords] == nil {
			m.dead[i/pageWords] = new(page)
		}
		m.dead[i/pageWords][i%pageWords] = w
		m.nDead += bits.OnesCount64(w)
	}
	return m
}

// Len returns the number of positions, live or not.
func (m *Mask) Len() int { return m.n }

// Count returns the number of live positions.
func (m *Mask) Count() int { return m.n - m.nDead }

// Has reports whether pos is live. Positions from Len upward are not.
func (m *Mask) Has(pos uint32) bool {
	if int(pos) >= m.n {
		return false
	}
	p := m.dead[pos/pageBits]
	return p == nil || p[pos%pageBits/64]>>(pos%64)&1 == 0
}

// Words returns the n bits that start at position from, lowest bit first, in
// dst's storage if that is large enough. Spare bits of the last word are clear.
func (m *Mask) Words(dst []uint64, from, n int) []uint64 {
	dst = slices.Grow(dst[:0], (n+63)/64)[:(n+63)/64]
	first, shift := from/64, uint(from%64)
	low := m.word(first)
	for i := range dst {
		high := m.word(first + i + 1)
		dst[i] = low>>shift | high<<(64-shift)
		low = high
	}
	if n%64 != 0 {
		dst[len(dst)-1] &= 1<<(n%64) - 1
	}
	return dst
}

func (m *Mask) word(i int) uint64 {
	left := m.n - i*64
	if left <= 0 {
		return 0
	}
	w := ^uint64(0)
	if p := m.dead[i/pageWords]; p != nil {
		w = ^p[i%pageWords]
	}
	if left < 64 {
		w &= 1<<left - 1
	}
	return w
}

// Derive returns a mask of n >= Len positions in which the added ones are live
// and those in kill are not. It copies only the pages that it changes.
func (m *Mask) Derive(n int, kill []uint32) *Mask {
	if n == m.n && len(kill) == 0 {
		return m
	}
	out := Full(n)
	out.nDead = m.nDead
	copy(out.dead, m.dead)
	for _, pos := range kill {
		i := int(pos / pageBits)
		switch p := out.dead[i]; {
		case p == nil:
			out.dead[i] = new(page)
		case i < len(m.dead) && p == m.dead[i]:
			clone := *p
			out.dead[i] = &clone
		}
		w := &out.dead[i][pos%pageBits/64]
		out.nDead += int(^*w >> (pos % 64) & 1)
		*w |= 1 << (pos % 64)
	}
	return out
}
