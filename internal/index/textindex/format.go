package textindex

import (
	"bufio"
	"io"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// A stored index has one of two versions, which docs/formats.md describes. That of an index without
// a language is fixed by format 1. The other has places, and its lists are packed.
const (
	arraysVersion = 1
	packedVersion = 2

	headerSize = 40 // of version 1
	footerSize = 48 // of version 2
)

// An outline says where the sections of a stored index lie.
type outline struct {
	docs       documents
	rowLengths section

	// The table has every term in version 1, and the first of each group in version 2.
	entries                   uint64
	termStarts, starts, terms section

	minLengths, positions, counts, maxCounts section // of version 1

	blockRows    int // zero in version 1
	shortLengths section
	groups       section // the whole file, up to the table
}

// A section is an array of n items.
type section struct{ offset, n uint64 }

// sections lays one section after another.
type sections struct{ offset uint64 }

func (s *sections) next(n, width uint64) section {
	s.offset += n * width
	return section{s.offset - n*width, n}
}

// readOutline finds the sections of an index of some size, which they fill exactly.
func (r *reader) readOutline(name string, size uint64) error {
	file := section{0, size}
	header := items[byte](r, file, 0, headerSize)
	if len(header) < headerSize {
		return errs.Corrupt(name, "the text index is cut short")
	}
	ok := false
	switch version := le.Uint32(header); {
	case version > packedVersion:
		return errs.NewerFormat(name, int(version), packedVersion)
	case version == arraysVersion:
		ok = r.parseHeader(header, size)
	case version == packedVersion && size >= footerSize:
		ok = r.parseFooter(items[byte](r, file, size-footerSize, size), size-footerSize)
	}
	if !ok {
		return errs.Corrupt(name, "the text index has a bad header")
	}
	return nil
}

func (o *outline) parseHeader(header []byte, size uint64) bool {
	c := uint64(le.Uint32(header[4:]))
	rows, words, t, p := le.Uint64(header[8:]), le.Uint64(header[16:]), le.Uint64(header[24:]), le.Uint64(header[32:])
	s := sections{headerSize}
	o.docs, o.entries = documents{int(c), totals{int64(rows), int64(words)}}, t
	o.termStarts, o.starts, o.rowLengths, o.minLengths = s.next(t+1, 8), s.next(t+1, 8), s.next(c, 4), s.next(t, 4)
	o.positions, o.counts, o.maxCounts = s.next(p, 4), s.next(p, 2), s.next(t, 2)
	o.terms = section{s.offset, size - s.offset}
	return rows <= c && t <= size && p <= size && s.offset <= size
}

func (o *outline) parseFooter(footer []byte, size uint64) bool {
	field := func(i int) uint64 { return le.Uint64(footer[8*i:]) }
	c, rows, words, g, blockRows, table := field(0), field(1), field(2), field(3), field(4), field(5)
	s := sections{table}
	o.docs, o.entries, o.blockRows = documents{int(c), totals{int64(rows), int64(words)}}, g, int(blockRows)
	o.rowLengths, o.groups = section{4, c}, section{0, table}
	o.starts, o.termStarts = s.next(2*g+1, 8), s.next(g+1, 8)
	o.shortLengths = s.next(c, 1)
	o.terms = section{s.offset, size - s.offset}
	return rows <= c && c < noEnd && 4+4*c <= table && table <= size && table%8 == 0 && g <= size && s.offset <= size &&
		blockRows > 0 && blockRows <= maxBlockRows
}

// addLengths counts rows by their stored lengths.
func (d *documents) addLengths(some []byte) {
	for ; len(some) > 0; some = some[4:] {
		d.covered++
		d.add(le.Uint32(some), 1)
	}
}

// A sink counts what it writes, and keeps the first error for finish.
type sink struct {
	*bufio.Writer
	size uint64
}

func newSink(w io.Writer) *sink { return &sink{Writer: bufio.NewWriterSize(w, 64<<10)} }

func (s *sink) put(p []byte) {
	n, _ := s.Write(p)
	s.size += uint64(n)
}

func (s *sink) putUint64(values ...uint64) {
	for _, v := range values {
		s.put(le.AppendUint64(s.AvailableBuffer(), v))
	}
}

func (s *sink) finish() (int64, error) {
	err := s.Flush()
	return int64(s.size) - int64(s.Buffered()), err
}
