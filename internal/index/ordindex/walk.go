package ordindex

import (
	"bytes"
	"slices"
	"sort"

	"github.com/freshet-db/freshet/internal/types/column"
)

// A Walk asks for the positions at one end of a range. It takes whole keys.
type Walk struct {
	column.Range
	Descending bool
	// It stops at the first key that gives it Least positions, and gives up beyond Most.
	Least, Most int
}

// Walk implements Index.
func (m *Mapped) Walk(w Walk) (positions []uint32, last []byte, ok bool) {
	intervals := disjoint([]column.Range{w.Range})
	if len(intervals) == 0 {
		return nil, nil, true
	}
	first, end := m.seek(intervals[0].low, 0, false), len(m.starts)-1
	if high := intervals[0].high; high != nil {
		end = m.seek(high, first, false)
	}
	// The keys [from, to) are taken.
	from, to := first, min(first+w.Least, end)
	if w.Descending {
		from, to = max(end-w.Least, first), end
		from += sort.Search(to-from, func(i int) bool { return m.rank(to)-m.rank(from+i+1) < w.Least })
	} else {
		to = min(to, from+sort.Search(to-from, func(i int) bool { return m.rank(from+i)-m.rank(from) >= w.Least }))
	}
	run := m.positions[min(m.rank(from), m.rank(to)):m.rank(to)]
	switch {
	case len(run) > w.Most, len(run) > 0 && int(slices.Max(run)) >= m.covered:
		return nil, nil, false
	case from > first:
		last = m.key(from)
	case to < end:
		last = m.key(to - 1)
	}
	return slices.Clone(run), bytes.Clone(last), true
}

// Walk implements Index.
func (b *Builder) Walk(w Walk) (positions []uint32, last []byte, ok bool) {
	intervals := disjoint([]column.Range{w.Range})
	if len(intervals) == 0 {
		return nil, nil, true
	}
	low, high, bounded := newEntry(intervals[0].low, 0), newEntry(intervals[0].high, 0), intervals[0].high != nil
	var taken entry // the key of the last position
	collect := func(e entry) bool {
		position := e.position
		switch e.position = 0; {
		case bounded && !less(e, high):
			return w.Descending // which starts on high, if that is there
		case less(e, low):
			return false
		case len(positions) >= w.Least && e != taken:
			last = taken.appendKey(nil)
			return false
		}
		positions, taken = append(positions, position), e
		return len(positions) <= w.Most
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	switch {
	case !w.Descending:
		b.tree.AscendGreaterOrEqual(low, collect)
	case bounded:
		b.tree.DescendLessOrEqual(high, collect)
	default:
		b.tree.Descend(collect)
	}
	return positions, last, len(positions) <= w.Most
}
