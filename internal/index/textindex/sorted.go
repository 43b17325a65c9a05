package textindex

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/index/extsort"
)

// This file takes Builders to the stored form: one by itself, or several, each of some rows
// of a source, through an external sort. A record of that is an entry:
//
//	key    the term
//	value  u32 minLength, u16 maxCount, u32 positions, u16 counts
//
// The lengths of the rows come first, under the empty key.

// A namedPostings is a term of a Builder.
type namedPostings struct {
	head uint64
	term string
	*postings
}

func (b *Builder) sorted() []namedPostings {
	all := make([]namedPostings, 0, len(b.terms))
	for term, p := range b.terms {
		all = append(all, namedPostings{extsort.Head([]byte(term)), term, &p.postings})
	}
	slices.SortFunc(all, func(x, y namedPostings) int {
		if x.head != y.head {
			return cmp.Compare(x.head, y.head)
		}
		return strings.Compare(x.term, y.term)
	})
	return all
}

// WriteTo writes the form that Load reads. No Add may run meanwhile.
func (b *Builder) WriteTo(w io.Writer) (int64, error) {
	all := b.sorted()
	return write(w, slices.Values([][]byte{arrow.GetBytes(b.rowLengths)}), func(yield func(*entry) bool) {
		var e entry
		for _, p := range all {
			e.summary = summary{append(e.term[:0], p.term...), len(p.positions), p.minLength, p.maxCount}
			e.positions, e.counts = arrow.GetBytes(p.positions), arrow.GetBytes(p.counts)
			if !yield(&e) {
				return
			}
		}
	})
}

// Run returns the records of a Builder whose rows start at position first of their source.
// No Add may run meanwhile.
func (b *Builder) Run(first int) extsort.Run {
	const piece = 2048 // a merge holds a record of each run, so none may be large
	return func(yield func(key, value []byte) bool) {
		for some := range slices.Chunk(b.rowLengths, piece) {
			if !yield(nil, arrow.GetBytes(some)) {
				return
			}
		}
		var key, value []byte
		for _, p := range b.sorted() {
			key = append(key[:0], p.term...)
			for from := 0; from < len(p.positions); from += piece {
				to := min(from+piece, len(p.positions))
				value = le.AppendUint16(le.AppendUint32(value[:0], p.minLength), p.maxCount)
				for _, position := range p.positions[from:to] {
					value = le.AppendUint32(value, uint32(first)+position)
				}
				value = append(value, arrow.GetBytes(p.counts[from:to])...)
				if !yield(key, value) {
					return
				}
			}
		}
	}
}

// WriteSorted writes the form that Load reads, given the merged runs of all the rows of a source.
func WriteSorted(w io.Writer, records extsort.Run) (int64, error) {
	lengths := func(yield func([]byte) bool) {
		for key, value := range records {
			if len(key) > 0 || !yield(value) {
				return
			}
		}
	}
	return write(w, lengths, func(yield func(*entry) bool) {
		var e entry
		for key, value := range records {
			if len(key) == 0 {
				continue
			}
			n := len(value)/6 - 1
			e.term, e.postings, e.minLength, e.maxCount = key, n, le.Uint32(value), le.Uint16(value[4:])
			e.positions, e.counts = value[6:][:4*n], value[6+4*n:]
			if !yield(&e) {
				return
			}
		}
	})
}
