package generation

import (
	"context"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
)

// This file has what is kept for each column of each block. A wide table has blocks of few
// rows, so that rivals the rows themselves, and all of it lies in the cache, even if the file
// is mapped. A column is reached through its block, so the block counts as used whenever
// the column does, and stays about as long.

// A block is the parsed metadata of one block, and a slot for each of its columns.
type block struct {
	metas   []genfile.Column
	columns []budget.Slot[loadedColumn]
}

// slotSize is that of any budget.Slot.
const slotSize = int(unsafe.Sizeof(budget.Slot[loadedColumn]{}))

// overhead estimates the heap that a cached array takes besides the bytes of its buffers.
// That is a dozen small objects for each level of its type.
func overhead(dt arrow.DataType) int {
	nodes, _ := column.Shape(dt)
	return nodes << 10
}

// charge returns what to charge the cache for encoded metadata that takes some heap. An ordinary
// table's is small enough to keep, which spares a cold read a round trip.
func (f *file) charge(heap int) int {
	if heap <= sizes.Of(f.object.Pool()).SmallMeta {
		return 0
	}
	return heap
}

// block returns block i. That takes a request if the encoded metadata has been evicted too.
func (f *file) block(ctx context.Context, i int) (block, error) {
	if b := f.blocks[i].Peek(); b != nil {
		return *b, f.object.Uncut()
	}
	encoded, err := f.encoded.Load(ctx, f.object.Shelf, func() ([][]byte, int, error) {
		m, heap, err := readMeta(ctx, f.object, f.meta, nil)
		if err != nil {
			return nil, 0, err
		}
		return m.Blocks, f.charge(heap), nil
	})
	if err != nil {
		return block{}, err
	}
	return f.parseBlock(ctx, i, encoded[i])
}

// stats returns those of a column of block i, or nil if that would take a request or fail.
func (f *file) stats(i, col int) *column.Stats {
	if b := f.blocks[i].Peek(); b != nil && f.object.Uncut() == nil {
		return &b.metas[col].Stats
	}
	if encoded := f.encoded.Peek(); encoded != nil {
		if b, err := f.parseBlock(context.Background(), i, (*encoded)[i]); err == nil {
			return &b.metas[col].Stats
		}
	}
	return nil
}

// parseBlock fills the slot of block i. It does no I/O, and so never waits for any.
func (f *file) parseBlock(ctx context.Context, i int, encoded []byte) (block, error) {
	if err := f.object.Uncut(); err != nil {
		return block{}, err
	}
	return f.blocks[i].Load(ctx, f.object.Shelf, func() (block, int, error) {
		n := len(f.Table.Fields)
		b := block{make([]genfile.Column, n), make([]budget.Slot[loadedColumn], n)}
		heap := n * (int(unsafe.Sizeof(b.metas[0])) + slotSize)
		if f.object.Pool().Remote() {
			encoded = slices.Clone(encoded) // or it would keep that of all blocks from being freed
			heap += len(encoded)
		}
		r := wire.NewReader(encoded)
		for col := range b.metas {
			b.metas[col] = genfile.ReadColumn(r)
		}
		if r.Err() != nil {
			return block{}, 0, errs.Corrupt(f.object.Name, "the metadata of block %d is malformed", i)
		}
		return b, heap, nil
	})
}
