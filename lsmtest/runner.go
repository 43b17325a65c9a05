package lsmtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// patience is how long one script may take before its engine counts as stuck.
// It gets as long again for each patientRows that it writes.
const patience, patientRows = 2 * time.Minute, 20_000

// A session plays scripts on the engines of one factory.
type session struct {
	factory Factory
	caps    capSet
	floor   float64 // of recall; negative unless the engine is an Approximator
	shrinks int     // the plays that one failure may cost
}

// An outcome is what playing a script came to.
type outcome struct {
	taken    []step
	struck   int // faults
	layouts  map[string]int
	weakened map[string]int // as in Report
	searches []recall
}

// A runner plays one script on one engine.
type runner struct {
	session
	outcome
	ctx    context.Context
	engine Engine
	world  *world
	layout layout

	// lenient passes over steps that make no sense. They arise from shrinking,
	// and wherever a fault or a takeover has left the engine a choice of outcome.
	lenient bool
	// wounded is set from a fault until the next restart. Meanwhile the engine
	// may refuse anything but reads.
	wounded bool
	// lost is set when the model can no longer tell the engine's hidden state.
	lost bool

	thaw, finish Release
	snapshots    map[string]View
	deposed      Deposed
	follower     Follower
	trail        []*Model      // the states that the follower may show next
	caughtUp     time.Duration // when the follower last was up to date
	unsynced     []*Model      // the earlier states, oldest first, to which buffered writes may fall back
	ids          map[place]*idBook
	copies       map[place]*feedCopy
	versions     map[string]*storedVersion // by branch
	cursors      map[string]string         // the engine's, of pages
}

// play returns a *Failure if the engine is wrong, and another error if the
// script, the factory or the context is.
func (ss session) play(ctx context.Context, s Script, lenient bool) (outcome, error) {
	m, err := NewModel(s.tables...)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return outcome{}, err
	}
	limited, cancel := context.WithTimeout(ctx, patience*time.Duration(1+s.rows()/patientRows))
	defer cancel()
	engine, err := ss.factory(limited, Setup{Tables: m.Tables(), Seed: s.seed, Needs: s.needs().without(nil)})
	if err != nil {
		return outcome{}, fmt.Errorf("opening an engine: %w", err)
	}
	r := &runner{
		outcome: outcome{taken: make([]step, 0, len(s.steps)), layouts: map[string]int{}, weakened: map[string]int{}},
		ctx:     limited, session: ss, engine: engine, world: newWorld(m), lenient: lenient,
		snapshots: map[string]View{}, ids: map[place]*idBook{}, copies: map[place]*feedCopy{},
		versions: map[string]*storedVersion{}, cursors: map[string]string{},
	}
	f, err := r.run(s.steps)
	if closing := closeAfter(f, r.close); f == nil && closing != nil {
		f, closing.Detail = closing, "closing: "+closing.Detail
	}
	if err = cmp.Or(ctx.Err(), err); err != nil || f == nil {
		return r.outcome, err
	}
	f.Script = Script{s.seed, s.tables, r.taken}
	return r.outcome, f
}

func (r *runner) run(steps []step) (*Failure, error) {
	for i := range steps {
		s := &steps[i]
		p, err := r.world.plan(s)
		if err != nil && r.lenient {
			r.weakened["a step was passed over: a fault, crash or takeover had left it without sense"]++
			continue
		}
		if err == nil {
			err = s.checkAnswer(p)
		}
		if err != nil {
			return nil, fmt.Errorf("the script is wrong at step %d (%v): %w", i+1, s, err)
		}
		r.taken = append(r.taken, *s)
		if f := guard(func() *Failure { return r.take(s, p) }); f != nil {
			f.Detail = fmt.Sprintf("step %d: %s", len(r.taken), f.Detail)
			return f, nil
		}
		if r.lost {
			r.weakened["a script ended early: no read could tell what a fault or crash had left"]++
			break
		}
	}
	f := guard(r.checkAll)
	if f != nil {
		f.Detail = "after the last step: " + f.Detail
	}
	return f, nil
}

