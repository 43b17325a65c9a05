// Package rowid maps row ids to sources and positions, and back.
//
// A table gives ids in arrival order, and compaction merges only neighbours. So
// the sources of a table cover disjoint, ascending ranges of ids, and within a
// source the ids ascend with the positions.
package rowid

import (
	"errors"
	"math"
	"math/bits"
	"slices"
	"sort"
	"unsafe"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// MaxSpan bounds the length of a source's Range.
const MaxSpan = math.MaxUint32

// A Range is the ids [First, End), which a source holds but for its holes.
type Range struct {
	First uint64 `json:"first"`
	End   uint64 `json:"end"`
}

// An Index finds the source that may hold an id.
type Index struct{ firsts []uint64 }

// NewIndex indexes n sources, oldest first, from their ranges alone.
func NewIndex(n int, rangeOf func(i int) Range) Index {
	firsts := make([]uint64, n)
	for i := range firsts {
		firsts[i] = rangeOf(i).First
	}
	return Index{firsts}
}

// Source returns the only source that may hold id, or -1.
func (x Index) Source(id uint64) int {
	return sort.Search(len(x.firsts), func(i int) bool { return x.firsts[i] > id }) - 1
}

// A word is 64 consecutive ids, of which at least one is present.
type word struct {
	index uint32 // (id - first) / 64
	rank  uint32 // the position of its lowest id
	bits  uint64
}

const wordSize = int(unsafe.Sizeof(word{}))

// A Set is the ids of one source: a range, or a bitmap where it has holes. The
// bitmap keeps its ranks, so it is used as stored and both directions are fast.
type Set struct {
	first uint64
	rows  int
	words []word // nil without holes
	// marks has the word of every markStep-th position. Ranks are too uneven to
	// guess it, since the older an id, the likelier it is a hole.
	marks []uint32
}

const markStep = 64

// mark notes that the positions up to rows are in word i or before it.
func (s *Set) mark(i, rows int) {
	if len(s.marks)*markStep < rows { // a word has at most markStep ids
		s.marks = append(s.marks, uint32(i))
	}
}

// wordAt returns the word that holds a position.
func (s *Set) wordAt(pos int) int {
	i := int(s.marks[pos/markStep])
	for i+1 < len(s.words) && int(s.words[i+1].rank) <= pos {
		i++
	}
	return i
}

// Dense returns the set of rows ids from first upward.
func Dense(first uint64, rows int) Set { return Set{first: first, rows: rows} }

// Shift returns a set with every id moved up.
func Shift(s Set, by uint64) Set {
	s.first += by
	return s
}

// Add adds an id above all the others to a set that began as Dense(first, 0).
func (s *Set) Add(id uint64) {
	at := id - s.first
	if n := len(s.words); n == 0 || s.words[n-1].index != uint32(at/64) {
		s.words = append(s.words, word{index: uint32(at / 64), rank: uint32(s.rows)})
	}
	s.words[len(s.words)-1].bits |= 1 << (at % 64)
	s.rows++
	s.mark(len(s.words)-1, s.rows)
}

// Position returns the number of ids below id, and whether id is in the set.
func (s *Set) Position(id uint64) (uint32, bool) {
	if id < s.first {
		return 0, false
	}
	at := id - s.first
	if s.words == nil {
		return uint32(min(at, uint64(s.rows))), at < uint64(s.rows)
	}
	i := s.search(at / 64)
	if i == len(s.words) {
		return uint32(s.rows), false
	}
	w := s.words[i]
	if uint64(w.index) != at/64 {
		return w.rank, false
	}
	return w.rank + uint32(bits.OnesCount64(w.bits&(1<<(at%64)-1))), w.bits>>(at%64)&1 != 0
}

// guess returns where the word with an index is if, as is usual, few are missing
// after it.
func (s *Set) guess(index uint64) int {
	last := len(s.words) - 1
	end := uint64(s.words[last].index)
	return max(last-int(end-min(index, end)), 0)
}

// Touch starts to bring what Position will read for an id into the processor's cache.
func (s *Set) Touch(id uint64) {
	if s.words != nil {
		kernel.Prefetch(s.words[s.guess((id-s.first)/64):][:1])
	}
}

// search returns the first word whose index is at least want. It starts from a
// guess and gallops: a few cache lines, where bisection would read a dozen.
func (s *Set) search(want uint64) int {
	n, low := len(s.words), s.guess(want)
	high := low + 1
	for step := 1; low > 0 && uint64(s.words[low].index) >= want; step *= 2 {
		low, high = max(low-step, 0), low
	}
	for step := 1; high < n && uint64(s.words[high].index) < want; step *= 2 {
		low, high = high, min(high+step, n)
	}
	for low < high {
		if mid := (low + high) / 2; uint64(s.words[mid].index) < want {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

// ID returns the id at a position.
func (s *Set) ID(pos uint32) uint64 {
	var one [1]uint64
	return s.AppendIDs(one[:0], int(pos), int(pos)+1)[0]
}

// AppendIDs appends the ids at positions [from, to).
func (s *Set) AppendIDs(dst []uint64, from, to int) []uint64 {
	dst = slices.Grow(dst, to-from)
	if s.words == nil {
		for pos := from; pos < to; pos++ {
			dst = append(dst, s.first+uint64(pos))
		}
		return dst
	}
	if from == to {
		return dst
	}
	i := s.wordAt(from)
	for pos := int(s.words[i].rank); pos < to; i++ {
		w := s.words[i]
		for rest := w.bits; rest != 0 && pos < to; rest, pos = rest&(rest-1), pos+1 {
			if pos >= from {
				dst = append(dst, s.first+uint64(w.index)*64+uint64(bits.TrailingZeros64(rest)))
			}
		}
	}
	return dst
}

// Bytes returns the stored form of the bitmap, or nothing if there are no holes.
func (s *Set) Bytes() []byte {
	if s.words == nil || s.ID(uint32(s.rows-1)) == s.first+uint64(s.rows-1) {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(&s.words[0])), len(s.words)*wordSize)
}

// Load returns the set that Bytes described, in place.
func Load(first uint64, rows int, data []byte) (Set, error) {
	s := Dense(first, rows)
	if len(data) == 0 {
		return s, nil
	}
	s.words = unsafe.Slice((*word)(unsafe.Pointer(&data[0])), len(data)/wordSize)
	rank := 0
	for i, w := range s.words {
		if int(w.rank) != rank || w.bits == 0 || i > 0 && w.index <= s.words[i-1].index {
			return Set{}, errors.New("its row ids are out of order")
		}
		rank += bits.OnesCount64(w.bits)
		s.mark(i, rank)
	}
	if rank != rows || rank == 0 {
		return Set{}, errors.New("its row ids do not match its rows")
	}
	return s, nil
}
