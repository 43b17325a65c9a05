// Package mask implements the live mask: a dense set of row positions that
// snapshots share page by page.
package mask

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
	"sync"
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

// allDead is a page with no live position. Nothing changes a page that a mask has.
var allDead = (*page)(slices.Repeat([]uint64{^uint64(0)}, pageWords))

// Empty returns a mask of n positions, none of them live.
func Empty(n int) *Mask {
	m := &Mask{dead: slices.Repeat([]*page{allDead}, n/pageBits), n: n, nDead: n}
	if rest := n % pageBits; rest > 0 {
		last := new(page)
		copy(last[:rest/64], allDead[:])
		last[rest/64] = 1<<(rest%64) - 1
		m.dead = append(m.dead, last)
	}
	return m
}

func pages(n int) int { return (n + pageBits - 1) / pageBits }

// FromDead returns a mask of n positions in which those set in dead are not
// live. Bits from n upward must be clear.
func FromDead(n int, dead []uint64) *Mask {
	m := Full(n)
	for i := 0; i*pageWords < len(dead); i++ {
		part, count := dead[i*pageWords:min(len(dead), (i+1)*pageWords)], 0
		for _, w := range part {
			count += bits.OnesCount64(w)
		}
		if count > 0 {
			m.dead[i] = new(page)
			copy(m.dead[i][:], part)
			m.nDead += count
		}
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

// CountOf returns how many of some positions are live. Unlike Has, it does not branch on each answer.
func (m *Mask) CountOf(positions []uint32) (live int) {
	for _, pos := range positions {
		if int(pos) >= m.n {
			continue
		}
		live++
		if p := m.dead[pos/pageBits]; p != nil {
			live -= int(p[pos%pageBits/64] >> (pos % 64) & 1)
		}
	}
	return live
}

// Words returns the n bits that start at position from, lowest bit first, in
// dst's storage if that is large enough. They lie below Len. Spare bits of the
// last word are clear.
func (m *Mask) Words(dst []uint64, from, n int) []uint64 {
	dst = slices.Grow(dst[:0], (n+63)/64)[:(n+63)/64]
	first, shift := from/64, uint(from%64)
	for i := 0; i < len(dst); {
		part := dst[i:min(len(dst), i+pageWords-(first+i)%pageWords)]
		if p := m.dead[(first+i)/pageWords]; p == nil {
			for j := range part {
				part[j] = ^uint64(0)
			}
		} else {
			for j, w := range p[(first+i)%pageWords:][:len(part)] {
				part[j] = ^w
			}
		}
		i += len(part)
	}
	if shift != 0 && len(dst) > 0 {
		for i := range len(dst) - 1 {
			dst[i] = dst[i]>>shift | dst[i+1]<<(64-shift)
		}
		//mutant:last-word-of-mask-cut-short
		dst[len(dst)-1] = dst[len(dst)-1]>>shift | m.word(first+len(dst))<<(64-shift)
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

// A Tracker gives the masks of one source as its list of kills grows. It keeps
// the newest, so that the next costs only the kills since. The zero Tracker is
// ready for use, and safe for concurrent use.
type Tracker struct {
	mu    sync.Mutex
	base  *Mask
	last  *Mask
	kills int
}

// At returns base.Derive(n, kills). Between calls with the same base, the
// shorter list of kills must be a prefix of the longer.
func (t *Tracker) At(base *Mask, n int, kills []uint32) *Mask {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.base != base {
		t.base, t.last, t.kills = base, base, 0
	}
	if n < t.last.n || len(kills) < t.kills {
		return base.Derive(n, kills)
	}
	t.last, t.kills = t.last.Derive(n, kills[t.kills:]), len(kills)
	return t.last
}

// Dead returns the inverse of FromDead.
func (m *Mask) Dead() []uint64 {
	dead := make([]uint64, (m.n+63)/64)
	for i, p := range m.dead {
		if p != nil {
			copy(dead[i*pageWords:], p[:])
		}
	}
	return dead
}

// AppendLive appends the live positions in [from, to), counted from from.
func (m *Mask) AppendLive(dst []uint32, from, to int) []uint32 {
	for i, w := range m.Words(nil, from, to-from) {
		for ; w != 0; w &= w - 1 {
			dst = append(dst, uint32(i*64+bits.TrailingZeros64(w)))
		}
	}
	return dst
}

// Minus yields the positions that are live in m and not in other.
func (m *Mask) Minus(other *Mask) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for i := range (m.n + 63) / 64 {
			for w := m.word(i) &^ other.word(i); w != 0; w &= w - 1 {
				if !yield(uint32(i*64 + bits.TrailingZeros64(w))) {
					return
				}
			}
		}
	}
}

// Killed appends the positions below end that are live in earlier and not in m, both of which
// reach that far. It reports false if dst would get longer than limit, or m has revived one. It
// skips the pages that the two share.
func (m *Mask) Killed(dst []uint32, earlier *Mask, end, limit int) (_ []uint32, ok bool) {
	var none page
	for i := range pages(end) {
		if m.dead[i] == earlier.dead[i] {
			continue
		}
		now, before := cmp.Or(m.dead[i], &none), cmp.Or(earlier.dead[i], &none)
		for j := range now {
			for w := now[j] ^ before[j]; w != 0; w &= w - 1 {
				pos := i*pageBits + 64*j + bits.TrailingZeros64(w)
				if pos >= end {
					return dst, true
				}
				if before[j]&w&-w != 0 || len(dst) >= limit {
					return dst, false
				}
				dst = append(dst, uint32(pos))
			}
		}
	}
	return dst, true
}

// And returns the positions of m that are live in both.
func (m *Mask) And(other *Mask) *Mask { return m.without(other.resized(m.n).dead) }

// AndNot is Minus as a mask.
func (m *Mask) AndNot(other *Mask) *Mask {
	live := Empty(m.n).dead
	for i, p := range other.resized(m.n).dead {
		if p != nil {
			flipped := *live[i]
			for j, w := range p {
				flipped[j] &^= w
			}
			live[i] = &flipped
		}
	}
	return m.without(live)
}

// From returns m without the positions below first.
func (m *Mask) From(first int) *Mask {
	if first <= 0 {
		return m
	}
	below := make([]*page, len(m.dead))
	copy(below, Empty(min(first, m.n)).dead)
	return m.without(below)
}

// without returns m less the positions that are set in some pages, one or nil for each of its own.
// It shares the pages that it need not change.
func (m *Mask) without(dead []*page) *Mask {
	out := Full(m.n)
	for i := range out.dead {
		var count int
		out.dead[i], count = union(m.dead[i], dead[i])
		out.nDead += count
	}
	return out
}

// resized returns m with n positions, of which any new ones are not live.
func (m *Mask) resized(n int) *Mask {
	if n == m.n {
		return m
	}
	dead := Empty(n).Dead()
	for i := range dead {
		dead[i] &^= m.word(i)
	}
	return FromDead(n, dead)
}
