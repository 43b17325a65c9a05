package snapshot

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
)

// A Source adds to a stacked source what only a database has: indexes, and the column of
// row ids, which comes after the table's own.
type Source struct {
	*scan.Stacked
	Indexes []*index.Index // as in the table's definition

	view   View
	number int
}

var _ scan.RangeIndexed = (*Source)(nil)

// Rows returns the number of positions.
func (s *Source) Rows() int { return s.Bounds()[len(s.Bounds())-1] }

// Column returns one column of one block.
func (s *Source) Column(ctx context.Context, block, col int) (arrow.Array, error) {
	if col < len(s.view.all) {
		return s.Stacked.Column(ctx, block, col)
	}
	set, err := s.view.Live.RowIDs(ctx, s.number)
	if err != nil {
		return nil, err
	}
	ids := set.AppendIDs(nil, s.Bounds()[block], s.Bounds()[block+1])
	return column.Numbers(arrow.PrimitiveTypes.Uint64, ids), nil
}

// Stats returns what is known of one column of one block, or nil.
func (s *Source) Stats(block, col int) *scan.Stats {
	if col < len(s.view.all) {
		return s.Stacked.Stats(block, col)
	}
	return nil
}

// Indexed implements scan.RangeIndexed.
func (s *Source) Indexed(col int) bool { return s.view.IndexOf(schema.Ordered, col) >= 0 }

// LookupRanges implements scan.RangeIndexed.
func (s *Source) LookupRanges(ctx context.Context, col int, ranges []scan.Range, limit int) (positions []uint32, covered int, ok bool, err error) {
	x := s.Indexes[s.view.IndexOf(schema.Ordered, col)]
	r, err := x.Reader(ctx)
	covered = x.Covered(s.Rows())
	if err != nil || covered == 0 {
		return nil, 0, false, err
	}
	positions, ok = r.Ordered.Lookup(ranges, limit)
	n, _ := slices.BinarySearch(positions, uint32(covered)) // it may have grown since
	return positions[:n], covered, ok, nil
}
