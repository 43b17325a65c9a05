package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// A Value is one value of a column's type, encoded as in a log record. The empty Value is none.
// Equal values have equal bytes, since definitions are compared and hashed by them.
type Value string

// valueOf encodes an array of one row, which it may change.
func valueOf(d arrow.ArrayData) Value {
	unifyNaNs(d)
	return Value(column.Encode(nil, d, 0, 1))
}

// unifyNaNs gives all NaNs the same bits. Theirs depend on where they were made, and in which type.
func unifyNaNs(d arrow.ArrayData) {
	for _, child := range d.Children() {
		unifyNaNs(child)
	}
	dt := d.DataType()
	if !arrow.IsFloating(dt.ID()) {
		return
	}
	for slot := range slices.Chunk(column.Buffer(d, 1), dt.(arrow.FixedWidthDataType).Bytes()) {
		if math.IsNaN(column.FloatAt(slot, dt, 0)) {
			_ = column.PutFloat(slot, math.NaN()) // only a finite number can overflow
		}
	}
}

// array returns the value as one row.
func (v Value) array(dt arrow.DataType) (arrow.ArrayData, error) {
	r := wire.NewReader([]byte(v))
	d, err := column.Assemble(dt, r)
	if err == nil && (d.Len() != 1 || r.Len() > 0) {
		err = errors.New("it is not one value")
	}
	return d, cmp.Or(r.Err(), err)
}

// as returns the value in a wider type.
func (v Value) as(from, to arrow.DataType) (Value, error) {
	if v == "" {
		return "", nil
	}
	d, err := v.array(from)
	if err == nil {
		d, err = convert(d, 0, 1, to)
	}
	if err != nil {
		return "", err
	}
	return valueOf(d), nil
}

// SetDefault gives a column the value that an upsert without it writes, or for nil none. A
// column that is added in the same Alter shows the value in the stored rows too.
func SetDefault(name string, value any) Change {
	return ofColumn(name, (*Table).find, func(t *Table, i int) (err error) {
		t.Fields[i].Default, err = defaultOf(t.Fields[i].Field, value)
		return err
	})
}

// defaultOf encodes a Go value for a field. NULL is no default.
func defaultOf(f arrow.Field, value any) (Value, error) {
	f.Nullable = true
	a, err := govalue.Array(f, value)
	if err != nil {
		return "", fmt.Errorf("the default of %w", err)
	}
	if a.NullN() > 0 {
		return "", nil
	}
	return valueOf(a.Data()), nil
}

// defaultAs returns, in f's type, the default of a program that knows the column as want.
// It goes the way of that program's rows, since the wider type need not take its Go values.
func (f Field) defaultAs(want arrow.Field, value any) (Value, error) {
	v, err := defaultOf(want, value)
	if err != nil {
		return "", err
	}
	return v.as(want.Type, f.Type)
}

// hasDefault reports whether f has that default.
func (f Field) hasDefault(want arrow.Field, value any) bool {
	v, err := f.defaultAs(want, value)
	return err == nil && v == f.Default
}

// sealValues checks the defaults and fills as a write would check them, and decodes them.
func (t *Table) sealValues() error {
	t.values = map[int]values{}
	for i, f := range t.Fields {
		if f.Filled > t.Version || f.Filled != 0 && f.Fill == "" {
			return fmt.Errorf("column %q cannot have been added with a default in version %d", f.Name, f.Filled)
		}
		var decoded [2]arrow.ArrayData
		for n, v := range [...]Value{f.Default, f.Fill} {
			if v == "" {
				continue
			}
			if t.roles[i]&(roleKey|roleOrder) != 0 {
				return fmt.Errorf("column %q is part of the key or the ordering column, and cannot have a default", f.Name)
			}
			d, err := v.array(f.Type)
			if err == nil {
				err = checkValues(d, 0, 1, false, t.roles[i]&roleVector != 0)
			}
			if err == nil && len(v) > limits.DefaultBytes {
				err = fmt.Errorf("it is over the limit of %d bytes", limits.DefaultBytes)
			}
			if err != nil {
				return fmt.Errorf("the default of column %q: %w", f.Name, err)
			}
			decoded[n] = d
			t.values[i] = values{decoded[0], decoded[1]}
		}
	}
	return nil
}

// values are a column's Default and Fill, each as one row or nil.
type values struct{ def, fill arrow.ArrayData }

// repeat returns one row of a column n times, or for nil so many NULLs.
func (t *Table) repeat(col int, value arrow.ArrayData, n int) arrow.Array {
	if value == nil {
		return column.Nulls(t.Fields[col].Type, n)
	}
	b := column.NewBuilder(t.Fields[col].Type)
	for range n {
		b.Append(value, 0, 1)
	}
	return b.Finish()
}

// Filled returns what a column shows in n rows that were stored before it was added.
func (t *Table) Filled(col, n int) arrow.Array { return t.repeat(col, t.values[col].fill, n) }

// defaults returns those of the table as Go values, or nil.
func (t *Table) defaults() (byName map[string]any) {
	for i, f := range t.Fields {
		if f.Default == "" {
			continue
		}
		if byName == nil {
			byName = map[string]any{}
		}
		byName[f.Name] = govalue.Get(array.MakeFromData(t.values[i].def), 0)
	}
	return byName
}
