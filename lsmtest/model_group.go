package lsmtest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// This file has the operations whose effect on one key depends on others.

// check returns ErrConflict if a condition does not hold.
func (t modelTable) check(op Op) error {
	for _, key := range op.Rows {
		row := t.entries[t.KeyOf(key)].row
		if op.Kind == OpRequireAbsent && row != nil || op.Kind == OpRequire && (row == nil || !op.Where.Passes(row)) {
			return fmt.Errorf("%w: the key %v of table %s has %v", ErrConflict, key, t.Name, row)
		}
	}
	return nil
}

func (m *Model) move(t modelTable, op Op, res *Result) error {
	if err := cmp.Or(t.validateValues(op.Key), require(len(op.Key) == len(t.Key) && len(op.Rows) == 1, "a move takes one key and one row")); err != nil {
		return err
	}
	old, patch := t.entries[t.KeyOf(op.Key)], op.Rows[0]
	from := op.Key.with(Row{t.OrderBy: patch[t.OrderBy]})
	if late, err := m.late(t, old, patch[t.OrderBy]); err != nil || late || old.row == nil {
		return m.write(t, OpPatch, from, res) // which only counts it
	}
	return cmp.Or(m.write(t, OpDelete, from, res), m.write(t, OpUpsert, old.row.with(patch), res))
}

// prefixOf returns the key columns of an OpReplace.
func (t Table) prefixOf(op Op) (Row, error) {
	prefix := maps.Clone(op.Key)
	delete(prefix, t.OrderBy)
	ok := len(prefix) > 0 && len(prefix) < len(t.Key) && (t.OrderBy == "" || len(prefix) < len(op.Key))
	for name, v := range op.Key {
		c, _ := t.column(name)
		ok = ok && v != nil && c.accepts(v) && (name == t.OrderBy || slices.Contains(t.Key[:len(prefix)], name))
	}
	ok = ok && !slices.ContainsFunc(op.Rows, func(r Row) bool { return !op.Key.within(r) })
	return prefix, require(ok, "%v is not the start of a key and an ordering value, which the rows of its group share", op.Key)
}

func (m *Model) replace(t modelTable, op Op, res *Result) error {
	prefix, err := t.prefixOf(op)
	if err != nil {
		return err
	}
	order, name := op.Key[t.OrderBy], t.KeyOf(prefix)
	late, err := m.late(t, t.groups[name], order)
	if err != nil {
		return err
	}
	others := map[string]entry{}
	for k, e := range t.entries {
		switch {
		case !prefix.within(e.key):
		case e.expired && !sameValue(e.order, order):
			return errors.New("the model does not say whether a row that has expired is still in its group")
		case e.row != nil:
			others[k], late = e, late || before(order, e.order)
		}
	}
	if late {
		res.Late += max(len(op.Rows), 1)
		return nil
	}
	if order != nil {
		t.groups[name] = entry{order: order, written: m.now}
	}
	for k, e := range others {
		t.entries[k] = entry{key: e.key, order: order, written: m.now}
	}
	return m.writeAll(t, OpUpsert, op.Rows, res)
}

// mergeGroups gives t the ordering values of the source's groups, where those are greater.
func (tm tableMerge) mergeGroups(t modelTable) {
	for name, group := range tm.theirs.groups {
		if ours := t.groups[name]; ours.order == nil || before(ours.order, group.order) {
			// The target has had one that is in the base, and may have forgotten it for good.
			group.merged = group.merged || sameValue(group.order, tm.was.groups[name].order)
			t.groups[name] = group
		}
	}
}
