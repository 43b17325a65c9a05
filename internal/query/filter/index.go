package filter

import (
	"slices"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// Values yields the columns and paths that the filter names.
func (f *Filter) Values(yield func(*derive.Value) bool) {
	for _, r := range f.references {
		if !yield(r.Value) {
			return
		}
	}
}

// Ranges returns ascending, disjoint ranges that hold a value, or for a list one of its elements, in
// every row that passes. It returns nil if the filter does not confine the value.
func (f *Filter) Ranges(v *derive.Value) []column.Range {
	s := confine(f.root, v)
	if len(s) == 0 || s.isFull() {
		return nil
	}
	ranges := make([]column.Range, len(s))
	for i, in := range s {
		if in.low.point != nil {
			ranges[i].Low, ranges[i].LowOpen = in.low.key, in.low.open
		}
		if in.high.point != nil {
			ranges[i].High, ranges[i].HighOpen = in.high.key, in.high.open
		}
	}
	return ranges
}

// IsRanges reports whether the filter says no more than Ranges does of its one value.
func (f *Filter) IsRanges() bool {
	switch f.root.(type) {
	case *member, *contains:
		return true
	}
	return false
}

// Keys returns the joined encodings of every combination of values that the
// filter allows in the given columns, or nil if there are more than limit.
func (f *Filter) Keys(cols []int, limit int) [][]byte {
	var keys [][]byte
	for _, col := range cols {
		s := confine(f.root, &derive.Value{Column: col})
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

// confine returns a set that holds a value wherever n is true, or nil
// if it knows none.
func confine(n node, v *derive.Value) set {
	switch n := n.(type) {
	case *member:
		if n.ref.Same(v) {
			return n.set
		}
	case *contains:
		if n.list.Same(v) && !n.not {
			return n.set
		}
	case allOf:
		// Members come before other nodes, and there is at most one for a column.
		for _, term := range n {
			if s := confine(term, v); s != nil && !s.isFull() {
				return s
			}
		}
	case anyOf:
		var intervals []interval
		for _, term := range n.terms {
			s := confine(term, v)
			if s == nil {
				return nil
			}
			intervals = append(intervals, s...)
		}
		return union(intervals)
	}
	return nil
}
