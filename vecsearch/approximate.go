package vecsearch

import (
	"cmp"
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/hnsw"
	"github.com/freshet-db/freshet/internal/kernel"
	"github.com/freshet-db/freshet/scan"
)

// A candidate is a row that an index proposes.
type candidate struct {
	hnsw.Candidate
	source int
	vector []float32
}

// approximate gives the answer of turn i the nearest rows that the indexes can find.
func (s *search) approximate(ctx context.Context, mem *scratch, i int) error {
	a := s.turns[i].answer
	defer mem.forget()
	if a.doubtful = !s.walk(mem, a) || !s.finish(mem, a); a.doubtful {
		return nil
	}
	return s.rescore(ctx, mem, a)
}

// walk goes through all the indexes at once. mem.walks then matches s.sources,
// with nil for a source that has no index.
func (s *search) walk(mem *scratch, a *answer) bool {
	mem.unit = sized(mem.unit, s.dim)
	v := s.Metric.forGraph(mem.unit, a.vector, wideNorm(a.vector))
	if v == nil {
		return false
	}
	var horizon *hnsw.Horizon
	if s.indexes > 1 {
		horizon = &mem.horizon
		horizon.Reset(s.K, s.Ef, s.indexed)
	}
	for i := range s.sources {
		var w walk
		if src := &s.sources[i]; src.index != nil {
			mem.request = hnsw.Request{
				Vector: v, Allow: src.eligible, Limit: src.covered, Eligible: src.indexed,
				K: s.K, Ef: s.Ef, Horizon: horizon, Tuning: s.tuning,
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
			mem.candidates = append(mem.candidates, candidate{Candidate: c, source: i})
		}
	}
	if s.indexes > 1 && len(mem.candidates) > s.K {
		slices.SortFunc(mem.candidates, func(a, b candidate) int { return cmp.Compare(a.Distance, b.Distance) })
		kth := mem.candidates[s.K-1]
		mem.candidates = slices.DeleteFunc(mem.candidates, func(c candidate) bool {
			return c.Distance > kth.Distance+(kth.Slack+c.Slack)/2
		})
	}
	return true
}

// rescore gives a the candidates, at their exact distances.
func (s *search) rescore(ctx context.Context, mem *scratch, a *answer) error {
	for batch := range slices.Chunk(mem.candidates, 32) {
		for i := range batch {
			c := &batch[i]
			r := s.sources[c.source].reader
			v, err := r.vector(ctx, int(c.Position))
			if err != nil {
				return err
			}
			c.vector = v
			kernel.Prefetch(v[:min(len(v), 256)])
		}
		for _, c := range batch {
			if c.vector == nil {
				continue
			}
			var d, norm [1]float32
			if s.Metric == Cosine {
				norm[0] = kernel.Dot(c.vector, c.vector)
			}
			if s.Metric.distances(d[:], a.target, c.vector, []uint32{0}, norm[:]); a.wants(d[0]) {
				a.add(Hit{scan.Ref{Source: s.sources[c.source].part, Position: c.Position}, d[0]})
			}
		}
	}
	return nil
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
	clear(mem.candidates)
	mem.walks, mem.going, mem.candidates, mem.request = mem.walks[:0], mem.going[:0], mem.candidates[:0], hnsw.Request{}
}
