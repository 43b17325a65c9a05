package textindex

import (
	"bytes"
	"io"
	"iter"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/index/extsort"
)

// This file writes version 1, in which lists are arrays. A record of its external sort is an entry:
//
//	key    the term
//	value  u32 minLength, u16 maxCount, u32 positions, u16 counts

// An entry is some or all of a term's postings, as they are stored.
type entry struct {
	summary
	positions, counts []byte
}

// A summary is what the stored form has once for each term.
type summary struct {
	term      []byte // never empty
	postings  int
	minLength uint32
	maxCount  uint16
}

// writeArrays stores the lengths of the rows, and entries in the order of term and position. It
// passes over them, or their summaries, once for each section, and so needs no memory of its own.
func writeArrays(w io.Writer, lengths iter.Seq[[]byte], summaries iter.Seq[*summary], entries iter.Seq[*entry]) (int64, error) {
	out := newSink(w)
	put := out.put
	putStarts := func(extent func(*summary) int) {
		var end uint64
		put(le.AppendUint64(out.AvailableBuffer(), end))
		for s := range summaries {
			end += uint64(extent(s))
			put(le.AppendUint64(out.AvailableBuffer(), end))
		}
	}
	put(header(lengths, summaries))
	putStarts(func(s *summary) int { return len(s.term) })
	putStarts(func(s *summary) int { return s.postings })
	for some := range lengths {
		put(some)
	}
	for s := range summaries {
		put(le.AppendUint32(out.AvailableBuffer(), s.minLength))
	}
	for e := range entries {
		put(e.positions)
	}
	for e := range entries {
		put(e.counts)
	}
	for s := range summaries {
		put(le.AppendUint16(out.AvailableBuffer(), s.maxCount))
	}
	for s := range summaries {
		put(s.term)
	}
	return out.finish()
}

func header(lengths iter.Seq[[]byte], summaries iter.Seq[*summary]) []byte {
	var docs documents
	for some := range lengths {
		docs.addLengths(some)
	}
	var terms, postings int64
	for s := range summaries {
		terms, postings = terms+1, postings+int64(s.postings)
	}
	p := le.AppendUint32(le.AppendUint32(nil, arraysVersion), uint32(docs.covered))
	for _, n := range []int64{docs.rows, docs.words, terms, postings} {
		p = le.AppendUint64(p, uint64(n))
	}
	return p
}

// summarise joins the entries of each term.
func summarise(entries iter.Seq[*entry]) iter.Seq[*summary] {
	return func(yield func(*summary) bool) {
		var s summary
		for e := range entries {
			if !bytes.Equal(e.term, s.term) {
				if s.term != nil && !yield(&s) {
					return
				}
				s.term, s.postings, s.minLength, s.maxCount = append(s.term[:0], e.term...), 0, math.MaxUint32, 0
			}
			s.postings, s.minLength, s.maxCount = s.postings+e.postings, min(s.minLength, e.minLength), max(s.maxCount, e.maxCount)
		}
		if s.term != nil {
			yield(&s)
		}
	}
}

func (t namedTerm) summarise(s *summary) {
	*s = summary{append(s.term[:0], t.term...), int(t.n), t.minLength, t.maxCount}
}

// entries yields the blocks of some terms, with first added to their positions.
func (b *Builder) entries(terms []namedTerm, first uint32) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		var e entry
		var c cursor
		for i, more := 0, true; i < len(terms) && more; i++ {
			terms[i].summarise(&e.summary)
			c.walk(terms[i].list(b.sizes.PostingBlock), func() {
				e.postings, e.positions, e.counts = len(c.rows), e.positions[:0], e.counts[:0]
				for row, count := range c.allCounts() {
					e.positions, e.counts = le.AppendUint32(e.positions, first+c.rows[row]), le.AppendUint16(e.counts, uint16(min(count, maxCount)))
				}
				more = more && (e.postings == 0 || yield(&e))
			})
		}
	}
}

func (b *Builder) writeArrays(w io.Writer, terms []namedTerm) (int64, error) {
	return writeArrays(w, slices.Values([][]byte{arrow.GetBytes(b.rowLengths)}), func(yield func(*summary) bool) {
		var s summary
		for _, t := range terms {
			if t.summarise(&s); !yield(&s) {
				return
			}
		}
	}, b.entries(terms, 0))
}

func (b *Builder) arrayRecords(first uint32, yield func(key, value []byte) bool) {
	var value []byte
	for e := range b.entries(b.sorted(), first) {
		value = le.AppendUint16(le.AppendUint32(value[:0], e.minLength), e.maxCount)
		if value = append(append(value, e.positions...), e.counts...); !yield(e.term, value) {
			return
		}
	}
}

func writeSortedArrays(w io.Writer, records extsort.Run) (int64, error) {
	entries := func(yield func(*entry) bool) {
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
	}
	return writeArrays(w, lengthsIn(records), summarise(entries), entries)
}
