package lsmtest

import (
	"maps"
	"math/bits"
	"slices"
)

func (sh *shrinker) simplifyStep(i int) {
	for again := true; again && i < len(sh.steps()); {
		again = slices.ContainsFunc(sh.simplifications(sh.steps()[i]), func(edit func(*step)) bool { return sh.tryStep(i, edit) })
	}
	for j := 0; sh.op(i, j).Table != ""; j++ {
		length := func() int { return len(sh.op(i, j).Rows) }
		drop := func(from, to int) {
			if from >= 0 && to-from < length() {
				sh.tryStep(i, func(s *step) { s.batch.Ops[j].Rows = slices.Delete(s.batch.Ops[j].Rows, from, to) })
			}
		}
		if length() >= longBatch {
			// Powers of two add up to any number of rows, so each end gets as far as it can.
			for size := 1 << (bits.Len(uint(length())) - 1); size > 0; size /= 2 {
				drop(length()-size, length())
				drop(0, size)
			}
		}
		if length() < longBatch || readsLong(sh.op(i, j).Rows) {
			dropRuns(length, drop)
		}
	}
}

// readsLong reports whether rows are still many with each range counted as one. Then
// a gap among them spoils nothing.
func readsLong(rows []Row) bool { return len(spellRows(rows)) >= longBatch }

// op returns the zero Op if there is no such step or operation.
func (sh *shrinker) op(i, j int) Op {
	if steps := sh.steps(); i < len(steps) && j < len(steps[i].batch.Ops) {
		return steps[i].batch.Ops[j]
	}
	return Op{}
}

// simplifications returns edits that each make s smaller.
func (sh *shrinker) simplifications(s step) []func(*step) {
	var edits []func(*step)
	add := func(applies bool, edit func(*step)) {
		if applies {
			edits = append(edits, edit)
		}
	}
	add(s.fault.At > 0, func(s *step) { s.fault = Fault{} })
	// Many steps matter only because they flush.
	add(s.verb != doFlush && s.verb.has(thaws) && sh.caps[Flush], func(s *step) { *s = step{verb: doFlush, fault: s.fault} })
	add(s.verb == doSpan && sh.caps[Compact], func(s *step) { *s = step{verb: doCompact, fault: s.fault} })
	add(s.at != "", func(s *step) { s.at = "" })
	add(s.follower, func(s *step) { s.follower = false })
	add(s.graph, func(s *step) { s.graph = false })
	add(s.finds > 0, func(s *step) { s.finds = 0 })
	add(s.selected != nil, func(s *step) { s.selected = nil })
	add((s.verb == doSearch || s.verb == doMatch || s.verb == doPhrase || s.verb == doHybrid) && s.n > 1, func(s *step) { s.n, s.finds = s.n/2, min(s.finds, s.n/2) })
	add(s.reach != rowsOnly, func(s *step) { s.reach = rowsOnly })
	add(s.alter.Kind == AddColumn && s.alter.Column.Default != nil, func(s *step) { s.alter.Column.Default = nil })
	add(s.held, func(s *step) { s.held = false })
	add((s.verb == doScan || s.verb == doSort) && s.n > 0, func(s *step) { s.n = 0 })
	add(s.where != nil, func(s *step) { s.where = nil })
	if s.where != nil {
		for _, operand := range s.where.Operands {
			add(true, func(s *step) { s.where = operand })
		}
	}
	add(len(s.batch.Advances) > 0 && len(s.batch.Ops) > 0, func(s *step) { s.batch.Advances = nil })
	for j, op := range s.batch.Ops {
		add(len(s.batch.Ops)+len(s.batch.Advances) > 1, func(s *step) { s.batch.Ops = slices.Delete(s.batch.Ops, j, j+1) })
		add(op.Padding > 0, func(s *step) { s.batch.Ops[j].Padding = 0 })
		add(op.Kind == OpRequire && op.Where != nil, func(s *step) { s.batch.Ops[j].Where = nil })
		add(op.Kind == OpReplace && len(op.Rows) > 0, func(s *step) { s.batch.Ops[j].Rows = nil })
		add(op.Kind == OpReplace && len(op.Rows) > 0, func(s *step) { s.batch.Ops[j].Kind, s.batch.Ops[j].Key = OpUpsert, nil })
		add(op.Kind.defines() && s.verb == doWrite, func(s *step) {
			fault := s.fault
			*s = op.alone()
			s.fault = fault
		})
	}
	return append(edits, sh.queryEdits(s)...)
}

