package schema

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

// A Change is one step of an Alter.
type Change struct {
	apply func(*Table) error
}

// Alter returns the next version of t, with the changes applied in order.
func (t *Table) Alter(changes ...Change) (*Table, error) {
	if len(changes) == 0 {
		return nil, t.invalid(errors.New("there is nothing to alter"))
	}
	next := *t
	next.Version++
	next.Fields, next.Key, next.Indexes = slices.Clone(t.Fields), slices.Clone(t.Key), slices.Clone(t.Indexes)
	for _, c := range changes {
		if c.apply == nil {
			return nil, t.invalid(errors.New("a change is empty"))
		}
		err := c.apply(&next)
		if f, ok := errors.AsType[final](err); ok {
			return nil, f.error
		} else if err != nil {
			return nil, t.invalid(err)
		}
	}
	for i, f := range next.Fields {
		if f.ID >= t.NextID && f.Default != "" {
			next.Fields[i].Fill, next.Fields[i].Filled = f.Default, next.Version
		}
	}
	if err := next.seal(); err != nil {
		return nil, t.invalid(err)
	}
	next.Retired = map[string]uint32{}
	maps.Copy(next.Retired, t.Retired)
	for _, f := range t.Fields {
		if i, ok := next.Lookup(f.Name); !ok || next.Fields[i].ID != f.ID {
			next.Retired[f.Name] = t.Version
		}
	}
	return &next, nil
}

// BeyondFormat1 names something in t, or in the way to it from an earlier
// definition, that a reader of format 1 may be unable to apply to the stored rows.
func (t *Table) BeyondFormat1(earlier *Table) (feature string, ok bool) {
	switch {
	case t.Expiry != Expiry{}:
		return "an expiry", true
	case len(t.values) > 0:
		return "a default", true
	case t.Name != earlier.Name:
		return "renaming a table", true
	}
	for _, x := range t.Indexes {
		f := t.Fields[t.byID[x.Field]]
		if x.Path != "" || x.Kind == Ordered && !column.Ordered(f.Type) {
			return fmt.Sprintf("an index within column %q", f.Name), true
		}
		if x.Language != "" {
			return fmt.Sprintf("a language for the text index on %q", f.Name), true
		}
		if x.Kind == Vector && column.IsHalfVector(f.Type) {
			return fmt.Sprintf("a vector index on the float16 column %q", f.Name), true
		}
	}
	for _, f := range earlier.Fields {
		i, kept := t.ByID(f.ID)
		identifies := t.roles[i]&(roleKey|roleOrder) != 0
		if kept && (!compatible(f.Type, t.Fields[i].Type, inFormat1) || identifies && !sameType(f.Type, t.Fields[i].Type)) {
			return fmt.Sprintf("widening column %q from %s to %s", f.Name, f.Type, t.Fields[i].Type), true
		}
	}
	return "", false
}

// Reused returns a column whose name has meant another since some version.
func (t *Table) Reused(since uint32) (name string, ok bool) {
	for _, f := range t.Fields {
		if version, retired := t.Retired[f.Name]; retired && version >= since {
			return f.Name, true
		}
	}
	return "", false
}

// FilledSince returns a column that has been added with a default after some version.
func (t *Table) FilledSince(version uint32) (name string, ok bool) {
	for _, f := range t.Fields {
		if f.Filled > version {
			return f.Name, true
		}
	}
	return "", false
}

// SetKeepDeletes changes how long deletes are kept.
func SetKeepDeletes(d time.Duration) Change {
	return Change{func(t *Table) error {
		t.KeepDeletes = d
		if d <= 0 {
			return fmt.Errorf("deletes cannot be kept for %v", d)
		}
		return nil
	}}
}

// SetZstd says whether generations are compressed from now on.
func SetZstd(on bool) Change {
	return Change{func(t *Table) error {
		t.Zstd = on
		return nil
	}}
}

// AddColumn adds a column after the others. It is nullable, whatever f says,
// since the stored rows may have no value for it.
func AddColumn(f arrow.Field) Change {
	f.Nullable = true
	f = detach(f)
	return Change{func(t *Table) error {
		if err := t.checkFree(f.Name); err != nil {
			return err
		}
		return t.addField(f)
	}}
}

// ofColumn returns a change to the column at the position that find gives for a name.
func ofColumn(name string, find func(*Table, string) (int, error), apply func(t *Table, i int) error) Change {
	return Change{func(t *Table) error {
		i, err := find(t, name)
		if err != nil {
			return err
		}
		return apply(t, i)
	}}
}

