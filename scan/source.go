package scan

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A Mask is the immutable set of a source's live positions.
type Mask = mask.Mask

// Stats summarises one column of one block, dead rows included.
type Stats = column.Stats

// A Source is a run of rows as one snapshot sees it: a memtable or a
// generation. Its rows have the positions 0, 1, 2… in arrival order and are cut
// into blocks. Columns are numbered as in the schema of the query. All methods
// are safe for concurrent use.
//
// A Source may also be [RangeIndexed] or [KeyIndexed]. One whose columns are slow
// to fetch may have this method, which is called before several are read:
//
//	Prefetch(ctx context.Context, block int, cols []int)
type Source interface {
	// Name identifies the source in explanations.
	Name() string

	// Bounds returns the first position of each block, then the number of
	// rows. No block is empty. The caller must not change the slice.
	Bounds() []int

	// Live returns the live mask, from which every read starts.
	Live(ctx context.Context) (*Mask, error)

	// Column returns one column of one block. The array has offset zero and is
	// borrowed: it is not released, and it may be mapped memory that goes away
	// with the source, so results copy from it.
	Column(ctx context.Context, block, col int) (arrow.Array, error)

	// Stats returns what is known of one column of one block, or nil. Nulls
	// must be exact for the rows that Bounds gives the block.
	Stats(block, col int) *Stats
}

// sizesOf returns the thresholds for a read. Its sources are of one table, so they agree.
func sizesOf(sources []Source) *sizes.Table {
	if len(sources) == 0 {
		return sizes.Default()
	}
	return sizes.Of(sources[0])
}
