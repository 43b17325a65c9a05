package lsmtest

import (
	"cmp"
	"slices"
)

// wideKeys is enough keys for several words of a bitmap, and for some blocks of an engine
// whose blocks are cut down to a hundred rows or two.
const wideKeys = 420

// wideHistory returns a history of some hundreds of rows, with a column of each type that
// the engine has. Its reads are for all the rows that pass, searches too, so a single bit
// that is lost at the edge of a word or a block shows.
func (g *generator) wideHistory() Script {
	t := g.wideTable()
	s := Script{seed: uint64(g.intN(1000)), tables: []Table{t}}
	m, _ := NewModel(t) // it is valid
	g.world, g.keys = newWorld(m), wideKeys
	add := func(steps ...step) { g.extendByAll(&s, steps...) }
	readers := []step{{verb: doChanges, table: t.Name, name: "c1"}, {verb: doTake, table: t.Name}}

	add(g.wideWrite(t, OpUpsert, 0, wideKeys-30, 1))
	add(readers...)
	add(g.wideWrite(t, OpDelete, g.intN(7), wideKeys, 7), g.wideWrite(t, OpUpsert, wideKeys-40-g.intN(30), wideKeys, 1))
	add(g.wideReads(t)...)

	gap := 100 + g.intN(64)
	add(step{verb: doFlush}, step{verb: doIndex}, g.wideWrite(t, OpDelete, gap, gap+70, 1), g.wideWrite(t, OpPatch, g.intN(5), wideKeys, 5))
	add(g.wideReads(t)...)

	add(step{verb: doCompact}, step{verb: doReopen}, g.wideWrite(t, OpUpsert, g.intN(11), wideKeys, 11))
	add(g.wideReads(t)...)
	add(readers...)
	return s
}

func (g *generator) wideTable() Table {
	t := Table{Name: "t", Key: []string{"id"}, Columns: []Column{{Name: "id", Type: Int64}}}
	for _, typ := range types {
		if typ != Vector && g.caps[typeNeeds[typ]] {
			t.Columns = append(t.Columns, g.column(string(typ)+"s", typ))
		}
	}
	indexed := func(name string, typ Type, kind IndexKind) {
		if g.caps[indexNeeds[kind]] {
			t.Columns, t.Indexes = append(t.Columns, g.column(name, typ)), append(t.Indexes, g.index(kind, name))
		}
	}
	indexed("v", Int64, IndexOrdered)
	indexed("vec", Vector, IndexVector)
	indexed("body", String, IndexText)
	return t
}

// wideWrite writes every so many of the keys [from, to).
func (g *generator) wideWrite(t Table, kind OpKind, from, to, by int) step {
	op := Op{Kind: kind, Table: t.Name, Padding: g.intN(10)}
	columns := slices.DeleteFunc(slices.Clone(t.Columns[1:]), func(Column) bool { return kind == OpDelete || kind == OpPatch && g.oneIn(2) })
	for id := from; id < to; id += by {
		row := Row{"id": int64(id)}
		for _, c := range columns {
			v := g.value(t, c)
			if c.Name == "v" && v != nil {
				v = int64(g.intN(20)) // an index is asked only for a small share of the rows
			}
			if v != nil || kind == OpPatch {
				row[c.Name] = v
			}
		}
		op.Rows = append(op.Rows, row)
	}
	return step{verb: doWrite, batch: Batch{Ops: []Op{op}}}
}

// wideReads filters by each column in turn, and searches those that can be searched.
func (g *generator) wideReads(t Table) (steps []step) {
	for _, c := range t.Columns {
		read := step{verb: doScan, table: t.Name, where: g.condition(t, c)}
		if g.caps[Projections] {
			read.selected = new(slices.Compact(Projection{"id", c.Name}))
		}
		steps = append(steps, read)
		switch ix := t.indexOn(c.Name); ix.Kind {
		case IndexVector:
			read.verb, read.vector = doSearch, g.vector(c.Dim, ix.Metric)
		case IndexText:
			read.verb, read.text = doMatch, "red shoe blue hat"
		default:
			continue
		}
		// The first passes most rows, in every word.
		most := &Filter{Op: Ne, Column: t.Columns[1].Name, Values: []any{int64(g.intN(4))}}
		for _, where := range []*Filter{most, g.filter(t, 1)} {
			read.column, read.n, read.where = c.Name, wideKeys, where
			steps = append(steps, read)
		}
	}
	other := t.Columns[1].Name
	steps = append(steps, queriesOn(t, cmp.Or(t.indexOn("v").Column, other), other, 25)...)
	return append(steps, step{verb: doScan, table: t.Name, n: 60 + g.intN(wideKeys/2)}, step{verb: doCount, table: t.Name, where: g.filter(t, 2)})
}
