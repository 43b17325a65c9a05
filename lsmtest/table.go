package lsmtest

import (
	"errors"
	"fmt"
	"slices"
)

// A Type is the type of a column.
type Type string

// The column types, with the Go type of their values.
const (
	Int64  Type = "int64"  // int64
	Int32  Type = "int32"  // int64 that fits 32 bits; only for an [Alterer], to be widened
	String Type = "string" // string of valid UTF-8, compared by bytes
	Vector Type = "vector" // []float32 of length Dim; only for a [Searcher]
	List   Type = "list"   // []int64; only with [Lists]
)

// A Column may hold NULL unless it is a key or ordering column.
type Column struct {
	Name string
	Type Type
	Dim  int // of a Vector
}

// An IndexKind is a kind of secondary index.
type IndexKind string

// The kinds of index. The kit searches only columns that have one.
const (
	IndexVector  IndexKind = "vector"
	IndexText    IndexKind = "text"
	IndexOrdered IndexKind = "ordered"
)

// An Index covers one column. A column has at most one.
type Index struct {
	Kind   IndexKind
	Column string
}

// A Table is the definition of a table.
type Table struct {
	Name    string
	Columns []Column
	Key     []string // one or more Int64 or String columns
	// OrderBy, if set, names an Int64 column. A row or delete is late, and is
	// dropped, if its value there is below that of its key's newest row or delete.
	OrderBy string
	Indexes []Index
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

func (t Table) indexOn(name string) IndexKind {
	for _, ix := range t.Indexes {
		if ix.Column == name {
			return ix.Kind
		}
	}
	return ""
}

func (t Table) clone() Table {
	t.Columns, t.Key, t.Indexes = slices.Clone(t.Columns), slices.Clone(t.Key), slices.Clone(t.Indexes)
	return t
}

var indexable = map[IndexKind][]Type{
	IndexVector: {Vector}, IndexText: {String}, IndexOrdered: {Int64, Int32, String},
}

func (t Table) validate() error {
	for i, c := range t.Columns {
		switch {
		case !slices.Contains([]Type{Int64, Int32, String, Vector, List}, c.Type):
			return fmt.Errorf("column %q has the unknown type %q", c.Name, c.Type)
		case c.Type == Vector && c.Dim < 1:
			return fmt.Errorf("vector column %q needs a dimension", c.Name)
		case c.Name == "" || slices.ContainsFunc(t.Columns[:i], func(o Column) bool { return o.Name == c.Name }):
			return fmt.Errorf("column name %q is empty or repeated", c.Name)
		}
	}
	if len(t.Key) == 0 {
		return errors.New("a table needs a key")
	}
	for i, name := range t.Key {
		if c, _ := t.column(name); c.Type != Int64 && c.Type != String || slices.Contains(t.Key[:i], name) {
			return fmt.Errorf("key %q is repeated, or is not an int64 or string column", name)
		}
	}
	if c, _ := t.column(t.OrderBy); t.OrderBy != "" && (c.Type != Int64 || slices.Contains(t.Key, c.Name)) {
		return fmt.Errorf("ordering column %q is not an int64 column outside the key", t.OrderBy)
	}
	for i, ix := range t.Indexes {
		c, _ := t.column(ix.Column)
		if !slices.Contains(indexable[ix.Kind], c.Type) ||
			slices.ContainsFunc(t.Indexes[:i], func(o Index) bool { return o.Column == ix.Column }) {
			return fmt.Errorf("column %q is absent, has an index already, or cannot have a %s index", ix.Column, ix.Kind)
		}
	}
	return nil
}

// An AlterKind says what an Alteration does.
type AlterKind string

// The kinds of Alteration. None touches a key or ordering column.
const (
	AddColumn    AlterKind = "add"     // Column, NULL in every row
	DropColumn   AlterKind = "drop"    // Column.Name, which has no index
	RenameColumn AlterKind = "rename"  // Column.Name to NewName; its index follows
	WidenColumn  AlterKind = "widen"   // Column.Name from Int32 to Int64
	AddIndex     AlterKind = "index"   // Index
	DropIndex    AlterKind = "unindex" // Index
)

// An Alteration is one change to a table's definition.
type Alteration struct {
	Kind    AlterKind
	Table   string
	Column  Column
	NewName string
	Index   Index
}

func (t Table) altered(a Alteration) (Table, error) {
	t = t.clone()
	name := a.Column.Name
	at := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
	free := at >= 0 && !t.required(name)
	switch {
	case a.Kind == AddColumn:
		t.Columns = append(t.Columns, a.Column)
	case a.Kind == DropColumn && free:
		t.Columns = slices.Delete(t.Columns, at, at+1)
	case a.Kind == RenameColumn && free && a.NewName != name:
		t.Columns[at].Name = a.NewName
		for i, ix := range t.Indexes {
			if ix.Column == name {
				t.Indexes[i].Column = a.NewName
			}
		}
	case a.Kind == WidenColumn && free && t.Columns[at].Type == Int32:
		t.Columns[at].Type = Int64
	case a.Kind == AddIndex:
		t.Indexes = append(t.Indexes, a.Index)
	case a.Kind == DropIndex && slices.Contains(t.Indexes, a.Index):
		t.Indexes = slices.DeleteFunc(t.Indexes, func(ix Index) bool { return ix == a.Index })
	default:
		return t, fmt.Errorf("table %s has nothing to %s under the name %q", t.Name, a.Kind, name+a.Index.Column)
	}
	return t, t.validate()
}
