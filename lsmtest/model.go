package lsmtest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// A Model is the right answer: a map from key to newest row for each table.
// It is immutable. A change returns a new Model, so an old one is a snapshot.
// It shares rows with its callers, who must not modify them.
type Model struct {
	tables  []modelTable
	offsets map[string]int64
	clock   int           // the number of row versions so far
	now     time.Duration // the time that has passed
}

type modelTable struct {
	Table
	lineage
	entries map[string]entry
	groups  map[string]entry // by prefix: the ordering value of its last OpReplace
	// sorted returns the entries in the order of their keys. It remembers them, so it
	// must not be called before the change that makes this table is complete.
	sorted func() []entry
}

// A lineage tells a table from others of its name, in the past and on other branches.
type lineage struct {
	// Both are the name of a table that a script starts with, and otherwise a new address.
	// A merge that copies a whole table keeps its origin, and gives it a new id.
	origin, id any
	alters     []Alteration
	earlier    []Table // the definition before each of alters
	writes     int     // those that may have touched it
}

func newModelTable(t Table, l lineage, entries map[string]entry) modelTable {
	return modelTable{t, l, entries, map[string]entry{}, sync.OnceValue(func() []entry {
		sorted := make([]entry, 0, len(entries))
		for _, k := range sortedKeys(entries) {
			sorted = append(sorted, entries[k])
		}
		return sorted
	})}
}

func sortedKeys[T any](m map[string]T) []string {
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}

// An entry is the newest write to a key.
type entry struct {
	key     Row
	row     Row // nil for a delete
	order   any // nil in a table with no ordering column
	version int
	written time.Duration
	merged  bool // a delete made by a merge, whose ordering value is up to the engine
	expired bool // a delete that the engine may not have made yet
}

// NewModel returns a model of empty tables.
func NewModel(tables ...Table) (*Model, error) {
	m := &Model{offsets: map[string]int64{}}
	for _, t := range tables {
		if err := t.validate(); err != nil {
			return nil, fmt.Errorf("table %s: %w", t.Name, err)
		}
		if m.table(t.Name).entries != nil {
			return nil, fmt.Errorf("table %s is defined twice", t.Name)
		}
		m.tables = append(m.tables, newModelTable(t.clone(), lineage{origin: t.Name, id: t.Name}, map[string]entry{}))
	}
	return m, nil
}

// table returns a table with nil entries, which reads as empty, for an unknown name.
func (m *Model) table(name string) modelTable {
	for _, t := range m.tables {
		if t.Name == name {
			return t
		}
	}
	return newModelTable(Table{}, lineage{}, nil)
}

func (m *Model) find(name string) (modelTable, error) {
	t := m.table(name)
	if t.entries == nil {
		return t, fmt.Errorf("there is no table %q", name)
	}
	return t, nil
}

func (m *Model) clone() *Model {
	c := *m
	c.offsets, c.tables = maps.Clone(m.offsets), slices.Clone(m.tables)
	for i, t := range c.tables {
		c.tables[i] = newModelTable(t.Table, t.lineage, maps.Clone(t.entries))
		maps.Copy(c.tables[i].groups, t.groups)
	}
	return &c
}

// Tables returns the definitions of the tables.
func (m *Model) Tables() []Table {
	tables := make([]Table, len(m.tables))
	for i, t := range m.tables {
		tables[i] = t.clone()
	}
	return tables
}

// Offsets returns the stored offsets by source.
func (m *Model) Offsets() map[string]int64 { return maps.Clone(m.offsets) }

// Get returns the live row of a key, or nil.
func (m *Model) Get(table string, key Row) Row {
	t := m.table(table)
	return t.entries[t.KeyOf(key)].row
}

// Scan returns the live rows that pass q, in an order that depends only on
// their keys.
func (m *Model) Scan(q Query) []Row {
	var rows []Row
	for _, e := range m.table(q.Table).sorted() {
		if e.row != nil && q.Where.Passes(e.row) && (q.Limit <= 0 || len(rows) < q.Limit) {
			rows = append(rows, q.Select.Of(e.row))
		}
	}
	return rows
}

