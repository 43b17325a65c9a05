package settle

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/wal"
)

// deleteWhere adds a delete of each row that passes a filter, with the row's own
// ordering value. Truncate has no filter, and also forgets all ordering values.
func (s *Settler) deleteWhere(ctx context.Context, v snapshot.View, step *Step) error {
	found, err := s.find(ctx, v, step)
	if err != nil {
		return err
	}
	var rank *int64
	var forgotten []record.Change
	if step.Kind == Truncate && v.Def.OrderBy >= 0 {
		rank = new(int64(math.MinInt64))
		if forgotten, err = s.forget(ctx, v); err != nil {
			return err
		}
	}
	for _, rows := range found {
		s.remove(rows, rank)
	}
	s.add(forgotten...)
	return nil
}

// remove adds deletes of some rows that find has returned, with a rank or for nil their own.
// Those that have expired go too, uncounted.
func (s *Settler) remove(rows record.Change, rank *int64) {
	live := 0
	for i := range rows.Keys.Len() {
		if !s.expires(&rows, i) {
			live++
		}
	}
	//mutant:deleted-counts-last-batch
	s.Result.Deleted += live
	if rows.SetDeletes(rows.Cols, s.Now); rank != nil && rows.Ranks != nil {
		rows.Ranks = slices.Repeat([]int64{*rank}, rows.Keys.Len())
	}
	s.add(rows)
}

// find returns the [Identity] of the newest rows that pass the filter of a step, expired or not.
func (s *Settler) find(ctx context.Context, v snapshot.View, step *Step) (found []record.Change, _ error) {
	if step.ahead != nil {
		return s.confirm(ctx, v, step)
	}
	q := read.Query{Where: step.Where, Args: step.Args, Workers: 1}
	for _, col := range Identity(v.Def) {
		q.Columns = append(q.Columns, v.Def.Fields[col].Name)
	}
	r, err := read.Scan(ctx, v, q, func() {})
	if err != nil {
		return nil, err
	}
	defer r.Release()
	for r.Next() {
		rows := Identified(v.Table, r.RecordBatch().Columns())
		if err := s.count(&rows); err != nil {
			return nil, err
		}
		found = append(found, rows)
	}
	return found, r.Err()
}

// A finding is what a filter found, ahead of its turn, among the rows below an id.
type finding struct {
	rows  []record.Change
	below uint64
}

// confirm is find for a stand-in, whose first memtable is an excerpt. It keeps what was found
// ahead and has not been written since, and adds what it finds among those writes.
func (s *Settler) confirm(ctx context.Context, v snapshot.View, step *Step) (found []record.Change, _ error) {
	keep := func(rows record.Change, newest func(i int, e scan.Entry) bool) error {
		entries, err := v.Live.FindAll(ctx, &rows.Keys, nil)
		var kept []uint32
		for i, e := range entries {
			if newest(i, e) {
				kept = append(kept, uint32(i))
			}
		}
		rows = rows.Take(kept)
		found = append(found, rows)
		return errors.Join(err, s.count(&rows))
	}
	for _, rows := range step.ahead.rows {
		err := keep(rows, func(_ int, e scan.Entry) bool {
			inMemtable := e.Found && e.Source > 0
			return !inMemtable || e.IsRow() && v.Mems[e.Source].First.Rows+uint64(e.Ref.Index()) < step.ahead.below
		})
		if err != nil {
			return nil, err
		}
	}
	refs, err := read.Recent(ctx, v, 1, step.ahead.below, read.Query{Where: step.Where, Args: step.Args})
	if len(refs) == 0 || err != nil {
		return found, err
	}
	if len(refs) > s.Bounds.Keys {
		return nil, ErrLarge
	}
	identity, err := v.Gather(ctx, Identity(v.Def), refs)
	if err == nil {
		err = keep(Identified(v.Table, identity), func(i int, e scan.Entry) bool { return e.Row() == refs[i] })
	}
	return found, err
}

// count holds the rows that a filter has found to the bounds.
func (s *Settler) count(rows *record.Change) error {
	s.found, s.keyBytes = s.found+rows.Keys.Len(), s.keyBytes+rows.Keys.Size()
	switch {
	case s.found > s.Bounds.Keys || s.keyBytes > s.Bounds.Bytes:
		return ErrLarge
	case s.keyBytes > wal.MaxRecord:
		return errs.Invalid("the keys to delete from table %q take over %d bytes; delete them in parts", rows.Def.Name, wal.MaxRecord)
	default:
		return nil
	}
}

// forget repeats each delete that has an ordering value, without it.
func (s *Settler) forget(ctx context.Context, v snapshot.View) (again []record.Change, _ error) {
	for deletes, err := range v.Live.Deletes(ctx, 0, v.Live.Layers(), v.DeleteFloor) {
		if err != nil {
			return nil, err
		}
		c := record.Change{Table: v.ID, Def: v.Def, Time: s.Now.UnixMilli()}
		for _, d := range deletes {
			if d.Rank > math.MinInt64 {
				c.Keys.Add(d.Key, v.Hasher.Sum(d.Key))
				c.Ranks = append(c.Ranks, math.MinInt64)
			}
		}
		again = append(again, c)
	}
	return again, nil
}

// Identity returns the columns that it takes to delete a row: the key, and those that a write is judged by.
func Identity(def *schema.Table) []int {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(def.Key, judged(def)))))
}

// Identified returns rows that have only their [Identity] columns.
func Identified(t *snapshot.Table, identity []arrow.Array) record.Change {
	c := record.Change{Table: t.ID, Def: t.Def, Cols: make([]arrow.ArrayData, len(t.Def.Fields))}
	for i, col := range Identity(t.Def) {
		c.Cols[col] = identity[i].Data()
	}
	c.SetKeys(t.Hasher, c.Cols)
	return c
}
