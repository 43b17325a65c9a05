// Package vecsearch finds the rows nearest to a vector across sources.
//
// A search returns min(k, eligible) distinct rows, nearest first, with exact
// distances. A row is eligible if it is live, passes the filter and has a finite
// vector. Only the choice of neighbours is approximate, and only where an
// [Index] covers them: all other rows are scanned exactly.
//
// The package owns the choice of route and the merging of hits. It takes liveness from
// each source's mask, and knows nothing of keys, logs, or where an index is kept.
package vecsearch

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/kmeans"
	"github.com/freshet-db/freshet/internal/index/partition"
	"github.com/freshet-db/freshet/scan"
)

// A Part is one source to search.
type Part struct {
	Source scan.Source

	// Index may be nil, and may cover fewer or more rows than Source has. One
	// built for another metric is not used.
	Index *Index
}

// A Query says what to search for.
type Query struct {
	// Column is a fixed_size_list of float32 or float16. A vector may be NULL,
	// but none of its elements.
	Column int
	Metric Metric

	// K is the number of hits wanted. Zero means 10.
	K int

	// Ef is the number of eligible rows that the indexes consider, between them:
	// more finds better neighbours, more slowly. Zero picks a value for K and the
	// number of rows.
	Ef int

	// MaxDistance, if set, leaves out the hits that are farther.
	MaxDistance *float32

	Filter *scan.Filter // nil passes every live row
	Exact  bool         // ignore the indexes

	// Work, if set, is added to.
	Work *Work

	// Workers is the most goroutines to work at once. Zero means GOMAXPROCS.
	Workers int
}

// A Hit is a row and its distance. Ref.Source is an index into the parts.
type Hit struct {
	scan.Ref
	Distance float32
}

// Usage counts the routes taken, once for each vector and source. A source can
// take several: a graph for the rows covered, say, and an exact scan of the rest.
type Usage struct {
	Graph int // walks of a graph
	Codes int // scans of an index's compact copy of the eligible rows
	Exact int // scans of the source itself

	Partitions int // scans of the nearest partitions
}

// Work counts rows, once for each vector.
type Work struct {
	Estimated int // from their codes, in partitions
	Scored    int // from the sources' own values, on any route
}

// Search returns the hits of each vector, nearest first. Ties go to the earlier
// part, then to the earlier position. Many vectors, and large exact scans, are
// spread over the workers.
func Search(ctx context.Context, parts []Part, q Query, vectors [][]float32) (hits [][]Hit, usage Usage, err error) {
	defer parallel.Guard().End(&err)
	s := searches.Get().(*search)
	defer s.release()
	if err := s.plan(ctx, parts, q, vectors); err != nil {
		return nil, Usage{}, err
	}
	hits = make([][]Hit, len(vectors))
	if s.K == 0 {
		return hits, Usage{}, nil
	}
	all := make([]Hit, len(vectors)*s.K)
	for i := range s.answers {
		s.answers[i].hits = all[i*s.K:][:0:s.K]
		s.answers[i].best.Reset(s.K)
	}
	if err := s.run(ctx); err != nil {
		return nil, Usage{}, err
	}
	for i := range s.answers {
		a := &s.answers[i]
		hits[i] = a.hits
		if q.MaxDistance != nil {
			hits[i] = slices.DeleteFunc(a.hits, func(h Hit) bool { return h.Distance > *q.MaxDistance })
		}
		usage = Usage{usage.Graph + a.usage.Graph, usage.Codes + a.usage.Codes, usage.Exact + a.usage.Exact, usage.Partitions + a.usage.Partitions}
		if q.Work != nil {
			*q.Work = Work{q.Work.Estimated + a.work.Estimated, q.Work.Scored + a.work.Scored}
		}
	}
	return hits, usage, nil
}

// A search is the state of one call. It is pooled for its slices.
type search struct {
	Query            // with K cut to the eligible rows, and Ef set
	dim              int
	sizes            *sizes.Table
	sources          []source // those with eligible rows
	remote           bool     // some source fetches its blocks by requests
	indexed          int      // the eligible rows that indexes cover
	graphs, inGraphs int      // how many sources use a graph, and their share of indexed
	groups           []group
	answers          []answer
	pending          []*answer // those that the next step serves
	pieces           []piece
}

var searches = sync.Pool{New: func() any { return new(search) }}

func (s *search) release() {
	clear(s.sources)
	for i := range s.answers {
		s.answers[i] = answer{best: s.answers[i].best} // whose memory the next search uses
	}
	clear(s.pending[:cap(s.pending)])
	for i := range s.groups {
		s.groups[i].reset()
	}
	*s = search{sources: s.sources[:0], groups: s.groups[:0], answers: s.answers[:0], pending: s.pending[:0], pieces: s.pieces[:0]}
	searches.Put(s)
}

// A source is a part with its eligible rows.
type source struct {
	reader
	part     int
	eligible *scan.Mask

	index   *Index // nil if every row is scanned exactly
	covered int    // positions below this are left to the index
	indexed int    // the eligible rows among them
}

