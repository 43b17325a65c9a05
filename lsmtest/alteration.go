package lsmtest

import (
	"fmt"
	"maps"
	"slices"
)

// An AlterKind says what an Alteration does.
type AlterKind string

// The kinds of Alteration. Only WidenKey touches a key or ordering column.
const (
	AddColumn    AlterKind = "add"     // Column, with its Default or NULL in every row
	DropColumn   AlterKind = "drop"    // Column.Name, which has no index
	RenameColumn AlterKind = "rename"  // Column.Name to NewName; its index follows
	WidenColumn  AlterKind = "widen"   // Column.Name from Int32 to Int64
	AddIndex     AlterKind = "index"   // Index
	DropIndex    AlterKind = "unindex" // Index

	// These need the capability that names them.

	SetDefault  AlterKind = "default"  // Column.Name to Column.Default, or to none; stored rows keep their values
	AllowNull   AlterKind = "nullable" // Column.Name, which was NotNull
	WidenKey    AlterKind = "widenkey" // Column.Name, a key or ordering column, from Int32 to Int64
	RenameTable AlterKind = "name"     // to NewName; its cursors and row ids stay valid
	SetLifetime AlterKind = "expire"   // Lifetime, or none; rows that have expired stay gone
)

// An Alteration is one change to a table's definition.
type Alteration struct {
	Kind     AlterKind
	Table    string
	Column   Column
	NewName  string
	Index    Index
	Lifetime Lifetime
}

// equal is for ==, which cannot compare every default.
func (a Alteration) equal(b Alteration) bool { return formatAlteration(a) == formatAlteration(b) }

func (t Table) altered(a Alteration) (Table, error) {
	t = t.clone()
	name := a.Column.Name
	at := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
	free := at >= 0 && !t.required(name)
	switch {
	case a.Kind == AddColumn && a.Column.NotNull:
		return t, fmt.Errorf("the new column %q would be NULL in the stored rows", name)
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
		if t.Lifetime.Column == name {
			t.Lifetime.Column = a.NewName
		}
	case (a.Kind == WidenColumn && free || a.Kind == WidenKey && at >= 0 && !free) && t.Columns[at].Type == Int32:
		t.Columns[at].Type = Int64
	case a.Kind == SetDefault && free && !sameValue(t.Columns[at].Default, a.Column.Default):
		t.Columns[at].Default = a.Column.Default
	case a.Kind == AllowNull && free && t.Columns[at].NotNull:
		t.Columns[at].NotNull = false
	case a.Kind == RenameTable && a.NewName != "" && a.NewName != t.Name:
		t.Name = a.NewName
	case a.Kind == SetLifetime && a.Lifetime != t.Lifetime:
		t.Lifetime = a.Lifetime
	case a.Kind == AddIndex:
		t.Indexes = append(t.Indexes, a.Index)
	case a.Kind == DropIndex && slices.Contains(t.Indexes, a.Index):
		t.Indexes = slices.DeleteFunc(t.Indexes, func(ix Index) bool { return ix == a.Index })
	default:
		return t, fmt.Errorf("table %s has nothing to %s under the name %q", t.Name, a.Kind, name+a.Index.Column)
	}
	return t, t.validate()
}

func (a Alteration) applyTo(r Row) Row {
	if r != nil && a.Kind == AddColumn && a.Column.Default != nil {
		return r.with(Row{a.Column.Name: a.Column.Default})
	}
	v, ok := r[a.Column.Name]
	if !ok || a.Kind != DropColumn && a.Kind != RenameColumn {
		return r
	}
	r = maps.Clone(r)
	delete(r, a.Column.Name)
	if a.Kind == RenameColumn {
		r[a.NewName] = v
	}
	return r
}
