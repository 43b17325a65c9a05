package branch

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// rows is what one side has for each of some keys, under the merged definition.
type rows struct {
	keys pkhash.Keys
	cols []arrow.ArrayData
	at   []int // for each key its row in cols, or -1; nil if they go in step

	entries []scan.Entry // for each key, if they were looked up
}

func (r *rows) row(i int) int {
	if r.at == nil {
		return i
	}
	return r.at[i]
}

// equal reports whether two sides have the same row for key i, or both none.
func (r *rows) equal(i int, other rows) bool {
	a, b := r.row(i), other.row(i)
	if a < 0 || b < 0 {
		return a < 0 && b < 0
	}
	for col := range r.cols {
		if !column.Equal(r.cols[col], a, other.cols[col], b) {
			return false
		}
	}
	return true
}

// project returns the columns of a view under a later definition.
func project(arrays []arrow.Array, v *snapshot.View, def *schema.Table) ([]arrow.ArrayData, error) {
	cols := make([]arrow.ArrayData, len(def.Fields))
	for i, field := range def.Fields {
		if at, ok := v.Def.ByID(field.ID); ok {
			wide, err := schema.Convert(arrays[at], field.Type)
			if err != nil {
				return nil, err
			}
			cols[i] = wide.Data()
		} else {
			cols[i] = def.Filled(i, arrays[0].Len()).Data()
		}
	}
	return cols, nil
}

// asRows returns a function that takes a batch of whole rows of a view, and gives it to fn.
func asRows(v *snapshot.View, def *schema.Table, fn func(rows) error) func([]arrow.Array) error {
	return func(arrays []arrow.Array) error {
		cols, err := project(arrays, v, def)
		if err != nil {
			return err
		}
		c := record.Change{Def: def, Cols: cols}
		c.SetKeys(v.Hasher, c.Cols)
		return fn(rows{keys: c.Keys, cols: c.Cols})
	}
}

// lookUp returns a view's rows for some keys.
func lookUp(ctx context.Context, v *snapshot.View, def *schema.Table, keys *pkhash.Keys) (rows, error) {
	entries, err := findAll(ctx, v, def, keys)
	if err != nil {
		return rows{}, err
	}
	r, found := rows{keys: *keys, at: make([]int, len(entries)), entries: entries}, 0
	for i, e := range entries {
		r.at[i] = -1
		if e.IsRow() {
			r.at[i] = found
			found++
		}
	}
	arrays, err := v.Gather(ctx, v.Def.All, scan.RowsOf(entries))
	if err != nil {
		return rows{}, err
	}
	r.cols, err = project(arrays, v, def)
	return r, err
}

// findAll returns a view's entries for keys that are encoded under a later definition.
func findAll(ctx context.Context, v *snapshot.View, def *schema.Table, keys *pkhash.Keys) ([]scan.Entry, error) {
	if def.Rekeyed == v.Def.Rekeyed {
		return v.Live.FindAll(ctx, keys, v.Def.All)
	}
	var narrow pkhash.Keys
	var fitting []int
	for i := range keys.Len() {
		if key, ok := def.KeyUnder(nil, keys.Key(i), v.Def); ok {
			narrow.Add(key, v.Hasher.Sum(key))
			fitting = append(fitting, i)
		}
	}
	found, err := v.Live.FindAll(ctx, &narrow, v.Def.All)
	entries := make([]scan.Entry, keys.Len())
	for i, e := range found {
		entries[fitting[i]] = e
	}
	return entries, err
}

// mergeRows merges by key. Row ids tell which keys the source has touched: it has
// written the rows from the base's next id on, and removed those of the base that
// it no longer has. Values decide the rest.
func (m *tableMerge) mergeRows(ctx context.Context, target *snapshot.View) error {
	if m.base.Mark == m.source.Mark {
		return nil
	}
	asSource := m.baseUnder(m.source)
	return parallel.All(ctx, func(ctx context.Context) error {
		return read.RowsFrom(ctx, *m.source, m.base.Mark.Rows, m.source.Def.All, asRows(m.source, m.def, func(batch rows) error {
			s, err := m.lookUpSides(ctx, asSource, target, m.source, batch)
			if err != nil {
				return err
			}
			return m.give(ctx, m.written(s))
		}))
	}, func(ctx context.Context) error {
		if m.base.Mark.Deletes == m.source.Mark.Deletes && m.source.Def.ExpiresBy() < 0 {
			return nil
		}
		if err := m.mergeGroups(ctx, target); err != nil {
			return err
		}
		return read.RowsGone(ctx, *asSource, *m.source, m.base.Def.All, asRows(asSource, m.def, func(batch rows) error {
			s, err := m.lookUpSides(ctx, asSource, target, asSource, batch)
			if err != nil {
				return err
			}
			removed, err := m.removed(ctx, s)
			return cmp.Or(err, m.give(ctx, removed))
		}))
	})
}

