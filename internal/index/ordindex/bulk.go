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
	"github.com/freshet-db/freshet/internal/types/column"
)

// A Bulk collects rows and sorts them once. It is several times faster
// and smaller than a Builder, but answers no lookups, and is for one goroutine.
type Bulk struct {
	sizes.Carrier
	items   []item
	covered int
	tails   []byte
	starts  []int    // of each value's tail; nil if the type has no long keys
	owners  []uint32 // the position of each value; nil unless the rows are lists
	values  int
}

type item struct {
	head  uint64
	value uint32 // its number, in order of arrival
	size  uint32 // of the whole key
}

// NewBulk returns an empty index of a column, as NewBuilder does.
func NewBulk(dt arrow.DataType) *Bulk {
	b := new(Bulk)
	if list, ok := dt.(arrow.ListLikeType); ok {
		dt, b.owners = list.Elem(), []uint32{}
	}
	if !column.FitsWord(dt) {
		b.starts = []int{}
	}
	return b
}

// Add gives rows [from, to) of a the next positions. It does not keep a.
func (b *Bulk) Add(a arrow.Array, from, to int) {
	b.items = slices.Grow(b.items, to-from)
	key := make([]byte, 0, 64)
	values, extent := elementsOf(a)
	for row := from; row < to; row++ {
		for i, end := extent(row); i < end; i++ {
			if key = keyOf(key, values, i); len(key) > 0 {
				b.items = append(b.items, item{head(key), uint32(b.values), uint32(len(key))})
			}
			if b.starts != nil {
				b.starts, b.tails = append(b.starts, len(b.tails)), append(b.tails, tail(key)...)
			}
			if b.values++; b.owners != nil {
				b.owners = append(b.owners, uint32(b.covered))
			}
		}
		b.covered++
	}
}

// Covered returns the number of positions added.
func (b *Bulk) Covered() int { return b.covered }

// Size returns the bytes held on the heap, and those that WriteTo will need.
func (b *Bulk) Size() int64 {
	return int64((cap(b.items)+len(b.items))*int(unsafe.Sizeof(item{})) + cap(b.tails) + 8*cap(b.starts) + 4*cap(b.owners))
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
			position := it.value
			if b.owners != nil {
				position = b.owners[it.value]
			}
			if !yield(key, position) {
				return
			}
		}
	}
}

func (b *Bulk) tail(it item) []byte {
	if it.size <= headSize {
		return nil
	}
	return b.tails[b.starts[it.value]:][:it.size-headSize]
}

// sort orders items that agree on their first depth bytes, and whose heads hold
// the next ones. Equal keys stay in the order of their positions.
func (b *Bulk) sort(items, spare []item, depth int) {
	if len(items) < sizes.Of(b).RadixValues || depth >= 8*headSize {
		slices.SortFunc(items, func(x, y item) int {
			if x.head != y.head {
				return cmp.Compare(x.head, y.head)
			}
			return cmp.Or(bytes.Compare(b.tail(x), b.tail(y)), cmp.Compare(x.value, y.value))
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
