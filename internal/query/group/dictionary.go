package group

import (
	"encoding/binary"
	"hash/maphash"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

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
	if v.data.DataType().ID() == arrow.STRING {
		n := d.knownShort(ids, v)
		ids, v.rows, words = ids[n:], v.rows[n:], words[n:]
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

// knownShort serves the commonest group, one of a few short strings, in a single pass, so that the wait
// for memory overlaps the work. It stops at the first value that is new or long, and returns how many it has done.
func (d *dictionary) knownShort(ids []uint32, v vector) int {
	if len(d.slots) == 0 || len(d.slots) > d.cached {
		return 0
	}
	offsets, data := arrow.GetData[uint32](column.Buffer(v.data, 1))[v.data.Offset():], column.Buffer(v.data, 2)
	rows := v.rows
	for len(rows) > 0 && int(offsets[rows[len(rows)-1]])+8 > len(data) { // the rows ascend, so the others can be read as words
		rows = rows[:len(rows)-1]
	}
	for from := 0; from < len(rows); from += step {
		some := rows[from:min(from+step, len(rows))]
		first, last := some[0], some[len(some)-1]
		readAhead(offsets, first, last)
		readAhead(data, offsets[first], offsets[last])
		if n := findShort(ids[from:], some, offsets, data, d.slots); n < len(some) {
			return from + n
		}
	}
	return len(rows)
}

//go:noinline
func findShort(ids, rows, offsets []uint32, data []byte, slots []slot) int {
	ids, mask := ids[:len(rows)], uint64(len(slots)-1)
	for i, row := range rows {
		bounds := (*[2]uint32)(unsafe.Pointer(at(offsets, row)))
		n := bounds[1] - bounds[0]
		if n > longestShort {
			return i
		}
		word := shortWord((*[8]byte)(unsafe.Pointer(at(data, bounds[0]))), n)
		for place := mix(word); ; place++ {
			s := at(slots, place&mask)
			if s.id == 0 {
				return i
			}
			if s.word == word {
				ids[i] = s.id - 1
				break
			}
		}
	}
	return len(ids)
}

// shortWord returns that of the string which is the first n of eight bytes.
func shortWord(b *[8]byte, n uint32) uint64 {
	return binary.LittleEndian.Uint64(b[:])&firstBytes[n%8] | uint64(n)<<56
}

var firstBytes = [8]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1}

// pack gives each string its word, and reports whether any is long.
func pack(words []uint64, texts *column.Strings, data []byte, rows []uint32) (anyLong bool) {
	words = words[:len(rows)]
	for i, row := range rows {
		start := texts.Start(int(row))
		switch n := uint32(min(texts.Start(int(row)+1)-start, longestShort+1)); {
		case n > longestShort:
			words[i], anyLong = hash(texts.At(int(row)))|longMark, true
		case len(data)-start >= 8:
			words[i] = shortWord((*[8]byte)(data[start:]), n)
		default:
			var padded [8]byte
			copy(padded[:], data[start:])
			words[i] = shortWord(&padded, n)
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
