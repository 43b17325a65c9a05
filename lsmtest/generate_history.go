package lsmtest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"
)

// weights says how often each verb is drawn, in a history that uses it at all.
var weights = []struct {
	verb
	weight int
}{
	{doWrite, 36}, {doScan, 12}, {doGet, 4}, {doCheck, 3}, {doCount, 4}, {doSearch, 12}, {doMatch, 7},
	{doFlush, 10}, {doFreeze, 5}, {doThaw, 1}, {doCompact, 3}, {doSpan, 6}, {doFinish, 2}, {doIndex, 3}, {doGC, 3},
	{doReopen, 3}, {doCrash, 3}, {doSnapshot, 4}, {doClose, 1}, {doTag, 3}, {doUntag, 1},
	{doTake, 5}, {doChanges, 6}, {doAlter, 6}, {doReset, 1},
	{doFork, 4}, {doSwitch, 9}, {doMerge, 12}, {doUnfork, 1}, {doTakeover, 2}, {doStale, 4}, {doFollow, 4}, {doCatchUp, 2},
	{doWait, 6}, {doBuffer, 3}, {doSync, 2}, {doContend, 4}, {doStored, 4},
	{doCreate, 4}, {doDrop, 3},
	{doSort, 8}, {doPage, 5}, {doNext, 5}, {doAggregate, 8},
}

var sortedCapabilities = KnownCapabilities()

// narrow leaves a random part of the capabilities out. Steps get in each
// other's way (a reopen ends a snapshot, a compaction hides a bad flush), so a
// history with a few kinds goes deeper than one with all.
func (g *generator) narrow() {
	all := g.caps
	g.caps = setOf(nil)
	odds := pick(g, 2, 2, 3, 4)
	for _, c := range sortedCapabilities {
		switch c {
		case Flush, Count, Limit, IndexWait, Graph, Projections, Cosine, Dot, Versions, Patterns, Predicates:
			g.caps[c] = all[c]
		case Compact, CompactSpan, Reopen, Crash, GC:
			g.caps[c] = all[c] && (g.oneIn(2) || g.sweeping)
		default:
			g.caps[c] = all[c] && g.oneIn(odds)
		}
	}
	if (g.caps[Sorts] || g.caps[Pages]) && g.oneIn(2) {
		g.caps[OrderedIndex] = all[OrderedIndex]
	}
	g.caps[Contention] = all[Contention] && g.caps[Takeover]
	g.caps[SchemaMerge] = all[SchemaMerge] && g.caps[Branches] && g.caps[Alter]
	g.caps[Catalog] = g.caps[Catalog] && all[MultiTable]
	g.caps[FullMerge] = all[FullMerge] && g.caps[Branches] && (g.caps[Catalog] || !g.oneIn(3))
	if g.caps[Branches] && !g.caps[SchemaMerge] && !g.caps[FullMerge] && g.oneIn(2) {
		g.caps[Alter] = false // it rules out merges
	}
	g.narrowMirroring(all)
	if g.caps[Buffered] {
		// Buffering shows only in a crash, and takes the edge off every other check of one.
		g.caps[Buffered], g.caps[Crash] = g.oneIn(2), all[Crash]
	}
}

// mirroring has the capabilities that it takes to follow another database.
var mirroring = []Capability{Conditions, Groups, Moves, BatchSchema, Defaults, Nullability, WideKeys, TableRenames, RowExpiry}

// narrowMirroring leaves those out of half the histories, so that plain writes are not crowded out.
func (g *generator) narrowMirroring(all capSet) {
	if slices.ContainsFunc(mirroring, func(c Capability) bool { return g.caps[c] }) && g.oneIn(2) {
		for _, c := range mirroring {
			g.caps[c] = false
		}
	}
	if g.caps[RowExpiry] {
		g.caps[Time] = all[Time]
	}
	if g.caps[Nullability] || g.caps[WideKeys] || g.caps[BatchSchema] && !g.caps[Catalog] {
		g.caps[Alter] = all[Alter]
	}
	g.caps[RowExpiry] = g.caps[RowExpiry] && all[Time] && all[Timestamps]
	g.caps[WideKeys] = g.caps[WideKeys] && all[Alter] && all[TypedKeys]
	g.caps[TableRenames] = g.caps[TableRenames] && all[Catalog]
}

