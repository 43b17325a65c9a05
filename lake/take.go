package lake

import (
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/pqfile"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A RowID names a row by the values of its _file and _row columns. It holds for
// as long as that file is part of the table and is not rewritten.
type RowID struct {
	File string // relative to the table, with slashes
	Row  int64  // counted from 0, deleted rows included
}

// TakeOptions says what Take returns.
type TakeOptions struct {
	Columns []string // in the order wanted; none means all of the table's own
}

// Take fetches rows in the order given, reading only the pages that hold them.
// It returns ErrNotFound if one is deleted or does not exist.
func (t *Table) Take(ctx context.Context, rows []RowID, opts TakeOptions) (arrow.RecordBatch, error) {
	s, err := t.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer s.release()
	columns, fields, err := s.project(opts.Columns)
	if err != nil {
		return nil, err
	}
	refs := make([]ref, len(rows))
	for i, id := range rows {
		file := s.file(id.File)
		if file == nil {
			return nil, errs.New(errs.ErrNotFound, "%q is not a file of the table", id.File)
		}
		deleted, err := s.deleted(ctx, file)
		if err != nil {
			return nil, err
		}
		if id.Row < 0 || id.Row > math.MaxUint32 || deleted.Contains(uint32(id.Row)) {
			return nil, noRow(id.File, id.Row)
		}
		refs[i] = file.ref(id.Row)
	}
	arrays, err := s.take(ctx, refs, columns)
	if err != nil {
		return nil, err
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(len(rows))), nil
}

func noRow(file string, row int64) error {
	return errs.New(errs.ErrNotFound, "%q has no live row %d", file, row)
}

// A ref is a row of a snapshot. Refs order as a scan returns rows.
type ref uint64

func (f *dataFile) ref(row int64) ref { return ref(f.index)<<32 | ref(row) }
func (r ref) file() int               { return int(r >> 32) }
func (r ref) row() int64              { return int64(uint32(r)) }

// A fetch is some ascending rows of one row group.
type fetch struct {
	file   *dataFile
	reader *pqfile.File
	group  int
	rows   []int64 // within the group
}

// take returns columns of rows, which may repeat and come in any order. It
// reads them in the order stored.
func (s *snapshot) take(ctx context.Context, refs []ref, columns []int) ([]arrow.Array, error) {
	sorted := slices.Clone(refs)
	slices.Sort(sorted)
	sorted = slices.Compact(sorted)
	fetches, err := s.plan(ctx, sorted, columns)
	if err != nil {
		return nil, err
	}
	parts := make([]arrow.Array, len(columns)*len(fetches))
	err = parallel.Limit(ctx, s.table.workers(), len(parts), func(i int) (err error) {
		parts[i], err = s.fetch(ctx, fetches[i%len(fetches)], columns[i/len(fetches)])
		return err
	})
	if err != nil {
		return nil, err
	}

	type place struct{ fetch, row int }
	stored, places := make([]place, 0, len(sorted)), make([]place, len(refs))
	for i, f := range fetches {
		for row := range f.rows {
			stored = append(stored, place{i, row})
		}
	}
	for i, r := range refs {
		at, _ := slices.BinarySearch(sorted, r)
		places[i] = stored[at]
	}
	arrays := make([]arrow.Array, len(columns))
	return arrays, parallel.For(ctx, len(columns), func(i int) error {
		const maxBytes = 1 << 30 // so that one more row stays within 32-bit offsets
		b := column.NewBuilder(s.fields[columns[i]].Type)
		b.Reserve(len(places))
		for _, p := range places {
			b.Append(parts[i*len(fetches)+p.fetch].Data(), p.row, p.row+1)
			if b.Size() > maxBytes {
				return errs.Invalid("column %q of these rows takes over 1 GiB; ask for fewer", s.fields[columns[i]].Name)
			}
		}
		arrays[i] = b.Finish()
		return nil
	})
}

// plan cuts ascending rows into fetches. A large row group makes several, so
// that all cores share it, unless each would decode it from its start.
func (s *snapshot) plan(ctx context.Context, sorted []ref, columns []int) ([]fetch, error) {
	const fetchRows = 512
	files := slices.CompactFunc(slices.Clone(sorted), func(a, b ref) bool { return a.file() == b.file() })
	err := parallel.Limit(ctx, s.table.workers(), len(files), func(i int) error {
		_, err := s.reader(ctx, s.files[files[i].file()])
		return err
	})
	if err != nil {
		return nil, err
	}
	var fetches []fetch
	for len(sorted) > 0 {
		f, row := fetch{file: s.files[sorted[0].file()]}, sorted[0].row()
		if f.reader, err = s.reader(ctx, f.file); err != nil {
			return nil, err
		}
		if row >= f.reader.Rows() {
			return nil, noRow(f.file.Name, row)
		}
		next, _ := slices.BinarySearch(f.reader.Bounds, row+1)
		f.group = next - 1
		n, _ := slices.BinarySearch(sorted, f.file.ref(f.reader.Bounds[next]))
		if n > fetchRows && !slices.ContainsFunc(columns, func(col int) bool {
			field := s.fieldIn(f.file, f.reader, col)
			return field >= 0 && !f.reader.Seekable(f.group, field)
		}) {
			n = fetchRows
		}
		for _, r := range sorted[:n] {
			f.rows = append(f.rows, r.row()-f.reader.Bounds[f.group])
		}
		fetches, sorted = append(fetches, f), sorted[n:]
	}
	return fetches, nil
}

func (s *snapshot) fetch(ctx context.Context, f fetch, col int) (arrow.Array, error) {
	field := s.fieldIn(f.file, f.reader, col)
	if field < 0 {
		return s.implied(f.file, col, len(f.rows), func(i int) int64 { return f.reader.Bounds[f.group] + f.rows[i] }), nil
	}
	a, err := f.reader.Take(ctx, f.group, field, f.rows)
	if err != nil {
		return nil, err
	}
	return s.conform(f.file, col, a)
}
