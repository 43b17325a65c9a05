package ordindex

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/column"
)

// The stored form, little-endian, for d distinct keys at n positions:
//
//	u32       format version
//	u32       covered: positions, NULLs included
//	u32       n
//	u32       d
//	u64       width of every key, or 0 if they differ
//	u64[d+1]  where each key starts in keys, then their end; only if width is 0
//	u32[d+1]  where each key's positions start, then n
//	u32[n]    positions, by key and then ascending; that of a list is there for each element
//	bytes     keys, ascending
const (
	formatVersion = 1
	headerSize    = 24
)

// write stores entries that are in order. It passes over them once for each
// section, and so needs no memory of its own.
func write(w io.Writer, covered int, entries iter.Seq2[[]byte, uint32]) (int64, error) {
	// eachKey visits the distinct keys, with the entries before each.
	eachKey := func(visit func(key []byte, start int)) (n int) {
		var last []byte
		for key := range entries {
			if !bytes.Equal(key, last) {
				visit(key, n)
				last = append(last[:0], key...)
			}
			n++
		}
		return n
	}
	distinct, width := 0, 0
	n := eachKey(func(key []byte, _ int) {
		if distinct++; distinct == 1 {
			width = len(key)
		} else if len(key) != width {
			width = 0
		}
	})

	out, size := bufio.NewWriterSize(w, 64<<10), 0
	put := func(p []byte) {
		n, _ := out.Write(p) // the first error is kept for Flush
		size += n
	}
	put32 := func(v int) { put(binary.LittleEndian.AppendUint32(out.AvailableBuffer(), uint32(v))) }
	put64 := func(v int) { put(binary.LittleEndian.AppendUint64(out.AvailableBuffer(), uint64(v))) }
	for _, v := range []int{formatVersion, covered, n, distinct} {
		put32(v)
	}
	put64(width)
	if width == 0 {
		end := 0
		put64(end)
		eachKey(func(key []byte, _ int) {
			end += len(key)
			put64(end)
		})
	}
	eachKey(func(_ []byte, start int) { put32(start) })
	put32(n)
	for _, position := range entries {
		put32(int(position))
	}
	eachKey(func(key []byte, _ int) { put(key) })
	err := out.Flush()
	return int64(size - out.Buffered()), err
}

// A Mapped is a stored Index, read in place.
type Mapped struct {
	covered   int
	width     int
	keyStarts []uint64
	starts    []uint32
	positions []uint32
	keys      []byte
}

// Load opens a stored index in constant time. The data must be 8-aligned, and
// outlive the result. Only its outline is checked, so the caller verifies a
// checksum; damage within gives wrong positions below Covered, never a panic.
func Load(name string, data []byte) (*Mapped, error) {
	if len(data) < headerSize {
		return nil, errs.Corrupt(name, "the ordered index is cut short")
	}
	field := func(i int) int { return int(binary.LittleEndian.Uint32(data[4*i:])) }
	if field(0) > formatVersion {
		return nil, errs.NewerFormat(name, field(0), formatVersion)
	}
	m, n, distinct := &Mapped{covered: field(1), width: field(4)}, field(2), field(3)
	keyStartsSize := 0
	if m.width == 0 {
		keyStartsSize = 8 * (distinct + 1)
	}
	rest := data[headerSize:]
	if field(0) != formatVersion || field(5) != 0 || distinct > n || keyStartsSize+4*(distinct+1+n) > len(rest) {
		return nil, errs.Corrupt(name, "the ordered index has a bad header")
	}
	next := func(size int) (section []byte) {
		section, rest = rest[:size:size], rest[size:]
		return section
	}
	m.keyStarts = arrow.GetData[uint64](next(keyStartsSize))
	m.starts = arrow.GetData[uint32](next(4 * (distinct + 1)))
	m.positions = arrow.GetData[uint32](next(4 * n))
	m.keys = rest
	keysSize := uint64(m.width) * uint64(distinct)
	if m.width == 0 {
		keysSize = m.keyStarts[distinct]
	}
	if keysSize != uint64(len(m.keys)) {
		return nil, errs.Corrupt(name, "the ordered index has %d bytes of keys, not %d", len(m.keys), keysSize)
	}
	return m, nil
}

// Covered implements Index.
func (m *Mapped) Covered() int { return m.covered }

func (m *Mapped) key(i int) []byte {
	if m.width > 0 {
		return m.keys[i*m.width:][:m.width]
	}
	end := min(m.keyStarts[i+1], uint64(len(m.keys)))
	return m.keys[min(m.keyStarts[i], end):end]
}

// seek returns the first distinct key from from onward that is at least key. With
// near it gallops, as the end of a narrow range lies close to its start.
func (m *Mapped) seek(key []byte, from int, near bool) int {
	end := len(m.starts) - 1
	for step := 16; near && from+step < end; step *= 8 {
		if bytes.Compare(m.key(from+step), key) >= 0 {
			//mutant:range-ends-one-short
			end = from + step
			break
		}
	}
	for step := 0; from < end; step++ {
		if n := end - from; step%3 == 0 && m.width > 0 && n >= 64 {
			// Each probe would miss the cache. These are all that the next three can be.
			eighths := [...]uint32{1, 2, 3, 4, 5, 6, 7}
			for i, e := range eighths {
				eighths[i] = uint32(from + n*int(e)/8)
			}
			kernel.PrefetchRows(m.keys, m.width, eighths[:])
		}
		if middle := (from + end) / 2; bytes.Compare(m.key(middle), key) < 0 {
			from = middle + 1
		} else {
			end = middle
		}
	}
	return from
}

// rank returns the number of positions before those of distinct key i.
func (m *Mapped) rank(i int) int {
	if len(m.starts) == len(m.positions)+1 {
		return i // no key repeats, which spares a cache miss
	}
	return min(int(m.starts[i]), len(m.positions))
}

// Lookup implements Index. It counts the matches before it reads any.
func (m *Mapped) Lookup(ranges []column.Range, limit int, t *sizes.Table) ([]uint32, bool) {
	var runs [][]uint32
	total := 0
	for _, in := range disjoint(ranges) {
		first, end := m.seek(in.low, 0, false), len(m.positions)
		if in.high != nil {
			end = m.rank(m.seek(in.high, first, true))
		}
		run := m.positions[min(m.rank(first), end):end]
		if total += len(run); total > limit {
			return nil, false
		}
		runs = append(runs, run)
	}
	positions := slices.Concat(runs...)
	if total > limit || total > 0 && int(slices.Max(positions)) >= m.covered {
		return nil, false
	}
	return ascending(positions, m.covered, t), true
}
