package vecsearch

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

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
	found        []hnsw.Candidate
	proposals    []proposal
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

// A task is one of a search's numbered pieces of work.
type task func(s *search, ctx context.Context, mem *scratch, i int) error

// spread runs the tasks 0 to n-1 on up to workers goroutines, and no more than
// the query allows or there are cores. One worker is the caller itself.
func (s *search) spread(ctx context.Context, n, workers int, do task) error {
	workers = min(n, workers, cmp.Or(s.Workers, workers))
	if workers <= 1 {
		var next atomic.Int64
		return s.work(ctx, &next, n, do)
	}
	next := new(atomic.Int64)
	group, groupCtx := errgroup.WithContext(ctx)
	for range min(workers, runtime.GOMAXPROCS(0)) {
		group.Go(func() error { return s.work(groupCtx, next, n, do) })
	}
	return group.Wait()
}

func (s *search) work(ctx context.Context, next *atomic.Int64, n int, do task) (err error) {
	defer parallel.Guard().End(&err)
	mem := scratches.Get().(*scratch)
	defer scratches.Put(mem)
	for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := do(s, ctx, mem, i); err != nil {
			return err
		}
	}
	return nil
}

func sized[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n)
	}
	return s[:n]
}
