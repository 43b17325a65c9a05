package vecsearch

import (
	"context"
	"math"
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/index/partition"
)

// A candidate is a row that an index proposes. Its Source indexes search.sources.
type candidate = partition.Candidate

// A remote source is one for which each block is a request.
type remote interface{ Remote() bool }

// fetchers is the most blocks that a search requests at once.
const fetchers = 32

// A loaded row is a candidate with the block that holds it.
type loaded struct {
	candidate
	block
}

// rescore gives a the candidates, at their exact distances. It takes the most
// promising first, and never reads one that its error bound has ruled out by then.
func (s *search) rescore(ctx context.Context, mem *scratch, a *answer) error {
	mem.order = mem.order[:0]
	for i, c := range mem.candidates {
		mem.order = append(mem.order, uint64(ordered(c.Estimate))<<32|uint64(i))
	}
	slices.Sort(mem.order)
	step := min(s.K, 4*s.sizes.RescoreStep)
	for rest := mem.order; len(rest) > 0; step = s.sizes.RescoreStep {
		if s.remote {
			step = max(s.K, 2*fetchers*a.work.Scored/s.K) // few round trips matter more than few rows
		}
		mem.loaded = mem.loaded[:0]
		for ; len(rest) > 0 && len(mem.loaded) < step; rest = rest[1:] {
			if c := mem.candidates[uint32(rest[0])]; a.wants(c.Least) {
				mem.loaded = append(mem.loaded, loaded{candidate: c})
			}
		}
		if err := s.load(ctx, mem.loaded); err != nil {
			return err
		}
		for i := range mem.loaded {
			s.score(mem, a, &mem.loaded[i])
		}
		clear(mem.loaded)
	}
	return nil
}

// ordered returns a number that sorts as x does.
func ordered(x float32) uint32 {
	bits := math.Float32bits(x)
	return bits ^ (uint32(int32(bits)>>31) | 1<<31)
}

// load finds the block of each row, and starts to bring its vector into the cache.
func (s *search) load(ctx context.Context, rows []loaded) error {
	if s.remote {
		return parallel.Limit(ctx, fetchers, len(rows), func(i int) error { return s.loadRow(ctx, &rows[i]) })
	}
	for i := range rows {
		if err := s.loadRow(ctx, &rows[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) loadRow(ctx context.Context, l *loaded) (err error) {
	if l.block, err = s.sources[l.Source].read(ctx, int(l.Position)); err == nil {
		l.prefetch(int(l.Position) - l.from)
	}
	return err
}

func (s *search) score(mem *scratch, a *answer, l *loaded) {
	row := int(l.Position) - l.from
	if l.isNull(row) {
		return
	}
	mem.widened = sized(mem.widened, s.dim)
	v := l.row(row, mem.widened)
	var d, norm [1]float32
	if s.Metric == Cosine {
		norm[0] = kernel.Dot(v, v)
	}
	s.Metric.distances(d[:], a.target, v, []uint32{0}, norm[:])
	a.work.Scored++
	if a.wants(d[0]) {
		a.add(s.sources[l.Source].part, l.Position, d[0])
	}
}
