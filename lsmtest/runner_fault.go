package lsmtest

import (
	"cmp"
	"errors"
	"slices"
)

func (r *runner) performWithFault(s *step) (res Result, struck bool, err error) {
	if s.fault.At > 0 {
		disarm := r.engine.(Injector).Inject(s.fault)
		defer func() {
			if struck = disarm(); !struck {
				r.weakened["a fault did not strike: its step had too few storage operations"]++
			}
		}()
	}
	res, err = r.perform(s)
	return res, false, err
}

// survive goes on after a wounded engine has refused a step. Failed upkeep
// needs no restart, so a later flush gets the chance to overtake it.
func (r *runner) survive(s *step, p plan, err error) *Failure {
	switch s.verb {
	case doFlush, doFreeze, doCompact, doSpan, doGC, doIndex:
		return r.verify(r.world.model)
	}
	return r.settle(s, p, err, restartAfter(s))
}

// contend has the writer write in the middle of a takeover. From the release on, it is
// as if a deposed writer had written.
func (r *runner) contend(s *step, p plan) *Failure {
	r.closeDeposed()
	old, release, err := r.engine.(Contender).HoldTakeover(r.ctx, s.n)
	if err != nil {
		return failed(err)
	}
	r.deposed = old
	write := &step{verb: doStale, batch: s.batch}
	_, err = r.perform(write)
	if f := failed(release(r.ctx)); f != nil {
		return f
	}
	r.layout.after(s)
	r.commit(s, plan{model: r.world.model})
	return r.judgeDeposed(write, p, err)
}

// judgeDeposed requires that a deposed writer's write is stored, unless it gave an error.
func (r *runner) judgeDeposed(s *step, p plan, err error) *Failure {
	if err != nil {
		r.lenient = true
		return r.resolve(s, p, err).under(ruleFencing)
	}
	if p.conflict {
		return broke(ruleResult, "got no error, want a conflict")
	}
	r.commit(s, p)
	return r.verify(r.world.model).under(ruleFencing)
}

// restartAfter returns how to restart an engine that has met a fault during s.
func restartAfter(s *step) verb {
	if s.verb == doCrash {
		return doCrash
	}
	return doReopen
}

// restart reopens or crashes a wounded engine.
func (r *runner) restart(how verb) *Failure {
	_ = r.closeAllButEngine() // its storage has failed
	s := &step{verb: how}
	r.layout.after(s)
	_, err := r.perform(s)
	r.wounded = err != nil
	return failed(err)
}

// settle restarts the engine after a fault during s, which returned err.
func (r *runner) settle(s *step, p plan, err error, how verb) *Failure {
	if err == nil {
		r.commit(s, p)
	}
	if f := r.restart(how); f != nil {
		return f
	}
	switch {
	case err == nil:
		return r.checkDurable()
	case r.fallBack(p.model):
		r.world.doubt(s)
		// A merge that changes no row still moves its base.
		r.lost = r.lost || s.verb == doMerge
		return nil
	}
	return r.resolve(s, p, err)
}

// checkDurable compares the engine with the model after a restart.
func (r *runner) checkDurable() *Failure {
	buffered := len(r.unsynced)
	if r.fallBack(r.world.model) {
		return nil
	}
	f := r.verify(r.world.model).under(ruleDurable)
	if f != nil && buffered > 0 {
		f.Detail += "; nor is it as it was before any of the buffered writes"
	}
	return f
}

// fallBack reports whether a restart has left the engine as it was before one of
// the buffered writes, and if so holds it to that. Planned is what the step under
// way would have left.
func (r *runner) fallBack(planned *Model) bool {
	differs := func(m *Model) bool { return r.verify(m) != nil }
	possible := slices.DeleteFunc(r.unsynced, differs)
	if r.unsynced = nil; len(possible) == 0 {
		return false
	}
	// States that read alike may differ in their deletes, and in their rows' ids.
	possible = append(possible, slices.DeleteFunc([]*Model{r.world.model, planned}, differs)...)
	if len(possible) > 1 {
		clear(r.ids)
		r.lost = slices.ContainsFunc(possible, func(m *Model) bool { return !m.same(possible[0]) })
		possible[0] = possible[0].stirred()
	}
	r.world.model, r.lenient = possible[0], true
	return true
}

// resolve finds out whether the failed step s took effect, and holds the engine
// to that from then on.
func (r *runner) resolve(s *step, p plan, err error) *Failure {
	before, isBatch := r.world.model, s.verb == doWrite || s.verb == doStale
	r.world.doubt(s)
	notAbsent := r.verify(before)
	switch {
	case p.model == before:
		return notAbsent.under(ruleDurable)
	case isBatch && !errors.Is(err, ErrUnknownOutcome):
		if notAbsent != nil {
			notAbsent.Detail += "; the write failed with: " + err.Error()
		}
		return notAbsent.under(ruleAtomic)
	}
	notWhole := r.verify(p.model)
	switch {
	case notWhole != nil && notAbsent != nil && notWhole.Detail == notAbsent.Detail:
		return notAbsent.under(ruleDurable) // the difference has nothing to do with s
	case notWhole != nil && notAbsent != nil:
		return broke(ruleAtomic, "if it is absent: %s; if it is whole: %s", notAbsent.Detail, notWhole.Detail)
	case notWhole != nil:
		return nil
	case notAbsent == nil:
		if f := r.repeat(s, p); f != nil {
			return f
		}
	}
	r.commit(s, p)
	return nil
}

// repeat takes s again when no read can tell whether it took effect. It may
// still have left a trace, such as a delete that holds off late rows, and after
// a second time that trace is there either way.
func (r *runner) repeat(s *step, p plan) *Failure {
	if r.lost = s.alter.Kind == AllowNull; r.lost { // it cannot be made twice
		return nil
	}
	again := *s
	if s.verb == doWrite || s.verb == doStale {
		again.verb = doWrite
		twice, _, err := p.model.Apply(s.batch)
		if r.lost = err != nil || !twice.same(p.model); r.lost {
			return nil
		}
	}
	clear(r.ids)
	if r.wounded {
		if f := r.restart(doReopen); f != nil {
			return f
		}
	}
	_, err := r.perform(&again)
	return cmp.Or(failed(err), r.verify(p.model))
}
