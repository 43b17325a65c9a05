package vecsearch

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/scan"
)

// A block is the vectors at some positions. Its rows count from the first of them.
type block struct {
	from, to, dim int
	nulls         arrow.Array // nil if there are none

	// One of these has the values.
	values []float32
	halves []uint16
}

func (b *block) isNull(row int) bool { return b.nulls != nil && b.nulls.IsNull(row) }

// row returns a vector, in place or else in buf.
func (b *block) row(row int, buf []float32) []float32 {
	if b.halves == nil {
		return b.values[row*b.dim:][:b.dim]
	}
	kernel.Widen(buf, b.halves[row*b.dim:][:b.dim])
	return buf[:b.dim]
}

func (b *block) prefetch(row int) {
	const most = 4096 // bytes; the processor sees to the rest of a long row
	if b.halves == nil {
		kernel.Prefetch(b.values[row*b.dim:][:min(b.dim, most/4)])
	} else {
		kernel.Prefetch(b.halves[row*b.dim:][:min(b.dim, most/2)])
	}
}

// A reader gives the vectors of one source. It keeps the block that it sought last.
type reader struct {
	src      scan.Source
	bounds   []int
	col, dim int
	block
}

func newReader(src scan.Source, col, dim int) reader {
	return reader{src: src, bounds: src.Bounds(), col: col, dim: dim}
}

func (r *reader) rows() int {
	if len(r.bounds) == 0 {
		return 0
	}
	return r.bounds[len(r.bounds)-1]
}

// blockOf returns the number of the block that holds pos.
func (r *reader) blockOf(pos int) int { return column.BlockOf(r.bounds, uint32(pos)) }

// read returns the block that holds pos. It is safe for concurrent use.
func (r *reader) read(ctx context.Context, pos int) (block, error) {
	n := r.blockOf(pos)
	a, err := r.src.Column(ctx, n, r.col)
	if err != nil {
		return block{}, err
	}
	b := block{from: r.bounds[n], to: r.bounds[n+1], dim: r.dim}
	list, ok := a.(*array.FixedSizeList)
	if !ok {
		return b, r.notVectors(a)
	}
	from, to := list.ValueOffsets(0)
	switch values := list.ListValues().(type) {
	case *array.Float32:
		b.values = values.Float32Values()[from:]
	case *array.Float16:
		b.halves = arrow.GetData[uint16](arrow.GetBytes(values.Values()))[from:]
	default:
		return b, r.notVectors(a)
	}
	if int(to-from) != r.dim {
		return b, errs.Invalid("the vectors of %s have %d dimensions, not %d", r.src.Name(), to-from, r.dim)
	}
	if list.NullN() > 0 {
		b.nulls = list
	}
	return b, nil
}

func (r *reader) notVectors(a arrow.Array) error {
	return errs.Invalid("column %d of %s is %s, and a vector is a fixed_size_list of float32 or float16", r.col, r.src.Name(), a.DataType())
}

// seek makes the reader's block the one that holds pos.
func (r *reader) seek(ctx context.Context, pos int) error {
	if r.from <= pos && pos < r.to {
		return nil
	}
	b, err := r.read(ctx, pos)
	if err == nil {
		r.block = b
	}
	return err
}

// vector returns the one at pos, in place or else in buf, or nil if it is NULL.
func (r *reader) vector(ctx context.Context, pos int, buf []float32) ([]float32, error) {
	if err := r.seek(ctx, pos); err != nil || r.isNull(pos-r.from) {
		return nil, err
	}
	return r.row(pos-r.from, buf), nil
}
