package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/lsmtest"
)

// A large change, a merge and a delete by filter are worked out while others write. Here other
// writes come in the middle of each, which must then act as if it had begun after them.

// An overtaking is a sequel that keeps a copy of each table by its feed.
type overtaking struct {
	*sequel
	copies map[string]*feedCopy
}

type feedCopy struct {
	cursor string
	rows   map[string]lsmtest.Row
}

func (a *adapter) checkOvertaken(ctx context.Context, d dice) error {
	largeKeys := pick(d, 0, 0, 1, neverLarge)
	s, err := a.goOn(ctx, d, largeKeys)
	if err != nil {
		return err
	}
	o := overtaking{s, map[string]*feedCopy{}}
	// The model leaves open which writes are late after a merge.
	steps := []func(context.Context) error{o.largeWrite, o.largeWrite, o.largeMerge}
	switch {
	case largeKeys == neverLarge:
		steps = []func(context.Context) error{o.smallDelete, o.smallDelete, o.largeWrite, o.smallMerge}
	case d.oneIn(3):
		steps = []func(context.Context) error{o.largeMerge, o.forgetOrder, o.largeMerge}
	}
	err = o.check(ctx)
	for _, step := range append(steps, pick(d, a.Reopen, a.Crash, a.Compact)) {
		if err == nil {
			err = step(ctx)
		}
		if err == nil {
			err = o.check(ctx)
		}
	}
	return err
}

// check reads each table in each way that could tell a stale or a withdrawn write from a live one.
func (o overtaking) check(ctx context.Context) error {
	err := o.holds(ctx, o.db, o.model)
	for _, t := range o.tables {
		err = cmp.Or(err, o.checkScan(ctx, t, o.filter(t), o.model), o.checkFed(ctx, t))
		for _, key := range o.op(t, lsmtest.OpDelete).Rows {
			got, getErr := o.Get(ctx, t.Name, key)
			if want := o.model.Get(t.Name, key); getErr == nil && !got.Equal(want) {
				getErr = fmt.Errorf("a get of %v from table %s gave %v, want %v", key, t.Name, got, want)
			}
			err = cmp.Or(err, getErr)
		}
	}
	return err
}

func (o overtaking) checkFed(ctx context.Context, t lsmtest.Table) error {
	c := o.copies[t.Name]
	if c == nil {
		c = &feedCopy{rows: map[string]lsmtest.Row{}}
		o.copies[t.Name] = c
	}
	got, err := from(o.reader, t.Name, func(t *freshet.Table) (feed, error) { return readFeed(ctx, t, freshet.ChangeQuery{Since: c.cursor}) })
	if errors.Is(err, freshet.ErrExpired) && o.opts.NoRetention && t.OrderBy == "" {
		delete(o.copies, t.Name)
		return nil
	} else if err != nil {
		return err
	}
	for _, row := range got.rows {
		if c.rows[t.KeyOf(row)] = row; cut(row, "_op") == "delete" {
			delete(c.rows, t.KeyOf(row))
		}
	}
	want := o.model.Scan(lsmtest.Query{Table: t.Name})
	if c.cursor = got.cursor; len(byKey(t, got.rows)) < len(got.rows) || !maps.EqualFunc(c.rows, byKey(t, want), lsmtest.Row.Equal) {
		return fmt.Errorf("the feed %v of table %s has left its copy with %v, want %v", got.rows, t.Name, c.rows, want)
	}
	return nil
}

// intrude writes in the middle of other work, and at times keeps the tables up as well.
func (o overtaking) intrude(ctx context.Context, mayAlter bool) error {
	b := o.batch(5, keyedOps...)
	if o.d.oneIn(8) {
		b = o.advancing(b, 1)
	}
	if err := o.write(ctx, b); err != nil {
		return err
	}
	switch n := o.d.IntN(10); {
	case n < 3:
		return cmp.Or(o.db.Compact(ctx), o.db.GC(ctx, freshet.Retain(0)))
	case n == 3 && mayAlter:
		_, err := from(o.reader, pick(o.d, o.tables...).Name, func(t *freshet.Table) (any, error) {
			return nil, t.Alter(ctx, freshet.SetZstd(o.d.oneIn(2)))
		})
		return err
	}
	return nil
}

// amidPasses intrudes on each large change that work makes: always once it is drafted, and
// at times before that, or when it has caught up and brakes other writers.
func (o overtaking) amidPasses(ctx context.Context, work func()) (problem error) {
	o.large = func(passes int) {
		if passes == 1 || passes <= 2 && o.d.oneIn(5) {
			problem = cmp.Or(problem, o.intrude(ctx, passes < 2))
		}
	}
	work()
	o.large = nil
	return problem
}

// amid intrudes on work at the first storage operation of a kind, if it makes one.
func (o overtaking) amid(ctx context.Context, at Fault, work func(), intrude func() error) (problem error) {
	at.Effect = Hold
	gate := o.storage.Inject(at)
	h := hold(func() error { work(); return nil }, gate.Reached(), gate.Release)
	if gate.Fired() {
		problem = intrude()
	}
	return cmp.Or(h.release(ctx), problem)
}

