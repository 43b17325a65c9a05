package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/lsmtest"
)

// Any call that changes something may be cut short at any storage operation: by its context,
// by Close or by the storage. It must then say truly whether it has taken effect.

// A change is a call that a sequel has prepared.
type change struct {
	what  string
	call  func(context.Context) error
	after *lsmtest.Model
	named bool // it adds or removes a table, a column, a tag or a branch
	logs  bool
	// then, if set, is called once the change has been found made.
	then func(context.Context) error
}

func (a *adapter) checkInterrupted(ctx context.Context, d dice) error {
	s, err := a.goOn(ctx, d, pick(d, 0, neverLarge, neverLarge))
	for i := 0; i < 4 && err == nil; i++ {
		var c change
		prepare := pick(d, s.aWrite, s.aWrite, s.aWrite, s.aMerge, s.aMerge, s.aName, s.aName, s.aName, s.someUpkeep)
		if d.oneIn(3) {
			err = s.Reopen(ctx) // so that the call must read its files
		}
		if err == nil {
			c, err = prepare(ctx)
		}
		if err == nil {
			err = s.checkOutcome(ctx, c, func() (_, problem error) { return s.cutShort(ctx, c) })
		}
	}
	return err
}

func (s *sequel) aWrite(context.Context) (c change, err error) {
	b, write := s.advancing(s.batch(2, allOps...), 1), pick(s.d, s.writeBatch, s.writeBatch, s.writeBulk)
	c = change{what: fmt.Sprint("the write ", b), logs: true, call: func(ctx context.Context) error {
		_, err := write(ctx, s.db, b)
		return err
	}}
	c.after, _, err = s.model.Apply(b)
	return c, err
}

func (s *sequel) aMerge(ctx context.Context) (change, error) {
	f, err := s.fork(ctx)
	c := change{what: "a merge", logs: true, then: s.forgetOrder, call: func(ctx context.Context) error {
		_, err := s.db.MergeBranch(ctx, f.name)
		return err
	}}
	if err == nil {
		c.after, err = s.model.Merge(f.base, f.source, lsmtest.Neither)
	}
	return c, err
}

func (s *sequel) someUpkeep(ctx context.Context) (change, error) {
	collect := func(ctx context.Context) error { return s.db.GC(ctx, freshet.Retain(0)) }
	err := s.write(ctx, s.batch(2, keyedOps...))
	return change{what: "upkeep", after: s.model, call: pick(s.d, s.db.Flush, s.db.Compact, s.db.WaitForIndexes, collect)}, err
}

// aName makes something that has a name, or removes it.
func (s *sequel) aName(ctx context.Context) (change, error) {
	t, err := s.db.Table(s.tables[0].Name)
	if err != nil {
		return change{}, err
	}
	type call func(ctx context.Context, name string) error
	kind := pick(s.d, "table", "column", "tag", "branch")
	calls := map[string][2]call{
		"tag":    {s.db.CreateTag, s.db.DeleteTag},
		"branch": {s.db.CreateBranch, s.db.DeleteBranch},
		"table": {func(ctx context.Context, name string) error {
			_, err := s.db.EnsureTable(ctx, name, s.spec(s.tables[0]))
			return err
		}, s.db.DropTable},
		"column": {
			func(ctx context.Context, name string) error {
				return t.Alter(ctx, freshet.AddColumn(nullable(name, numbers.Int64)))
			},
			func(ctx context.Context, name string) error { return t.Alter(ctx, freshet.DropColumn(name)) },
		},
	}[kind]
	name := s.newName()
	c := change{what: "making a " + kind, after: s.model, named: true, call: func(ctx context.Context) error { return calls[0](ctx, name) }}
	switch {
	case s.d.oneIn(3):
		c.what, c.call = "removing a "+kind, func(ctx context.Context) error { return calls[1](ctx, name) }
		err = calls[0](ctx, name)
	case kind == "branch": // whose first writer finishes the fork
		c.then = func(ctx context.Context) error {
			return s.onBranch(ctx, name, func(db *freshet.DB) error { return s.holds(ctx, db, s.model) })
		}
	}
	return c, err
}

