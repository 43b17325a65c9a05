package lsmtest

import (
	"maps"
	"strconv"
)

const moments, momentRounds = 3, 5

// momentHistories returns some that read a snapshot or a tag when just one row has been
// written after it, since that row is where a view's bound goes wrong. Each read is first
// made of the present, which brings what the two share up to that row.
func (g *generator) momentHistories() (all []Script) {
	g.caps = maps.Clone(g.caps)
	for _, c := range mirroring {
		g.caps[c] = false // the one row is a plain write
	}
	for n := 0; n < moments && g.caps[verbs[doSnapshot].needs]; n++ {
		s := Script{seed: uint64(g.intN(1000)), tables: first(g.chooseTables(), 1)}
		m, _ := NewModel(s.tables...) // they are valid
		g.world = newWorld(m)
		for range momentRounds {
			g.extend(&s, step{verb: doWrite, batch: Batch{Ops: g.ops(m.tables)}})
			g.extendBy(&s, pick(g, doIndex, doIndex, doFlush, doCompact))
			g.extendByMoment(&s)
		}
		all = append(all, s)
	}
	return all
}

// extendBy adds a step that is just a verb, if the engine has that.
func (g *generator) extendBy(s *Script, v verb) {
	if g.caps[verbs[v].needs] {
		g.extend(s, step{verb: v})
	}
}

func (g *generator) extendByMoment(s *Script) {
	begin, end := doSnapshot, doClose
	if g.caps[verbs[doTag].needs] && g.oneIn(5) {
		begin, end = doTag, doUntag
	}
	g.names++
	at := "moment" + strconv.Itoa(g.names)
	g.extend(s, step{verb: begin, name: at})

	op := g.op(s.tables[0])
	op.Rows = first(op.Rows, 1)
	g.extend(s, step{verb: doWrite, batch: Batch{Ops: []Op{op}}})
	if g.oneIn(2) {
		g.extendBy(s, pick(g, doIndex, doIndex, doFlush))
	}
	for _, v := range []verb{doGet, doScan, doCount, doSort, doPage, doAggregate, doSearch, doMatch} {
		if !g.caps[verbs[v].needs] {
			continue
		}
		read := step{verb: v}
		g.read(&read)
		switch read.at, read.follower, read.graph = "", false, false; {
		case v == doGet && len(op.Rows) > 0:
			for _, column := range s.tables[0].Key {
				read.key[column] = op.Rows[0][column]
			}
		case v == doMatch:
			read.text = "hat wool blue red shoe" // so that the row most likely has one of the words
		}
		g.extend(s, read)
		read.at = at
		g.extend(s, read)
	}
	g.extend(s, step{verb: end, name: at})
}
