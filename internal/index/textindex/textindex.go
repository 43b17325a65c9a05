// Package textindex indexes the words of one string column of a source, and
// ranks the live rows of a table's sources by BM25.
//
// A Builder grows with a memtable, and writes the form that Load reads in place.
// An index holds dead rows too: each search brings the masks. The caller keeps the bytes.
package textindex

import "math"

// An Index covers the first positions of a source, live or not. It is safe for
// concurrent use.
type Index interface {
	// Covered returns the number of positions indexed.
	Covered() int

	// documents and postings return what is indexed now. The index does not
	// change the slices in them afterwards.
	documents() documents
	postings(term string) postings
	censuses() *censusCache
}

// documents describes the rows of a source.
type documents struct {
	lengths []uint32 // the words in each row, or nullLength
	totals
}

const nullLength = math.MaxUint32

// totals counts rows that are not NULL, and their words.
type totals struct{ rows, words int64 }

func (t *totals) add(length uint32, sign int64) {
	if length != nullLength {
		t.rows += sign
		t.words += sign * int64(length)
	}
}

// postings lists the rows that hold a term.
type postings struct {
	positions []uint32 // ascending
	counts    []uint16 // of the term in each; BM25 has long levelled off at the cap

	// Together these bound the score of any of the rows.
	maxCount  uint16
	minLength uint32
}