// baseUnder returns the base as a side's expiry shows it, which is what that side would
// have if it had written nothing.
func (m *tableMerge) baseUnder(side *snapshot.View) *snapshot.View {
	if side.Def.Expiry == m.base.Def.Expiry {
		return m.base
	}
	v, _ := m.base.Under(side.Cutoff) // without that column, it has no expiry
	_, old := m.base.Def.ByID(side.Cutoff.Field)
	if col := side.Def.ExpiresBy(); col >= 0 && !old && side.Cutoff.Covers(side.Def.Filled(col, 1).Data(), 0) {
		v = v.Scratch() // the column is new, and all old rows have expired by its default
	}
	return &v
}

// mergeGroups gives the target the ordering value of each group that the source has replaced, unless
// it has a greater one. That is stored as a delete of the group's prefix.
func (m *tableMerge) mergeGroups(ctx context.Context, target *snapshot.View) error {
	if m.def.OrderBy < 0 || len(m.def.Key) == 1 {
		return nil
	}
	for deletes, err := range m.source.Live.Deletes(ctx, 0, m.source.Live.Layers(), m.base.Mark.Deletes) {
		if err != nil {
			return err
		}
		c := record.Change{Table: target.ID, Def: m.def, Time: m.merger.now.UnixMilli()}
		for _, d := range deletes {
			if !m.source.Def.IsWholeKey(d.Key) {
				prefix, _ := m.source.Def.KeyUnder(nil, d.Key, m.def) // keys only widen
				c.Keys.Add(prefix, target.Hasher.Sum(prefix))
				c.Ranks = append(c.Ranks, d.Rank)
			}
		}
		if c, err = m.greater(ctx, c, target); err == nil && c.Keys.Len() > 0 {
			err = m.merger.give(ctx, func(out Output) error { return out.Add(ctx, c) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// greater returns those of some deletes for which a view has none of a greater rank.
func (m *tableMerge) greater(ctx context.Context, deletes record.Change, v *snapshot.View) (record.Change, error) {
	entries, err := findAll(ctx, v, m.def, &deletes.Keys)
	var kept []uint32
	for i := 0; i < len(entries) && err == nil; i++ {
		held := pkhash.Delete{Rank: math.MinInt64}
		if entries[i].Found {
			held, err = v.Live.Deleted(ctx, entries[i])
		}
		if deletes.Ranks[i] > held.Rank {
			kept = append(kept, uint32(i))
		}
	}
	return deletes.Take(kept), err
}

// redo decides some keys again, which were last decided against an earlier view of the target.
// The source must have the base's expiry, or an old row of its own could pass for a new one.
func (m *tableMerge) redo(ctx context.Context, before, after *snapshot.View, keys *pkhash.Keys) (changes []record.Change, _ error) {
	s, err := m.lookUpSides(ctx, m.base, before, nil, rows{keys: *keys})
	if err != nil {
		return nil, err
	}
	later, err := lookUp(ctx, after, m.def, keys)
	if err != nil {
		return nil, err
	}
	for _, sign := range [...]int{-1, 1} {
		written := m.written(s)
		removed, err := m.removed(ctx, s)
		if err != nil {
			return nil, err
		}
		m.count(sign, written)
		m.count(sign, removed)
		changes, s.target = []record.Change{written.change, removed.change}, later
	}
	return changes, nil
}

// sides is the rows that decide some keys. The base is there under its own expiry and under
// that of each side, since a change of expiry is no change of a row. No longer expiry brings
// back a row that it lacked when it was pinned, though that may still be stored.
type sides struct{ base, pinned, asSource, asTarget, source, target rows }

// lookUpSides reads all sides at once for the keys of a batch. That has the rows of one view already, if from is not nil.
func (m *tableMerge) lookUpSides(ctx context.Context, asSource, target, from *snapshot.View, batch rows) (sides, error) {
	pinned, asTarget := m.base, m.baseUnder(target)
	if then := m.merger.base.Manifest.Time; (asSource != m.base || asTarget != m.base) && then.Before(m.merger.now) {
		pinned = new(m.base.AsOf(then))
	}
	views := []*snapshot.View{m.base, pinned, asSource, asTarget, m.source, target}
	found := make([]rows, len(views))
	err := parallel.Requests(ctx, len(views), func(ctx context.Context, i int) (err error) {
		if views[i] == from {
			found[i] = batch
		} else if slices.Index(views, views[i]) == i {
			found[i], err = lookUp(ctx, views[i], m.def, &batch.keys)
		}
		return err
	})
	of := func(i int) rows { return found[slices.Index(views, views[i])] }
	return sides{of(0), of(1), of(2), of(3), of(4), of(5)}, err
}

// A verdict is what the target takes from the source for some keys, and where the two conflict.
type verdict struct {
	change    record.Change
	conflicts map[string][]any
}

// written decides the keys that the source has a row for.
func (m *tableMerge) written(s sides) verdict {
	take, conflicts := m.decide(s, true)
	return verdict{s.source.change(m.target.id, m.def, take), conflicts}
}

// removed decides the keys that the source has no row for.
func (m *tableMerge) removed(ctx context.Context, s sides) (_ verdict, err error) {
	take, conflicts := m.decide(s, false)
	c := s.asSource.change(m.target.id, m.def, take)
	c.SetDeletes(c.Cols, m.merger.now)
	newest := s.source
	if len(c.Ranks) > 0 && m.source.Def.ExpiresBy() >= 0 { // an expired row holds off late events too
		if newest, err = lookUp(ctx, new(m.source.At(m.source.Mark)), m.def, &newest.keys); err != nil {
			return verdict{}, err
		}
	}
	for i := range c.Ranks { // so that an event is as late in the target as in the source
		if e := newest.entries[take[i]]; e.IsRow() {
			c.Ranks[i] = column.Rank(newest.cols[m.def.OrderBy], newest.at[take[i]])
		} else if e.Found {
			d, err := m.source.Live.Deleted(ctx, e)
			if err != nil {
				return verdict{}, err
			}
			c.Ranks[i] = d.Rank
		}
	}
	return verdict{c, conflicts}, nil
}

// change returns the rows of some of the keys, which have one each.
func (r *rows) change(table uint64, def *schema.Table, keys []uint32) record.Change {
	c, at := record.Change{Table: table, Def: def, Cols: r.cols, Keys: r.keys}, keys
	if r.at != nil { // the columns have only the keys that were found
		c.Keys, at = pkhash.Keys{}, make([]uint32, len(keys))
		for i, row := range r.at {
			if row >= 0 {
				c.Keys.Add(r.keys.Key(i), r.keys.Hash(i))
			}
		}
		for i, key := range keys {
			at[i] = uint32(r.at[key])
		}
	}
	return c.Take(at)
}

// decide returns the keys for which the target takes what the source has, and the
// conflicts. It looks only at keys that the source has a row for, or without present, lacks.
func (m *tableMerge) decide(s sides, present bool) (take []uint32, conflicts map[string][]any) {
	conflicts = map[string][]any{}
	was, side := s.base, s.source // side has the key's columns
	if !present {
		was, side = s.asSource, s.asSource
	}
	for i := range s.source.keys.Len() {
		had := s.pinned.row(i) >= 0
		if (s.source.row(i) >= 0) != present || !present && !had || s.source.equal(i, was) || s.source.equal(i, s.target) {
			continue
		}
		// A row that has outlived its old expiry may have run out before the source lengthened that, or have been deleted.
		unsure, changed := s.source.equal(i, s.base), !s.target.equal(i, s.base) && (!had || !s.target.equal(i, s.asTarget))
		if unsure && changed {
			continue
		}
		if unsure || changed {
			key := string(s.source.keys.Key(i))
			for _, col := range m.def.Key {
				conflicts[key] = append(conflicts[key], govalue.Get(array.MakeFromData(side.cols[col]), side.row(i)))
			}
			if m.merger.prefer != SourceSide {
				continue
			}
		}
		take = append(take, uint32(i))
	}
	return take, conflicts
}

// give counts a verdict, and hands its change to the output.
func (m *tableMerge) give(ctx context.Context, v verdict) error {
	return m.merger.give(ctx, func(out Output) error {
		if m.count(1, v); v.change.Keys.Len() == 0 {
			return nil
		}
		return out.Add(ctx, v.change)
	})
}

// count adds a verdict to the result, or with a sign of -1 takes it back.
func (m *tableMerge) count(sign int, v verdict) {
	if v.change.Cols != nil {
		m.upserted += sign * v.change.Keys.Len()
	} else {
		m.deleted += sign * v.change.Keys.Len()
	}
	for key, values := range v.conflicts {
		if m.conflicts[key] = values; sign < 0 {
			delete(m.conflicts, key)
		}
	}
}
