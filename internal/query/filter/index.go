package filter

import (
	"slices"

	"github.com/freshet-db/freshet/internal/types/column"
)

// Ranges returns ascending, disjoint ranges that hold a column's value in every
// row that passes. It returns nil if the filter does not confine the column.
func (f *Filter) Ranges(col int) []column.Range {
	s := confine(f.root, col)
	if len(s) == 0 || s.isFull() {
		return nil
	}
	ranges := make([]column.Range, len(s))
	for i, v := range s {
		if v.low.point != nil {
			ranges[i].Low, ranges[i].LowOpen = v.low.key, v.low.open
		}
		if v.high.point != nil {
			ranges[i].High, ranges[i].HighOpen = v.high.key, v.high.open
		}
	}
	return ranges
}

// IsRanges reports whether the filter says no more than Ranges does of its one column.
func (f *Filter) IsRanges() bool {
	m, ok := f.root.(*member)
	return ok && m.ref.path == nil
}

// Keys returns the joined encodings of every combination of values that the
// filter allows in the given columns, or nil if there are more than limit.
func (f *Filter) Keys(cols []int, limit int) [][]byte {
	var keys [][]byte
	for _, col := range cols {
		s := confine(f.root, col)
		if keys == nil {
			keys = [][]byte{nil}
		}
		if len(s) == 0 || len(s) > limit/len(keys) || !s.isPoints() {
			return nil
		}
		longer := make([][]byte, 0, len(keys)*len(s))
		for _, prefix := range keys {
			for _, v := range s {
				longer = append(longer, slices.Concat(prefix, v.low.key))
			}
		}
		keys = longer
	}
	return keys
}

// confine returns a set that holds a column's value wherever n is true, or nil
// if it knows none.
func confine(n node, col int) set {
	switch n := n.(type) {
	case *member:
		if n.ref.col == col && n.ref.path == nil {
			return n.set
		}
	case allOf:
		// Members come before other nodes, and there is at most one for a column.
		for _, term := range n {
			if s := confine(term, col); s != nil && !s.isFull() {
				return s
			}
		}
	case anyOf:
		var intervals []interval
		for _, term := range n.terms {
			s := confine(term, col)
			if s == nil {
				return nil
			}
			intervals = append(intervals, s...)
		}
		return union(intervals)
	}
	return nil
}
