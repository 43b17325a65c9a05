package vecsearch

import (
	"context"
	"math/bits"
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/scan"
)

const (
	sharedValues = 6 << 10 // float32 values that stay in the first cache while a tile passes over them
	tileVectors  = 128     // query vectors in a task
)

// A piece is a range of positions within one block.
type piece struct{ source, from, to int }

// scanExactly scores, for the pending answers, the eligible rows that no index
// covers, or all of them.
func (s *search) scanExactly(ctx context.Context, all bool) error {
	if len(s.pending) == 0 {
		return nil
	}
	s.pieces = s.pieces[:0]
	eligible := 0
	for i := range s.sources {
		src := &s.sources[i]
		from, n := src.covered, src.eligible.Count()-src.indexed
		if all {
			from, n = 0, src.eligible.Count()
		}
		if n == 0 {
			continue
		}
		eligible += n
		for _, a := range s.pending {
			a.usage.Exact, a.work.Scored = a.usage.Exact+1, a.work.Scored+n
		}
		// Where few rows are eligible a piece spans more, to hold as much work.
		step := min(max(s.sizes.PieceValues/s.dim, 1)*((src.eligible.Len()-from)/n), 1<<16)
		for from < src.eligible.Len() {
			to := min(from+step, src.bounds[src.blockOf(from)+1], src.eligible.Len())
			s.pieces = append(s.pieces, piece{i, from, to})
			from = to
		}
	}
	if eligible == 0 {
		return nil
	}
	return s.spread(ctx, len(s.pieces)*s.tiles(), eligible*s.dim*len(s.pending)/s.sizes.PieceValues, (*search).scanPiece)
}

func (s *search) tiles() int { return (len(s.pending) + tileVectors - 1) / tileVectors }

// scanPiece scores one piece for one tile of the pending answers.
func (s *search) scanPiece(ctx context.Context, mem *scratch, task int) error {
	p, tile := s.pieces[task/s.tiles()], s.pending[task%s.tiles()*tileVectors:]
	tile = tile[:min(len(tile), tileVectors)]
	src := &s.sources[p.source]
	r := src.reader
	if err := mem.pick(ctx, &r, src.eligible, p); err != nil {
		return err
	}
	step := max(sharedValues/s.dim&^3, 4)
	if len(tile) == 1 {
		step *= 8
	}
	mem.distances, mem.norms = sized(mem.distances, step), sized(mem.norms, step)
	for at := range slices.Chunk(mem.at, step) {
		//mutant:half-hit-position
		rows, picks := mem.floats(&r.block, at)
		if s.Metric == Cosine {
			mem.origin = sized(mem.origin, s.dim)
			kernel.L2At(mem.norms, mem.origin, rows, picks)
		}
		for _, a := range tile {
			s.Metric.distances(mem.distances, a.target, rows, picks, mem.norms)
			a.mu.Lock()
			bound := a.best.Bound()
			for i, d := range mem.distances[:len(at)] {
				if d <= bound { // as a.wants, without a load for each row
					a.add(src.part, uint32(r.from)+at[i], d)
					bound = a.best.Bound()
				}
			}
			a.mu.Unlock()
		}
	}
	return nil
}

// floats returns some rows of a block as the kernels take them.
func (mem *scratch) floats(b *block, at []uint32) (rows []float32, picks []uint32) {
	if b.halves == nil {
		return b.values, at
	}
	mem.widened, mem.picks = sized(mem.widened, len(at)*b.dim), sized(mem.picks, len(at))
	for i, row := range at {
		b.row(int(row), mem.widened[i*b.dim:])
		mem.picks[i] = uint32(i)
	}
	return mem.widened, mem.picks
}

// pick sets mem.at to the rows of p's block that are eligible and not NULL. It
// reads the block only if one is eligible.
func (mem *scratch) pick(ctx context.Context, r *reader, eligible *scan.Mask, p piece) error {
	mem.words, mem.at = eligible.Words(mem.words, p.from, p.to-p.from), mem.at[:0]
	first := p.from - r.bounds[r.blockOf(p.from)]
	for i, word := range mem.words {
		for ; word != 0; word &= word - 1 {
			mem.at = append(mem.at, uint32(first+i*64+bits.TrailingZeros64(word)))
		}
	}
	if len(mem.at) == 0 {
		return nil
	}
	if err := r.seek(ctx, p.from); err != nil {
		return err
	}
	if r.nulls != nil {
		mem.at = slices.DeleteFunc(mem.at, func(row uint32) bool { return r.isNull(int(row)) })
	}
	return nil
}
