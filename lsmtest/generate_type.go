package lsmtest

import "slices"

// typeHistories returns a history for each type that the engine can filter by.
// Random histories spread over so many types, operators and indexes that a given
// three seldom meet. These put every edge of a type against every other.
func (g *generator) typeHistories() []Script {
	var all []Script
	compared := g.declaredTypes()
	if len(g.tables) == 0 { // an engine that declares no type then gets only the user's tables
		compared = append(compared, Int64, String)
	}
	for _, typ := range compared {
		if typ != Decimal {
			all = append(all, g.typeHistory(Column{Type: typ}))
			continue
		}
		for _, c := range decimals {
			all = append(all, g.typeHistory(c))
		}
	}
	return all
}

// typeKeys is more keys than the history of a type has.
const typeKeys = 200

// typeHistory has the type in a plain column and, as far as the engine allows, under
// an ordered index and as the key.
func (g *generator) typeHistory(c Column) Script {
	named := func(name string) Column {
		c.Name = name
		return c
	}
	values, id := edges(c), Column{Name: "id", Type: Int64}
	filtered := []string{"x"}
	if g.caps[TypedKeys] && !c.Type.float() && c.accepts(numbered(c.Type, typeKeys)) {
		id, filtered = named("id"), append(filtered, "id")
	}
	t := Table{Name: "t", Key: []string{"id"}, Columns: []Column{id, named("x")}}
	if g.caps[OrderedIndex] {
		t.Columns, t.Indexes = append(t.Columns, named("y")), []Index{{Kind: IndexOrdered, Column: "y"}}
		filtered = append(filtered, "y")
	}

	s := Script{seed: uint64(g.intN(1000)), tables: []Table{t}}
	upkeep := func(steps ...verb) {
		for _, v := range steps {
			if g.caps[verbs[v].needs] {
				s.steps = append(s.steps, step{verb: v})
			}
		}
	}
	// Few rows to a generation, so that its statistics rule most filters out.
	for n, v := range append(values, nil) {
		if n > 0 && n%3 == 0 {
			upkeep(doFlush)
		}
		row := Row{"id": g.keyValue(id, 0, n)}
		for _, c := range t.Columns[1:] {
			row[c.Name] = v
		}
		s.steps = append(s.steps, step{verb: doWrite, batch: Batch{Ops: []Op{{Kind: OpUpsert, Table: t.Name, Rows: []Row{row}}}}})
	}
	for _, then := range [][]verb{{doIndex}, {doCompact, doReopen}} {
		upkeep(then...)
		for _, name := range filtered {
			for _, v := range values {
				for _, op := range []Operator{Eq, pick(g, Lt, Le), pick(g, Gt, Ge, Ne)} {
					s.steps = append(s.steps, step{verb: doScan, table: t.Name, where: &Filter{Op: op, Column: name, Values: []any{v}}})
				}
			}
		}
	}
	s.steps = append(s.steps, g.rangeSteps(t, filtered, values)...)
	if g.caps[Predicates] && g.caps[OrderedIndex] {
		s.steps = append(s.steps, pairSteps(t, values)...)
	}
	return g.withQueries(s)
}

// rangeSteps stores the neighbours of some values, and filters by the ranges between them.
func (g *generator) rangeSteps(t Table, filtered []string, values []any) []step {
	c, op := t.Columns[1], Op{Kind: OpUpsert, Table: t.Name}
	all := slices.Clone(values)
	var filters []*Filter
	for _, v := range values {
		near := neighbours(c, v)
		all = append(all, near...)
		filters = append(filters, ranges(c.Name, v, near[0])...)
		for _, name := range filtered {
			other, _ := t.column(name)
			filters = append(filters, g.narrowRange(other, v))
		}
	}
	// So many ranges are searched, where a few are tested in turn.
	some := &Filter{Op: In, Column: c.Name, Values: slices.Delete(slices.Clone(all), 1, 2)}
	filters = append(filters, some, negate(some))
	for _, op := range []Operator{Lt, Ge} {
		filters = append(filters, &Filter{Op: Or, Operands: []*Filter{some, {Op: op, Column: c.Name, Values: []any{pick(g, values...)}}}})
	}
	for n, v := range all {
		row := Row{"id": numbered(t.Columns[0].Type, int64(typeKeys-n))}
		for _, c := range t.Columns[1:] {
			row[c.Name] = v
		}
		op.Rows = append(op.Rows, row)
	}
	steps := []step{{verb: doWrite, batch: Batch{Ops: []Op{op}}}}
	for _, f := range filters {
		steps = append(steps, step{verb: doScan, table: t.Name, where: f})
	}
	return steps
}

// pairSteps compares two columns, in rows that have every pair of values.
func pairSteps(t Table, values []any) []step {
	id, op := t.Columns[0], Op{Kind: OpUpsert, Table: t.Name}
	values = append(values, nil)
	for _, x := range values {
		for _, y := range values {
			op.Rows = append(op.Rows, Row{"id": numbered(id.Type, int64(len(op.Rows))), "x": x, "y": y})
		}
	}
	steps := []step{{verb: doWrite, batch: Batch{Ops: []Op{op}}}}
	for _, op := range []Operator{Eq, Ne, Lt, Le, Gt, Ge} {
		steps = append(steps, step{verb: doScan, table: t.Name, where: &Filter{Op: op, Column: "x", Values: []any{Ref("y")}}})
	}
	return steps
}
