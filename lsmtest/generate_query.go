package lsmtest

import "slices"

// This file generates sorts, pages and aggregates.

// orderedColumn favours those that have an index, or were last altered.
func (g *generator) orderedColumn(t Table) string {
	if ix := g.pickIndex(t, IndexOrdered); ix.Column != "" && !g.oneIn(3) {
		return ix.Column
	}
	if t.Name == g.altered.table && t.validateOrdered(g.altered.column) == nil && g.oneIn(2) {
		return g.altered.column
	}
	return g.anyOrderedColumn(t)
}

func (g *generator) anyOrderedColumn(t Table) string {
	return pick(g, slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return !c.Type.ordered() })...).Name
}

func (g *generator) sorted(s *step, t Table) {
	for name := g.orderedColumn(t); len(s.order) == 0 || len(s.order) < 3 && g.oneIn(3); name = g.anyOrderedColumn(t) {
		s.order = append(s.order, Order{name, g.oneIn(2), g.oneIn(2)})
	}
	if s.verb == doPage {
		s.name = pick(g, "p1", "p1", "p2")
	}
	if s.verb == doPage || !g.oneIn(3) {
		s.n = g.pageSize()
	}
}

// pageSize mostly leaves rows for another page.
func (g *generator) pageSize() int { return 1 + g.intN(pick(g, 1, 2, 4, g.keys)) }

func (g *generator) nextPage(s *step, m *Model) {
	s.name, s.n = pickName(g, g.world.bookmarks), g.pageSize()
	if t := m.table(g.world.bookmarks[s.name].query.Table); t.exists() && g.caps[Projections] && g.oneIn(4) {
		s.selected = g.projection(t.Table, false)
	}
}

func (g *generator) summary(s *step, t Table) {
	for range pick(g, 1, 1, 0, 2) {
		if name := g.anyOrderedColumn(t); !slices.Contains(s.by, name) {
			s.by = append(s.by, name)
		}
	}
	for range 1 + g.intN(4) {
		of := Measure{pick(g, functions...), pick(g, t.Columns...).Name}
		if of.Func == FuncCount && g.oneIn(2) || of.validate(t) != nil {
			of = Measure{Func: FuncCount}
		}
		if !slices.Contains(s.measures, of) {
			s.measures = append(s.measures, of)
		}
	}
}

// queriesOn returns steps that take some first rows by a column from each end, page on from
// there, sort all rows, and aggregate by it and of it. Ties go by another column.
func queriesOn(t Table, name, other string, size int) []step {
	var steps []step
	for _, descending := range []bool{false, true} {
		by := []Order{{name, descending, descending}}
		steps = append(steps,
			step{verb: doSort, table: t.Name, order: []Order{{name, descending, !descending}, {Column: other, Descending: true}}, n: size},
			step{verb: doPage, name: "p1", table: t.Name, order: by, n: size},
			step{verb: doNext, name: "p1", n: 4 * size}, step{verb: doNext, name: "p1", n: size})
	}
	measures := []Measure{{Func: FuncCount}}
	for _, f := range functions {
		if of := (Measure{f, name}); f != FuncSum && of.validate(t) == nil {
			measures = append(measures, of)
		}
	}
	// Sums come apart, since one that overflows is the end of its step.
	return append(steps,
		step{verb: doSort, table: t.Name, order: []Order{{Column: name}}},
		step{verb: doAggregate, table: t.Name, measures: measures},
		step{verb: doAggregate, table: t.Name, measures: measures[:2], by: []string{name}},
		step{verb: doAggregate, table: t.Name, measures: []Measure{{FuncSum, name}}, by: []string{other}})
}

// extendByAll adds those of some steps that the engine can take, and that make sense.
func (g *generator) extendByAll(s *Script, steps ...step) {
	for _, next := range steps {
		needs := capSet{}
		if next.addNeeds(needs); needs.without(g.caps) == nil {
			g.extend(s, next)
		}
	}
}

// withQueries ends the history of a type with queries on its last column, which has the index if there is one.
func (g *generator) withQueries(s Script) Script {
	t, steps := s.tables[0], s.steps
	m, _ := NewModel(t) // it is valid
	replay := &generator{caps: g.caps, world: newWorld(m)}
	s.steps = nil
	replay.extendByAll(&s, append(steps, queriesOn(t, t.Columns[len(t.Columns)-1].Name, "x", 3)...)...)
	return s
}
