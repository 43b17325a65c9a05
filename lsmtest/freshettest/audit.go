package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/store"
)

// When a script has ended, its database is free for what would have disturbed it.

// closeAndAudit closes the database. By the seed, it checks more before or after.
func (a *adapter) closeAndAudit(ctx context.Context) error {
	// After a fault the adapter cannot tell which tags and branches there are.
	free := func() bool { return !a.armed && a.sound() && a.small() }
	if err := a.backUp(ctx); err != nil {
		return errors.Join(err, a.db.Close())
	}
	switch {
	case a.seed%10 == 2 && free():
		return errors.Join(a.checkLists(ctx), a.checkRefusals(ctx), a.checkStats(ctx), a.db.Close())
	case a.seed%20 == 4 && free():
		return errors.Join(a.checkCopy(ctx), a.backUp(ctx), a.db.Close()) // the first has flushed
	case a.seed%10 == 7 && free():
		return errors.Join(a.checkTurns(ctx), a.checkReusedNames(ctx), a.db.Close())
	case a.seed%10 == 6 && a.sound() && a.small():
		return a.closeAndCollect(ctx)
	case (a.seed%10 == 3 || a.seed%10 == 8) && free():
		return a.closeAndDamage(ctx)
	}
	// A sweep ends thousands of scripts, all alike but for their faults.
	if a.seed != 0 && a.sound() && a.brief() && (!a.armed || diceFor(a.seed, "armed").oneIn(4)) {
		if err := a.auditSequel(ctx); err != nil {
			return errors.Join(err, a.db.Close())
		}
		if a.seed%4 == 0 && !a.armed { // a sequel leaves kinds of file that a script seldom does
			return a.closeAndDamage(ctx)
		}
	}
	err := a.db.Close()
	if err == nil && a.seed%5 == 1 {
		// It reads what no step may have: each retained version, and every branch.
		_, err = freshet.Verify(ctx, a.storage.store)
	}
	return err
}

// auditSequel goes on with the database in one of several ways.
func (a *adapter) auditSequel(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	audits := []func(context.Context, dice) error{
		a.checkOvertaken, a.checkOvertaken, a.checkOvertaken, a.checkInterrupted, a.checkInterrupted, a.checkInterrupted,
		a.checkStill, a.checkFailedReads,
	}
	if !a.opts.ObjectStore {
		audits = append(audits, a.checkFullDisk, a.checkFullDisk)
	}
	if !a.armed {
		audits = append(audits, a.checkSwept)
	}
	d := diceFor(a.seed, "sequel")
	if err := pick(d, audits...)(ctx, d); err != nil {
		return fmt.Errorf("going on from the script's end: %w", err)
	}
	return nil
}

