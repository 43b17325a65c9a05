package lsmtest

import (
	"context"
	"errors"
	"slices"
)

const (
	defaultShrinks = 3000
	// rowsPerPlay is the number of rows that cost as much again as a play of a few.
	rowsPerPlay = 1000
	// longBatch is the number of rows from which a batch of ranges is only cut at its
	// ends, so that it stays as short to read.
	longBatch = 32
)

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
	if !ok {
		return err
	}
	return ss.shrinkFailure(ctx, f)
}

func (ss session) shrinkFailure(ctx context.Context, f *Failure) *Failure {
	sh := &shrinker{ss, ctx, f, ss.shrinks}
	stated := slices.ContainsFunc(sh.steps(), func(s step) bool { return s.want != nil || s.source != "" })
	if errors.Is(f, context.DeadlineExceeded) || stated && !sh.try((*Script).loosen) {
		return f
	}
	sh.dropAtOnce()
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

// loosen takes out of a script that someone wrote all that an edit would make untrue.
// A search whose answer was stated must still find the nearest rows.
func (s *Script) loosen() {
	for i := range s.steps {
		step := &s.steps[i]
		if step.verb == doSearch && step.want != nil {
			step.finds = step.n
		}
		step.want, step.source = nil, ""
	}
}

// dropAtOnce tries first what saves a large script the most time: all its reads but
// the last, and then all its indexes.
func (sh *shrinker) dropAtOnce() {
	sh.try(func(s *Script) {
		last := max(len(s.steps)-1, 0)
		earlier := slices.DeleteFunc(slices.Clone(s.steps[:last]), func(s step) bool { return s.verb.has(reads) })
		s.steps = append(earlier, s.steps[last:]...)
	})
	sh.try(func(s *Script) {
		for i := range s.tables {
			s.tables[i].Indexes = nil
		}
	})
}

func (sh *shrinker) steps() []step { return sh.best.Script.steps }

// try keeps an edit of the best script if the result fails too.
func (sh *shrinker) try(edit func(*Script)) bool {
	if sh.budget <= 0 || sh.ctx.Err() != nil {
		return false
	}
	s := sh.best.Script
	s.tables, s.steps = slices.Clone(s.tables), slices.Clone(s.steps)
	edit(&s)
	sh.budget -= 1 + s.rows()/rowsPerPlay
	_, err := sh.play(sh.ctx, s, true)
	f, ok := errors.AsType[*Failure](err)
	if errors.Is(err, context.DeadlineExceeded) {
		sh.budget = 0
	}
	if !ok || strays(sh.best.Rule, f.Rule) {
		return false
	}
	sh.best = f
	return true
}

// strays reports whether a smaller script's failure is likely to be another matter.
// Most rules are broken by the same fault in several ways, and the shortest is wanted.
// But an index may well miss, or go unused, in a table that shrinking has made odd.
func strays(from, to string) bool {
	if to == ruleRecall && from == ruleRank {
		return false // as after loosen
	}
	return to != from && (to == ruleRecall || to == ruleGraph || to == ruleNoError)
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
