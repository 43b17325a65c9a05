package group

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A grouper numbers the combinations of some columns from zero. Each column's values are numbered
// first, and then each pair of the number so far and that of the next column.
type grouper struct {
	sizes   *sizes.Table
	columns []dictionary
	pairs   []numbering       // one for each column but the first
	keys    []*column.Builder // a row for each group
	n       int

	words [maxStretch]uint64
	ids   [maxStretch]uint32
}

func (g *grouper) addColumn(dt arrow.DataType) {
	empty := numbering{cached: g.sizes.CachedSlots}
	if len(g.columns) > 0 {
		g.pairs = append(g.pairs, empty)
	}
	g.columns, g.keys = append(g.columns, dictionary{numbering: empty, fits: column.FitsWord(dt)}), append(g.keys, column.NewBuilder(dt))
}

func (g *grouper) len() int {
	if len(g.columns) == 0 {
		return 1
	}
	return g.n
}

func (g *grouper) size() (size int) {
	for i := range g.columns {
		size += g.columns[i].size() + g.keys[i].Size()*3/2 // a builder doubles
	}
	for i := range g.pairs {
		size += g.pairs[i].size()
	}
	return size
}

// assign finds the group of each row of a stretch.
func (g *grouper) assign(groups []uint32, by []vector) {
	if len(by) == 0 {
		clear(groups)
		return
	}
	words, ids := g.words[:len(groups)], g.ids[:len(groups)]
	g.columns[0].assign(groups, by[0], words)
	n := g.columns[0].n
	for i, v := range by[1:] {
		g.columns[i+1].assign(ids, v, words)
		for k, id := range ids {
			words[k] = uint64(groups[k])<<32 | uint64(id)
		}
		g.pairs[i].assign(groups, words)
		n = g.pairs[i].n
	}
	if n == g.n {
		return
	}
	fresh := ids[:n-g.n]
	for i, v := range by {
		for k, group := range groups {
			if int(group) >= g.n {
				fresh[int(group)-g.n] = v.rows[k]
			}
		}
		g.keys[i].Take(v.data, fresh)
	}
	g.n = n
}

// assignAll is assign for whole arrays.
func (g *grouper) assignAll(groups []uint32, arrays []arrow.ArrayData) {
	by, stretch := make([]vector, len(arrays)), g.sizes.GroupStretch
	var rows []uint32
	for from := 0; from < len(groups); from += stretch {
		rows = column.Count(rows[:0], from, min(from+stretch, len(groups)))
		for i, d := range arrays {
			by[i] = vector{d, rows}
		}
		g.assign(groups[from:][:len(rows)], by)
	}
}

// finish returns the columns of the groups, and spoils g.
func (g *grouper) finish() (arrays []arrow.Array) {
	for _, b := range g.keys {
		arrays = append(arrays, b.Finish())
	}
	g.columns, g.pairs = nil, nil
	return arrays
}

// extend lengthens s to n with zeros. It doubles, where append would copy more often.
func extend[T any](s []T, n int) []T {
	if n > cap(s) {
		s = slices.Grow(s, max(n-len(s), len(s)))
	}
	return s[:n]
}
