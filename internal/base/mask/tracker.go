package mask

import (
	"iter"
	"math/bits"
	"sync"
)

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

// From returns m without the positions below first.
func (m *Mask) From(first int) *Mask {
	if first == 0 {
		return m
	}
	dead := m.Dead()
	for i := range first / 64 {
		dead[i] = ^uint64(0)
	}
	if first%64 != 0 {
		dead[first/64] |= 1<<(first%64) - 1
	}
	return FromDead(m.n, dead)
}