func (r *runner) take(s *step, p plan) *Failure {
	switch {
	case s.verb.has(reads):
		defer r.world.commit(s, p)
		return r.read(s, p.model)
	case s.verb == doTake:
		r.unsynced = nil
		return r.checkIDs(p.model.table(s.table))
	case s.verb == doChanges:
		r.unsynced = nil
		return r.checkFeed(s.name, p.model.table(s.table))
	case s.verb == doFollow || s.verb == doCatchUp:
		return r.checkFollower(s.verb == doCatchUp)
	case s.verb == doStored:
		return r.checkStored()
	}
	if f := r.prepare(s); f != nil {
		return f
	}
	if s.verb == doContend {
		return r.contend(s, p)
	}
	res, struck, err := r.performWithFault(s)
	if r.layout.after(s); struck {
		r.struck++
		r.lenient = true
	}
	r.wounded = struck || r.wounded && (err != nil || s.verb != doReopen && s.verb != doCrash)

	refused := p.conflict && errors.Is(err, ErrConflict)
	switch {
	case struck && s.fault.Crash:
		return r.settle(s, p, err, doCrash)
	case struck && r.world.buffered: // the fault may have cost acknowledged writes
		return r.settle(s, p, err, restartAfter(s))
	case s.verb == doStale:
		return r.judgeDeposed(s, p, err)
	case err != nil && !refused && r.wounded:
		return r.survive(s, p, err)
	case err != nil && !refused && errors.Is(err, ErrConflict):
		return broke(ruleResult, "want no conflict, got: %v", err)
	case err != nil && !refused:
		return failed(err)
	case p.conflict && !refused:
		return broke(ruleResult, "got no error, want a conflict")
	case res != p.result && s.verb == doWrite && !refused:
		return broke(ruleResult, "got %+v, want %+v", res, p.result)
	}
	r.commit(s, p)
	switch s.verb {
	case doReopen, doCrash, doTakeover, doBuffer:
		return r.checkDurable()
	case doSwitch, doMerge, doCreate, doDrop:
		return r.verify(r.world.model)
	}
	if s.batch.defines() {
		return r.verify(r.world.model)
	}
	return nil
}

func (r *runner) commit(s *step, p plan) {
	switch {
	case s.verb.has(syncs) && !p.conflict && (s.verb != doReopen || !r.wounded), s.batch.defines() && p.model != r.world.model:
		r.unsynced = nil
	case s.verb == doWait:
		for i, m := range r.unsynced {
			r.unsynced[i] = m.after(s.wait)
		}
	case r.world.buffered && p.model != r.world.model:
		r.unsynced = append(r.unsynced, r.world.model)
	}
	if s.verb == doAlter || s.verb == doMerge || s.batch.defines() {
		r.alterCopies(p.model)
	}
	r.world.commit(s, p)
	if r.follower != nil {
		r.trail = append(r.trail, r.world.model)
	}
}

// prepare ends whatever s would wait for or invalidate.
func (r *runner) prepare(s *step) *Failure {
	var errs []error
	faulty := s.fault.At > 0
	if faulty || s.thaws() {
		errs = append(errs, r.release(&r.thaw))
	}
	if faulty || s.verb.has(finishes) {
		errs = append(errs, r.release(&r.finish))
	}
	if s.verb.has(restarts) {
		errs = append(errs, r.closeSnapshots())
	}
	if faulty || s.verb == doCrash || s.verb == doSwitch || s.verb == doBuffer {
		errs = append(errs, r.closeFollower())
		r.closeDeposed()
	}
	switch {
	case !r.wounded:
		return failed(errors.Join(errs...))
	case s.verb == doSwitch || s.verb == doTakeover || s.verb == doContend || s.verb == doBuffer:
		return r.restart(doReopen)
	}
	return nil
}

func (r *runner) release(held *Release) error {
	release := *held
	if release == nil {
		return nil
	}
	*held = nil
	return release(r.ctx)
}

func (r *runner) closeSnapshots() error {
	var err error
	for _, v := range r.snapshots {
		err = errors.Join(err, v.Close())
	}
	clear(r.snapshots)
	clear(r.world.snapshots)
	return err
}

func (r *runner) closeDeposed() {
	if r.deposed != nil {
		_ = r.deposed.Close() // it may well report that it was fenced
	}
	r.deposed, r.world.deposed = nil, false
}

func (r *runner) closeAllButEngine() error {
	r.closeDeposed()
	return errors.Join(r.release(&r.thaw), r.release(&r.finish), r.closeSnapshots(), r.closeFollower())
}

func (r *runner) close() *Failure {
	err := errors.Join(r.closeAllButEngine(), r.engine.Close())
	if r.wounded {
		return nil
	}
	return failed(err)
}
