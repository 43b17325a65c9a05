package lsmtest

import "maps"

// anyOp is op, or at times one of those that depend on more than the keys which they write.
func (g *generator) anyOp(t modelTable) Op {
	switch {
	case g.caps[Conditions] && g.oneIn(5):
		return g.requirement(t)
	case g.caps[Groups] && len(t.Key) > 1 && g.oneIn(3):
		return g.group(t.Table)
	case g.caps[Moves] && g.oneIn(5):
		op := g.keyedOp(t.Table, OpPatch)
		return Op{Kind: OpMove, Table: t.Name, Key: g.likelyKey(t), Rows: op.Rows[:1]}
	}
	return g.op(t.Table)
}

// likelyKey mostly returns a key that has been written.
func (g *generator) likelyKey(t modelTable) Row {
	if len(t.entries) == 0 || g.oneIn(4) {
		return g.key(t.Table)
	}
	return t.entries[pickName(g, t.entries)].key
}

// requirement mostly returns a condition that holds for its first key before the batch.
func (g *generator) requirement(t modelTable) Op {
	op := Op{Kind: OpRequire, Table: t.Name, Rows: []Row{g.likelyKey(t)}}
	row := t.entries[t.KeyOf(op.Rows[0])].row
	if g.oneIn(3) {
		op.Rows = append(op.Rows, g.likelyKey(t))
	}
	if (row == nil) != g.oneIn(6) {
		op.Kind = OpRequireAbsent
	} else if g.oneIn(2) {
		if op.Where = g.filter(t.Table, 1); !op.Where.Passes(row) && !g.oneIn(4) {
			op.Where = negate(op.Where)
		}
	}
	return op
}

// group gives the rows of an upsert the prefix and the ordering value of the first.
func (g *generator) group(t Table) Op {
	op := g.keyedOp(t, OpUpsert)
	op.Kind, op.Key = OpReplace, Row{}
	some := g.nthKey(t, g.intN(min(g.keys, 3)))
	for _, name := range t.Key[:1+g.intN(len(t.Key)-1)] {
		op.Key[name] = some[name]
	}
	if t.OrderBy != "" {
		op.Key[t.OrderBy] = op.Rows[0][t.OrderBy]
	}
	for _, r := range op.Rows {
		maps.Copy(r, op.Key)
	}
	if g.oneIn(5) {
		op.Rows, op.Padding = nil, 0
	}
	return op
}
