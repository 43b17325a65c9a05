package lsmtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

func (t modelTable) exists() bool { return t.entries != nil }

// names returns those of the tables, sorted.
func (m *Model) names() []string {
	names := make([]string, len(m.tables))
	for i, t := range m.tables {
		names[i] = t.Name
	}
	slices.Sort(names)
	return names
}

// withID returns the table of a lineage, whatever it is called now.
func (m *Model) withID(id any) modelTable {
	if at := slices.IndexFunc(m.tables, func(t modelTable) bool { return t.id == id }); at >= 0 {
		return m.tables[at]
	}
	return modelTable{}
}

// define applies an OpCreate, OpAlter or OpDrop.
func (m *Model) define(op Op) (err error) {
	next := m
	switch {
	case op.Kind == OpDrop:
		next, err = m.drop(op.Table)
	case op.Kind == OpCreate && op.Definition != nil && op.Definition.Name == op.Table:
		next, err = m.create(*op.Definition)
	case op.Kind == OpAlter && op.Alteration != nil && op.Alteration.Table == op.Table:
		next, err = m.Alter(*op.Alteration)
	default:
		err = fmt.Errorf("the operation %q does not say what becomes of table %s", op.Kind, op.Table)
	}
	*m = *next
	return err
}

// set and remove change m, which must be a clone that nothing has read yet.
func (m *Model) set(t modelTable) {
	if at := slices.IndexFunc(m.tables, func(o modelTable) bool { return o.Name == t.Name }); at >= 0 {
		m.tables[at] = t
	} else {
		m.tables = append(m.tables, t)
	}
}

func (m *Model) remove(name string) {
	m.tables = slices.DeleteFunc(m.tables, func(t modelTable) bool { return t.Name == name })
}

// with returns m and one more table, and shares the rows of the others.
func (m *Model) with(t modelTable) *Model {
	next := *m
	next.tables = append(slices.Clip(m.tables), t)
	return &next
}

func (m *Model) create(t Table) (*Model, error) {
	if m.table(t.Name).exists() {
		return m, fmt.Errorf("there already is a table %q", t.Name)
	}
	if err := t.validate(); err != nil {
		return m, err
	}
	id := new(int)
	return m.with(newModelTable(t.clone(), lineage{origin: id, id: id}, map[string]entry{})), nil
}

var errNoTable = errors.New("no table would be left")

func (m *Model) drop(name string) (*Model, error) {
	if _, err := m.find(name); err != nil {
		return m, err
	}
	if len(m.tables) == 1 {
		return m, errNoTable
	}
	next := m.clone()
	next.remove(name)
	return next, nil
}

// stirred returns m as it is after writes that may have happened, and changed no row.
func (m *Model) stirred() *Model {
	next := m.clone()
	for i := range next.tables {
		next.tables[i].writes++
	}
	return next
}

// Alter returns the model after a. With an error, it returns m.
func (m *Model) Alter(a Alteration) (*Model, error) {
	t, err := m.find(a.Table)
	if err == nil {
		t, err = t.after(a)
	}
	if err != nil {
		return m, err
	}
	next := m.clone()
	if a.Kind == RenameTable {
		if m.table(t.Name).exists() {
			return m, fmt.Errorf("there already is a table %q", t.Name)
		}
		next.remove(a.Table)
	}
	next.set(t)
	next.expire()
	return next, nil
}

func (t modelTable) after(a Alteration) (modelTable, error) {
	def, err := t.altered(a)
	if err != nil {
		return t, err
	}
	l := t.lineage
	l.alters, l.earlier = append(slices.Clip(l.alters), a), append(slices.Clip(l.earlier), t.Table)
	entries := make(map[string]entry, len(t.entries))
	for k, e := range t.entries {
		e.row = a.applyTo(e.row)
		entries[k] = e
	}
	next := newModelTable(def, l, entries)
	maps.Copy(next.groups, t.groups)
	return next, nil
}