// names lists all that has one.
func (s *sequel) names(ctx context.Context) (string, error) {
	tags, tagErr := s.db.Tags(ctx)
	branches, branchErr := s.db.Branches(ctx)
	t, err := s.Describe(ctx, s.tables[0].Name)
	return fmt.Sprint(s.db.Tables(), len(t.Columns), len(tags), len(branches)), errors.Join(tagErr, branchErr, err)
}

// checkOutcome has try make a change, and reopens the database. That must have the change if
// its call gave nil, and must not if it gave an error other than ErrUnknownOutcome.
func (s *sequel) checkOutcome(ctx context.Context, c change, try func() (outcome, problem error)) error {
	before, err := s.names(ctx)
	if err != nil {
		return err
	}
	outcome, problem := try()
	if problem = cmp.Or(problem, s.restart(ctx, s.branch)); problem != nil {
		return fmt.Errorf("%s gave %q: %w", c.what, fmt.Sprint(outcome), problem)
	}
	now, err := s.names(ctx)
	if err != nil {
		return err
	}
	is := func(m *lsmtest.Model, renamed bool) error {
		if (now != before) != renamed {
			return fmt.Errorf("the tables, and the numbers of columns, tags and branches, were %s and are %s", before, now)
		}
		return s.holds(ctx, s.db, m)
	}
	unknown := errors.Is(outcome, freshet.ErrUnknownOutcome)
	if outcome == nil || unknown {
		if problem = is(c.after, c.named); problem == nil {
			if s.model = c.after; c.then != nil {
				return c.then(ctx)
			}
			return nil
		}
	}
	if outcome != nil {
		problem = is(s.model, false)
	}
	if problem != nil {
		return fmt.Errorf("%s gave %q, but after a reopen %w", c.what, fmt.Sprint(outcome), problem)
	}
	return nil
}

// cutShort aims at an operation, most often one of those on which the outcome turns.
func (s *sequel) cutShort(ctx context.Context, c change) (outcome, problem error) {
	aims, most := []string{"", "/data", "/manifests", "/manifests"}, 8
	if c.logs {
		aims = append(aims, "/log", "/log")
	}
	if s.opts.ObjectStore {
		most = 2
	}
	at := Fault{Ops: pick(s.d, OpChanges, OpChanges, OpAny), Name: pick(s.d, aims...), After: s.d.oneIn(2)}
	switch at.Name {
	case "":
		most *= 5
	case "/data":
		at.Ops, most = pick(s.d, OpChanges, opReads), 10
	}
	at.Nth = 1 + s.d.IntN(1+s.d.IntN(most))
	if !s.d.oneIn(3) {
		return s.interrupt(ctx, c, at, s.d.oneIn(2))
	}
	at.Times = pick(s.d, 1, 3, lasting)
	failure := s.storage.Inject(at)
	outcome = c.call(retry.Hurry(ctx))
	failure.Release()
	s.faulted = true
	return outcome, nil
}

// interrupt holds a call at an operation, and ends its context or closes the database.
func (s *sequel) interrupt(ctx context.Context, c change, at Fault, closing bool) (outcome, problem error) {
	inner, cancel := context.WithCancel(retry.Hurry(ctx))
	defer cancel()
	at.Effect = Hold
	gate := s.storage.Inject(at)
	call := hold(func() error { return c.call(inner) }, gate.Reached(), gate.Release)
	want, after := context.Canceled, func() error { return s.db.Flush(ctx) } // the handle goes on
	if closing {
		closed := make(chan error)
		go func() { closed <- s.db.Close() }()
		want, after = freshet.ErrClosed, func() error { return <-closed }
	} else {
		cancel()
	}
	// Not every operation can be left behind, so this cannot wait for the call. It only gives that a start.
	for range 100 {
		runtime.Gosched()
	}
	if outcome = call.release(ctx); outcome != nil {
		problem = refused("a call that was cut short", outcome, want)
	}
	return outcome, cmp.Or(problem, after())
}
