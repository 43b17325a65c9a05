package group

import (
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

// A grouper numbers the combinations of some columns from zero. Each column's values are numbered
// first, and then each pair of the number so far and that of the next column.
type grouper struct {
	columns []dictionary
	pairs   []numbering       // one for each column but the first
	keys    []*column.Builder // a row for each group
	n       int

	words [stretch]uint64
	ids   [stretch]uint32
}

func (g *grouper) addColumn(dt arrow.DataType) {
	if len(g.columns) > 0 {
		g.pairs = append(g.pairs, numbering{})
	}
	g.columns, g.keys = append(g.columns, dictionary{fits: column.FitsWord(dt)}), append(g.keys, column.NewBuilder(dt))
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
	by := make([]vector, len(arrays))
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

// A dictionary numbers the values of one column, NULL among them. A value of up to eight bytes, or
// a string of up to seven, is its own word. A longer one goes by its hash, and is kept to confirm that.
type dictionary struct {
	numbering
	fits bool
	null uint32 // one more than its number, once it has come

	long  []byte
	spans []span // by number; empty unless the value is long

	rows, places, ids []uint32 // of the rows that are not NULL
}

type span struct{ start, end int }

const (
	longestShort = 7
	longMark     = 0xFF << 56 // where a short string has its length
)

var hashSeed = maphash.MakeSeed()

// hash is a variable so that a test can make it collide.
var hash = func(s string) uint64 { return maphash.String(hashSeed, s) }

func (d *dictionary) size() int { return d.numbering.size() + cap(d.long) + 16*cap(d.spans) }

func (d *dictionary) assign(ids []uint32, v vector, words []uint64) {
	valid := column.ValidityOf(v.data)
	if valid.All() {
		d.assignValues(ids, v, words)
		return
	}
	d.rows, d.places = valid.Keep(d.rows[:0], d.places[:0], v.rows, inOrder[:len(v.rows)])
	if len(d.rows) < len(v.rows) && d.null == 0 {
		d.n++
		d.null = uint32(d.n)
	}
	d.ids = slices.Grow(d.ids[:0], len(d.rows))[:len(d.rows)]
	d.assignValues(d.ids, vector{v.data, d.rows}, words[:len(d.rows)])
	for i := range ids {
		ids[i] = d.null - 1
	}
	for i, place := range d.places {
		ids[place] = d.ids[i]
	}
}

func (d *dictionary) assignValues(ids []uint32, v vector, words []uint64) {
	if d.fits {
		column.Words(words, v.data, v.rows)
		d.numbering.assign(ids, words)
		return
	}
	texts := column.StringsOf(v.data)
	anyLong := pack(words, &texts, column.Buffer(v.data, len(v.data.Buffers())-1), v.rows)
	d.numbering.assign(ids, words)
	for i := 0; anyLong && i < len(words); i++ {
		for words[i] >= longMark && !d.confirm(ids[i], texts.At(int(v.rows[i]))) {
			words[i] = (words[i] + 1) | longMark
			d.numbering.assign(ids[i:i+1], words[i:i+1])
		}
	}
}

// pack gives each string its word, and reports whether any is long.
func pack(words []uint64, texts *column.Strings, data []byte, rows []uint32) (anyLong bool) {
	words = words[:len(rows)]
	for i, row := range rows {
		start := texts.Start(int(row))
		switch n := uint(texts.Start(int(row)+1) - start); {
		case n > longestShort:
			words[i], anyLong = hash(texts.At(int(row)))|longMark, true
		case len(data)-start >= 8:
			words[i] = binary.LittleEndian.Uint64(data[start:])&(1<<(8*n&63)-1) | uint64(n)<<56
		default:
			padded := [8]byte{7: byte(n)}
			copy(padded[:n], data[start:])
			words[i] = binary.LittleEndian.Uint64(padded[:])
		}
	}
	return anyLong
}

// confirm reports whether a number is that of a long value. One that is new becomes so.
func (d *dictionary) confirm(id uint32, value string) bool {
	d.spans = extend(d.spans, d.n)
	s := &d.spans[id]
	if s.end == 0 {
		*s, d.long = span{len(d.long), len(d.long) + len(value)}, append(d.long, value...)
	}
	return string(d.long[s.start:s.end]) == value
}

// extend lengthens s to n with zeros. It doubles, where append would copy more often.
func extend[T any](s []T, n int) []T {
	if n > cap(s) {
		s = slices.Grow(s, max(n-len(s), len(s)))
	}
	return s[:n]
}
