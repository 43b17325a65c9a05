// Package textindex indexes the words of one string column of a source, and
// ranks the live rows of a table's sources by BM25.
//
// A Builder grows with a memtable, and writes the form that a Stored reads. An index holds
// dead rows too, and may lack the last rows: each search brings the masks and the texts.
//
// As elsewhere, a position is that of a row in its source. A word has a place in its row.
package textindex

import (
	"context"
	"encoding/binary"
	"math"
)

// An Index covers the first positions of a source, live or not. It is safe for
// concurrent use.
type Index interface {
	// Covered returns the number of positions indexed.
	Covered() int

	// These return what is indexed now. The index does not change the slices afterwards.
	documents() documents
	lengths(context.Context) (lengths, error)
	postings(ctx context.Context, term string) (list, error)
	prefixed(ctx context.Context, prefix string, visit func(list)) error

	censuses() *censusCache
	remote() bool // its reads may be requests
}

// documents describes the rows of a source.
type documents struct {
	covered int
	totals
}

// A stringArray is an array of strings or large strings.
type stringArray interface{ Value(int) string }

// lengths are the words in each row.
type lengths struct {
	exact []uint32 // or nullLength
	short []uint8  // if not nil, the same up to 255, which far more often are in the processor's cache
}

func shorten(length uint32) uint8 { return uint8(min(length, math.MaxUint8)) }

func (l *lengths) of(position uint32) uint32 {
	if int(position) < len(l.short) && l.short[position] < math.MaxUint8 {
		return uint32(l.short[position])
	}
	return l.exact[position]
}

const nullLength = math.MaxUint32

// wholeMark starts the term under which a word is stored for the sake of prefixes alone.
const wholeMark = "\x01"

var le = binary.LittleEndian

// totals counts rows that are not NULL, and their words.
type totals struct{ rows, words int64 }

func (t *totals) add(length uint32, sign int64) {
	if length != nullLength {
		t.rows += sign
		t.words += sign * int64(length)
	}
}
