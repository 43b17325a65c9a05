package freshet

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A Row is a copy of one row, as Go values.
type Row struct {
	def    *schema.Table
	values []any
}

// Exists reports whether r is a row, and not the zero Row.
func (r Row) Exists() bool { return r.def != nil }

// Schema returns the columns, or nil for the zero Row.
func (r Row) Schema() *arrow.Schema {
	if !r.Exists() {
		return nil
	}
	return r.def.Arrow()
}

// Values returns the value of each column, in order.
func (r Row) Values() []any { return r.values }

// Value returns the value of a column, or nil if it is NULL or there is none.
//
//	bool, integers, floats     the Go type of that width; float32 for float16
//	strings                    string
//	binary, UUID               []byte
//	decimals                   string, exact
//	timestamp, date            time.Time in UTC
//	time of day, duration      time.Duration
//	vector of float32          []float32
//	other lists                []any
//	struct                     map[string]any
//	map                        []struct{ Key, Value any }
func (r Row) Value(column string) any {
	if r.Exists() {
		if col, ok := r.def.Lookup(column); ok {
			return r.values[col]
		}
	}
	return nil
}

// Scan stores the row in the struct that dest points to. [SchemaOf] says how
// fields match columns.
func (r Row) Scan(dest any) error {
	if !r.Exists() {
		return errs.New(errs.ErrNotFound, "there is no row to scan")
	}
	binding, err := govalue.Bind(reflect.TypeOf(dest), r.def.Arrow())
	if err != nil {
		return err
	}
	return binding.Fill(r.values, dest)
}

// SchemaOf returns a schema for the struct type T.
//
// An exported field is the column named by its tag, `freshet:"name"`, or else the
// one whose name differs only in case and underscores; SchemaOf writes that in
// snake_case. The tag "-" skips a field. Pointers, slices and maps are nullable. A
// time.Time is a timestamp, a [16]byte a UUID, and a [N]float32 a vector, as is a
// []float32 tagged like `freshet:"embedding,dim=128"`. With float16.Num in place
// of float32 a vector takes half the space, and wider floats are rounded into it.
//
// A sql.Null type is a nullable column of what it wraps. A driver.Valuer is a
// nullable column of what Value returns, and is read back with Scan. A column that
// was made otherwise and can hold the Go type as it is goes on doing so.
//
// Wherever a struct meets a table, a field without a column is an error, and so is
// a value that would not convert exactly. Columns may be left over.
func SchemaOf[T any]() (*arrow.Schema, error) { return govalue.SchemaOf(reflect.TypeFor[T]()) }

// FromStructs returns structs as a batch of those columns of a table that T has
// fields for, ready for Upsert, Patch or Delete. A value that does not convert is
// a [*RowError], whose Op is zero.
func FromStructs[T any](t *Table, rows []T) (arrow.RecordBatch, error) {
	def, err := t.def()
	if err != nil {
		return nil, err
	}
	binding, err := govalue.Bind(reflect.TypeFor[T](), def.Arrow())
	if err != nil {
		return nil, err
	}
	batch, err := binding.Encode(rows)
	if rowErr, ok := errors.AsType[*RowError](err); ok {
		rowErr.Table = t.Name()
	}
	return batch, err
}

// ToStructs returns the rows of a batch, such as the hits of a search, as structs.
// A field tagged `freshet:"_distance"` gets the distance.
func ToStructs[T any](batch arrow.RecordBatch) ([]T, error) {
	if batch == nil {
		return nil, errs.Invalid("the batch is nil")
	}
	binding, err := govalue.Bind(reflect.TypeFor[T](), batch.Schema())
	if err != nil {
		return nil, err
	}
	rows := make([]T, batch.NumRows())
	for i := range rows {
		if err := binding.Decode(batch, i, &rows[i]); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// UpsertStructs is [Table.Upsert] for structs.
func UpsertStructs[T any](ctx context.Context, t *Table, rows []T) error {
	batch, err := FromStructs(t, rows)
	if err != nil {
		return err
	}
	defer batch.Release()
	return t.Upsert(ctx, batch)
}

// ScanStructs is [Table.Scan] for structs. Unless q names columns, it reads those
// that T has fields for. The query is fixed at the call, and the scan starts with
// each loop over the result. An error is the last thing that it yields.
func ScanStructs[T any](ctx context.Context, t *Table, q Query) iter.Seq2[T, error] {
	q.Args, q.Columns, q.Parts, q.Sort = filter.Fix(q.Args), slices.Clone(q.Columns), slices.Clone(q.Parts), slices.Clone(q.Sort)
	return func(yield func(T, error) bool) {
		if err := scanStructs(ctx, t, q, yield); err != nil {
			var none T
			yield(none, err)
		}
	}
}

func scanStructs[T any](ctx context.Context, t *Table, q Query, yield func(T, error) bool) error {
	if len(q.Columns) == 0 {
		binding, err := withView(ctx, t, nil, func(v snapshot.View) (*govalue.Binding, error) {
			return govalue.Bind(reflect.TypeFor[T](), v.Schema)
		})
		if err != nil {
			return err
		}
		q.Columns = binding.Columns()
	}
	r, err := t.Scan(ctx, q)
	if err != nil {
		return err
	}
	defer r.Release()
	binding, err := govalue.Bind(reflect.TypeFor[T](), r.Schema())
	if err != nil {
		return err
	}
	for r.Next() {
		for i := range int(r.RecordBatch().NumRows()) {
			var row T
			if err := binding.Decode(r.RecordBatch(), i, &row); err != nil {
				return err
			}
			if !yield(row, nil) {
				return nil
			}
		}
	}
	return r.Err()
}
