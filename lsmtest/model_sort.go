package lsmtest

import (
	"errors"
	"fmt"
	"slices"
)

func (o Order) compare(a, b Row) int {
	x, y := a[o.Column], b[o.Column]
	direction, _ := compareValues(x, y)
	reversed := o.Descending
	if x == nil || y == nil {
		direction, _ = compareValues(x == nil, y == nil)
		reversed = o.NullsFirst
	}
	if reversed {
		return -direction
	}
	return direction
}

// A bookmark is a place in a sort.
type bookmark struct {
	query SortedQuery
	last  Row // the row before the place, or nil at the start

	// These tell the table, as it was defined then, from others of its name.
	branch string
	id     any
	alters int
}

// page returns the whole rows that follow b in m, up to its limit, and whether there are more.
func (b bookmark) page(m *Model) (rows []Row, more bool) {
	q := b.query
	by := slices.Clone(q.By)
	for _, name := range m.table(q.Table).Key {
		by = append(by, Order{Column: name})
	}
	compare := func(x, y Row) int {
		for _, o := range by {
			if direction := o.compare(x, y); direction != 0 {
				return direction
			}
		}
		return 0
	}
	rows = slices.DeleteFunc(m.Scan(Query{Table: q.Table, Where: q.Where}), func(r Row) bool { return b.last != nil && compare(r, b.last) <= 0 })
	slices.SortFunc(rows, compare)
	if q.Limit == 0 || len(rows) <= q.Limit {
		return rows, false
	}
	return rows[:q.Limit], true
}

// start returns the place from which a sort, a page or a next page reads.
func (w *world) start(s *step, m *Model) bookmark {
	if s.verb != doNext {
		t := m.table(s.table)
		return bookmark{query: SortedQuery{s.query(), s.order}, branch: w.name, id: t.id, alters: len(t.alters)}
	}
	b := w.bookmarks[s.name]
	b.query.Limit, b.query.Select = s.n, s.selected
	return b
}

func (w *world) planSorted(s *step) (plan, error) {
	m, err := w.planRead(s)
	if err != nil {
		return plan{}, err
	}
	b := w.start(s, m)
	t := m.table(b.query.Table)
	switch {
	case s.verb == doNext && b.last == nil:
		return plan{}, fmt.Errorf("cursor %s has not begun, or has had its last page", s.name)
	case b.branch != w.name || b.id != t.id || b.alters != len(t.alters):
		return plan{}, fmt.Errorf("cursor %s is from another branch, table or definition", s.name)
	}
	err = s.selected.validate(t.Table)
	for _, o := range b.query.By {
		err = errors.Join(err, t.validateOrdered(o.Column))
	}
	return plan{model: m, start: b}, err
}

func (t Table) validateOrdered(name string) error {
	c, ok := t.column(name)
	return require(ok && c.Type.ordered(), "table %s has no column %q whose values have an order", t.Name, name)
}

// turnPage moves the cursor of a step that reads a page, or ends it.
func (w *world) turnPage(s *step, p plan) {
	delete(w.bookmarks, s.name)
	if rows, more := p.start.page(p.model); more {
		p.start.last = rows[len(rows)-1]
		w.bookmarks[s.name] = p.start
	}
}