// chooseTables returns one table or two: the user's if there are any.
func (g *generator) chooseTables() []Table {
	switch n := len(g.tables); {
	case n > 1 && g.caps[MultiTable]:
		at := g.intN(n)
		return []Table{g.tables[at], g.tables[(at+1+g.intN(n-1))%n]}
	case n > 0:
		return []Table{pick(g, g.tables...)}
	case g.caps[MultiTable]:
		return []Table{g.table("t"), g.table("u")}
	}
	return []Table{g.table("t")}
}

// newTable takes the first of a few names that is free, so often a dropped table's.
func (g *generator) newTable() Table {
	if len(g.tables) > 0 {
		return pick(g, g.tables...)
	}
	for _, name := range []string{"t", "u"} {
		if !g.world.model.table(name).exists() {
			return g.table(name)
		}
	}
	return g.table("w")
}

func (g *generator) history(maxSteps int) Script {
	g.narrow()
	g.keys = pick(g, 2, 3, 4, 6, 9)
	if g.oneIn(8) || g.caps[Search] && g.oneIn(4) {
		g.keys, g.width = 40, 24
	}
	if g.runs = !g.sweeping && g.oneIn(25); g.runs {
		// Whole words of a bitmap fill and empty only if many neighbours are written together.
		g.keys, g.width = 260, 200
	}
	s := Script{seed: uint64(g.intN(1000)), tables: g.chooseTables()}
	m, _ := NewModel(s.tables...) // they are valid
	g.world = newWorld(m)

	var deck []verb
	for _, w := range weights {
		if g.caps[verbs[w.verb].needs] && (!g.sweeping || w.has(faultable) || w.verb == doSwitch) {
			for range w.weight {
				deck = append(deck, w.verb)
			}
		}
	}
	length := maxSteps - g.intN(maxSteps-maxSteps/5)
	s.steps = make([]step, 0, length)
	queue := []verb{doWrite}
	if g.caps[Buffered] && g.oneIn(2) {
		queue = []verb{doBuffer, doWrite}
	}
	for tries := 0; len(s.steps) < length && tries < 10*length; tries++ {
		if len(queue) == 0 {
			queue = g.phrase(pick(g, deck...))
		}
		v := queue[0]
		if queue = queue[1:]; !g.caps[verbs[v].needs] {
			continue
		}
		g.extend(&s, g.step(v))
	}
	return s
}

// extend adds a step to s, if it makes sense there.
func (g *generator) extend(s *Script, next step) {
	p, err := g.world.plan(&next)
	if err != nil {
		return
	}
	g.world.commit(&next, p)
	g.world.deposed = g.world.deposed && next.fault.At == 0
	s.steps = append(s.steps, next)
	if a := next.alter; next.verb == doAlter {
		g.altered.table, g.altered.column = a.Table, cmp.Or(a.NewName, a.Column.Name, a.Index.Column)
	}
}

