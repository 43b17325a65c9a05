package lake

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/stream"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/scan"
)

// A Query says what a scan returns. The zero value asks for everything.
type Query struct {
	Where   string   // a filter, as for a Freshet table
	Args    []any    // one for each ? in Where
	Columns []string // in the order wanted; none means all of the table's own
	Limit   int      // zero means no limit
}

// Scan streams the live rows that pass a query, by file name and then in the
// order stored. Release the reader if it is not read to its end.
func (t *Table) Scan(ctx context.Context, q Query) (array.RecordReader, error) {
	s, err := t.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	sc, err := s.newScanner(q)
	if err != nil {
		s.release()
		return nil, err
	}
	return stream.Start(new(stream.Reader), sc.schema, s.release, func(emit func(arrow.RecordBatch) error) error {
		for _, f := range s.files {
			if sc.prunes(ctx, f) {
				continue
			}
			if err := s.readFile(ctx, f, 1, sc.read, func(b *block) error { return sc.visit(ctx, b, emit) }); err != nil {
				return err
			}
		}
		return nil
	}), nil
}

type scanner struct {
	schema        *arrow.Schema
	filter        *scan.Filter
	columns, read []int // to return; those and the filter's
	left          int
}

func (s *snapshot) newScanner(q Query) (*scanner, error) {
	if q.Limit < 0 {
		return nil, errs.Invalid("the limit %d is negative", q.Limit)
	}
	columns, fields, err := s.project(q.Columns)
	if err != nil {
		return nil, err
	}
	sc := &scanner{schema: arrow.NewSchema(fields, nil), columns: columns, read: columns, left: cmp.Or(q.Limit, math.MaxInt)}
	all := arrow.NewSchema(s.fields, nil)
	bound, err := filter.Compile(all, q.Where, q.Args)
	if bound != nil {
		sc.read = slices.Compact(slices.Sorted(slices.Values(slices.Concat(columns, bound.Columns()))))
		sc.filter, err = scan.Compile(all, q.Where, q.Args...)
	}
	return sc, err
}

func (sc *scanner) visit(ctx context.Context, b *block, emit func(arrow.RecordBatch) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	eligible, err := scan.Eligible(ctx, b, sc.filter)
	if err != nil {
		return err
	}
	n := min(eligible.Count(), sc.left)
	var rows []uint32
	if n < eligible.Len() {
		rows = eligible.AppendLive(nil, 0, eligible.Len())[:n]
	}
	arrays := make([]arrow.Array, len(sc.columns))
	for i, col := range sc.columns {
		arrays[i] = b.columns[col]
		if n < eligible.Len() {
			arrays[i] = column.Take(arrays[i], rows)
		}
	}
	if err := emit(array.NewRecordBatch(sc.schema, arrays, int64(n))); err != nil {
		return err
	}
	if sc.left -= n; sc.left == 0 {
		return stream.ErrEnough
	}
	return nil
}

// prunes reports whether a file's partition values alone rule out its rows.
func (sc *scanner) prunes(ctx context.Context, f *dataFile) bool {
	if sc.filter == nil || f.partitions == nil {
		return false
	}
	eligible, err := scan.Eligible(ctx, unopened{&block{live: mask.Full(1)}, f}, sc.filter)
	return err == nil && eligible.Count() == 0
}

// unopened stands for any one row of a file, of which only the partition values
// are known.
type unopened struct {
	*block
	file *dataFile
}

func (u unopened) Column(_ context.Context, _, col int) (arrow.Array, error) {
	if value := u.file.partitions[col]; value != nil {
		return value, nil
	}
	return nil, errors.ErrUnsupported
}

func (u unopened) Stats(_, col int) *scan.Stats {
	if value := u.file.partitions[col]; value != nil {
		return new(column.StatsOf(value.Data()))
	}
	return nil
}
