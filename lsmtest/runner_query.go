package lsmtest

import (
	"cmp"
	"errors"
	"fmt"
)

// fewGroups is how many groups and distinct values no engine may refuse.
const fewGroups = 4

func (r *runner) sort(from Reader, s *step, m *Model) *Failure {
	sorter, ok := from.(Sorter)
	if !ok {
		r.weakened["a sort was left out: the View is no Sorter"]++
		return nil
	}
	b := r.world.start(s, m)
	got, err := sorter.Sort(r.ctx, b.query)
	want, _ := b.page(m)
	return cmp.Or(failed(err), b.check(m, got, want))
}

func (r *runner) page(from Reader, s *step, m *Model) *Failure {
	b, cursor := r.world.start(s, m), r.cursors[s.name]
	if s.verb == doPage {
		cursor = ""
	}
	pager, ok := from.(Pager)
	if !ok || s.verb == doNext && cursor == "" {
		delete(r.cursors, s.name)
		r.weakened["a page was left out: its View, or that of an earlier page, is no Pager"]++
		return nil
	}
	got, next, err := pager.Page(r.ctx, b.query, cursor)
	want, more := b.page(m)
	switch f := cmp.Or(failed(err), b.check(m, got, want)); {
	case f != nil:
		return f
	case more && next == "":
		return broke(rulePages, "the page gave no cursor, but rows follow %v", want[len(want)-1])
	case !more && next != "":
		return broke(rulePages, "the page gave a cursor, but no row follows")
	}
	r.cursors[s.name] = next
	return nil
}

// check compares what was read from a bookmark with the whole rows that follow it.
func (b bookmark) check(m *Model, got, want []Row) *Failure {
	q, t := b.query, m.table(b.query.Table)
	if q.Select.covers(t.Key) {
		if f := t.checkLive(got, q.Query); f != nil {
			return f
		}
	}
	at := func(rows []Row, i int) Row {
		if i < len(rows) {
			return rows[i]
		}
		return nil
	}
	for i := range max(len(got), len(want)) {
		if at(got, i).Equal(q.Select.Of(at(want, i))) {
			continue
		}
		detail := fmt.Sprintf("table %s by %s gave %v in place %d, want %v", t.Name, formatOrder(q.By), at(got, i), i+1, at(want, i))
		if b.last != nil {
			return broke(rulePages, "after %v, %s", b.last, detail)
		}
		return broke(ruleOrder, "%s", detail)
	}
	return nil
}

func (r *runner) aggregate(from Reader, s Summary, m *Model) *Failure {
	aggregator, ok := from.(Aggregator)
	if !ok {
		r.weakened["an aggregate was left out: the View is no Aggregator"]++
		return nil
	}
	got, err := aggregator.Aggregate(r.ctx, s)
	want, size, overflows := m.aggregate(s), 0, false
	for _, g := range want {
		size, overflows = size+1+g.distinct, overflows || g.overflows
	}
	switch {
	case errors.Is(err, ErrOverflow) && overflows:
		return nil
	case errors.Is(err, ErrOverflow):
		return broke(ruleAggregates, "every sum fits, but the engine said: %v", err)
	case errors.Is(err, ErrTooManyGroups) && size > fewGroups:
		r.weakened["an aggregate was refused: it had too many groups for the engine"]++
		return nil
	case errors.Is(err, ErrTooManyGroups):
		return broke(ruleAggregates, "there are only %d groups and distinct values, but the engine said: %v", size, err)
	}
	return cmp.Or(failed(err), s.check(got, want))
}

func (s Summary) check(got []Row, want map[string]*group) *Failure {
	seen := make(map[string]bool, len(got))
	for _, r := range got {
		k := groupKey(r, s.By...)
		g := want[k]
		switch {
		case g == nil:
			return broke(ruleAggregates, "table %s gave %v, but no live row that passes is in that group", s.Table, r)
		case seen[k]:
			return broke(ruleAggregates, "table %s gave the group of %v twice", s.Table, r)
		case len(g.row.with(r)) > len(g.row):
			return broke(ruleProjection, "table %s gave %v, want only the columns of %v", s.Table, r, g.row)
		}
		for _, of := range s.Of {
			if !g.allows(of, r[of.Name()]) {
				return broke(ruleAggregates, "table %s gave %s=%s for the group that is %v", s.Table, of.Name(), formatValue(r[of.Name()]), g.row)
			}
		}
		seen[k] = true
	}
	for _, k := range sortedKeys(want) {
		if !seen[k] {
			return broke(ruleAggregates, "table %s did not give the group %v", s.Table, want[k].row)
		}
	}
	return nil
}
