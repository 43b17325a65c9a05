package lsmtest

import (
	"context"
	"errors"
	"maps"
	"slices"
)

// shrinkBudget bounds the plays that one failure may cost.
const shrinkBudget = 3000

// A shrinker edits a failing script for as long as it still fails. An edit need
// not keep the script sensible: steps that no longer are get passed over, and
// only those that were taken are kept.
type shrinker struct {
	session
	ctx    context.Context
	best   *Failure
	budget int
}

// shrink returns err, or a smaller failure if err is one.
func (ss session) shrink(ctx context.Context, err error) error {
	f, ok := errors.AsType[*Failure](err)
	if !ok || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	sh := &shrinker{ss, ctx, f, shrinkBudget}
	for last := (*Failure)(nil); last != sh.best; {
		last = sh.best
		sh.dropSteps()
		for i := 0; i < len(sh.steps()); i++ {
			sh.simplifyStep(i)
		}
		sh.dropBranches()
		sh.narrowSpans()
		sh.simplifyTables()
		// Joined writes are harder to read, so they wait until nothing else helps.
		if last == sh.best {
			sh.mergeSteps()
		}
	}
	return sh.best
}

func (sh *shrinker) steps() []step { return sh.best.Script.steps }

// try keeps an edit of the best script if the result fails too.
func (sh *shrinker) try(edit func(*Script)) bool {
	if sh.budget--; sh.budget < 0 {
		return false
	}
	s := sh.best.Script
	s.tables, s.steps = slices.Clone(s.tables), slices.Clone(s.steps)
	edit(&s)
	_, err := sh.play(sh.ctx, s, true)
	f, ok := errors.AsType[*Failure](err)
	if errors.Is(err, context.DeadlineExceeded) {
		sh.budget = 0
	}
	if ok {
		sh.best = f
	}
	return ok
}

// tryStep keeps an edit of step i, which an earlier edit may have cut off.
func (sh *shrinker) tryStep(i int, edit func(*step)) bool {
	return i < len(sh.steps()) && sh.try(func(s *Script) {
		s.steps[i].batch = s.steps[i].batch.clone()
		edit(&s.steps[i])
	})
}

// dropRuns tries to remove ever shorter runs of items, from the end.
func dropRuns(length func() int, drop func(from, to int)) {
	for size := (length() + 1) / 2; size > 0; size /= 2 {
		for to := length(); to > 0; to = min(to-size, length()) {
			drop(max(to-size, 0), to)
		}
	}
}

func (sh *shrinker) dropSteps() {
	dropRuns(func() int { return len(sh.steps()) }, func(from, to int) {
		// What a crash keeps depends on the seed and on all that came before, so
		// a step may seem needed only because it shifts the adapter's choices.
		seeds := uint64(1)
		if to-from == 1 && slices.ContainsFunc(sh.steps(), func(s step) bool { return s.verb == doCrash || s.fault.At > 0 }) {
			seeds = 4
		}
		for shift := range seeds {
			if sh.try(func(s *Script) { s.steps, s.seed = slices.Delete(s.steps, from, to), s.seed+shift }) {
				return
			}
		}
	})
}

// dropBranches moves every step to the main branch, which no single edit can.
func (sh *shrinker) dropBranches() {
	branching := func(s step) bool { return verbs[s.verb].needs == Branches }
	if !sh.caps[Flush] || !slices.ContainsFunc(sh.steps(), branching) {
		return
	}
	sh.try(func(s *Script) {
		for i := range s.steps {
			if branching(s.steps[i]) {
				s.steps[i] = step{verb: doFlush}
			}
		}
	})
}

// narrowSpans drops a flush together with the generation that a span counts for it.
func (sh *shrinker) narrowSpans() {
	for i := 0; i < len(sh.steps()); i++ {
		for j := 0; j < i && i < len(sh.steps()); j++ {
			span := sh.steps()[i]
			if span.verb != doSpan || sh.steps()[j].verb != doFlush || span.n+span.skip == 1 {
				continue
			}
			if span.skip > 0 {
				span.skip--
			} else {
				span.n--
			}
			sh.try(func(s *Script) {
				s.steps[i] = span
				s.steps = slices.Delete(s.steps, j, j+1)
			})
		}
	}
}

// mergeSteps joins neighbouring writes, where that saves a step.
func (sh *shrinker) mergeSteps() {
	for i := 0; i+1 < len(sh.steps()); i++ {
		if joined := joinWrites(sh.steps()[i : i+2]); len(joined) == 1 {
			joined[0].source = ""
			sh.try(func(s *Script) { s.steps = slices.Replace(s.steps, i, i+2, joined...) })
		}
	}
}

func (sh *shrinker) simplifyStep(i int) {
	for again := true; again && i < len(sh.steps()); {
		again = slices.ContainsFunc(sh.simplifications(sh.steps()[i]), func(edit func(*step)) bool { return sh.tryStep(i, edit) })
	}
	for j := 0; sh.op(i, j).Table != ""; j++ {
		dropRuns(func() int { return len(sh.op(i, j).Rows) }, func(from, to int) {
			if to-from < len(sh.op(i, j).Rows) {
				sh.tryStep(i, func(s *step) { s.batch.Ops[j].Rows = slices.Delete(s.batch.Ops[j].Rows, from, to) })
			}
		})
	}
}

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
	add(s.held, func(s *step) { s.held = false })
	add(s.verb == doScan && s.n > 0, func(s *step) { s.n = 0 })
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
	}
	return edits
}

func (sh *shrinker) simplifyTables() {
	for i := len(sh.best.Script.tables) - 1; i >= 0; i-- {
		t := sh.best.Script.tables[i]
		if len(sh.best.Script.tables) > 1 && sh.try(func(s *Script) { s.tables = slices.Delete(s.tables, i, i+1) }) {
			continue
		}
		for _, c := range t.Columns {
			if !slices.Contains(t.Key, c.Name) && len(sh.best.Script.tables[i].Columns) > len(t.Key)+1 {
				sh.try(func(s *Script) { s.dropColumn(i, c.Name) })
			}
		}
		for j := len(sh.best.Script.tables[i].Indexes) - 1; j >= 0; j-- {
			sh.try(func(s *Script) { s.tables[i].Indexes = slices.Delete(s.tables[i].clone().Indexes, j, j+1) })
		}
	}
}

func (s *Script) dropColumn(table int, name string) {
	t := s.tables[table].clone()
	t.Columns = slices.DeleteFunc(t.Columns, func(c Column) bool { return c.Name == name })
	t.Indexes = slices.DeleteFunc(t.Indexes, func(ix Index) bool { return ix.Column == name })
	if t.OrderBy == name {
		t.OrderBy = ""
	}
	s.tables[table] = t
	for i := range s.steps {
		s.steps[i].batch = s.steps[i].batch.clone()
		for _, op := range s.steps[i].batch.Ops {
			for _, row := range op.Rows {
				maps.DeleteFunc(row, func(column string, _ any) bool { return column == name && op.Table == t.Name })
			}
		}
	}
}
