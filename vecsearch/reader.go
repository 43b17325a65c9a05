package vecsearch

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/errs"
	"github.com/freshet-db/freshet/scan"
)

// A reader gives the vectors of one source. It keeps the block that it read last.
type reader struct {
	src      scan.Source
	bounds   []int
	col, dim int

	from, to int // the block's positions
	list     *array.FixedSizeList
	values   []float32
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
func (r *reader) blockOf(pos int) int {
	next, _ := slices.BinarySearch(r.bounds, pos+1)
	return next - 1
}

// seek loads the block that holds pos.
func (r *reader) seek(ctx context.Context, pos int) error {
	if r.from <= pos && pos < r.to {
		return nil
	}
	block := r.blockOf(pos)
	a, err := r.src.Column(ctx, block, r.col)
	if err != nil {
		return err
	}
	var values *array.Float32
	list, ok := a.(*array.FixedSizeList)
	if ok {
		values, ok = list.ListValues().(*array.Float32)
	}
	if !ok {
		return errs.Invalid("column %d of %s is %s, and a vector is a fixed_size_list of float32", r.col, r.src.Name(), a.DataType())
	}
	from, to := list.ValueOffsets(0)
	if int(to-from) != r.dim {
		return errs.Invalid("the vectors of %s have %d dimensions, not %d", r.src.Name(), to-from, r.dim)
	}
	r.from, r.to, r.list, r.values = r.bounds[block], r.bounds[block+1], list, values.Float32Values()[from:]
	return nil
}

// vector returns the one at pos, or nil if it is NULL.
func (r *reader) vector(ctx context.Context, pos int) ([]float32, error) {
	if err := r.seek(ctx, pos); err != nil || r.list.IsNull(pos-r.from) {
		return nil, err
	}
	return r.values[(pos-r.from)*r.dim:][:r.dim], nil
}
