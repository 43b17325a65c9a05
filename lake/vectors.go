package lake

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/types/column"
)

func holdsVectors(f arrow.Field) bool {
	list, ok := f.Type.(arrow.ListLikeType)
	return ok && column.ToFloat32[list.Elem().ID()] != nil
}

func (s *snapshot) vectorColumn(name string) (int, error) {
	columns, fields, err := s.project([]string{name})
	if err != nil {
		return 0, err
	}
	if !holdsVectors(fields[0]) {
		return 0, errs.Invalid("column %q is %s, and vectors are lists of floats", name, fields[0].Type)
	}
	return columns[0], nil
}

// A vectorList reads the rows of an array that holdsVectors.
type vectorList struct {
	list    array.ListLike
	numbers arrow.Array
	floats  []float32
}

func newVectorList(a arrow.Array) vectorList {
	list := a.(array.ListLike)
	numbers := list.ListValues()
	if floats, ok := numbers.(*array.Float32); ok {
		return vectorList{list, numbers, floats.Float32Values()}
	}
	d, floats := numbers.Data(), make([]float32, numbers.Len())
	if len(floats) > 0 {
		width := d.DataType().(arrow.FixedWidthDataType).Bytes()
		column.ToFloat32[d.DataType().ID()](floats, column.Buffer(d, 1)[d.Offset()*width:])
	}
	return vectorList{list, numbers, floats}
}

// at returns a row's vector, which is empty for NULL, and whether all its
// elements are finite numbers.
func (l vectorList) at(row int) (v []float32, sound bool) {
	if l.list.IsNull(row) {
		return nil, true
	}
	from, to := l.list.ValueOffsets(row)
	whole := l.numbers.NullN() == 0 || column.CountNulls(l.numbers.Data(), int(from), int(to)) == 0
	return l.floats[from:to], whole && finite(l.floats[from:to])
}

func finite(v []float32) bool {
	return kernel.Dot(v, v) <= math.MaxFloat32 ||
		!slices.ContainsFunc(v, func(x float32) bool { return !(max(x, -x) <= math.MaxFloat32) })
}

// vectors is the vectors of some rows, one after another.
type vectors struct {
	dim    int
	values []float32
	rows   []uint32
}

// block returns some of the vectors as a source for vecsearch.
func (v vectors) block(from, to int) *block {
	numbers := column.Numbers(arrow.PrimitiveTypes.Float32, v.values[from*v.dim:to*v.dim])
	dt := arrow.FixedSizeListOf(int32(v.dim), arrow.PrimitiveTypes.Float32)
	d := array.NewData(dt, to-from, []*memory.Buffer{nil}, []arrow.ArrayData{numbers.Data()}, 0, 0)
	return &block{columns: []arrow.Array{array.MakeFromData(d)}, live: mask.Full(to - from)}
}

// A vectorScan reads a vector column on all cores.
type vectorScan struct {
	col, dim int
	deleted  bool // deleted rows too
}

// eachVector gives visit the vectors that a scan finds in some files. It calls visit
// from several goroutines, in no order.
func (s *snapshot) eachVector(ctx context.Context, files []*dataFile, vs vectorScan, visit func(file *dataFile, v vectors) error) error {
	// Files come first; their row groups take the cores that are left.
	perFile := (runtime.GOMAXPROCS(0) + len(files) - 1) / max(len(files), 1)
	return parallel.For(ctx, len(files), func(i int) error {
		f := files[i]
		return s.readFile(ctx, f, perFile, []int{vs.col}, func(b *block) error {
			v, err := vs.vectors(b)
			if err != nil {
				return fmt.Errorf("%q, column %q: %w", f.Name, s.fields[vs.col].Name, err)
			}
			if len(v.rows) == 0 {
				return ctx.Err()
			}
			return visit(f, v)
		})
	})
}

// vectors returns the sound vectors of a block whose length is dim, with their rows in
// the file. Another length is an error in a live row.
func (vs vectorScan) vectors(b *block) (vectors, error) {
	list, first := newVectorList(b.columns[vs.col]), uint32(b.first)
	v := vectors{dim: vs.dim, values: list.floats, rows: make([]uint32, 0, b.live.Len())}
	for row := range uint32(b.live.Len()) {
		switch vector, sound := list.at(int(row)); {
		case len(vector) == vs.dim && sound && (vs.deleted || b.live.Has(row)):
			v.rows = append(v.rows, first+row)
		case len(vector) != vs.dim && len(vector) > 0 && b.live.Has(row):
			return v, errs.Invalid("row %d has %d elements where others have %d", first+row, len(vector), vs.dim)
		}
	}
	if len(v.rows)*vs.dim != len(list.floats) {
		v.values = make([]float32, 0, len(v.rows)*vs.dim)
		for _, row := range v.rows {
			from, to := list.list.ValueOffsets(int(row - first))
			v.values = append(v.values, list.floats[from:to]...)
		}
	}
	return v, nil
}