// Apply returns the model after b. With an error, it returns m.
func (m *Model) Apply(b Batch) (*Model, Result, error) {
	var res Result
	next := m.clone()
	var unmet error // a condition, which counts only if the offsets let the batch through
	for _, op := range b.Ops {
		if err := next.apply(op, &res); errors.Is(err, ErrConflict) {
			unmet = cmp.Or(unmet, err)
		} else if err != nil {
			return m, Result{}, err
		}
	}
	fresh, duplicates := 0, 0
	for i, a := range b.Advances {
		if a.From >= a.To || slices.ContainsFunc(b.Advances[:i], func(o Advance) bool { return o.Source == a.Source }) {
			return m, Result{}, fmt.Errorf("source %q must advance once in a batch, and forward", a.Source)
		}
		if stored, ok := m.offsets[a.Source]; !ok || a.From == stored {
			fresh++
		} else if a.To <= stored {
			duplicates++
		}
		next.offsets[a.Source] = a.To
	}
	switch len(b.Advances) {
	case fresh:
		if unmet != nil {
			return m, Result{}, unmet
		}
		return next, res, nil
	case duplicates:
		return m, Result{Duplicate: true}, nil
	}
	return m, Result{}, fmt.Errorf("%w with the stored offsets %v", ErrConflict, m.offsets)
}

// apply changes m, which must be a clone that nothing has read yet.
func (m *Model) apply(op Op, res *Result) error {
	if op.Kind.defines() {
		return m.define(op)
	}
	t, err := m.find(op.Table)
	if err != nil {
		return err
	}
	if err := t.validateOp(op); err != nil {
		return err
	}
	if op.Kind == OpRequire || op.Kind == OpRequireAbsent {
		return t.check(op)
	}
	t.writes++
	m.set(t)
	switch op.Kind {
	case OpTruncate:
		clear(t.entries)
		clear(t.groups)
	case OpDeleteWhere:
		for k, e := range t.entries {
			if e.row != nil && op.Where.Passes(e.row) {
				t.entries[k] = entry{key: e.key, order: e.order, written: m.now}
			}
		}
	case OpUpsert, OpDelete, OpPatch:
		return m.writeAll(t, op.Kind, op.Rows, res)
	case OpMove:
		return m.move(t, op, res)
	case OpReplace:
		return m.replace(t, op, res)
	default:
		return fmt.Errorf("unknown operation %q", op.Kind)
	}
	return nil
}

func (m *Model) writeAll(t modelTable, kind OpKind, rows []Row, res *Result) error {
	for _, r := range rows {
		if kind == OpUpsert {
			r = t.withDefaults(r)
		}
		if err := m.write(t, kind, r, res); err != nil {
			return err
		}
	}
	return nil
}

// before reports whether one ordering value is below another. Nil is below none.
func before(a, b any) bool {
	direction, _ := compareValues(a, b)
	return direction < 0
}

// late reports whether an entry holds off a write with an ordering value.
func (m *Model) late(t modelTable, old entry, order any) (bool, error) {
	late := before(order, old.order)
	switch {
	case order != nil && old.merged && (late || old.order == nil):
		return false, errors.New("the model does not say what is late after a merge has deleted the key")
	case late && old.row == nil && t.KeepDeletes > 0 && m.now-old.written >= t.KeepDeletes:
		return false, errors.New("the model does not say whether a delete that is past its time holds off a late write")
	}
	return late, nil
}

func (m *Model) write(t modelTable, kind OpKind, r Row, res *Result) error {
	k := t.KeyOf(r)
	old, seen := t.entries[k]
	order := r[t.OrderBy]
	switch late, err := m.late(t, old, order); {
	case err != nil:
		return err
	case late:
		res.Late++
		return nil
	case kind == OpPatch && old.row == nil:
		res.Missing++
		return nil
	case kind == OpPatch:
		r = old.row.with(r)
	}
	m.clock++
	e := entry{key: old.key, order: order, version: m.clock, written: m.now}
	if !seen {
		e.key = t.keyRow(r)
	}
	if kind != OpDelete {
		e.row = r
	}
	t.entries[k] = t.aged(e, m.now)
	return nil
}

// same reports whether no later step can tell m from other, row ids apart.
func (m *Model) same(other *Model) bool {
	return maps.Equal(m.offsets, other.offsets) && slices.EqualFunc(m.tables, other.tables, func(a, b modelTable) bool {
		alike := func(x, y entry) bool {
			expiresAlike := x.written == y.written || x.row != nil || a.KeepDeletes == 0
			return x.row.Equal(y.row) && sameValue(x.order, y.order) && x.merged == y.merged && x.expired == y.expired && expiresAlike
		}
		return a.Name == b.Name && a.id == b.id && len(a.alters) == len(b.alters) &&
			maps.EqualFunc(a.entries, b.entries, alike) && maps.EqualFunc(a.groups, b.groups, alike)
	})
}
