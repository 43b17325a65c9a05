package scan

import (
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A Range is an interval of one column's values, in the encoding of [Stats].
// A nil end is unbounded.
type Range = column.Range

// RangeIndexed is a Source with ordered indexes.
type RangeIndexed interface {
	// Indexed reports whether a column has an ordered index.
	Indexed(col int) bool

	// LookupRanges returns, in ascending order, the positions below covered whose
	// value lies in one of the ranges, which are ascending and disjoint. Dead
	// rows may be among them. Positions from covered upward are not indexed yet.
	// If there are more than limit, it may give up and return false.
	LookupRanges(ctx context.Context, col int, ranges []Range, limit int) (positions []uint32, covered int, ok bool, err error)
}

// KeyIndexed is a Source that finds rows by their key.
type KeyIndexed interface {
	// KeyColumns returns the columns of the key, in the key's order.
	KeyColumns() []int

	// LookupKeys returns, in ascending order, the positions of the rows that have
	// one of the keys. Dead rows may be among them. A key is the encodings of its
	// columns, as in [Stats], joined.
	LookupKeys(ctx context.Context, keys [][]byte) (positions []uint32, err error)
}

// Finding and testing a row through an index costs about as much as scanning
// this many rows.
const (
	keyCost   = 32
	rangeCost = 128
)

// candidates are the only positions below covered that can pass a filter.
type candidates struct {
	positions []uint32
	covered   int
	index     string
	proven    bool // they all pass
}

// lookup asks the index that leaves the fewest of a source's rows, if any helps.
func lookup(ctx context.Context, src Source, rows int, f *filter.Filter) (best candidates, err error) {
	fewRows := sizes.Of(src).FewRows
	if keyed, ok := src.(KeyIndexed); ok {
		if keys := f.Keys(keyed.KeyColumns(), max(rows/keyCost, fewRows)); keys != nil {
			positions, err := keyed.LookupKeys(ctx, keys)
			return candidates{positions, rows, "key", false}, err
		}
	}
	ordered, ok := src.(RangeIndexed)
	if !ok {
		return best, nil
	}
	cost := rows + fewRows*rangeCost
	for _, col := range f.Columns() {
		if !ordered.Indexed(col) {
			continue
		}
		ranges := f.Ranges(col)
		if ranges == nil || len(ranges) > cost/keyCost {
			continue
		}
		positions, covered, ok, err := ordered.LookupRanges(ctx, col, ranges, cost/rangeCost)
		if err != nil {
			return best, err
		}
		if c := len(positions)*rangeCost + max(rows-covered, 0); ok && covered > 0 && c < cost {
			best, cost = candidates{positions, covered, "ordered(" + f.ColumnName(col) + ")", f.IsRanges()}, c
		}
	}
	return best, nil
}

// cut removes and returns the positions below end.
func (c *candidates) cut(end int) []uint32 {
	n := slices.IndexFunc(c.positions, func(p uint32) bool { return int(p) >= end })
	if n < 0 {
		n = len(c.positions)
	}
	below := c.positions[:n]
	c.positions = c.positions[n:]
	return below
}
