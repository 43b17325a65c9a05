package lsmtest

import (
	"fmt"
	"maps"
	"slices"
)

// A Row holds values by column name, of the Go types listed at [Type]. A nil
// value is NULL, and so is an absent one, except in a patch, or an upsert of a column with a default.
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
		b = appendValue(append(append(b, formatName(name)...), '='), r[name])
	}
	return string(append(b, '}'))
}

// Equal reports whether both rows are nil, or both have the same values.
func (r Row) Equal(other Row) bool {
	named := 0 // the columns of other that r names too
	for name, v := range r {
		w, ok := other[name]
		if !sameValue(v, w) {
			return false
		}
		if ok {
			named++
		}
	}
	return (r == nil) == (other == nil) && (named == len(other) || other.within(r))
}

// with returns r with the values of patch.
func (r Row) with(patch Row) Row {
	r = maps.Clone(r)
	maps.Copy(r, patch)
	return r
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

// A Projection names the columns that a read returns. The nil Projection is all
// of them.
type Projection []string

// Names returns the columns in order, or nil for all.
func (p *Projection) Names() []string {
	if p == nil {
		return nil
	}
	return *p
}

// Of returns the part of r that p names.
func (p *Projection) Of(r Row) Row {
	if p == nil || r == nil {
		return r
	}
	part := make(Row, len(*p))
	for _, name := range *p {
		part[name] = r[name]
	}
	return part
}

// covers reports whether p has all the named columns.
func (p *Projection) covers(names []string) bool {
	return p == nil || !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(*p, name) })
}

func (p *Projection) validate(t Table) error {
	for i, name := range p.Names() {
		if _, ok := t.column(name); !ok || slices.Contains((*p)[:i], name) {
			return fmt.Errorf("table %s has no column %q, or it is selected twice", t.Name, name)
		}
	}
	return nil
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
	whole := op.Kind == OpUpsert || op.Kind == OpReplace
	for _, r := range op.Rows {
		if err := t.validateValues(r); err != nil {
			return err
		}
		if op.Kind == OpRequire || op.Kind == OpRequireAbsent {
			if len(r) > len(t.Key) {
				return fmt.Errorf("condition %v names more than the key", r)
			}
			continue
		}
		if t.OrderBy != "" && r[t.OrderBy] == nil {
			return fmt.Errorf("row %v lacks the ordering column %q", r, t.OrderBy)
		}
		for _, c := range t.Columns {
			if v, named := r[c.Name]; c.NotNull && v == nil && (named || whole && c.Default == nil) {
				return fmt.Errorf("row %v leaves column %q NULL", r, c.Name)
			}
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
