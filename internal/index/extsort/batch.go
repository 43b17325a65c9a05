package extsort

import (
	"bytes"
	"cmp"
	"slices"
	"unsafe"

	"github.com/freshet-db/freshet/internal/base/wire"
)

// A Batch sorts records in memory, to make one Run. The zero Batch is empty.
type Batch struct {
	chunks [][]byte // of whole records, as a frame has them; those past used are spare
	used   int
	bytes  int // the capacity of the chunks
	items  []item
}

type item struct {
	head          uint64
	chunk, offset uint32
}

// Add copies a record.
func (b *Batch) Add(key, value []byte) {
	const lengths, largestChunk = 10, 1 << 20
	size := len(key) + len(value) + lengths
	for b.used == 0 || cap(b.chunks[b.used-1])-len(b.chunks[b.used-1]) < size {
		if b.used++; b.used > len(b.chunks) {
			chunk := make([]byte, 0, max(size, min(b.bytes/4, largestChunk)))
			b.chunks, b.bytes = append(b.chunks, chunk), b.bytes+cap(chunk)
		}
	}
	chunk := &b.chunks[b.used-1]
	b.items = append(b.items, item{Head(key), uint32(b.used - 1), uint32(len(*chunk))})
	*chunk = wire.AppendBytes(wire.AppendBytes(*chunk, key), value)
}

// Size returns the bytes that the Batch holds. After a Reset it grows only once they are filled again.
func (b *Batch) Size() int64 { return int64(b.bytes + cap(b.items)*int(unsafe.Sizeof(item{}))) }

// Reset empties the Batch. It keeps up to some bytes for the next records.
func (b *Batch) Reset(keep int64) {
	for b.Size() > keep && len(b.chunks) > 0 {
		last := len(b.chunks) - 1
		b.bytes -= cap(b.chunks[last])
		b.chunks[last], b.chunks = nil, b.chunks[:last]
	}
	for i := range b.chunks {
		b.chunks[i] = b.chunks[i][:0]
	}
	b.used, b.items = 0, b.items[:0]
}

func (b *Batch) record(it item) (key, value []byte) {
	r := wire.NewReader(b.chunks[it.chunk][it.offset:])
	return r.Bytes(), r.Bytes()
}

// Run sorts the records, whose keys differ.
func (b *Batch) Run() Run {
	slices.SortFunc(b.items, func(x, y item) int {
		if x.head != y.head {
			return cmp.Compare(x.head, y.head)
		}
		left, _ := b.record(x)
		right, _ := b.record(y)
		return bytes.Compare(left, right)
	})
	return func(yield func(key, value []byte) bool) {
		for _, it := range b.items {
			if !yield(b.record(it)) {
				return
			}
		}
	}
}
