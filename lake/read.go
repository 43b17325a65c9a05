package lake

import (
	"context"
	"fmt"
	"runtime"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/pqfile"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

// workers returns how many goroutines keep the cores, or a remote store, busy.
func (t *Table) workers() int {
	if _, ok := t.store.(store.Mapper); ok {
		return runtime.GOMAXPROCS(0)
	}
	return max(requests, runtime.GOMAXPROCS(0))
}

// A block is a run of rows in memory, as a source for scan and vecsearch.
type block struct {
	first   int64         // its first row in its file
	columns []arrow.Array // nil where not read
	live    *mask.Mask
}

func (b *block) Name() string                             { return "lake" }
func (b *block) Bounds() []int                            { return []int{0, b.live.Len()} }
func (b *block) Live(context.Context) (*scan.Mask, error) { return b.live, nil }
func (b *block) Stats(_, _ int) *scan.Stats               { return nil }
func (b *block) Column(_ context.Context, _, col int) (arrow.Array, error) {
	return b.columns[col], nil
}

// fieldIn returns the field of a file that holds a column, or -1.
func (s *snapshot) fieldIn(f *dataFile, r *pqfile.File, col int) int {
	switch {
	case col >= s.stored || f.partitions[col] != nil:
		return -1
	case s.log != nil: // Delta ignores letter case
		return schema.FindField(r.Fields, s.fields[col].Name)
	}
	return fieldIndex(r.Fields, s.fields[col].Name)
}

func (s *snapshot) conform(f *dataFile, col int, a arrow.Array) (arrow.Array, error) {
	a, err := pqfile.Conform(a, s.fields[col].Type)
	if err != nil {
		return nil, fmt.Errorf("%q, column %q: %w", f.Name, s.fields[col].Name, err)
	}
	return a, nil
}

// implied returns n rows of a column that the file does not hold.
func (s *snapshot) implied(f *dataFile, col, n int, row func(i int) int64) arrow.Array {
	switch value, field := f.partitions[col], s.fields[col]; {
	case value != nil:
		return column.Take(value, make([]uint32, n))
	case col < s.stored:
		return column.Nulls(field.Type, n)
	case field.Name == rowField.Name:
		rows := make([]int64, n)
		for i := range rows {
			rows[i] = row(i)
		}
		return column.Numbers(field.Type, rows)
	}
	return column.Repeat(f.Name, n)
}

// readFile is readGroup for each row group, on some goroutines. One takes them in order.
func (s *snapshot) readFile(ctx context.Context, f *dataFile, workers int, columns []int, visit func(*block) error) error {
	r, err := s.open(ctx, f)
	if err != nil {
		return err
	}
	defer r.Close()
	return parallel.Limit(ctx, workers, r.Groups(), func(group int) error { return s.readGroup(ctx, f, r, group, columns, visit) })
}

// readGroup gives visit some columns of a row group, block by block.
func (s *snapshot) readGroup(ctx context.Context, f *dataFile, r *pqfile.File, group int, columns []int, visit func(*block) error) error {
	deleted, err := s.deleted(ctx, f)
	if err != nil {
		return err
	}
	var held, fields, absent []int
	for _, col := range columns {
		if field := s.fieldIn(f, r, col); field >= 0 {
			held, fields = append(held, col), append(fields, field)
		} else {
			absent = append(absent, col)
		}
	}
	return r.Read(ctx, group, fields, nil, func(first int64, n int, arrays []arrow.Array) (err error) {
		first += r.Bounds[group]
		dead := make([]uint64, (n+63)/64)
		markDeleted(dead, 0, deleted, first, n)
		b := &block{first: first, columns: make([]arrow.Array, len(s.fields)), live: mask.FromDead(n, dead)}
		for i, col := range held {
			if b.columns[col], err = s.conform(f, col, arrays[i]); err != nil {
				return err
			}
		}
		for _, col := range absent {
			b.columns[col] = s.implied(f, col, n, func(i int) int64 { return first + int64(i) })
		}
		return visit(b)
	})
}

// markDeleted copies n bits of a deletion vector, from first on, to dead at offset.
func markDeleted(dead []uint64, offset int64, deleted *roaring.Bitmap, first int64, n int) {
	rows := deleted.Iterator()
	for rows.AdvanceIfNeeded(uint32(first)); rows.HasNext() && int64(rows.PeekNext()) < first+int64(n); {
		bit := offset + int64(rows.Next()) - first
		dead[bit/64] |= 1 << (bit % 64)
	}
}
