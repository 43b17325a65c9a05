package pqfile

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/base/parallel"
)

// Bounds on one batch of a Reader, and on the bytes it reads ahead per column.
const (
	batchRows   = 8192
	batchBytes  = 8 << 20
	remoteAhead = 4 << 20
)

// A Reader reads some columns of one row group in order.
type Reader struct {
	file      *File
	columns   []*pqarrow.ColumnReader
	left      int64
	batchRows int64
}

// Read returns a Reader of the given fields, which uses ctx for as long as it
// lives. If keep is not nil, structs lose the leaves that it turns down.
func (f *File) Read(ctx context.Context, group int, fields []int, keep func(path []string) bool) (*Reader, error) {
	r := &Reader{file: f, left: f.Bounds[group+1] - f.Bounds[group]}
	if r.left == 0 {
		return r, nil
	}
	return r, f.guard(func() error {
		mem := memory.NewGoAllocator()
		pr, err := Group{Source: f.section(ctx), Footer: f.meta, Index: group, remote: f.unmap == nil}.Open(mem)
		if err != nil {
			return err
		}
		leaves, size := map[int]bool{}, int64(1)
		for _, field := range fields {
			eachLeaf(&f.columns[field], func(leaf int) {
				if keep == nil || keep(f.meta.Schema.Column(leaf).ColumnPath()) {
					leaves[leaf] = true
					// A dictionary makes a chunk look small, so values count too.
					m := f.meta.RowGroups[group].Columns[leaf].MetaData
					size += max(m.TotalUncompressedSize, 4*m.NumValues)
				}
			})
		}
		r.batchRows = min(max(batchBytes/(size/r.left+1), 1), batchRows)
		fr, err := pqarrow.NewFileReader(pr, pqarrow.ArrowReadProperties{BatchSize: r.batchRows}, mem)
		if err != nil {
			return err
		}
		r.columns = make([]*pqarrow.ColumnReader, len(fields))
		for i, field := range fields {
			if r.columns[i], err = fr.GetFieldReader(ctx, field, leaves, []int{0}); err != nil {
				return err
			}
		}
		return nil
	})
}

func eachLeaf(field *pqarrow.SchemaField, visit func(leaf int)) {
	if len(field.Children) == 0 {
		visit(field.ColIndex)
	}
	for i := range field.Children {
		eachLeaf(&field.Children[i], visit)
	}
}

// Next returns the next batch, decoding its columns on all cores. It has no
// rows at the end of the row group. Conform gives a column its field's type.
func (r *Reader) Next(ctx context.Context) (columns []arrow.Array, rows int, err error) {
	n := min(r.left, r.batchRows)
	if n == 0 {
		return nil, 0, nil
	}
	r.left -= n
	columns = make([]arrow.Array, len(r.columns))
	return columns, int(n), parallel.For(ctx, len(columns), func(i int) error {
		return r.file.guard(func() error {
			chunked, err := r.columns[i].NextBatch(n)
			switch {
			case err != nil:
			case int64(chunked.Len()) != n:
				err = fmt.Errorf("column %q has fewer rows than its row group", r.columns[i].Field().Name)
			case len(chunked.Chunks()) == 1:
				columns[i] = chunked.Chunk(0)
			default:
				columns[i], err = array.Concatenate(chunked.Chunks(), memory.NewGoAllocator())
			}
			return err
		})
	})
}
