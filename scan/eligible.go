package scan

import (
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
)

// Eligible returns the positions of a source that are live and pass a filter.
func Eligible(ctx context.Context, src Source, f *Filter) (_ *Mask, err error) {
	defer parallel.Guard().End(&err)
	if f == nil {
		return src.Live(ctx)
	}
	s := newSelector(ctx)
	defer s.release()
	n := rowsOf(src.Bounds())
	// The spare word takes what a shift pushes past the end, which is nothing.
	dead := slices.Grow(s.dead[:0], n/64+2)[:n/64+2]
	s.dead = dead
	for i := range n / 64 {
		dead[i] = ^uint64(0)
	}
	dead[n/64], dead[n/64+1] = 1<<(n%64)-1, 0

	for p := (planner{filter: f, waiting: []Source{src}}); ; {
		at, ok, err := p.next(ctx)
		if err != nil {
			return nil, err
		}
		if !ok {
			return mask.FromDead(n, dead[:(n+63)/64]), nil
		}
		out, err := s.visit(at, f)
		if err != nil {
			return nil, err
		}
		if out.matched > 0 {
			s.clearFound(dead)
		}
	}
}

// clearFound clears the positions of the last visit's rows in a bitmap.
func (s *selector) clearFound(bitmap []uint64) {
	first := s.first()
	if s.candidates != nil {
		for _, row := range s.rows {
			pos := first + int(row)
			bitmap[pos/64] &^= 1 << (pos % 64)
		}
		return
	}
	bitmap, shift := bitmap[first/64:], uint(first)%64
	var carry uint64
	for i, w := range s.words {
		bitmap[i] &^= w<<shift | carry
		carry = w >> (64 - shift)
	}
	//mutant:eligible-last-carry
	bitmap[len(s.words)] &^= carry
}
