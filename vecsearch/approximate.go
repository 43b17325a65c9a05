package vecsearch

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/hnsw"
)

// A proposal is a row that a graph proposes.
type proposal struct {
	hnsw.Candidate
	source int
}

// defaultEf returns the Ef for k hits among that many rows. At a fixed Ef, recall
// falls as the rows grow, first for queries that lie far from every eligible row.
func defaultEf(m Metric, k, rows int) int {
	if m == Dot {
		return 2 * defaultEf(L2, k, rows)
	}
	growth := math.Sqrt(max(1, float64(rows)/100_000))
	return int(48*growth) + k + k/2
}

// approximate gives the answer of turn i the nearest rows that the indexes can find.
func (s *search) approximate(ctx context.Context, mem *scratch, i int) error {
	a := s.turns[i]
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

// walk goes through all the graphs at once. mem.walks then matches s.sources,
// with nil for a source that has none.
func (s *search) walk(mem *scratch, v []float32) bool {
	var horizon *hnsw.Horizon
	if s.graphs > 1 {
		horizon = &mem.horizon
		horizon.Reset(s.K, s.Ef, s.inGraphs)
	}
	for i := range s.sources {
		var w walk
		if src := &s.sources[i]; src.index != nil && src.index.graph != nil {
			mem.request = hnsw.Request{
				Vector: v, Allow: src.eligible, Limit: src.covered, Eligible: src.indexed,
				K: s.K, Ef: s.Ef, Horizon: horizon, Carrier: sizes.Carry(s.sizes),
			}
			if w = src.index.graph.search(&mem.request); w == nil {
				return false
			}
			mem.going = append(mem.going, w)
		}
		mem.walks = append(mem.walks, w)
	}
	for len(mem.going) > 0 {
		mem.going = slices.DeleteFunc(mem.going, func(w walk) bool { return !w.Step() })
	}
	return true
}

// finish collects the rows of all the walks that may be among the K nearest.
func (s *search) finish(mem *scratch, a *answer) bool {
	for i, w := range mem.walks {
		if w == nil {
			continue
		}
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
		mem.found = w.Candidates(mem.found[:0])
		for _, c := range mem.found {
			mem.proposals = append(mem.proposals, proposal{c, i})
		}
	}
	if s.graphs > 1 && len(mem.proposals) > s.K {
		slices.SortFunc(mem.proposals, func(a, b proposal) int { return cmp.Compare(a.Distance, b.Distance) })
		kth := mem.proposals[s.K-1]
		mem.proposals = slices.DeleteFunc(mem.proposals, func(c proposal) bool {
			return c.Distance > kth.Distance+(kth.Slack+c.Slack)/2
		})
	}
	for _, c := range mem.proposals {
		mem.candidates = append(mem.candidates, candidate{Source: int32(c.source), Position: c.Position, Estimate: c.Distance, Least: float32(math.Inf(-1))})
	}
	return true
}

// forget ends the walks, and drops what would keep a source alive from the pool.
func (mem *scratch) forget() {
	for _, w := range mem.walks {
		if w != nil {
			w.Close()
		}
	}
	clear(mem.walks)
	clear(mem.going)
	clear(mem.loaded)
	mem.walks, mem.going, mem.request = mem.walks[:0], mem.going[:0], hnsw.Request{}
	mem.proposals, mem.candidates = mem.proposals[:0], mem.candidates[:0]
}
