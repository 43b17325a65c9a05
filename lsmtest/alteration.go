package lsmtest

import (
	"fmt"
	"maps"
	"slices"
)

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

func (a Alteration) applyTo(r Row) Row {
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
