package mask

import (
	"math/bits"
	"sync"
)

// An Intersection gives the And of two masks as both change. It keeps the last, so that the next
// costs only the pages that differ. The zero Intersection is ready, and safe for concurrent use.
type Intersection struct {
	mu         sync.Mutex
	a, b, both *Mask
	dead       []int // in each page of both
}

// Of returns a.And(b), and the same pointer for the same two.
func (x *Intersection) Of(a, b *Mask) *Mask {
	if b.nDead == 0 {
		return a
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if a == x.a && b == x.b {
		return x.both
	}
	both, dead := Full(a.n), make([]int, len(a.dead))
	for i := range both.dead {
		if i < len(x.dead) && a.dead[i] == x.a.dead[i] && b.dead[i] == x.b.dead[i] {
			both.dead[i], dead[i] = x.both.dead[i], x.dead[i]
		} else {
			both.dead[i], dead[i] = union(a.dead[i], b.dead[i])
		}
		both.nDead += dead[i]
	}
	x.a, x.b, x.both, x.dead = a, b, both, dead
	return both
}

// union returns the page that has the bits of two, either of which may be nil, and their number.
func union(p, q *page) (u *page, count int) {
	switch {
	case p == nil && q == nil:
		return nil, 0
	case p == nil || q == allDead:
		u = q
	case q == nil:
		u = p
	default:
		u = new(page)
		for i := range u {
			u[i] = p[i] | q[i]
		}
	}
	for _, w := range u {
		count += bits.OnesCount64(w)
	}
	return u, count
}
