package lsmtest

import (
	"errors"
	"fmt"
	"slices"
)

// A reach is how much a merge may cross. All but the first are words of a script.
type reach string

const (
	rowsOnly      reach = ""
	acrossAlters  reach = "altered"
	acrossCatalog reach = "full"
)

var reachNeeds = map[reach]Capability{acrossAlters: SchemaMerge, acrossCatalog: FullMerge}

// Merge returns m after taking what source has changed since base, its state at
// the fork or the last merge. Rows are compared by value, and the ordering
// column has no say. A key that both sides changed differently goes to the
// preferred side. The offsets stay those of m. With an error, it returns m.
//
// Merging across an alteration is not modelled, and neither is a later write,
// in a table with an ordering column, to a key that a merge deleted.
func (m *Model) Merge(base, source *Model, prefer Side) (*Model, error) {
	return m.merge(base, source, prefer, rowsOnly)
}

func (m *Model) merge(base, source *Model, prefer Side, r reach) (*Model, error) {
	forked := base
	base, source = base.at(m.now), source.at(m.now)
	names := slices.Concat(m.names(), base.names(), source.names())
	slices.Sort(names)
	next := m.clone()
	var conflict error
	for _, name := range slices.Compact(names) {
		tm := tableMerge{next, name, forked.table(name), base.table(name), source.table(name), next.table(name), prefer, r}
		// A conflict is no answer if the model leaves another table open.
		if err := tm.run(); errors.Is(err, ErrConflict) {
			conflict = err
		} else if err != nil {
			return m, err
		}
	}
	switch {
	case conflict != nil:
		return m, conflict
	case len(next.tables) == 0:
		return m, errNoTable
	}
	next.expire()
	return next, nil
}

// A tableMerge merges the tables of one name, each of which may be absent.
type tableMerge struct {
	into              *Model
	name              string
	forked            modelTable // was, before any more of its rows expired
	was, theirs, ours modelTable
	prefer            Side
	reach             reach
}

var errUndone = errors.New("the model does not say whether a table whose changes were undone counts as changed")

func related(a, b modelTable) bool { return a.exists() && b.exists() && a.origin == b.origin }

func (tm tableMerge) run() error {
	was, theirs, ours := tm.was, tm.theirs, tm.ours
	if was.renames() != theirs.renames() || was.renames() != ours.renames() {
		return errors.New("the model does not merge a table that has been renamed")
	}
	kept := related(was, theirs) && was.id == theirs.id
	// The target lacks alterations of the base only if a conflict has kept them from it.
	if kept && related(was, ours) && startsWith(ours.alters, was.alters) &&
		(startsWith(ours.alters, theirs.alters) || startsWith(theirs.alters, ours.alters)) {
		return tm.mergeRows()
	}
	switch {
	case tm.reach != acrossCatalog:
		return errors.New("only a full merge crosses a table that was created, dropped, or altered in different ways")
	case kept && was.writes == theirs.writes && len(was.alters) == len(theirs.alters):
		return nil
	case kept && was.readsLike(theirs), kept && related(was, ours) && (ours.hasHad(theirs.Table) || theirs.hasHad(ours.Table)):
		return errUndone
	case kept:
		return tm.settle()
	case related(was, theirs):
		return errors.New("the model does not merge a table that a merge has put in the place of its like")
	case !theirs.exists() && !related(was, ours):
		return nil
	case was.exists() && (!related(was, ours) || !was.readsLike(ours)), !was.exists() && ours.exists():
		return tm.settle()
	case !slices.EqualFunc(was.alters, ours.alters, Alteration.equal):
		return errUndone
	}
	tm.replace()
	return nil
}

func startsWith(all, first []Alteration) bool {
	return len(all) >= len(first) && slices.EqualFunc(all[:len(first)], first, Alteration.equal)
}

func (l lineage) renames() (n int) {
	for _, a := range l.alters {
		if a.Kind == RenameTable {
			n++
		}
	}
	return n
}

// definedAlike is stricter than a comparison with an engine, which need not know NotNull.
func definedAlike(a, b Table) bool {
	return slices.Equal(definition(a), definition(b)) && !slices.ContainsFunc(a.Columns, func(c Column) bool {
		other, _ := b.column(c.Name)
		return c.NotNull != other.NotNull
	})
}

