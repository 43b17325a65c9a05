package scan

import (
	"context"
	"math/bits"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/query/filter"
)

type prefetcher interface {
	Prefetch(ctx context.Context, block int, cols []int)
}

func prefetch(ctx context.Context, src Blocks, block int, cols []int) {
	if len(cols) > 1 {
		if p, ok := src.(prefetcher); ok {
			p.Prefetch(ctx, block, cols)
		}
	}
}

// A block is the filter's view of a step. It fetches each column at most once.
type block struct {
	step
	ctx    context.Context
	loaded []loaded
}

type loaded struct {
	col  int
	data arrow.ArrayData
}

func (b *block) first() int { return b.bounds[b.block] }

func (b *block) Rows() int { return b.bounds[b.block+1] - b.first() }

func (b *block) Stats(col int) *Stats { return b.Source.Stats(b.block, col) }

func (b *block) Column(col int) (arrow.ArrayData, error) {
	for _, l := range b.loaded {
		if l.col == col {
			return l.data, nil
		}
	}
	a, err := b.Source.Column(b.ctx, b.block, col)
	if err != nil {
		return nil, err
	}
	const remembered = 16 // keeps the search above short in a wide table
	if len(b.loaded) < remembered {
		b.loaded = append(b.loaded, loaded{col, a.Data()})
	}
	return a.Data(), nil
}

// A selector finds the rows of a block that are live and pass a filter. It
// serves one goroutine, and allocates nothing once it is warm.
type selector struct {
	block
	evaluator filter.Evaluator
	words     []uint64 // the rows found in a whole block
	rows      []uint32 // the rows found among candidates
	dead      []uint64 // scratch for Eligible
}

var selectors = sync.Pool{New: func() any { return new(selector) }}

func newSelector(ctx context.Context) *selector {
	s := selectors.Get().(*selector)
	s.ctx = ctx
	return s
}

func (s *selector) release() {
	clear(s.loaded[:cap(s.loaded)])
	s.block = block{loaded: s.loaded[:0]}
	selectors.Put(s)
}

// An outcome is what came of a step.
type outcome struct {
	read    bool // the block was not pruned
	matched int
}

// visit finds the rows of a step that are live and pass, and keeps them until the next.
func (s *selector) visit(at step, f *Filter) (outcome, error) {
	s.step, s.loaded = at, s.loaded[:0]
	if err := s.ctx.Err(); err != nil {
		return outcome{}, err
	}
	if at.candidates != nil {
		return s.visitCandidates(f)
	}
	verdict := f.judge(&s.block)
	if verdict == filter.None {
		return outcome{}, nil
	}
	s.words = s.live.Words(s.words, s.first(), s.Rows())
	if !slices.ContainsFunc(s.words, func(w uint64) bool { return w != 0 }) {
		return outcome{}, nil
	}
	if verdict != filter.All {
		prefetch(s.ctx, s.Source, at.block, f.bound.Columns())
		if err := s.evaluator.Narrow(f.bound, &s.block, 0, s.words); err != nil {
			return outcome{}, err
		}
	}
	return outcome{true, popcount(s.words)}, nil
}

func popcount(words []uint64) (n int) {
	for _, w := range words {
		n += bits.OnesCount64(w)
	}
	return n
}

// visitCandidates evaluates the filter on one word of rows at a time, each
// starting at a candidate, so that its cost does not depend on the block's size.
func (s *selector) visitCandidates(f *Filter) (outcome, error) {
	var out outcome
	s.rows, s.words = s.rows[:0], append(s.words[:0], 0)
	if s.proven {
		for _, pos := range s.candidates {
			if s.live.Has(pos) {
				s.rows = append(s.rows, pos-uint32(s.first()))
			}
		}
		return outcome{len(s.rows) > 0, len(s.rows)}, nil
	}
	for rest := s.candidates; len(rest) > 0; {
		start, word := rest[0], uint64(0)
		for ; len(rest) > 0 && rest[0]-start < 64; rest = rest[1:] {
			if s.live.Has(rest[0]) {
				word |= 1 << (rest[0] - start)
			}
		}
		if word == 0 {
			continue
		}
		if !out.read {
			out.read = true
			prefetch(s.ctx, s.Source, s.step.block, f.bound.Columns())
		}
		from := int(start) - s.first()
		s.words[0] = word
		if err := s.evaluator.Narrow(f.bound, &s.block, from, s.words); err != nil {
			return outcome{}, err
		}
		for w := s.words[0]; w != 0; w &= w - 1 {
			s.rows = append(s.rows, uint32(from+bits.TrailingZeros64(w)))
		}
	}
	out.matched = len(s.rows)
	return out, nil
}

// found lists the rows of the last visit, of which there were n.
func (s *selector) found(n int) []uint32 {
	if s.candidates != nil {
		return s.rows
	}
	if n > s.Rows()/2 {
		return s.foundMany(n)
	}
	// Writing four rows at a time, needed or not, spares the mispredicted branch
	// that a loop over each word's bits would end with.
	s.rows = slices.Grow(s.rows[:0], n+4)
	rows, end := s.rows[:n+4], 0
	for i, w := range s.words {
		base, at := uint32(i*64), end
		for end += bits.OnesCount64(w); ; {
			four := (*[4]uint32)(rows[at:])
			four[0], w = base+uint32(bits.TrailingZeros64(w)), w&(w-1)
			four[1], w = base+uint32(bits.TrailingZeros64(w)), w&(w-1)
			four[2], w = base+uint32(bits.TrailingZeros64(w)), w&(w-1)
			four[3], w = base+uint32(bits.TrailingZeros64(w)), w&(w-1)
			at += 4
			if w == 0 {
				break
			}
		}
	}
	return rows[:n]
}

// foundMany is found for most of a block's rows. It writes eight for each byte, and has no branch to mispredict.
func (s *selector) foundMany(n int) []uint32 {
	s.rows = slices.Grow(s.rows[:0], n+8)
	rows, end := s.rows[:n+8], 0
	for i, w := range s.words {
		for base := uint32(i * 64); base < uint32(i*64+64); base, w = base+8, w>>8 {
			to, set := (*[8]uint32)(rows[end:end+8]), &setBits[uint8(w)]
			to[0], to[1], to[2], to[3] = base+uint32(set[0]), base+uint32(set[1]), base+uint32(set[2]), base+uint32(set[3])
			to[4], to[5], to[6], to[7] = base+uint32(set[4]), base+uint32(set[5]), base+uint32(set[6]), base+uint32(set[7])
			end += int(set[8])
		}
	}
	return rows[:n]
}

// setBits has the bits that are set in each byte, and at 8 their number.
var setBits = func() (table [256][16]uint8) {
	for b := range table {
		for w, n := uint8(b), &table[b][8]; w != 0; w, *n = w&(w-1), *n+1 {
			table[b][*n] = uint8(bits.TrailingZeros8(w))
		}
	}
	return table
}()