// plan checks the query, and divides each source's eligible rows between its index and an
// exact scan. It leaves K at zero if there is nothing to find.
func (s *search) plan(ctx context.Context, parts []Part, q Query, vectors [][]float32) error {
	if err := cmp.Or(ctx.Err(), q.validate(), s.aim(vectors)); err != nil || len(vectors) == 0 {
		return err
	}
	s.Query, s.sizes = q, sizes.Default()
	if len(parts) > 0 {
		s.sizes = sizes.Of(parts[0].Source)
	}
	total := 0
	for i, p := range parts {
		eligible, err := scan.Eligible(ctx, p.Source, q.Filter)
		if err != nil {
			return err
		}
		if p.Index != nil && p.Index.cfg.Dim != s.dim {
			return errs.Invalid("the vectors of %s have %d dimensions, not %d", p.Source.Name(), p.Index.cfg.Dim, s.dim)
		}
		if eligible.Count() > 0 {
			total += eligible.Count()
			if r, ok := p.Source.(remote); ok && r.Remote() {
				s.remote = true
			}
			s.sources = append(s.sources, source{reader: newReader(p.Source, q.Column, s.dim), part: i, eligible: eligible})
		}
	}
	s.K = min(cmp.Or(q.K, 10), total)
	for i := range s.sources {
		s.useIndex(i, parts[s.sources[i].part].Index)
	}
	s.Ef = max(cmp.Or(q.Ef, defaultEf(q.Metric, s.K, s.indexed)), s.K)
	return nil
}

func (q *Query) validate() error {
	switch {
	case q.Metric > Dot:
		return errs.Invalid("%v is not a metric", q.Metric)
	case q.K < 0 || q.Ef < 0:
		return errs.Invalid("K is %d and Ef is %d; neither may be negative", q.K, q.Ef)
	case q.MaxDistance != nil && math.IsNaN(float64(*q.MaxDistance)):
		return errs.Invalid("the greatest distance is NaN")
	case q.Workers < 0:
		return errs.Invalid("a search cannot have %d workers", q.Workers)
	case q.Column < 0:
		return errs.Invalid("there is no column %d", q.Column)
	}
	return nil
}

// aim checks the vectors and gives each an answer.
func (s *search) aim(vectors [][]float32) error {
	for i, v := range vectors {
		norm := kernel.Dot(v, v)
		s.dim = len(vectors[0])
		switch {
		case len(v) == 0:
			return errs.Invalid("query vector %d is empty", i)
		case len(v) != s.dim:
			return errs.Invalid("query vector %d has %d dimensions, and the first has %d", i, len(v), s.dim)
		case !finite(norm) && !finite(wideNorm(v)):
			return errs.Invalid("query vector %d holds NaN or an infinity", i)
		}
		s.answers = slices.Grow(s.answers, 1)[:i+1]
		s.answers[i].target = target{v, norm}
	}
	return nil
}

// useIndex leaves to x the rows that it covers, unless so few are eligible that
// an exact scan costs about the same.
func (s *search) useIndex(i int, x *Index) {
	src := &s.sources[i]
	if x == nil || s.Exact || x.cfg.Metric != s.Metric {
		return
	}
	covered := min(x.Covered(), src.eligible.Len())
	indexed := src.eligible.Count() - countFrom(src.eligible, covered)
	if indexed <= s.few(x, covered) {
		return
	}
	src.index, src.covered, src.indexed = x, covered, indexed
	s.indexed += indexed
	if x.codes != nil {
		s.join(i)
	} else {
		s.graphs, s.inGraphs = s.graphs+1, s.inGraphs+indexed
	}
}

// few returns up to how many eligible rows, among those that x covers, are better
// scanned exactly.
func (s *search) few(x *Index, covered int) int {
	if s.sizes.AlwaysWalk {
		return 0
	}
	few := func(t *sizes.Table) int { return max(t.FewValues/max(s.dim, 8), t.FewPerHit*s.K) }
	if x.codes != nil {
		// So strict a filter takes a search through a good share of the codes.
		// Tests leave this bound alone: beyond it even a few rows are searched approximately.
		return max(few(sizes.Default()), covered*partition.BytesPerRow(s.dim)/2/(4*s.dim+64))
	}
	return max(few(s.sizes), s.K/32*s.K) // a graph keeps its candidates sorted, at a cost of K squared
}

// countFrom returns the number of m's positions from pos on.
func countFrom(m *scan.Mask, pos int) (n int) {
	var buf [64]uint64
	for ; pos < m.Len(); pos += 64 * len(buf) {
		for _, w := range m.Words(buf[:], pos, min(64*len(buf), m.Len()-pos)) {
			n += bits.OnesCount64(w)
		}
	}
	return n
}

// run asks the indexes and scans what they do not cover. An answer that is then
// short, or in doubt, is worked out again exactly: the count of hits never rests
// on an index.
func (s *search) run(ctx context.Context) error {
	for i := range s.answers {
		s.pending = append(s.pending, &s.answers[i])
	}
	if s.indexed > 0 {
		// Similar vectors then find in the processor's cache what the last one loaded.
		kmeans.Arrange(s.pending, func(a *answer) []float32 { return a.vector })
		if err := s.spread(ctx, len(s.pending), len(s.pending), (*search).approximate); err != nil {
			return err
		}
		s.pending = slices.DeleteFunc(s.pending, func(a *answer) bool { return a.doubtful })
		if err := s.scanExactly(ctx, false); err != nil {
			return err
		}
		s.review()
	}
	if err := s.scanExactly(ctx, true); err != nil {
		return err
	}
	for _, a := range s.pending {
		a.finish()
	}
	return nil
}

// review finishes the answers that can stand, and leaves the others pending and empty:
// those that are short or in doubt, or that a vector left out of an index could beat.
func (s *search) review() {
	strays := slices.ContainsFunc(s.sources, func(src source) bool { return src.index != nil && src.index.strays.Load() })
	s.pending = s.pending[:0]
	for i := range s.answers {
		a := &s.answers[i]
		if a.doubtful || !a.finish() || strays && a.hits[s.K-1].Distance >= s.Metric.strayDistance(a.target) {
			a.best.Reset(s.K)
			s.pending = append(s.pending, a)
		}
	}
}
