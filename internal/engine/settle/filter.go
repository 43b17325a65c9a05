package settle

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/wal"
)

// deleteWhere adds a delete of each row that passes a filter, with the row's own
// ordering value. Truncate has no filter, and also forgets all ordering values.
func (s *Settler) deleteWhere(ctx context.Context, v snapshot.View, op Op) error {
	deletes, err := s.find(ctx, v, op)
	if err != nil {
		return err
	}
	var forgotten []record.Change
	if op.Kind == Truncate && v.Def.OrderBy >= 0 {
		for i := range deletes {
			deletes[i].Ranks = slices.Repeat([]int64{math.MinInt64}, deletes[i].Keys.Len())
		}
		if forgotten, err = s.forget(ctx, v); err != nil {
			return err
		}
	}
	s.remove(deletes)
	s.add(forgotten...)
	return nil
}

// remove adds deletes of live rows.
func (s *Settler) remove(deletes []record.Change) {
	for _, c := range deletes {
		//mutant:deleted-counts-last-batch
		s.Result.Deleted += c.Keys.Len()
	}
	s.add(deletes...)
}

// find returns a delete of each live row that passes the filter of an operation.
func (s *Settler) find(ctx context.Context, v snapshot.View, op Op) (deletes []record.Change, _ error) {
	q := read.Query{Where: op.Where, Args: op.Args, Workers: 1}
	for _, col := range Identity(v.Def) {
		q.Columns = append(q.Columns, v.Def.Fields[col].Name)
	}
	r, err := read.Scan(ctx, v, q, nil)
	if err != nil {
		return nil, err
	}
	defer r.Release()
	for r.Next() {
		c := DeletesOf(v.Table, r.RecordBatch().Columns(), s.Now)
		if err := s.count(&c); err != nil {
			return nil, err
		}
		deletes = append(deletes, c)
	}
	return deletes, r.Err()
}

// count holds the deletes that a filter has found to the bounds.
func (s *Settler) count(c *record.Change) error {
	s.found, s.keyBytes = s.found+c.Keys.Len(), s.keyBytes+c.Size()
	switch {
	case s.found > s.Bounds.Keys || s.keyBytes > s.Bounds.Bytes:
		return ErrLarge
	case s.keyBytes > wal.MaxRecord:
		return errs.Invalid("the keys to delete from table %q take over %d bytes; delete them in parts, or upgrade the database", c.Def.Name, wal.MaxRecord)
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

// Identity returns the columns that a delete keeps: the key, and any ordering column.
func Identity(def *schema.Table) []int {
	if def.OrderBy < 0 || slices.Contains(def.Key, def.OrderBy) {
		return def.Key
	}
	return append(slices.Clip(def.Key), def.OrderBy)
}

// DeletesOf returns a delete of each of some rows, given their [Identity] columns.
func DeletesOf(t *snapshot.Table, identity []arrow.Array, now time.Time) record.Change {
	cols := make([]arrow.ArrayData, len(t.Def.Fields))
	for i, col := range Identity(t.Def) {
		cols[col] = identity[i].Data()
	}
	c := record.Change{Table: t.ID, Def: t.Def}
	c.SetKeys(t.Hasher, cols)
	c.SetDeletes(cols, now)
	return c
}
