package govalue

import (
	"errors"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A Binding ties the fields of a Go struct to columns. It is immutable.
type Binding struct {
	typ    reflect.Type
	links  []link
	schema *arrow.Schema // the bound columns alone
	width  int           // the columns of the schema given to Bind
}

var bindings cache[arrow.Schema, *Binding]

// Bind ties each exported field of a struct type, or of the struct that t
// points to, to a column: the one its `freshet:"name"` tag names, or else the
// one whose name differs only in case and underscores. The tag "-" skips a
// field. Columns may be left over; fields may not.
func Bind(t reflect.Type, s *arrow.Schema) (*Binding, error) {
	t, err := rowType(t)
	if err != nil {
		return nil, err
	}
	return bindings.get(t, s, func() (*Binding, error) {
		links, err := match(t, s.Fields())
		if err != nil {
			return nil, errs.Invalid("%w", err)
		}
		fields := make([]arrow.Field, len(links))
		for i, l := range links {
			fields[i] = l.field
		}
		return &Binding{t, links, arrow.NewSchema(fields, nil), s.NumFields()}, nil
	})
}

func rowType(t reflect.Type) (reflect.Type, error) {
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == nil || t.Kind() != reflect.Struct {
		return nil, errs.Invalid("a row must be a struct, not %v", t)
	}
	return t, nil
}

// Columns returns the names of the bound columns, in the order of the struct.
func (b *Binding) Columns() []string {
	names := make([]string, len(b.links))
	for i, l := range b.links {
		names[i] = l.field.Name
	}
	return names
}

// Encode turns a slice of the struct, or of pointers to it, into a batch of the
// bound columns. A bad value gives an *errs.RowError without a table.
func (b *Binding) Encode(slice any) (arrow.RecordBatch, error) {
	rows := reflect.ValueOf(slice)
	if rows.Kind() != reflect.Slice || rows.Type().Elem() != b.typ && rows.Type().Elem() != reflect.PointerTo(b.typ) {
		return nil, errs.Invalid("the rows must be a []%s, not %T", b.typ, slice)
	}
	builders := make([]*column.Builder, len(b.links))
	for i, l := range b.links {
		builders[i] = column.NewBuilder(l.field.Type)
		builders[i].Reserve(rows.Len())
	}
	for r := range rows.Len() {
		row := reflect.Indirect(rows.Index(r))
		for i := range b.links {
			l := &b.links[i]
			err := errNilRow
			if row.IsValid() {
				err = appendValue(builders[i], &l.field, l.get(row))
			}
			if err != nil {
				return nil, &errs.RowError{Row: r, Column: l.field.Name, Err: err}
			}
		}
	}
	columns := make([]arrow.Array, len(builders))
	for i, builder := range builders {
		columns[i] = builder.Finish()
	}
	return array.NewRecordBatch(b.schema, columns, int64(rows.Len())), nil
}

var errNilRow = errors.New("the row is a nil pointer")

// Decode sets the bound fields of dest from one row of a batch that has at
// least the bound columns. Dest points to the struct, or to a pointer that is
// then set to a new one.
func (b *Binding) Decode(rec arrow.RecordBatch, row int, dest any) error {
	if row < 0 || int64(row) >= rec.NumRows() {
		return errs.Invalid("there is no row %d in a batch of %d", row, rec.NumRows())
	}
	v, err := b.target(dest)
	if err != nil {
		return err
	}
	for i := range b.links {
		l := &b.links[i]
		c := locate(rec, l.field.Name, i, l.position)
		if c < 0 {
			return errs.Invalid("the batch has no column %q for field %s of %s", l.field.Name, l.name, b.typ)
		}
		if err := l.set(v, Get(rec.Column(c), row)); err != nil {
			return errs.Invalid("column %q: %w", l.field.Name, err)
		}
	}
	return nil
}

// locate returns the position of a column, or -1.
func locate(rec arrow.RecordBatch, name string, guesses ...int) int {
	for _, c := range guesses {
		if int64(c) < rec.NumCols() && rec.ColumnName(c) == name {
			return c
		}
	}
	if found := rec.Schema().FieldIndices(name); len(found) > 0 {
		return found[0]
	}
	return -1
}

// Fill is Decode for values from Get, one for each column of the schema that
// was given to Bind.
func (b *Binding) Fill(values []any, dest any) error {
	if len(values) != b.width {
		return errs.Invalid("got %d values for %d columns", len(values), b.width)
	}
	v, err := b.target(dest)
	if err != nil {
		return err
	}
	for i := range b.links {
		l := &b.links[i]
		if err := l.set(v, values[l.position]); err != nil {
			return errs.Invalid("column %q: %w", l.field.Name, err)
		}
	}
	return nil
}

func (b *Binding) target(dest any) (reflect.Value, error) {
	v := reflect.ValueOf(dest)
	if v.Kind() == reflect.Pointer && !v.IsNil() {
		if v = v.Elem(); v.Kind() == reflect.Pointer && v.Type().Elem() == b.typ {
			v.Set(reflect.New(b.typ))
			v = v.Elem()
		}
		if v.Type() == b.typ {
			clearEmbedded(v, b.links)
			return v, nil
		}
	}
	return v, errs.Invalid("the destination must be a *%s that is not nil, not %T", b.typ, dest)
}
