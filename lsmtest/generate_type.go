package lsmtest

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

// typeHistory has the type in a plain column and, as far as the engine allows, under
// an ordered index and as the key.
func (g *generator) typeHistory(c Column) Script {
	named := func(name string) Column {
		c.Name = name
		return c
	}
	values, id := edges(c), Column{Name: "id", Type: Int64}
	filtered := []string{"x"}
	if g.caps[TypedKeys] && !c.Type.float() && c.Type != Bool {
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
	if g.caps[Predicates] && g.caps[OrderedIndex] {
		s.steps = append(s.steps, pairSteps(t, values)...)
	}
	return s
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
