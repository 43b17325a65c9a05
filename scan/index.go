package scan

import (
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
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
func lookup(ctx context.Context, src Source, rows int, f *filter.Filter, most int) (best candidates, err error) {
	fewRows := sizes.Of(src).FewRows
	if keyed, ok := src.(KeyIndexed); ok {
		if keys := f.Keys(keyed.KeyColumns(), max(rows/keyCost, fewRows)); keys != nil {
			positions, err := keyed.LookupKeys(ctx, keys)
			return candidates{positions, rows, "key", false}, err
		}
	}
	cost := rows + fewRows*rangeCost
	for v := range f.Values {
		if !indexed(src, v) {
			continue
		}
		ranges := f.Ranges(v)
		if ranges == nil || len(ranges) > cost/keyCost {
			continue
		}
		positions, covered, ok, err := lookupRanges(ctx, src, v, ranges, min(cost/rangeCost, most))
		if err != nil {
			return best, err
		}
		if c := len(positions)*rangeCost + max(rows-covered, 0); ok && covered > 0 && c < cost {
			best, cost = candidates{positions, covered, "ordered(" + v.Field.Name + ")", f.IsRanges()}, c
		}
	}
	return best, nil
}

// indexed reports whether a source has an ordered index of a value.
func indexed(src Source, v *derive.Value) bool {
	if h, ok := src.(hosted); ok {
		return h.HasOrderedIndex(v)
	}
	ordered, ok := src.(RangeIndexed)
	return ok && v.Path == "" && column.Ordered(v.Field.Type) && ordered.Indexed(v.Column)
}

// lookupRanges is LookupRanges for a value that is indexed.
func lookupRanges(ctx context.Context, src Source, v *derive.Value, ranges []Range, limit int) (positions []uint32, covered int, ok bool, err error) {
	h, ok := src.(hosted)
	if !ok {
		return src.(RangeIndexed).LookupRanges(ctx, v.Column, ranges, limit)
	}
	index, covered, err := h.OrderedIndex(ctx, v)
	if err != nil || covered == 0 {
		return nil, 0, false, err
	}
	positions, ok = index.Lookup(ranges, limit, sizes.Of(src))
	n, _ := slices.BinarySearch(positions, uint32(covered)) // it may have grown since
	return positions[:n], covered, ok, nil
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