// DropColumn removes a column and its indexes.
func DropColumn(name string) Change {
	return ofColumn(name, (*Table).findPlain, func(t *Table, i int) error {
		t.Indexes = slices.DeleteFunc(t.Indexes, func(x Index) bool { return x.Field == t.Fields[i].ID })
		t.Fields = slices.Delete(t.Fields, i, i+1)
		for k := range t.Key {
			if t.Key[k] > i {
				t.Key[k]--
			}
		}
		//mutant:drop-leaves-ordering-column
		if t.OrderBy > i {
			t.OrderBy--
		}
		return nil
	})
}

// RenameColumn gives a column a name that no other has.
func RenameColumn(from, to string) Change {
	return ofColumn(from, (*Table).find, func(t *Table, i int) error {
		if err := t.checkFree(to); err != nil {
			return err
		}
		t.Fields[i].Name = to
		return nil
	})
}

// WidenColumn gives a column a type that holds every value of its present one.
// Its indexes get new ids, since what was built for the old type is of no use.
func WidenColumn(name string, dt arrow.DataType) Change {
	dt = detach(arrow.Field{Type: dt}).Type
	return ofColumn(name, (*Table).find, func(t *Table, i int) error {
		f := &t.Fields[i]
		wide, err := storageField(arrow.Field{Name: name, Type: dt, Nullable: f.Nullable, Metadata: f.Metadata}, 0)
		if err != nil {
			return fmt.Errorf("column %q: %w", name, err)
		}
		if !widens(f.Type, wide.Type) {
			return fmt.Errorf("column %q is %s, and %s is not a wider type", name, f.Type, wide.Type)
		}
		for _, v := range [...]*Value{&f.Default, &f.Fill} {
			if *v, err = v.as(f.Type, wide.Type); err != nil {
				return fmt.Errorf("the default of column %q: %w", name, err)
			}
		}
		if err := t.widenIdentity(i, wide.Type); err != nil {
			return err
		}
		for n, x := range t.Indexes {
			if x.Field == f.ID && !sameType(f.Type, wide.Type) {
				//mutant:widening-keeps-index
				t.Indexes[n].ID = t.newID()
			}
		}
		f.Field = wide
		return nil
	})
}

// AllowNull makes a column nullable.
func AllowNull(name string) Change {
	return ofColumn(name, (*Table).findPlain, func(t *Table, i int) error {
		t.Fields[i].Nullable = true
		return nil
	})
}

// Rename gives the table another name. Whether that is free is not its business.
func Rename(name string) Change {
	return Change{func(t *Table) error {
		if err := CheckName("table", name); err != nil {
			return final{err}
		}
		t.Name = name
		return nil
	}}
}

// AddIndex adds an index.
func AddIndex(spec IndexSpec) Change {
	return Change{func(t *Table) error { return t.addIndex(spec) }}
}

// DropIndex removes an index.
func DropIndex(spec IndexSpec) Change {
	return Change{func(t *Table) error {
		i, path, err := t.findIndexed(spec)
		if err != nil {
			return err
		}
		n := slices.IndexFunc(t.Indexes, Index{Kind: spec.Kind, Field: t.Fields[i].ID, Path: path}.Covers)
		if n < 0 {
			return fmt.Errorf("column %q has no %s index", spec.Column, spec.Kind)
		}
		t.Indexes = slices.Delete(t.Indexes, n, n+1)
		return nil
	}}
}

// detach returns a field that shares nothing with the caller's. A bad one stays
// as it is, to be refused when its change is applied.
func detach(f arrow.Field) arrow.Field {
	if stored, err := storageField(f, 0); err == nil {
		return stored
	}
	return f
}

func (t *Table) checkFree(name string) error {
	if _, err := t.find(name); err == nil {
		return fmt.Errorf("there already is a column %q", name)
	}
	return nil
}

// findPlain finds a column that is neither in the key nor the ordering column.
func (t *Table) findPlain(name string) (int, error) {
	i, err := t.find(name)
	switch {
	case err != nil:
	case slices.Contains(t.Key, i):
		err = fmt.Errorf("column %q is part of the key, and can only be renamed or widened", name)
	case i == t.OrderBy:
		err = fmt.Errorf("column %q is the ordering column, and can only be renamed or widened", name)
	}
	return i, err
}