// queryEdits returns the simplifications of a sort, a page or an aggregate.
func (sh *shrinker) queryEdits(s step) (edits []func(*step)) {
	add := func(applies bool, edit func(*step)) {
		if applies {
			edits = append(edits, func(s *step) {
				s.order, s.by, s.measures = slices.Clone(s.order), slices.Clone(s.by), slices.Clone(s.measures)
				edit(s)
			})
		}
	}
	add(s.verb == doPage && sh.caps[Sorts], func(s *step) { s.verb, s.name = doSort, "" })
	add((s.order != nil || s.verb == doNext) && s.n > 1, func(s *step) { s.n /= 2 })
	for i, o := range s.order {
		add(len(s.order) > 1, func(s *step) { s.order = slices.Delete(s.order, i, i+1) })
		add(o.Descending, func(s *step) { s.order[i].Descending = false })
		add(o.NullsFirst, func(s *step) { s.order[i].NullsFirst = false })
	}
	for i := range s.by {
		add(true, func(s *step) { s.by = slices.Delete(s.by, i, i+1) })
	}
	for i, of := range s.measures {
		add(len(s.measures) > 1, func(s *step) { s.measures = slices.Delete(s.measures, i, i+1) })
		add(len(s.measures) == 1 && of.Column != "", func(s *step) { s.measures[i] = Measure{Func: FuncCount} })
	}
	return edits
}

func (sh *shrinker) simplifyTables() {
	for _, t := range slices.Backward(sh.best.Script.definitions()) {
		named := func(o Table) bool { return o.Name == t.Name }
		first := sh.best.Script.tables
		if len(first) > 1 && slices.ContainsFunc(first, named) && sh.try(func(s *Script) { s.tables = slices.DeleteFunc(s.tables, named) }) {
			continue
		}
		spare := len(t.Columns) - len(t.Key) - 1
		for _, c := range t.Columns {
			if !slices.Contains(t.Key, c.Name) && spare > 0 && sh.tryTables(func(s *Script) { s.dropColumn(t.Name, c.Name) }) {
				spare--
			}
		}
		sh.tryTables(func(s *Script) { s.editTables(t.Name, func(t *Table) { t.KeepDeletes = 0 }) })
		sh.tryTables(func(s *Script) { s.editTables(t.Name, func(t *Table) { t.Lifetime = Lifetime{} }) })
		sh.tryTables(func(s *Script) { s.editTables(t.Name, (*Table).dropDefaults) })
		for _, ix := range slices.Backward(t.Indexes) {
			sh.tryTables(func(s *Script) { s.editTables(t.Name, func(t *Table) { t.unindex(ix.Column) }) })
		}
	}
}

// tryTables is try for an edit of the definitions, which an earlier one may have made needless.
func (sh *shrinker) tryTables(edit func(*Script)) bool {
	s := sh.best.Script
	s.tables, s.steps = slices.Clone(s.tables), slices.Clone(s.steps)
	edit(&s)
	same := join(s.definitions(), "\n", formatTable) == join(sh.best.Script.definitions(), "\n", formatTable)
	return !same && sh.try(func(best *Script) { *best = s })
}

// definitions returns the tables that s starts with, and those that it creates.
func (s Script) definitions() []Table {
	all := slices.Clone(s.tables)
	for i := range s.steps {
		if s.steps[i].verb == doCreate {
			all = append(all, s.steps[i].def)
		}
		for _, op := range s.steps[i].batch.Ops {
			if op.Kind == OpCreate {
				all = append(all, *op.Definition)
			}
		}
	}
	return all
}

// editTables edits every definition of a name alike, since its rows are edited alike.
func (s *Script) editTables(name string, edit func(*Table)) {
	each := func(t *Table) {
		if t.Name == name {
			*t = t.clone()
			edit(t)
		}
	}
	for i := range s.tables {
		each(&s.tables[i])
	}
	for i := range s.steps {
		step := &s.steps[i]
		if each(&step.def); step.batch.defines() {
			step.batch = step.batch.clone()
		}
		for _, op := range step.batch.Ops {
			if op.Kind == OpCreate {
				each(op.Definition)
			}
		}
	}
}

func (t *Table) dropDefaults() {
	for i := range t.Columns {
		t.Columns[i].Default = nil
	}
}

func (t *Table) unindex(column string) {
	t.Indexes = slices.DeleteFunc(t.Indexes, func(ix Index) bool { return ix.Column == column })
}

func (s *Script) dropColumn(table, name string) {
	s.editTables(table, func(t *Table) {
		t.Columns = slices.DeleteFunc(t.Columns, func(c Column) bool { return c.Name == name })
		if t.unindex(name); t.OrderBy == name {
			t.OrderBy = ""
		}
		if t.Lifetime.Column == name {
			t.Lifetime = Lifetime{}
		}
	})
	for i := range s.steps {
		s.steps[i].batch = s.steps[i].batch.clone()
		for _, op := range s.steps[i].batch.Ops {
			for _, row := range append(op.Rows, op.Key) {
				maps.DeleteFunc(row, func(column string, _ any) bool { return column == name && op.Table == table })
			}
		}
	}
}
