package vecsearch

import (
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/index/partition"
)

// A group is the sources whose indexes share a codebook. There is more than one
// only while a table is being coded anew.
type group struct {
	codebook *Codebook
	sources  []partition.Source
	eligible int
}

// join leaves source i to the group of its index.
func (s *search) join(i int) {
	src := &s.sources[i]
	at := slices.IndexFunc(s.groups, func(g group) bool { return g.codebook == src.index.cfg.Codebook })
	if at < 0 {
		at, s.groups = len(s.groups), slices.Grow(s.groups, 1)[:len(s.groups)+1] // with the memory of an earlier search
	}
	g := &s.groups[at]
	g.codebook, g.eligible = src.index.cfg.Codebook, g.eligible+src.indexed
	g.sources = append(g.sources, partition.Source{ID: i, Codes: src.index.codes, Allow: src.eligible, Limit: src.covered})
}

func (g *group) reset() {
	clear(g.sources)
	*g = group{sources: g.sources[:0]}
}

// probe adds the candidates of each group, for a vector as the indexes take it.
func (s *search) probe(ctx context.Context, mem *scratch, a *answer, v []float32) error {
	for _, g := range s.groups {
		r := partition.Request{Vector: v, Sources: g.sources, K: min(s.K, g.eligible), Ef: min(s.Ef, g.eligible)}
		found, rows, err := mem.searcher.Search(ctx, &r)
		if err != nil {
			return err
		}
		a.usage.Partitions, a.work.Estimated = a.usage.Partitions+len(g.sources), a.work.Estimated+rows
		for _, c := range found {
			if s.Metric == Cosine { // half the squared distance of unit vectors
				c.Estimate, c.Least = c.Estimate/2, c.Least/2
			}
			mem.candidates = append(mem.candidates, c)
		}
	}
	return nil
}
