package lsmtest

import (
	"errors"
	"time"
)

// ageColumn names the column by which the rows of a generated table may come to expire.
const ageColumn = "seen"

// tick divides every wait and lifetime, so that no row is read in its last minute.
const tick = 10 * time.Minute

// constrain gives a new table defaults, columns that are never NULL, and a lifetime.
func (g *generator) constrain(t *Table) {
	if g.caps[RowExpiry] {
		t.Columns = append(t.Columns, Column{Name: ageColumn, Type: Timestamp, Unit: pick(g, time.Second, time.Millisecond, time.Nanosecond)})
		t.Lifetime = g.lifetime(ageColumn)
	}
	for i, c := range t.Columns {
		if !t.required(c.Name) {
			t.Columns[i].NotNull = g.caps[Nullability] && g.oneIn(3)
			t.Columns[i].Default = g.defaultOf(*t, c, 3)
		}
	}
}

// defaultOf returns nil but for one time in n.
func (g *generator) defaultOf(t Table, c Column, n int) any {
	if !g.caps[Defaults] || !c.Type.ordered() || !g.oneIn(n) {
		return nil
	}
	return g.value(t, c)
}

func (g *generator) lifetime(column string) Lifetime {
	if g.oneIn(5) {
		return Lifetime{}
	}
	return Lifetime{column, pick(g, 3*tick, 6*tick, 18*tick)}
}

// ages reports whether the rows of a table expire by a column, or may come to.
func ages(t Table, c Column) bool {
	return c.Type == Timestamp && (c.Name == t.Lifetime.Column || c.Name == ageColumn && c.Unit != 0)
}

// birth returns a time from which a row has just expired, or does so after a few waits.
func (g *generator) birth(t Table, c Column) time.Time {
	now := ClockStart()
	if g.world != nil {
		now = now.Add(g.world.model.now)
	}
	return now.Add(pick[time.Duration](g, 2, 1, 3, 7, 20, 5000, 0)*tick - t.Lifetime.After).Truncate(c.unit())
}

// anyAlteration is alteration, or at times one of those that need a capability of their own.
func (g *generator) anyAlteration(t Table) Alteration {
	var choices []Alteration
	add := func(possible bool, a Alteration) {
		if a.Table = t.Name; possible {
			choices = append(choices, a)
		}
	}
	for _, c := range t.Columns {
		named := Column{Name: c.Name}
		add(g.caps[Nullability] && c.NotNull, Alteration{Kind: AllowNull, Column: named})
		add(g.caps[WideKeys] && c.Type == Int32 && t.required(c.Name), Alteration{Kind: WidenKey, Column: named})
		if g.caps[RowExpiry] && ages(t, c) {
			add(true, Alteration{Kind: SetLifetime, Lifetime: g.lifetime(c.Name)})
		}
		if g.caps[Defaults] && !t.required(c.Name) && g.oneIn(4) {
			add(true, Alteration{Kind: SetDefault, Column: Column{Name: c.Name, Default: g.defaultOf(t, c, 1)}})
		}
	}
	if g.caps[TableRenames] && len(g.world.branches) == 1 { // it would rule out merges
		add(true, Alteration{Kind: RenameTable, NewName: pick(g, "w", "t", "u")})
	}
	if len(choices) > 0 && g.oneIn(2) {
		return pick(g, choices...)
	}
	a := g.alteration(t)
	if a.Kind == AddColumn {
		a.Column.Default = g.defaultOf(t, a.Column, 2)
	}
	return a
}

// definingOps returns writes and changes of the tables in turns, each made for the state before it.
func (g *generator) definingOps() (ops []Op) {
	defer func(m *Model) { g.world.model = m }(g.world.model)
	for range 2 + g.intN(5) {
		var op Op
		if v := pick(g, doWrite, doWrite, doWrite, doWrite, doAlter, doAlter, doAlter, doCreate, doDrop); v != doWrite && g.caps[verbs[v].needs] {
			op = new(g.step(v)).inBatch()
		} else {
			op = g.anyOp(pick(g, g.world.model.tables...))
		}
		if next, _, err := g.world.model.Apply(Batch{Ops: []Op{op}}); err == nil || errors.Is(err, ErrConflict) {
			g.world.model, ops = next, append(ops, op)
		}
	}
	return ops
}
