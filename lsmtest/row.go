package lsmtest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Row holds values by column name, of the Go types listed at [Type]. A nil
// value is NULL, and so is an absent one, except in a patch.
type Row map[string]any

// String returns the row as a script spells it.
func (r Row) String() string {
	if r == nil {
		return "no row"
	}
	b := []byte{'{'}
	for i, name := range slices.Sorted(maps.Keys(r)) {
		if i > 0 {
			b = append(b, ' ')
		}
		b = appendValue(append(append(b, name...), '='), r[name])
	}
	return string(append(b, '}'))
}

// Equal reports whether both rows are nil, or both have the same values.
func (r Row) Equal(other Row) bool {
	return (r == nil) == (other == nil) && r.within(other) && other.within(r)
}

// within reports whether other agrees with r on every column that r names.
func (r Row) within(other Row) bool {
	for name, v := range r {
		if !sameValue(v, other[name]) {
			return false
		}
	}
	return true
}

func sameValue(a, b any) bool {
	switch a := a.(type) {
	case nil, int64, string:
		return a == b
	case []float32:
		b, ok := b.([]float32)
		return ok && slices.Equal(a, b)
	case []int64:
		b, ok := b.([]int64)
		return ok && slices.Equal(a, b)
	}
	return false
}

func appendValue(b []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(b, "null"...)
	case int64:
		return strconv.AppendInt(b, v, 10)
	case string:
		return strconv.AppendQuote(b, v)
	case []float32:
		coordinate := func(x float32) string { return strconv.FormatFloat(float64(x), 'f', -1, 32) }
		return fmt.Appendf(b, "[%s]", join(v, " ", coordinate))
	case []int64:
		return fmt.Appendf(b, "(%s)", join(v, " ", func(x int64) string { return strconv.FormatInt(x, 10) }))
	}
	// An adapter's mistake, such as an int: show why it equals nothing.
	return fmt.Appendf(b, "%T(%#v)", v, v)
}

func formatValue(v any) string { return string(appendValue(nil, v)) }

func join[T any](items []T, sep string, format func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, sep)
}

func (c Column) accepts(v any) bool {
	switch v := v.(type) {
	case nil:
		return true
	case int64:
		return c.Type == Int64 || c.Type == Int32 && v == int64(int32(v))
	case string:
		return c.Type == String && utf8.ValidString(v)
	case []float32:
		return c.Type == Vector && len(v) == c.Dim
	case []int64:
		return c.Type == List
	}
	return false
}

func (t Table) validateValues(r Row) error {
	for name, v := range r {
		if c, ok := t.column(name); !ok || !c.accepts(v) {
			return fmt.Errorf("table %s has no column %q that takes %s", t.Name, name, formatValue(v))
		}
	}
	for _, name := range t.Key {
		if r[name] == nil {
			return fmt.Errorf("row %v lacks the key column %q", r, name)
		}
	}
	return nil
}

func (t Table) validateOp(op Op) error {
	for _, r := range op.Rows {
		if err := t.validateValues(r); err != nil {
			return err
		}
		if t.OrderBy != "" && r[t.OrderBy] == nil {
			return fmt.Errorf("row %v lacks the ordering column %q", r, t.OrderBy)
		}
		for name := range r {
			_, inFirst := op.Rows[0][name]
			if op.Kind == OpPatch && (!inFirst || len(r) != len(op.Rows[0])) {
				return fmt.Errorf("patches %v and %v name different columns", op.Rows[0], r)
			}
			if op.Kind == OpDelete && !t.required(name) {
				return fmt.Errorf("delete %v names more than the key and the ordering column", r)
			}
		}
	}
	return op.Where.validate(t)
}
