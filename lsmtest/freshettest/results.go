package freshettest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/lsmtest"
)

// This file checks what writes and merges say of themselves, beyond what the kit asks.

// writeAmongOffsets adds to a batch the sources that stay where they are, which changes
// nothing. A conflict must list the offsets that are stored.
func (a *adapter) writeAmongOffsets(ctx context.Context, b lsmtest.Batch, write func(lsmtest.Batch) (freshet.Result, error)) (freshet.Result, error) {
	stored, err := a.db.Offsets(ctx)
	if err != nil {
		return freshet.Result{}, err
	}
	for _, source := range slices.Sorted(maps.Keys(stored)) {
		switch {
		case slices.ContainsFunc(b.Advances, func(moved lsmtest.Advance) bool { return moved.Source == source }):
		case diceFor(a.seed, source).oneIn(2):
			b.Advances = append(slices.Clip(b.Advances), lsmtest.Advance{Source: source, From: stored[source], To: stored[source]})
		default:
			delete(stored, source)
		}
	}
	result, err := write(b)
	if conflict, ok := errors.AsType[*freshet.OffsetError](err); ok && !maps.Equal(conflict.Stored, stored) {
		return result, fmt.Errorf("a conflict lists the offsets %v, want %v", conflict.Stored, stored)
	}
	return result, err
}

// countDeleted takes a batch that only deletes by filter and truncates.
func (a *adapter) countDeleted(ctx context.Context, b lsmtest.Batch, write func(lsmtest.Batch) (freshet.Result, error)) (result freshet.Result, _ error) {
	before, after, err := around(ctx, a.db, func() (err error) {
		result, err = write(b)
		return err
	}, countRows)
	if err == nil && int64(result.Deleted) != before-after {
		err = fmt.Errorf("the batch says that it deleted %d rows, and has left %d of %d", result.Deleted, after, before)
	}
	return result, err
}

func countRows(ctx context.Context, c catalog) (total int64, _ error) {
	for _, name := range c.Tables() {
		n, err := from(reader{tables: c}, name, func(t *freshet.Table) (int64, error) { return t.Count(ctx, freshet.Query{}) })
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}

// around measures the database as it was before some work, and as it is after. Both reads
// come last, so they prepare nothing for the work.
func around[T any](ctx context.Context, db *freshet.DB, work func() error, measure func(context.Context, catalog) (T, error)) (before, after T, _ error) {
	s, err := db.Snapshot(ctx)
	if err != nil {
		return before, after, err
	}
	defer s.Close()
	if err = work(); err == nil {
		before, err = measure(ctx, s)
	}
	if err == nil {
		after, err = measure(ctx, db)
	}
	return before, after, err
}

func (a *adapter) Merge(ctx context.Context, name string, prefer lsmtest.Side) error {
	a.feeds.dismiss()
	var result freshet.MergeResult
	merge := func() (err error) {
		result, err = a.db.MergeBranch(ctx, name, preferring(prefer))
		return err
	}
	if !a.sound() || a.buffered || a.expiring() || !diceFor(a.seed, "merge").oneIn(2) {
		return kindOf(merge())
	}
	before, after, err := around(ctx, a.db, merge, censusOf)
	if err != nil {
		return kindOf(err)
	}
	return checkMerged(result, prefer, before, after)
}

// preferring returns nil, which is no option, for neither side.
func preferring(side lsmtest.Side) freshet.MergeOption {
	return map[lsmtest.Side]freshet.MergeOption{lsmtest.Source: freshet.PreferSource(), lsmtest.Target: freshet.PreferTarget()}[side]
}

// A census has each table by its name.
type census map[string]tableCensus

type tableCensus struct {
	history string            // another if a merge has replaced the table
	ids     map[string]uint64 // of the live rows, by canonical key
}

func censusOf(ctx context.Context, c catalog) (all census, err error) {
	all = census{}
	for _, name := range c.Tables() {
		if all[name], err = from(reader{tables: c}, name, func(t *freshet.Table) (tableCensus, error) { return tableCensusOf(ctx, t) }); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func tableCensusOf(ctx context.Context, t *freshet.Table) (tableCensus, error) {
	spec, err := t.Spec()
	if err != nil {
		return tableCensus{}, err
	}
	stack, err := t.Stack(ctx)
	if err != nil {
		return tableCensus{}, err
	}
	defer stack.Close()
	r, err := t.Scan(ctx, freshet.Query{Columns: append(spec.Key, rowID)})
	if err != nil {
		return tableCensus{}, err
	}
	defer r.Release()
	c := tableCensus{stack.History, map[string]uint64{}}
	for r.Next() {
		for row := range int(r.RecordBatch().NumRows()) {
			var values []any
			for _, column := range r.RecordBatch().Columns() {
				values = append(values, govalue.Get(column, row))
			}
			c.ids[canonical(values[:len(spec.Key)])] = values[len(spec.Key)].(uint64)
		}
	}
	return c, r.Err()
}

// checkMerged compares a merge's result with the rows that it has changed.
func checkMerged(result freshet.MergeResult, prefer lsmtest.Side, before, after census) error {
	changed := func(table, key string) bool {
		was, had := before[table].ids[key]
		is, has := after[table].ids[key]
		return had != has || was != is
	}
	upserted, deleted := 0, 0
	for name, t := range after {
		if t.history != before[name].history {
			upserted += len(t.ids)
			continue
		}
		for _, key := range keysOfBoth(before[name].ids, t.ids) {
			if _, live := t.ids[key]; !live {
				deleted++
			} else if changed(name, key) {
				upserted++
			}
		}
	}
	if result.Upserted != upserted || result.Deleted != deleted {
		return fmt.Errorf("the merge says that it upserted %d rows and deleted %d, want %d and %d", result.Upserted, result.Deleted, upserted, deleted)
	}
	for _, c := range result.Conflicts {
		if c.Key != nil && changed(c.Table, canonical(c.Key)) != (prefer == lsmtest.Source) {
			return fmt.Errorf("the merge lists a conflict on key %v of table %s, which has not gone to the %s", c.Key, c.Table, prefer)
		}
	}
	return nil
}
