package generation

import (
	"context"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/types/column"
)

const (
	// minRun is how many blocks in a row must be at hand to show a reader that goes
	// in order. Scattered reads seldom leave so many.
	minRun = 2
	// maxAhead is the most blocks of a column to fetch at once.
	maxAhead = 16
)

// readAhead fetches a remote block together with those after it, if the column is
// being read in order. It takes as many as are at hand before it, so the window
// doubles as the reader goes on. A failure is left for the block's own read.
func (f *file) readAhead(ctx context.Context, block, col int) {
	if !f.object.Pool().Remote() || block < minRun {
		return
	}
	run, size := 0, 1
	for ; run < min(block, maxAhead); run++ {
		c := f.loaded(block-1-run, col)
		if c == nil {
			break
		}
		size = max(size, column.Size(c.array.Data(), 0, c.array.Len()))
	}
	if run < minRun {
		return
	}
	// The columns in use share the requests, and a quarter of the smallest cache.
	inUse := f.columnsInUse()
	fit := int(f.object.Pool().Budget.LeastCache() / 4 / int64(inUse*size))
	if n := min(run, len(f.blocks)-block, parallel.MaxRequests/inUse, fit); n > 1 {
		_ = parallel.Requests(ctx, n, func(ctx context.Context, i int) error {
			_, err := f.load(ctx, block+i, col)
			return err
		})
	}
}

// columnsInUse counts the columns of which any block has been read.
func (f *file) columnsInUse() (n int) {
	for col := range f.inUse {
		if f.inUse[col].Load() {
			n++
		}
	}
	return n
}
