package textindex

import (
	"bufio"
	"encoding/binary"
	"io"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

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

type entry struct {
	term string
	postings
}

func write(w io.Writer, docs documents, entries []entry) (int64, error) {
	termStarts, starts := make([]uint64, len(entries)+1), make([]uint64, len(entries)+1)
	minLengths, maxCounts := make([]uint32, len(entries)), make([]uint16, len(entries))
	for i, e := range entries {
		termStarts[i+1], starts[i+1] = termStarts[i]+uint64(len(e.term)), starts[i]+uint64(len(e.positions))
		minLengths[i], maxCounts[i] = e.minLength, e.maxCount
	}
	out, size := bufio.NewWriterSize(w, 64<<10), 0
	put := func(p []byte) {
		n, _ := out.Write(p) // the first error is kept for Flush
		size += n
	}
	put(arrow.GetBytes([]uint32{formatVersion, uint32(len(docs.lengths))}))
	put(arrow.GetBytes([]uint64{uint64(docs.rows), uint64(docs.words), uint64(len(entries)), starts[len(entries)]}))
	put(arrow.GetBytes(termStarts))
	put(arrow.GetBytes(starts))
	put(arrow.GetBytes(docs.lengths))
	put(arrow.GetBytes(minLengths))
	for _, e := range entries {
		put(arrow.GetBytes(e.positions))
	}
	for _, e := range entries {
		put(arrow.GetBytes(e.counts))
	}
	put(arrow.GetBytes(maxCounts))
	for _, e := range entries {
		put(append(out.AvailableBuffer(), e.term...))
	}
	err := out.Flush()
	return int64(size - out.Buffered()), err
}

// A Mapped is a stored Index, read in place.
type Mapped struct {
	docs       documents
	termStarts []uint64
	starts     []uint64
	minLengths []uint32
	positions  []uint32
	counts     []uint16
	maxCounts  []uint16
	terms      []byte

	cache censusCache
}

// Load opens a stored index in constant time. The data must be 8-aligned, and
// outlive the result. Only its outline is checked, so the caller verifies a
// checksum; damage within gives wrong scores, never a panic or a dead row.
func Load(name string, data []byte) (*Mapped, error) {
	if len(data) < headerSize {
		return nil, errs.Corrupt(name, "the text index is cut short")
	}
	le := binary.LittleEndian
	version, c := le.Uint32(data), uint64(le.Uint32(data[4:]))
	if version > formatVersion {
		return nil, errs.NewerFormat(name, int(version), formatVersion)
	}
	rows, words, t, p := le.Uint64(data[8:]), le.Uint64(data[16:]), le.Uint64(data[24:]), le.Uint64(data[32:])
	rest := data[headerSize:]
	if size := uint64(len(rest)); version != formatVersion || rows > c || t > size || p > size || 16*(t+1)+4*c+6*t+6*p > size {
		return nil, errs.Corrupt(name, "the text index has a bad header")
	}
	next := func(size uint64) (section []byte) {
		section, rest = rest[:size:size], rest[size:]
		return section
	}
	m := &Mapped{docs: documents{totals: totals{int64(rows), int64(words)}}}
	m.termStarts = arrow.GetData[uint64](next(8 * (t + 1)))
	m.starts = arrow.GetData[uint64](next(8 * (t + 1)))
	m.docs.lengths = arrow.GetData[uint32](next(4 * c))
	m.minLengths = arrow.GetData[uint32](next(4 * t))
	m.positions = arrow.GetData[uint32](next(4 * p))
	m.counts = arrow.GetData[uint16](next(2 * p))
	m.maxCounts = arrow.GetData[uint16](next(2 * t))
	m.terms = rest
	if m.termStarts[t] != uint64(len(rest)) {
		return nil, errs.Corrupt(name, "the text index has %d bytes of terms, not %d", len(rest), m.termStarts[t])
	}
	return m, nil
}

// Covered implements Index.
func (m *Mapped) Covered() int { return len(m.docs.lengths) }

func (m *Mapped) documents() documents { return m.docs }

func (m *Mapped) censuses() *censusCache { return &m.cache }

func (m *Mapped) postings(term string) postings {
	n := len(m.maxCounts)
	i := sort.Search(n, func(i int) bool { return string(part(m.terms, m.termStarts, i)) >= term })
	if i == n || string(part(m.terms, m.termStarts, i)) != term {
		return postings{}
	}
	return postings{part(m.positions, m.starts, i), part(m.counts, m.starts, i), m.maxCounts[i], m.minLengths[i]}
}

// part returns part i of s, and stays within s whatever starts holds.
func part[T any](s []T, starts []uint64, i int) []T {
	end := min(starts[i+1], uint64(len(s)))
	return s[min(starts[i], end):end]
}
