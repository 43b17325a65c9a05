package ordindex

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"iter"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/extsort"
)

// A Bulk collects rows and sorts them once. It is several times faster
// and smaller than a Builder, but answers no lookups, and is for one goroutine.
type Bulk struct {
	sizes.Carrier
	items   []item
	covered int
	tails   []byte
	starts  []int // of each position's tail; nil if the type has no long keys
}

type item struct {
	head     uint64
	position uint32
	size     uint32 // of the whole key
}

// NewBulk returns an empty index of a column whose type is column.Ordered.
func NewBulk(dt arrow.DataType) *Bulk {
	if fixed, ok := dt.(arrow.FixedWidthDataType); ok && fixed.BitWidth() <= 8*headSize {
		return &Bulk{}
	}
	return &Bulk{starts: []int{}}
}

// Add gives rows [from, to) of a the next positions. It does not keep a.
func (b *Bulk) Add(a arrow.Array, from, to int) {
	b.items = slices.Grow(b.items, to-from)
	key := make([]byte, 0, 64)
	for row := from; row < to; row++ {
		if key = keyOf(key, a, row); len(key) > 0 {
			b.items = append(b.items, item{head(key), uint32(b.covered), uint32(len(key))})
		}
		if b.starts != nil {
			b.starts, b.tails = append(b.starts, len(b.tails)), append(b.tails, tail(key)...)
		}
		b.covered++
	}
}

// Covered returns the number of positions added.
func (b *Bulk) Covered() int { return b.covered }

// Size returns the bytes held on the heap, and those that WriteTo will need.
func (b *Bulk) Size() int64 {
	return int64((cap(b.items)+len(b.items))*int(unsafe.Sizeof(item{})) + cap(b.tails) + 8*cap(b.starts))
}

// WriteTo writes the form that Load reads.
func (b *Bulk) WriteTo(w io.Writer) (int64, error) { return write(w, b.covered, b.sorted()) }

// Run returns the records of a Bulk whose rows start at position first of their source, for an
// external sort. Each is a key and a position.
func (b *Bulk) Run(first int) extsort.Run {
	return func(yield func(key, value []byte) bool) {
		var value []byte
		for key, position := range b.sorted() {
			value = binary.LittleEndian.AppendUint32(value[:0], uint32(first)+position)
			if !yield(key, value) {
				return
			}
		}
	}
}

// WriteSorted writes the form that Load reads, given the merged runs of all the rows of a source.
func WriteSorted(w io.Writer, rows int, records extsort.Run) (int64, error) {
	return write(w, rows, func(yield func([]byte, uint32) bool) {
		for key, value := range records {
			if !yield(key, binary.LittleEndian.Uint32(value)) {
				return
			}
		}
	})
}

// sorted sorts the items, and returns their keys and positions.
func (b *Bulk) sorted() iter.Seq2[[]byte, uint32] {
	b.sort(b.items, make([]item, len(b.items)), 0)
	return func(yield func([]byte, uint32) bool) {
		var key []byte
		for _, it := range b.items {
			key = append(appendHead(key[:0], it.head, int(it.size)), b.tail(it)...)
			if !yield(key, it.position) {
				return
			}
		}
	}
}

func (b *Bulk) tail(it item) []byte {
	if it.size <= headSize {
		return nil
	}
	return b.tails[b.starts[it.position]:][:it.size-headSize]
}

// sort orders items that agree on their first depth bytes, and whose heads hold
// the next ones. Equal keys stay in the order of their positions.
func (b *Bulk) sort(items, spare []item, depth int) {
	if len(items) < sizes.Of(b).RadixValues || depth >= 8*headSize {
		slices.SortFunc(items, func(x, y item) int {
			if x.head != y.head {
				return cmp.Compare(x.head, y.head)
			}
			return cmp.Or(bytes.Compare(b.tail(x), b.tail(y)), cmp.Compare(x.position, y.position))
		})
		return
	}
	sortHeads(items, spare[:len(items)])
	for len(items) > 0 {
		first, n := items[0], 1
		for n < len(items) && items[n].head == first.head {
			n++
		}
		// No key is a prefix of another, so if one ends here, they are all equal.
		if tied := items[:n]; n > 1 && int(first.size) > depth+headSize {
			for i, it := range tied {
				tied[i].head = head(b.tail(it)[depth:])
			}
			b.sort(tied, spare, depth+headSize)
			for i := range tied {
				tied[i].head = first.head
			}
		}
		items = items[n:]
	}
}

// sortHeads is a stable radix sort that skips the bytes on which all agree.
func sortHeads(items, spare []item) {
	var differing uint64
	for _, it := range items {
		differing |= it.head ^ items[0].head
	}
	src, dst := items, spare
	for shift := uint(0); shift < 64; shift += 8 {
		if byte(differing>>shift) == 0 {
			continue
		}
		var next [256]int
		for _, it := range src {
			next[byte(it.head>>shift)]++
		}
		start := 0
		for digit, n := range next {
			next[digit], start = start, start+n
		}
		for _, it := range src {
			digit := byte(it.head >> shift)
			dst[next[digit]] = it
			next[digit]++
		}
		src, dst = dst, src
	}
	copy(items, src)
}