// phrase returns v, at times with the steps that it takes to show a fault in v.
// Drawn one by one they would rarely come together.
func (g *generator) phrase(v verb) []verb {
	if v == doBuffer && g.world.buffered {
		return []verb{doWrite, pick(g, doWrite, doSync, doFlush, doTag, doChanges), doWrite, doCrash}
	}
	if v == doNext && len(g.world.bookmarks) == 0 {
		v = doPage
	}
	if g.oneIn(2) {
		switch {
		case v == doPage:
			between := pick(g, doWrite, doFlush, doCompact, doReopen, doCrash, doSnapshot, doTag)
			return []verb{doWrite, doPage, between, doWrite, doNext, doNext}
		case v == doSort || v == doAggregate:
			return []verb{doWrite, pick(g, doFlush, doSnapshot, doTag), doIndex, doWrite, v, v}
		case v == doMerge && len(g.world.branches) == 1:
			return []verb{doFork}
		case v == doMerge && g.world.parent == nil && g.caps[Catalog] && g.caps[FullMerge]:
			change := func() verb { return pick(g, doDrop, doCreate, doWrite, doAlter) }
			return []verb{doSwitch, change(), change(), doWrite, doSwitch, change(), doChanges, doFollow, doMerge, doCatchUp, doChanges, doWrite}
		case v == doDrop:
			reader := pick(g, doChanges, doTake, doFollow, doSnapshot, doTag, doStored)
			return []verb{doWrite, reader, doDrop, doCreate, doWrite, pick(g, doGC, doCrash, doFlush, doWrite), reader}
		case v == doCreate:
			return []verb{doWrite, pick(g, doFreeze, doFollow, doSpan), doCreate, doWrite, doWrite, pick(g, doThaw, doFollow, doCrash, doStored)}
		case v == doAlter && g.caps[Changes] && g.oneIn(2):
			return []verb{doChanges, doAlter, doAlter, doWrite, doAlter, doAlter, doChanges}
		case v == doMerge && g.world.parent == nil && g.caps[SchemaMerge]:
			return []verb{doSwitch, doAlter, doWrite, doAlter, doSwitch, doFollow, doWrite, doMerge, doCatchUp, doChanges}
		case v == doMerge && g.world.parent == nil:
			return []verb{doSwitch, doWrite, doSwitch, doMerge, doWrite, doMerge}
		case v == doSpan:
			return []verb{doWrite, doFlush, doWrite, doFlush, doSpan}
		case v == doTake || v == doChanges:
			return []verb{v, doWrite, pick(g, doWrite, doFlush, doCompact, doSpan, doReopen), v}
		case v == doTag || v == doSnapshot:
			return []verb{v, doWrite, doCompact, doGC}
		case v == doTakeover:
			return []verb{doTakeover, doWrite, doStale}
		case v == doFreeze && g.caps[Versions]:
			return []verb{doWrite, doFreeze, doWrite, doThaw, doStored}
		case v == doFork:
			return []verb{doWrite, doFork, doSwitch, pick(g, doFollow, doStored, doCrash, doChanges)}
		case v == doWait && g.caps[RowExpiry] && g.oneIn(2):
			reader := pick(g, doChanges, doChanges, doFollow, doSnapshot, doTag, doStored)
			return []verb{doWrite, doFlush, doWrite, reader, doWait, doScan, reader, pick(g, doSearch, doMatch, doCheck), doWrite}
		case v == doWait:
			reader := pick(g, doChanges, doChanges, doFollow, doTag, doStored)
			return []verb{reader, doWrite, doFlush, doWait, doCompact, doGC, reader, doWrite}
		case v == doAlter && g.caps[Followers]:
			return []verb{doFollow, doWrite, doAlter, doWrite, doFollow, doScan}
		case v == doAlter || v == doIndex || v == doReopen:
			// What was stored before is read back, by each kind of index.
			return []verb{doWrite, doFlush, doIndex, v, doScan, doScan, doSearch, doMatch}
		}
	}
	if v == doAlter {
		return []verb{v, doScan}
	}
	return []verb{v}
}

