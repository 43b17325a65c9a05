package textindex

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"iter"
	"math"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// The stored form, little-endian, for c positions, t terms and p postings:
//
//	u32       format version
//	u32       c
//	u64       rows that are not NULL
//	u64       words in all of them
//	u64       t
//	u64       p
//	u64[t+1]  where each term starts in terms, then their end
//	u64[t+1]  where each term's postings start, then p
//	u32[c]    the words in each row; all ones for NULL
//	u32[t]    the words in the shortest row that has each term
//	u32[p]    positions, by term and then ascending
//	u16[p]    how often the term is in that row
//	u16[t]    the greatest such count of each term
//	bytes     terms, ascending
const (
	formatVersion = 1
	headerSize    = 40
)

var le = binary.LittleEndian

// An outline says where the sections of a stored index lie.
type outline struct {
	docs                                                                            documents
	termStarts, starts, rowLengths, minLengths, positions, counts, maxCounts, terms section
}

// A section is an array of n items.
type section struct{ offset, n uint64 }

// parseHeader returns the outline of an index of some size, which its sections fill exactly.
func parseHeader(name string, header []byte, size uint64) (o outline, _ error) {
	if len(header) < headerSize {
		return o, errs.Corrupt(name, "the text index is cut short")
	}
	version, c := le.Uint32(header), uint64(le.Uint32(header[4:]))
	if version > formatVersion {
		return o, errs.NewerFormat(name, int(version), formatVersion)
	}
	rows, words, t, p := le.Uint64(header[8:]), le.Uint64(header[16:]), le.Uint64(header[24:]), le.Uint64(header[32:])
	offset := uint64(headerSize)
	next := func(n, width uint64) section {
		offset += n * width
		return section{offset - n*width, n}
	}
	o.docs = documents{int(c), totals{int64(rows), int64(words)}}
	o.termStarts, o.starts, o.rowLengths, o.minLengths = next(t+1, 8), next(t+1, 8), next(c, 4), next(t, 4)
	o.positions, o.counts, o.maxCounts = next(p, 4), next(p, 2), next(t, 2)
	if version != formatVersion || rows > c || t > size || p > size || offset > size {
		return o, errs.Corrupt(name, "the text index has a bad header")
	}
	o.terms = section{offset, size - offset}
	return o, nil
}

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

// write stores the lengths of the rows, and entries in the order of term and position. It
// passes over them once for each section, and so needs no memory of its own.
func write(w io.Writer, lengths iter.Seq[[]byte], entries iter.Seq[*entry]) (int64, error) {
	out, size := bufio.NewWriterSize(w, 64<<10), 0
	put := func(p []byte) {
		n, _ := out.Write(p) // the first error is kept for Flush
		size += n
	}
	putStarts := func(extent func(*summary) int) {
		var end uint64
		put(le.AppendUint64(out.AvailableBuffer(), end))
		for s := range summarise(entries) {
			end += uint64(extent(s))
			put(le.AppendUint64(out.AvailableBuffer(), end))
		}
	}
	put(header(lengths, entries))
	putStarts(func(s *summary) int { return len(s.term) })
	putStarts(func(s *summary) int { return s.postings })
	for some := range lengths {
		put(some)
	}
	for s := range summarise(entries) {
		put(le.AppendUint32(out.AvailableBuffer(), s.minLength))
	}
	for e := range entries {
		put(e.positions)
	}
	for e := range entries {
		put(e.counts)
	}
	for s := range summarise(entries) {
		put(le.AppendUint16(out.AvailableBuffer(), s.maxCount))
	}
	for s := range summarise(entries) {
		put(s.term)
	}
	err := out.Flush()
	return int64(size - out.Buffered()), err
}

func header(lengths iter.Seq[[]byte], entries iter.Seq[*entry]) []byte {
	var docs documents
	for some := range lengths {
		for ; len(some) > 0; some = some[4:] {
			docs.covered++
			docs.add(le.Uint32(some), 1)
		}
	}
	var terms, postings int64
	for s := range summarise(entries) {
		terms, postings = terms+1, postings+int64(s.postings)
	}
	p := le.AppendUint32(le.AppendUint32(nil, formatVersion), uint32(docs.covered))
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