// checkLists requires the tags and branches that the script has left, in order.
func (a *adapter) checkLists(ctx context.Context) error {
	tags, tagErr := a.db.Tags(ctx)
	branches, err := a.db.Branches(ctx)
	if err := errors.Join(tagErr, err); err != nil {
		return err
	}
	var got, want []string
	for _, tag := range tags {
		got = append(got, tag.Name)
	}
	for _, b := range branches {
		got = append(got, b.Parent+"/"+b.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(a.tags)) {
		if a.tags[name] == a.branch {
			want = append(want, name)
		}
	}
	want = append(want, "/"+mainBranch)
	for _, name := range slices.Sorted(maps.Keys(a.parents)) {
		want = append(want, a.parents[name]+"/"+name)
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the tags and branches are %q, want %q", got, want)
	}
	return nil
}

// checkStats requires that the statistics, after a flush, count the live rows.
func (a *adapter) checkStats(ctx context.Context) error {
	flush := a.db.Flush
	if a.expiring() {
		flush = a.db.Compact // rows count until they are deleted
	}
	if err := errors.Join(flush(ctx), a.db.WaitForIndexes(ctx)); err != nil {
		return err
	}
	stats := a.db.Stats()
	if period, limit := a.retained(); stats.Retention != period || stats.RetentionCap != limit || stats.WriteError != nil {
		return fmt.Errorf("the statistics have a retention of %v, a cap of %d, and the write error %q", stats.Retention, stats.RetentionCap, fmt.Sprint(stats.WriteError))
	}
	for _, t := range stats.Tables {
		live, err := a.Count(ctx, lsmtest.Query{Table: t.Name})
		if err != nil {
			return err
		}
		// A compaction in the background may leave an index to build, and vectors may be too few to train on.
		behind := !a.opts.Background && slices.ContainsFunc(t.Indexes, func(x freshet.IndexStats) bool {
			return x.Covered != t.Rows && indexOf(x.Index).Kind != lsmtest.IndexVector
		})
		if behind || t.MemtableRows != 0 || t.Rows-t.DeadRows != int64(live) {
			return fmt.Errorf("a table of %d rows, flushed and indexed, has the statistics %+v", live, t)
		}
	}
	return nil
}

// checkCopy has the writer make a copy that is cut short, and then finish it.
func (a *adapter) checkCopy(ctx context.Context) error {
	want, err := contentsOf(ctx, a.db)
	if err != nil {
		return err
	}
	to := NewFaultyStore(store.NewMemory(), a.seed)
	to.Inject(Fault{Ops: OpUpload, Nth: 1 + diceFor(a.seed, "copy").IntN(3), Times: -1})
	if err = a.db.CopyTo(retry.Hurry(ctx), to); errors.Is(err, ErrInjected) {
		to.Heal()
		err = a.db.CopyTo(ctx, to)
	}
	if err != nil {
		return err
	}
	got, err := a.contentsIn(ctx, to, mainBranch)
	if err == nil {
		_, err = freshet.Verify(ctx, to)
	}
	if err == nil {
		err = got.compare(want, nil)
	}
	if err != nil {
		return fmt.Errorf("a copy: %w", err)
	}
	return errors.Join(refused("a second copy", a.db.CopyTo(ctx, to), freshet.ErrConflict), a.checkStrangeCursors(ctx, to, mainBranch))
}

// checkTurns has two handles make and delete one tag, and one branch, in turns. So what
// each last saw is always out of date.
func (a *adapter) checkTurns(ctx context.Context) error {
	const name = "in turns"
	other, err := a.openMaintainer(ctx)
	if err != nil {
		return err
	}
	maker, remover := a.db, other
	if diceFor(a.seed, name).oneIn(2) {
		maker, remover = remover, maker
	}
	type call func(*freshet.DB, context.Context, string) error
	turns := func(create, remove call) error {
		for range 2 {
			if err := cmp.Or(create(maker, ctx, name), remove(remover, ctx, name)); err != nil {
				return fmt.Errorf("two handles in turns: %w", err)
			}
		}
		if a.opts.Background {
			return nil // a commit whose parent has been collected cannot tell who deleted it
		}
		return refused("deleting what another handle has deleted", remove(maker, ctx, name), freshet.ErrNotFound)
	}
	return errors.Join(
		turns((*freshet.DB).CreateTag, (*freshet.DB).DeleteTag),
		turns((*freshet.DB).CreateBranch, (*freshet.DB).DeleteBranch),
		other.Close(), a.checkLists(ctx))
}

// checkReusedNames gives a name to another column within one alteration, in each way that
// there is. No cursor may outlast that, and in the end the table is as it was.
func (a *adapter) checkReusedNames(ctx context.Context) error {
	d := diceFor(a.seed, "names")
	t, err := a.db.Table(pick(d, a.db.Tables()...))
	if err != nil {
		return err
	}
	want, err := readTable(ctx, t)
	if err != nil {
		return err
	}
	const spare, interim = "to spare", "for a moment"
	name := pick(d, want.spec.Schema.Fields()...).Name
	add, drop, rename := freshet.AddColumn(nullable(spare, numbers.Int64)), freshet.DropColumn, freshet.RenameColumn
	if err := t.Alter(ctx, add); err != nil {
		return err
	}
	for how, changes := range [][]freshet.Change{
		{drop(spare), add},
		{rename(spare, interim), add, drop(interim)},
		{rename(name, interim), rename(spare, name), rename(interim, spare)},
		{drop(name), rename(spare, name)},
	} {
		cursor, err := cursorOf(ctx, t)
		if err := cmp.Or(err, t.Alter(ctx, changes...)); err != nil {
			return err
		}
		if _, err = readFeed(ctx, t, freshet.ChangeQuery{Since: cursor}); !errors.Is(err, freshet.ErrExpired) {
			return refused(fmt.Sprintf("a cursor from before reuse %d of a column's name", how+1), err, freshet.ErrExpired)
		}
	}
	got, err := readTable(ctx, t)
	if err != nil {
		return err
	}
	return got.compare(want, nil)
}

// closeAndCollect keeps less and less of the script's past, by time or by bytes, so that the oldest
// version falls anywhere among its writers and their work. What is kept must be whole each time.
func (a *adapter) closeAndCollect(ctx context.Context) error {
	d := diceFor(a.seed, "collect")
	if err := errors.Join(pick(d, a.db.Compact, a.db.Compact, a.db.Flush)(ctx), a.db.Close()); err != nil {
		return err
	}
	db, err := a.openMaintainer(ctx)
	if err != nil {
		return err
	}
	keep, capped := time.Duration(a.storage.clock.elapsed.Load()), d.IntN(2)
	for i := 0; i < 4 && err == nil; i++ {
		if i == capped {
			err = a.checkCapped(ctx, db, d)
		} else {
			keep = time.Duration(d.Float64() * float64(keep))
			err = db.GC(ctx, freshet.Retain(keep))
		}
		if err == nil {
			_, err = freshet.Verify(ctx, a.storage.store)
		}
	}
	if err != nil {
		err = fmt.Errorf("keeping the last %v: %w", keep, err)
	}
	return errors.Join(err, db.Close())
}
