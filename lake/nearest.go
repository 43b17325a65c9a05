package lake

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/topk"
	"github.com/freshet-db/freshet/lake/internal/ivfpq"
	"github.com/freshet-db/freshet/vecsearch"
)

// refined returns how many vectors are read from the table to choose k.
func refined(k int) int { return k + k/4 + 2 }

// effort scales the search of the index to K and Probes. Some row must be live.
func (j *join) effort() ivfpq.Effort {
	lists := j.index.Lists
	usual := max(4+int(math.Sqrt(float64(lists)))/2, 8)
	if j.index.Dot { // lists gather by distance, so the greatest products are more spread
		usual *= 2
	}
	probes := min(cmp.Or(j.Probes, usual), lists)
	// With fewer live rows, the nearest lie in more lists.
	probes = min(probes*j.live.Len()/j.live.Count(), lists)
	return ivfpq.Effort{Probes: probes, Candidates: (j.K + 10) * max(10, min(j.Probes, lists)/2), Results: refined(j.K)}
}

// nearest returns the hits of each query, whose IDs are refs.
func (j *join) nearest(ctx context.Context, queries [][]float32) ([]topk.Best[float32], error) {
	best := make([]topk.Best[float32], len(queries))
	for q := range best {
		best[q].Reset(j.K)
	}
	files := j.unindexed
	if j.Exact {
		files = j.snapshot.files
	} else if j.live.Count() > 0 {
		if err := j.searchIndex(ctx, queries, best); err != nil {
			return nil, err
		}
	}
	var mu sync.Mutex
	vs := vectorScan{col: j.col, dim: j.index.Dimension}
	return best, j.snapshot.eachVector(ctx, files, vs, func(file *dataFile, v vectors) error {
		hits, err := j.score(ctx, v.block(0, len(v.rows)), queries)
		mu.Lock()
		defer mu.Unlock()
		for q := range hits {
			for _, h := range hits[q] {
				best[q].Offer(h.Distance, uint64(file.ref(int64(v.rows[h.Position]))))
			}
		}
		return err
	})
}

// score finds the nearest in a block exactly, as a Freshet table would.
func (j *join) score(ctx context.Context, b *block, queries [][]float32) ([][]vecsearch.Hit, error) {
	q := vecsearch.Query{Metric: j.index.metric, K: min(j.K, b.live.Len()), Exact: true}
	hits, _, err := vecsearch.Search(ctx, []vecsearch.Part{{Source: b}}, q, queries)
	return hits, err
}

// searchIndex probes for each query, fetches the vectors of all their
// candidates together, and scores those.
func (j *join) searchIndex(ctx context.Context, queries [][]float32, best []topk.Best[float32]) error {
	effort, candidates := j.effort(), make([][]ref, len(queries))
	err := parallel.For(ctx, len(queries), func(q int) error {
		positions := j.index.Search(j.index.coded(queries[q]), j.live, effort)
		slices.Sort(positions) // ties go to the earlier row
		for _, p := range positions {
			next, _ := slices.BinarySearch(j.starts, int64(p)+1)
			candidates[q] = append(candidates[q], j.files[next-1].ref(int64(p)-j.starts[next-1]))
		}
		return nil
	})
	// Every query has as many: the number asked for, or all that are live.
	each := len(candidates[0])
	if err != nil || each == 0 {
		return err
	}
	refs := slices.Concat(candidates...)
	arrays, err := j.snapshot.take(ctx, refs, []int{j.col})
	if err != nil {
		return err
	}
	v, err := vectorScan{dim: j.index.Dimension}.vectors(&block{columns: arrays, live: mask.Full(len(refs))})
	if err != nil || len(v.rows) != len(refs) {
		return errs.New(errs.ErrConflict, "a data file no longer holds the vectors that were indexed; remove the index and build it again")
	}
	return parallel.For(ctx, len(queries), func(q int) error {
		hits, err := j.score(ctx, v.block(q*each, (q+1)*each), queries[q:q+1])
		if err != nil {
			return err
		}
		for _, h := range hits[0] {
			best[q].Offer(h.Distance, uint64(candidates[q][h.Position]))
		}
		return nil
	})
}
