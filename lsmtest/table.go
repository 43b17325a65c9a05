package lsmtest

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// An IndexKind is a kind of secondary index.
type IndexKind string

// The kinds of index. The kit searches only columns that have one.
const (
	IndexVector  IndexKind = "vector"
	IndexText    IndexKind = "text"
	IndexOrdered IndexKind = "ordered"
)

// A Metric is a distance between vectors. Smaller is nearer.
type Metric string

// The metrics. The last two need the capability of the same name.
const (
	MetricL2     Metric = ""       // the squared Euclidean distance
	MetricCosine Metric = "cosine" // 1 - cos; a zero vector, which no history has, is at 1
	MetricDot    Metric = "dot"    // the negated inner product
)

// An Index covers one column. A column has at most one.
type Index struct {
	Kind   IndexKind
	Column string
	Metric Metric // of an IndexVector
}

// A Table is the definition of a table.
type Table struct {
	Name    string
	Columns []Column
	// Key names one or more Int64 or String columns or, with [TypedKeys], those of
	// any other type that has an order, floats apart.
	Key []string
	// OrderBy, if set, names an integer or Timestamp column. A row or delete is late,
	// and is dropped, if its value there is below that of its key's newest row or delete.
	OrderBy string
	Indexes []Index
	// KeepDeletes, if set, is the least time for which a delete holds off late rows,
	// in whole seconds. Otherwise it does so for ever. It is set only for a [Clock].
	KeepDeletes time.Duration
	Lifetime    Lifetime // set only with [RowExpiry]
}

// KeyOf encodes the key columns of r. Different keys have different encodings.
func (t Table) KeyOf(r Row) string {
	b := make([]byte, 0, 32)
	for i, name := range t.Key {
		if i > 0 {
			b = append(b, ' ')
		}
		b = appendValue(b, r[name])
	}
	return string(b)
}

func (t Table) keyRow(r Row) Row {
	key := make(Row, len(t.Key)+1)
	for _, name := range t.Key {
		key[name] = r[name]
	}
	return key
}

func (t Table) column(name string) (Column, bool) {
	for _, c := range t.Columns {
		if c.Name == name {
			return c, true
		}
	}
	return Column{}, false
}

// required reports whether every row and delete must give the column.
func (t Table) required(name string) bool {
	return name == t.OrderBy || slices.Contains(t.Key, name)
}

// indexOn returns the zero Index if the column has none.
func (t Table) indexOn(name string) Index {
	for _, ix := range t.Indexes {
		if ix.Column == name {
			return ix
		}
	}
	return Index{}
}

// withDefaults returns an upserted row as it is stored.
func (t Table) withDefaults(r Row) Row {
	for _, c := range t.Columns {
		if _, named := r[c.Name]; c.Default != nil && !named {
			r = r.with(Row{c.Name: c.Default})
		}
	}
	return r
}

func (t Table) clone() Table {
	t.Columns, t.Key, t.Indexes = slices.Clone(t.Columns), slices.Clone(t.Key), slices.Clone(t.Indexes)
	return t
}

func (ix Index) suits(t Type) bool {
	switch ix.Kind {
	case IndexVector:
		return t == Vector && slices.Contains([]Metric{MetricL2, MetricCosine, MetricDot}, ix.Metric)
	case IndexText:
		return t == String && ix.Metric == ""
	}
	return ix.Kind == IndexOrdered && t.ordered() && ix.Metric == ""
}

func (t Table) validate() error {
	for i, c := range t.Columns {
		if err := c.validate(); err != nil {
			return err
		}
		if c.Default != nil && (t.required(c.Name) || !c.Type.ordered() || !c.accepts(c.Default)) {
			return fmt.Errorf("column %q cannot have the default %s", c.Name, formatValue(c.Default))
		}
		if c.Name == "" || slices.ContainsFunc(t.Columns[:i], func(o Column) bool { return o.Name == c.Name }) {
			return fmt.Errorf("column name %q is empty or repeated", c.Name)
		}
	}
	if len(t.Key) == 0 {
		return errors.New("a table needs a key")
	}
	for i, name := range t.Key {
		if c, ok := t.column(name); !ok || !c.Type.ordered() || c.Type.float() || slices.Contains(t.Key[:i], name) {
			return fmt.Errorf("key %q is absent or repeated, or is a float, list or vector column", name)
		}
	}
	c, _ := t.column(t.OrderBy)
	if t.OrderBy != "" && (!slices.Contains([]Type{Int64, Int32, Timestamp}, c.Type) || slices.Contains(t.Key, c.Name)) {
		return fmt.Errorf("ordering column %q is not an integer or timestamp column outside the key", t.OrderBy)
	}
	for i, ix := range t.Indexes {
		if c, ok := t.column(ix.Column); !ok || !ix.suits(c.Type) ||
			slices.ContainsFunc(t.Indexes[:i], func(o Index) bool { return o.Column == ix.Column }) {
			return fmt.Errorf("column %q is absent, has an index already, or cannot have the index %s", ix.Column, formatIndex(ix))
		}
	}
	if err := t.Lifetime.validate(t); err != nil {
		return err
	}
	ok := t.KeepDeletes >= 0 && t.KeepDeletes%time.Second == 0
	return require(ok, "deletes cannot be kept for %v: it takes whole seconds", t.KeepDeletes)
}
