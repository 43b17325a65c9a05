package column

import (
	"context"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

// BlockOf returns the block that holds a position, given the bounds of a source.
func BlockOf(bounds []int, pos uint32) int {
	if b := int(pos / sizes.MaxBlockRows); b+1 < len(bounds) && bounds[b] <= int(pos) && int(pos) < bounds[b+1] {
		return b
	}
	return sort.SearchInts(bounds, int(pos)+1) - 1
}

// A Source is what ReadBlock needs of a scan.Source.
type Source interface {
	Column(ctx context.Context, block, col int) (arrow.Array, error)
}

// ReadBlock returns some columns of one block of a source, unless ctx has ended.
func ReadBlock(ctx context.Context, src Source, block int, cols []int) ([]arrow.Array, error) {
	arrays, err := make([]arrow.Array, len(cols)), ctx.Err()
	for i := 0; i < len(cols) && err == nil; i++ {
		arrays[i], err = src.Column(ctx, block, cols[i])
	}
	return arrays, err
}

// A Block collects whole rows until there are enough of them.
type Block struct {
	cols  []*Builder
	rows  int
	bytes int
	sizes *sizes.Table
}

// NewBlock returns an empty Block.
func NewBlock(schema *arrow.Schema, t *sizes.Table) *Block {
	b := &Block{cols: make([]*Builder, schema.NumFields()), sizes: t}
	for i := range b.cols {
		b.cols[i] = NewBuilder(schema.Field(i).Type)
	}
	return b
}

// Len returns the number of rows.
func (b *Block) Len() int { return b.rows }

// Size returns the bytes that the rows take.
func (b *Block) Size() int { return b.bytes }

// Full reports whether the block takes no more rows.
func (b *Block) Full() bool { return b.rows >= b.sizes.BlockRows || b.bytes >= b.sizes.BlockBytes }

// Append copies as many of rows [from, to) as suit the block, at least one, and
// returns their number. A nil column is all NULL.
func (b *Block) Append(cols []arrow.ArrayData, from, to int) int {
	n := min(to-from, b.sizes.BlockRows-b.rows)
	size := b.sizeOf(cols, from, from+n)
	for n > 1 && b.bytes+size > b.sizes.BlockBytes {
		n /= 2
		size = b.sizeOf(cols, from, from+n)
	}
	for i, col := range b.cols {
		if cols[i] == nil {
			col.AppendNulls(n)
		} else {
			col.Append(cols[i], from, from+n)
		}
	}
	b.rows, b.bytes = b.rows+n, b.bytes+size
	return n
}

func (b *Block) sizeOf(cols []arrow.ArrayData, from, to int) (size int) {
	for i, col := range cols {
		if col == nil {
			size += (to - from) * NullSize(b.cols[i].dt)
		} else {
			size += Size(col, from, to)
		}
	}
	return size
}

// Take copies as many of the given rows of another block as suit this one, and
// returns their number.
func (b *Block) Take(cols []arrow.Array, rows []uint32) int {
	rows = rows[:min(len(rows), b.sizes.BlockRows-b.rows)]
	b.rows, b.bytes = b.rows+len(rows), 0
	for i, col := range b.cols {
		gate.Yield()
		col.Take(cols[i].Data(), rows)
		b.bytes += col.Size()
	}
	return len(rows)
}

// View returns the columns so far, as Builder.View does.
func (b *Block) View() []arrow.Array {
	cols := make([]arrow.Array, len(b.cols))
	for i, col := range b.cols {
		cols[i] = col.View()
	}
	return cols
}

// Finish returns the columns and starts again, with room for as much.
func (b *Block) Finish() []arrow.Array {
	cols := make([]arrow.Array, len(b.cols))
	for i, col := range b.cols {
		b.cols[i] = col.Sibling()
		cols[i] = col.Finish()
	}
	b.rows, b.bytes = 0, 0
	return cols
}

// Reset starts again in the same memory.
func (b *Block) Reset() {
	for _, col := range b.cols {
		col.Reset()
	}
	b.rows, b.bytes = 0, 0
}

// Copy returns a batch with a copy of those columns of a schema that are not nil.
func Copy(schema *arrow.Schema, cols []arrow.ArrayData) arrow.RecordBatch {
	var fields []arrow.Field
	var arrays []arrow.Array
	for i, col := range cols {
		if col != nil {
			b := NewBuilder(schema.Field(i).Type)
			b.Append(col, 0, col.Len())
			fields, arrays = append(fields, schema.Field(i)), append(arrays, b.Finish())
		}
	}
	if len(fields) < len(cols) {
		schema = arrow.NewSchema(fields, nil)
	}
	return array.NewRecordBatch(schema, arrays, int64(arrays[0].Len()))
}
