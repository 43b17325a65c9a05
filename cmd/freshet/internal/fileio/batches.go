package fileio

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/column"
)

// Batch is one or more consecutive rows of one file.
type Batch struct {
	// Rows has the columns that the input has, in the schema's order and types, all marked nullable.
	// It stays valid, and need not be released.
	Rows arrow.RecordBatch

	file   *file
	lines  []int64 // of each row of a text file
	before int64   // the rows before the batch in any other
}

// Where returns a row's place, such as "orders.csv line 4,812" or "orders.parquet row 7".
func (b *Batch) Where(row int) string {
	if b.lines != nil {
		return b.file.line(b.lines[row]).String()
	}
	return b.file.row(b.before + int64(row))
}

// Locate rewords an *errs.RowError about the batch in terms of the file. Other errors pass unchanged.
func (b *Batch) Locate(err error) error {
	e, ok := errors.AsType[*errs.RowError](err)
	switch {
	case !ok || e.Row < 0 || int64(e.Row) >= b.Rows.NumRows():
		return err
	case e.Column == "":
		return errs.Invalid("%s: %w", b.Where(e.Row), e.Err)
	}
	return errs.Invalid("%s: %w", b.Where(e.Row), inColumn(e.Column, e.Err))
}

var errStopped = errors.New("the caller wants no more batches")

// Batches reads the files in order into a schema of storage types. Names match whatever their letter case,
// spacing and order. An error ends the sequence, and no row of its batch is delivered. The rows of a
// pipe are delivered as they arrive, and can be read only once unless Infer came first.
func (in *Input) Batches(ctx context.Context, schema *arrow.Schema) iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		t := &target{in: in, fields: schema.Fields(), yield: yield, rows: in.numbered, rowNumber: -1}
		for i, f := range t.fields {
			t.names.Add(f.Name)
			t.fields[i].Nullable = true
		}
		if name := in.opts.RowNumber; name != "" {
			var ok bool
			if t.rowNumber, ok = t.names.Find(name); !ok || t.fields[t.rowNumber].Type.ID() != arrow.INT64 {
				yield(nil, errs.Invalid("the table has no int64 column %q for the row number", name))
				return
			}
		}
		err := in.pass(ctx, &t.names, func(src *source) error {
			if src.rows != nil {
				return readText(t, src)
			}
			return readColumnar(t, src)
		})
		if err != nil && !t.stopped {
			yield(nil, err)
		}
	}
}

// target is the schema that files are read into, and where their batches go.
type target struct {
	in        *Input
	fields    []arrow.Field
	names     cell.Names
	rowNumber int   // the field that counts rows, or -1
	rows      int64 // the last row number
	yield     func(*Batch, error) bool
	stopped   bool
}

// Besides a field's index, bind gives these.
const (
	skipped     = -1
	mustBeEmpty = -2 // a CSV column without a name
)

// bind returns the field for each of the source's current names.
func (t *target) bind(src *source) ([]int, error) {
	names, unnamed := src.names()
	fields := make([]int, len(names))
	boundTo := make(map[int]string, len(names))
	var unknown []string
	for i, name := range names {
		field, ok := t.names.Find(name)
		switch other, twice := boundTo[field]; {
		case !ok && t.in.opts.IgnoreUnknown:
			field = skipped
		case !ok && unnamed[i] && src.rows != nil:
			field = mustBeEmpty
		case !ok:
			unknown = append(unknown, name)
		case field == t.rowNumber:
			return nil, src.fault(fmt.Errorf("the input has a column %q, which is where the row number would go", name))
		case twice:
			return nil, src.fault(fmt.Errorf("duplicate column names are not supported: %q and %q", other, name))
		default:
			boundTo[field] = name
		}
		fields[i] = field
	}
	if len(unknown) > 0 {
		remedy := "skip unknown columns with --ignore-unknown"
		if t.in.opts.CanEvolve {
			remedy = "add unknown columns with --evolve, or skip them with --ignore-unknown"
		}
		return nil, src.fault(fmt.Errorf("the table has no column %s; it has %s (%s)", quoteNames(unknown), quoteNames(t.names.List), remedy))
	}
	if len(names) > 0 && len(boundTo) == 0 && src.file.layout.Delimiter != 0 {
		return nil, src.fault(fmt.Errorf("the header has none of the table's columns, which are %s", quoteNames(t.names.List)))
	}
	return fields, nil
}

// emit delivers a batch. It has one array or nil for each field.
func (t *target) emit(b *Batch, arrays []arrow.Array, rows int) error {
	if t.stopped {
		return errStopped
	}
	if t.rowNumber >= 0 {
		numbers := make([]int64, rows)
		for i := range numbers {
			t.rows++
			numbers[i] = t.rows
		}
		arrays[t.rowNumber] = column.Numbers(arrow.PrimitiveTypes.Int64, numbers)
	}
	var fields []arrow.Field
	for i, a := range arrays {
		if a != nil {
			fields = append(fields, t.fields[i])
		}
	}
	arrays = slices.DeleteFunc(arrays, func(a arrow.Array) bool { return a == nil })
	b.Rows = array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(rows))
	t.stopped = !t.yield(b, nil)
	if t.stopped {
		return errStopped
	}
	return nil
}

func readColumnar(t *target, src *source) error {
	fields, err := t.bind(src)
	if err != nil {
		return err
	}
	for i, f := range src.batches.Schema.Fields() {
		if _, err := cell.StorageField(f); err != nil && fields[i] != skipped {
			return inColumn(f.Name, err)
		}
	}
	return src.eachBatch(func(batch arrow.RecordBatch, before int64) error {
		// A slice's size is known only once it is converted, so each one sizes the next.
		step := min(t.in.opts.BatchRows, max(1, t.in.opts.BatchBytes/t.leastRowBytes(fields)))
		for from, rows := 0, int(batch.NumRows()); from < rows; {
			if err := src.ctx.Err(); err != nil {
				return err
			}
			n, size := min(step, rows-from), 0
			arrays := make([]arrow.Array, len(t.fields))
			for i, field := range fields {
				if field == skipped {
					continue
				}
				slice := array.NewSlice(batch.Column(i), int64(from), int64(from+n))
				a, row, err := cell.Convert(slice, batch.Schema().Field(i), t.fields[field], src.style)
				if err != nil {
					return &errs.RowError{Row: int(before) + from + row, Column: t.fields[field].Name, Err: err}
				}
				arrays[field], size = a, size+column.Size(a.Data(), 0, n)
			}
			if limit := t.in.opts.BatchBytes; size > 2*limit && n > 1 {
				step = max(1, n/(size/limit))
				continue
			}
			if err := t.emit(&Batch{file: src.file, before: before + int64(from)}, arrays, n); err != nil {
				return err
			}
			from += n
		}
		return nil
	})
}

// leastRowBytes returns what a row of the given fields takes even if it is all NULL.
func (t *target) leastRowBytes(fields []int) int {
	size := 1
	for _, field := range fields {
		if field >= 0 {
			size += leastBytes(t.fields[field].Type)
		}
	}
	return size
}

func leastBytes(dt arrow.DataType) (size int) {
	switch dt := dt.(type) {
	case arrow.FixedWidthDataType:
		return dt.Bytes()
	case *arrow.FixedSizeListType:
		return int(dt.Len()) * leastBytes(dt.Elem())
	case *arrow.StructType:
		for _, f := range dt.Fields() {
			size += leastBytes(f.Type)
		}
		return size
	}
	return 4 // an offset
}
