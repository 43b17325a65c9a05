package vecsearch

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/hnsw"
	"github.com/freshet-db/freshet/internal/index/partition"
)

// defaultEf returns the Ef for k hits among that many rows. At a fixed Ef, recall
// falls as the rows grow, first for queries that lie far from every eligible row.
func defaultEf(m Metric, k, rows int) int {
	if m == Dot {
		return 2 * defaultEf(L2, k, rows)
	}
	growth := math.Sqrt(max(1, float64(rows)/100_000))
	return int(48*growth) + k + k/2
}

// approximate gives pending answer i the nearest rows that the indexes can find.
func (s *search) approximate(ctx context.Context, mem *scratch, i int) error {
	a := s.pending[i]
	defer mem.forget()
	mem.unit = sized(mem.unit, s.dim)
	v, _ := s.Metric.forIndex(mem.unit, a.vector)
	a.doubtful = v == nil
	if !a.doubtful && s.graphs > 0 {
		a.doubtful = !s.walk(mem, v) || !s.finish(mem, a)
	}
	if a.doubtful {
		return nil
	}
	if err := s.probe(ctx, mem, a, v); err != nil {
		return err
	}
	return s.rescore(ctx, mem, a)
}

// walk goes through all the graphs at once.
func (s *search) walk(mem *scratch, v []float32) bool {
	var horizon *hnsw.Horizon
	if s.graphs > 1 {
		horizon = &mem.horizon
		horizon.Reset(s.K, s.Ef, s.inGraphs)
	}
	for i := range s.sources {
		src := &s.sources[i]
		if src.index == nil || src.index.graph == nil {
			continue
		}
		mem.request = hnsw.Request{
			Source: int32(i), Vector: v, Allow: src.eligible, Limit: src.covered, Eligible: src.indexed,
			K: s.K, Ef: s.Ef, Horizon: horizon, Carrier: sizes.Carry(s.sizes),
		}
		w := src.index.graph.search(&mem.request)
		if w == nil {
			return false
		}
		mem.walks, mem.going = append(mem.walks, w), append(mem.going, w)
	}
	for len(mem.going) > 0 {
		mem.going = slices.DeleteFunc(mem.going, func(w walk) bool { return !w.Step() })
	}
	return true
}

// finish collects the rows of all the walks that may be among the K nearest.
func (s *search) finish(mem *scratch, a *answer) bool {
	for _, w := range mem.walks {
		ok := w.Finish()
		walked, scanned := w.Route()
		if walked {
			a.usage.Graph++
		}
		if scanned {
			a.usage.Codes++
		}
		if !ok {
			return false
		}
		mem.proposals = w.Candidates(mem.proposals)
	}
	if s.graphs > 1 {
		mem.proposals = contenders(mem.proposals, s.K)
	}
	for _, c := range mem.proposals {
		mem.candidates = append(mem.candidates, candidate{Source: c.Source, Position: c.Position, Estimate: c.Distance, Least: float32(math.Inf(-1))})
	}
	return true
}

// contenders keeps the rows that may be among the k nearest of them, given their slack.
func contenders(rows []hnsw.Candidate, k int) []hnsw.Candidate {
	if len(rows) <= k {
		return rows
	}
	slices.SortFunc(rows, func(a, b hnsw.Candidate) int { return cmp.Compare(a.Distance, b.Distance) })
	kth := rows[k-1]
	return slices.DeleteFunc(rows, func(c hnsw.Candidate) bool { return c.Distance > kth.Distance+(kth.Slack+c.Slack)/2 })
}

// forget ends the walks, and drops what would keep a source alive from the pool.
func (mem *scratch) forget() {
	for _, w := range mem.walks {
		w.Close()
	}
	clear(mem.walks)
	clear(mem.going)
	clear(mem.loaded)
	mem.walks, mem.going, mem.request = mem.walks[:0], mem.going[:0], hnsw.Request{}
	mem.proposals, mem.candidates = mem.proposals[:0], mem.candidates[:0]
}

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