// step proposes a step, which the world may yet refuse.
func (g *generator) step(v verb) step {
	s, w := step{verb: v}, g.world
	switch v {
	case doWrite:
		s.batch = g.batch()
	case doStale:
		s.batch.Ops = g.ops(w.model.tables)
	case doContend:
		s.n, s.batch.Ops = 1+g.intN(24), g.ops(w.model.tables)
	case doReset:
		s.name = pick(g, sources...)
	case doWait:
		s.wait = pick(g, 20*time.Minute, 20*time.Minute, 50*time.Minute, 2*time.Hour, 8*24*time.Hour)
	case doAlter:
		s.alter = g.anyAlteration(pick(g, w.model.tables...).Table)
	case doSpan:
		s.table, s.n, s.skip, s.held = pick(g, w.model.tables...).Name, pick(g, 2, 2, 1, 3), pick(g, 0, 0, 1), !g.sweeping && g.oneIn(2)
	case doCreate:
		s.def = g.newTable()
	case doTake, doDrop:
		s.table = pick(g, w.model.tables...).Name
	case doChanges:
		s.table, s.name = pick(g, w.model.tables...).Name, pick(g, "c1", "c1", "c2")
	case doSnapshot, doTag, doFork:
		g.names++
		s.name = string(v) + strconv.Itoa(g.names)
		if v == doFork && len(w.branches) > 1+g.intN(2) {
			s.name = mainBranch // refused: few branches are merged more often
		}
	case doClose:
		s.name = pickName(g, w.snapshots)
	case doUntag:
		s.name = pickName(g, w.tags)
	case doSwitch, doUnfork:
		s.name = g.otherBranch()
	case doMerge:
		s.name, s.prefer = g.otherBranch(), pick(g, Neither, Source, Target)
		for _, r := range []reach{acrossAlters, acrossCatalog} {
			if g.caps[reachNeeds[r]] {
				s.reach = r
			}
		}
	}
	if v.has(reads) {
		g.read(&s)
	}
	if v == doMatch {
		g.varyMatch(&s)
	}
	if g.caps[Faults] && !g.sweeping && v.has(faultable) && !s.held && g.oneIn(8) {
		s.fault = Fault{At: 1 + g.intN(pick(g, 2, 4, 12)), Crash: g.oneIn(2)}
	}
	return s
}

func pickName[T any](g *generator, from map[string]T) string {
	if len(from) == 0 {
		return ""
	}
	return pick(g, slices.Sorted(maps.Keys(from))...)
}

func (g *generator) otherBranch() string {
	others := maps.Clone(g.world.branches)
	delete(others, g.world.name)
	return pickName(g, others)
}

var sources = []string{"orders/0", "orders/1"}

func (g *generator) batch() Batch {
	b := Batch{Ops: g.ops(g.world.model.tables)}
	if g.caps[BatchSchema] && g.oneIn(5) {
		if ops := g.definingOps(); ops != nil {
			b.Ops = ops
		}
	}
	if !g.caps[Offsets] || g.oneIn(2) {
		return b
	}
	for _, source := range pick(g, sources[:1], sources[1:], sources) {
		from := max(0, g.world.model.offsets[source]+pick[int64](g, 0, 0, 0, 0, 0, -3, -1, 1))
		b.Advances = append(b.Advances, Advance{source, from, from + 1 + int64(g.intN(3))})
	}
	if g.oneIn(8) {
		b.Ops = nil
	}
	return b
}

// alteration reuses a few names, so that a new column often takes a dropped one's.
func (g *generator) alteration(t Table) Alteration {
	a := Alteration{Table: t.Name, Kind: pick(g, AddColumn, AddColumn, DropColumn, DropColumn, RenameColumn, WidenColumn, AddIndex, DropIndex)}
	c, name := pick(g, t.Columns[min(len(t.Key), len(t.Columns)-1):]...), pick(g, "v", "s", "n")
	switch a.Kind {
	case AddColumn:
		a.Column = g.column(name, pick(g, append([]Type{Int64, Int32, String}, g.declaredTypes()...)...))
	case RenameColumn:
		a.Column.Name, a.NewName = c.Name, name
	case DropColumn:
		a.Column.Name = c.Name
	case WidenColumn:
		if at := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Type == Int32 && !t.required(c.Name) }); at >= 0 {
			c = t.Columns[at]
		}
		a.Column.Name = c.Name
	case DropIndex:
		a.Index = t.indexOn(c.Name)
	case AddIndex:
		kind := pick(g, IndexOrdered, IndexText)
		if c.Type == Vector {
			kind = IndexVector
		}
		// Text indexes go only on the column whose words every tokenizer splits alike.
		if g.caps[indexNeeds[kind]] && (kind != IndexText || c.Name == "body" && !t.required(c.Name)) {
			a.Index = g.index(kind, c.Name)
		}
		if a.Index.Metric == MetricCosine {
			a.Index.Metric = MetricL2 // a stored vector may be zero
		}
	}
	return a
}