// hasHad reports whether t has had the columns and indexes of def at any time.
func (t modelTable) hasHad(def Table) bool {
	same := func(o Table) bool { return definedAlike(o, def) }
	return same(t.Table) || slices.ContainsFunc(t.earlier, same)
}

// readsLike reports whether two tables have the same columns, indexes and live rows.
func (t modelTable) readsLike(other modelTable) bool {
	for _, k := range append(sortedKeys(t.entries), sortedKeys(other.entries)...) {
		if !t.entries[k].row.Equal(other.entries[k].row) {
			return false
		}
	}
	return definedAlike(t.Table, other.Table)
}

// settle decides a conflict on the whole table.
func (tm tableMerge) settle() error {
	switch tm.prefer {
	case Source:
		tm.replace()
	case Neither:
		return fmt.Errorf("%w on table %s", ErrConflict, tm.name)
	}
	return nil
}

// replace gives the target the source's table, or none.
func (tm tableMerge) replace() {
	if !tm.theirs.exists() {
		tm.into.remove(tm.name)
		return
	}
	l := tm.theirs.lineage
	l.id = new(int)
	t := newModelTable(tm.theirs.Table, l, map[string]entry{})
	for _, k := range sortedKeys(tm.theirs.entries) {
		e := tm.theirs.entries[k]
		if e.row == nil {
			e = entry{key: e.key, merged: true}
		}
		tm.store(t, k, e)
	}
	for name, group := range tm.theirs.groups {
		group.merged = true
		t.groups[name] = group
	}
	tm.into.set(t)
}

func (tm tableMerge) store(t modelTable, k string, e entry) {
	tm.into.clock++
	e.version = tm.into.clock
	t.entries[k] = e
}

// through returns t with the rest of some alterations, which the same definition has taken before.
func (t modelTable) through(alters []Alteration) modelTable {
	for _, a := range alters[len(t.alters):] {
		t, _ = t.after(a)
	}
	return t
}

// idle returns the base under a side's definition, and so with the rows that its expiry leaves.
func (tm tableMerge) idle(side modelTable) modelTable {
	t := tm.forked.through(side.alters)
	entries := make(map[string]entry, len(t.entries))
	for k, e := range t.entries {
		entries[k] = t.aged(e, tm.into.now)
	}
	return newModelTable(t.Table, t.lineage, entries)
}

// mergeRows merges by key, once all three have the alterations of the side that has most.
func (tm tableMerge) mergeRows() error {
	all := tm.ours.alters
	if len(tm.theirs.alters) > len(all) {
		all = tm.theirs.alters
	}
	if tm.reach == rowsOnly && len(all) > len(tm.was.alters) {
		return errors.New("the model does not merge across an alteration")
	}
	idleTheirs, idleOurs := tm.idle(tm.theirs), tm.idle(tm.ours)
	for _, t := range []*modelTable{&tm.was, &tm.theirs, &tm.ours, &idleTheirs, &idleOurs} {
		*t = t.through(all)
	}
	t := tm.ours
	for _, k := range append(sortedKeys(tm.was.entries), sortedKeys(tm.theirs.entries)...) {
		old, e, ours := tm.was.entries[k], tm.theirs.entries[k], t.entries[k]
		unchanged := e.row.Equal(old.row) || e.version == tm.forked.entries[k].version
		if e.row == nil {
			unchanged = idleTheirs.entries[k].row == nil
		}
		if unchanged || e.row.Equal(ours.row) {
			continue
		}
		// A row that the old expiry has ended may have gone by that alone. So its loss yields to a
		// write, and is a conflict with the row as it was.
		unsure, changed := e.row.Equal(old.row), !ours.row.Equal(old.row) && !ours.row.Equal(idleOurs.entries[k].row)
		if conflict := unsure || changed; unsure && changed || conflict && tm.prefer == Target {
			continue
		} else if conflict && tm.prefer != Source {
			return fmt.Errorf("%w on key %s of table %s", ErrConflict, k, t.Name)
		}
		remembered := e.order != nil && (t.KeepDeletes == 0 || tm.into.now-e.written < t.KeepDeletes)
		if e.row == nil && (tm.reach != acrossCatalog || !remembered) {
			e = entry{key: old.key, merged: true}
		}
		t.writes++
		tm.store(t, k, e)
	}
	tm.mergeGroups(t)
	tm.into.set(t)
	return nil
}
