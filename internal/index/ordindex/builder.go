package ordindex

import (
	"io"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/btree"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A Builder is an Index that grows. One goroutine may Add while others read.
type Builder struct {
	mu        sync.RWMutex
	tree      *btree.BTreeG[entry]
	covered   int
	tailBytes int64
}

type entry struct {
	head     uint64
	tail     string
	position uint32
	headLen  uint8
}

func newEntry(key []byte, position int) entry {
	return entry{head(key), string(tail(key)), uint32(position), uint8(min(len(key), headSize))}
}

func (e entry) appendKey(dst []byte) []byte {
	return append(appendHead(dst, e.head, int(e.headLen)), e.tail...)
}

func less(a, b entry) bool {
	switch {
	case a.head != b.head:
		return a.head < b.head
	case a.headLen != b.headLen:
		return a.headLen < b.headLen
	case a.tail != b.tail:
		return a.tail < b.tail
	}
	return a.position < b.position
}

// NewBuilder returns an empty index of a column whose type, or whose elements' type, is column.Ordered.
func NewBuilder(arrow.DataType) *Builder {
	const degree = 32
	return &Builder{tree: btree.NewG(degree, less)}
}

// Add gives rows [from, to) of a the next positions. It does not keep a.
func (b *Builder) Add(a arrow.Array, from, to int) {
	const rowsPerLock = 256 // so that a large Add does not stall lookups
	for ; from < to; from += rowsPerLock {
		b.add(a, from, min(from+rowsPerLock, to))
	}
}

func (b *Builder) add(a arrow.Array, from, to int) {
	b.mu.Lock()
	defer b.mu.Unlock() // a may lie in a mapping, and fault
	key := make([]byte, 0, 64)
	values, extent := elementsOf(a)
	for row := from; row < to; row++ {
		for i, end := extent(row); i < end; i++ {
			if key = keyOf(key, values, i); len(key) > 0 {
				b.tree.ReplaceOrInsert(newEntry(key, b.covered))
				b.tailBytes += int64(len(tail(key))+7) &^ 7
			}
		}
		b.covered++
	}
}

// Covered implements Index.
func (b *Builder) Covered() int {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.covered
}

// Size estimates the bytes held on the heap.
func (b *Builder) Size() int64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	// A node of the tree may be as little as half full.
	return int64(b.tree.Len())*2*int64(unsafe.Sizeof(entry{})) + b.tailBytes
}

// Lookup implements Index.
func (b *Builder) Lookup(ranges []column.Range, limit int, t *sizes.Table) ([]uint32, bool) {
	var positions []uint32
	collect := func(e entry) bool {
		positions = append(positions, e.position)
		return len(positions) <= limit
	}
	intervals := disjoint(ranges)
	b.mu.RLock()
	for _, in := range intervals {
		if len(positions) > limit {
			break
		}
		if in.high == nil {
			b.tree.AscendGreaterOrEqual(newEntry(in.low, 0), collect)
		} else {
			b.tree.AscendRange(newEntry(in.low, 0), newEntry(in.high, 0), collect)
		}
	}
	covered := b.covered
	b.mu.RUnlock()
	if len(positions) > limit {
		return nil, false
	}
	return ascending(positions, covered, t), true
}

// WriteTo writes the positions covered so far in the form that Load reads.
func (b *Builder) WriteTo(w io.Writer) (int64, error) {
	b.mu.Lock()
	tree, covered := b.tree.Clone(), b.covered
	b.mu.Unlock()
	return write(w, covered, func(yield func([]byte, uint32) bool) {
		var key []byte
		tree.Ascend(func(e entry) bool {
			key = e.appendKey(key[:0])
			return yield(key, e.position)
		})
	})
}
