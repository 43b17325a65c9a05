package vecsearch

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/index/hnsw"
	"github.com/freshet-db/freshet/internal/index/partition"
)

// A scratch is the working memory of one goroutine.
type scratch struct {
	request      hnsw.Request
	unit         []float32
	horizon      hnsw.Horizon
	walks, going []walk
	proposals    []hnsw.Candidate
	searcher     partition.Searcher

	candidates []candidate
	order      []uint64
	loaded     []loaded

	words     []uint64
	at, picks []uint32
	widened   []float32
	distances []float32
	norms     []float32
	origin    []float32 // zeros
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// spread runs the tasks 0 to n-1 on up to workers goroutines, and no more than
// the query allows or there are cores. One worker is the caller itself.
func (s *search) spread(ctx context.Context, n, workers int, do func(s *search, ctx context.Context, mem *scratch, i int) error) error {
	workers = min(workers, cmp.Or(s.Workers, workers))
	if workers > 1 { // asking for the cores takes a lock
		workers = min(workers, runtime.GOMAXPROCS(0))
	}
	return parallel.Cancelling(ctx, workers, n, func(ctx context.Context, i int) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		mem := scratches.Get().(*scratch)
		defer scratches.Put(mem)
		return do(s, ctx, mem, i)
	})
}

func sized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