func (o overtaking) largeWrite(ctx context.Context) error {
	b := o.advancing(o.batch(4, allOps...), 1+o.d.Int64N(2))
	write := o.writeBulk
	if slices.ContainsFunc(b.Ops, func(op lsmtest.Op) bool { return op.Rows == nil }) && o.d.oneIn(2) {
		write = o.writeBatch
	}
	var result freshet.Result
	var err error
	if problem := o.amidPasses(ctx, func() { result, err = write(ctx, o.db, b) }); problem != nil {
		return problem
	}
	return o.judge(b, result, err)
}

// smallDelete is held at its first read of a generation. Only a write that reads nothing is
// sure to get past it.
func (o overtaking) smallDelete(ctx context.Context) error {
	t := pick(o.d, o.tables...)
	if t.OrderBy != "" {
		return nil
	}
	b := lsmtest.Batch{Ops: []lsmtest.Op{o.op(t, keyedOps...), o.op(t, lsmtest.OpDeleteWhere), o.op(t, keyedOps...)}[o.d.IntN(2) : 2+o.d.IntN(2)]}
	if err := cmp.Or(o.db.Flush(ctx), o.write(ctx, lsmtest.Batch{Ops: []lsmtest.Op{o.op(t, plainOps...)}}), o.Reopen(ctx)); err != nil {
		return err
	}
	var result freshet.Result
	var err error
	problem := o.amid(ctx, Fault{Ops: opReads, Name: manifest.ExtGeneration}, func() {
		result, err = o.writeBatch(ctx, o.db, b)
	}, func() error {
		return o.write(ctx, lsmtest.Batch{Ops: []lsmtest.Op{o.op(t, plainOps...), o.op(t, plainOps...)}})
	})
	return cmp.Or(problem, o.judge(b, result, err))
}

func (o overtaking) largeMerge(ctx context.Context) error {
	f, err := o.fork(ctx)
	if err == nil && o.d.oneIn(2) {
		err = o.write(ctx, o.batch(2, keyedOps...))
	}
	if err != nil {
		return err
	}
	prefer := pick(o.d, lsmtest.Neither, lsmtest.Source, lsmtest.Source, lsmtest.Target)
	var result freshet.MergeResult
	if problem := o.amidPasses(ctx, func() { result, err = o.db.MergeBranch(ctx, f.name, preferring(prefer)) }); problem != nil {
		return problem
	}
	return o.judgeMerge(f, prefer, result, err)
}

// smallMerge is held as it pins its source. It prefers a side, since it may rightly stop at a
// conflict that the intruder has meanwhile undone.
func (o overtaking) smallMerge(ctx context.Context) error {
	f, err := o.fork(ctx)
	if err != nil {
		return err
	}
	prefer := pick(o.d, lsmtest.Source, lsmtest.Target)
	var result freshet.MergeResult
	problem := o.amid(ctx, Fault{Ops: OpChanges, Name: manifest.ExtPin}, func() {
		result, err = o.db.MergeBranch(ctx, f.name, preferring(prefer))
	}, func() error { return o.write(ctx, o.batch(3, keyedOps...)) })
	return cmp.Or(problem, o.judgeMerge(f, prefer, result, err))
}

// judgeMerge gives the model a merge that has just been made, and compares the outcomes.
func (s *sequel) judgeMerge(f fork, prefer lsmtest.Side, got freshet.MergeResult, err error) error {
	next, refusal := s.model.Merge(f.base, f.source, prefer)
	conflict, stopped := errors.AsType[*freshet.MergeError](err)
	switch {
	case errors.Is(refusal, lsmtest.ErrConflict) && stopped:
		got.Conflicts = conflict.Conflicts
	case errors.Is(refusal, lsmtest.ErrConflict):
		return fmt.Errorf("a merge gave %q, want its conflicts", fmt.Sprint(err))
	case err != nil || refusal != nil:
		return fmt.Errorf("a merge: %w", cmp.Or(refusal, err))
	}
	var upserted, deleted, conflicts int
	for _, t := range s.tables {
		rows := func(m *lsmtest.Model) map[string]lsmtest.Row { return byKey(t, m.Scan(lsmtest.Query{Table: t.Name})) }
		base, source, target, merged := rows(f.base), rows(f.source), rows(s.model), rows(next)
		for _, key := range keysOfBoth(base, source) {
			if !source[key].Equal(base[key]) && !target[key].Equal(base[key]) && !source[key].Equal(target[key]) {
				conflicts++
			}
			switch {
			case merged[key].Equal(target[key]):
			case merged[key] == nil:
				deleted++
			default:
				upserted++
			}
		}
	}
	if s.model = next; got.Upserted != upserted || got.Deleted != deleted || len(got.Conflicts) != conflicts {
		return fmt.Errorf("a merge gave %+v, want %d upserted, %d deleted and %d conflicts", got, upserted, deleted, conflicts)
	}
	return nil
}
