package engine

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/wal"
)

// A settler turns the operations that depend on what is stored into whole rows
// and keys. It sees every write before its own, durable or not, and changes
// nothing.
type settler struct {
	state   snapshot.State
	now     time.Time
	changes []record.Change
	result  Result
	size    int // of the patched rows
	// trials has, for the tables that need it, the earlier changes of this batch.
	trials map[uint64]*trial
}

// A trial is a table with the batch's changes so far on top, which no one else sees.
type trial struct {
	view snapshot.View
	next int // the first change that it has not seen
}

func (s *settler) settle(ctx context.Context, w *write) (err error) {
	defer parallel.Guard().End(&err)
	for i, op := range w.ops {
		switch c := w.changes[i]; {
		case independent(op.Kind, c.Def):
			s.add(c)
		case op.Kind == DeleteWhere && strings.TrimSpace(op.Where) == "":
			err = errs.Invalid("operation %d deletes by an empty filter; truncate the table to delete every row", i)
		case op.Kind == DeleteWhere || op.Kind == Truncate:
			err = s.deleteWhere(ctx, s.view(c.Table), op)
		default:
			err = s.winners(ctx, s.view(c.Table), op.Kind, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *settler) add(c record.Change) {
	if c.Keys.Len() > 0 {
		s.changes = append(s.changes, c)
	}
}

// view returns a table as the operations so far have left it.
func (s *settler) view(table uint64) snapshot.View {
	at, _ := s.state.Index(table)
	t := s.trials[table]
	if t == nil {
		if !slices.ContainsFunc(s.changes, func(c record.Change) bool { return c.Table == table }) {
			return s.state.View(at)
		}
		t = (&trial{view: s.state.View(at).Trial()})
		if s.trials == nil {
			s.trials = map[uint64]*trial{}
		}
		s.trials[table] = t
	}
	for ; t.next < len(s.changes); t.next++ {
		if c := &s.changes[t.next]; c.Table == table {
			t.view = t.view.Try(c)
		}
	}
	return t.view
}

// A standing is the state of a key, as a new write of it is judged.
type standing struct {
	row  bool  // it has a live row
	rank int64 // a write with a lower ordering value is late
}

func (s *settler) standing(ctx context.Context, v snapshot.View, e scan.Entry) (standing, error) {
	st := standing{row: e.IsRow(), rank: math.MinInt64}
	if !e.Found || v.Def.OrderBy < 0 {
		return st, nil
	}
	if e.IsRow() {
		err := v.Live.Cells(ctx, e.Row(), []int{v.Def.OrderBy}, func(_ int, a arrow.Array, row int) { st.rank = column.Rank(a.Data(), row) })
		return st, err
	}
	// A delete stops holding off late events when it expires, not when a compaction drops it.
	d, err := v.Live.Deleted(ctx, e)
	if d.ID >= v.DeleteFloor && d.Time > s.now.Add(-v.Def.KeepDeletes).UnixMilli() {
		st.rank = d.Rank
	}
	return st, err
}

// winners adds the rows or deletes of a change that are neither late nor patches
// of an absent key.
func (s *settler) winners(ctx context.Context, v snapshot.View, kind OpKind, c record.Change) error {
	entries, err := v.Live.FindAll(ctx, &c.Keys, v.Def.Key)
	if err == nil && v.Def.OrderBy >= 0 {
		err = v.Live.Prefetch(ctx, []int{v.Def.OrderBy}, scan.RowsOf(entries))
	}
	if err != nil {
		return err
	}
	var seen pkhash.BlockList
	seen.Add(&c.Keys)
	var won []uint32
	after := make([]standing, len(entries))
	for i, earlier := range seen.Earlier() {
		if earlier >= 0 {
			after[i] = after[earlier]
		} else if after[i], err = s.standing(ctx, v, entries[i]); err != nil {
			return err
		}
		rank := int64(math.MinInt64)
		if c.Ranks != nil {
			rank = c.Ranks[i]
		} else if v.Def.OrderBy >= 0 {
			rank = column.Rank(c.Cols[v.Def.OrderBy], i)
		}
		switch {
		case rank < after[i].rank:
			s.result.Late++
		case kind == Patch && !after[i].row:
			s.result.Missing++
		default:
			after[i], won = standing{kind != Delete, rank}, append(won, uint32(i))
		}
	}
	c = c.Take(won)
	if kind == Patch {
		err = s.complete(ctx, v, &c, entries, won)
	}
	s.add(c)
	return err
}

// complete fills the columns that a patch leaves out from the stored rows.
func (s *settler) complete(ctx context.Context, v snapshot.View, c *record.Change, entries []scan.Entry, won []uint32) error {
	var absent []int
	for col, data := range c.Cols {
		if data == nil {
			absent = append(absent, col)
		} else {
			s.size += column.Size(data, 0, data.Len())
		}
	}
	refs := make([]scan.Ref, len(won))
	for i, row := range won {
		refs[i] = entries[row].Row()
	}
	if err := v.Live.Prefetch(ctx, absent, refs); err != nil {
		return err
	}
	for _, row := range won {
		err := v.Live.Cells(ctx, entries[row].Row(), absent, func(_ int, a arrow.Array, row int) { s.size += column.Size(a.Data(), row, row+1) })
		if err != nil {
			return err
		}
		if s.size > limits.BatchBytes {
			return errTooLarge(s.size)
		}
	}
	stored, err := v.Gather(ctx, absent, refs)
	for i, a := range stored {
		c.Cols[absent[i]] = a.Data()
	}
	return err
}

// deleteWhere adds a delete of each row that passes a filter, with the row's own
// ordering value. Truncate has no filter, and also forgets all ordering values.
func (s *settler) deleteWhere(ctx context.Context, v snapshot.View, op Op) error {
	needed := slices.Clone(v.Def.Key)
	if v.Def.OrderBy >= 0 {
		needed = append(needed, v.Def.OrderBy)
	}
	q := read.Query{Where: op.Where, Args: op.Args, Workers: 1}
	for _, col := range needed {
		q.Columns = append(q.Columns, v.Def.Fields[col].Name)
	}
	r, err := read.Scan(ctx, v, q, nil)
	if err != nil {
		return err
	}
	defer r.Release()
	forget := op.Kind == Truncate && v.Def.OrderBy >= 0
	cols, size := make([]arrow.ArrayData, len(v.Def.Fields)), 0
	for r.Next() {
		for i, col := range needed {
			cols[col] = r.RecordBatch().Column(i).Data()
		}
		c := record.Change{Table: v.ID, Def: v.Def}
		c.SetKeys(v.Hasher, cols)
		c.SetDeletes(cols, s.now)
		if forget {
			c.Ranks = slices.Repeat([]int64{math.MinInt64}, c.Keys.Len())
		}
		size += c.Size()
		if size > wal.MaxRecord {
			return errs.Invalid("the keys to delete from table %q take over %d bytes; delete them in parts, or drop the table", v.Def.Name, wal.MaxRecord)
		}
		//mutant:deleted-counts-last-batch
		s.result.Deleted += c.Keys.Len()
		s.add(c)
	}
	if r.Err() != nil || !forget {
		return r.Err()
	}
	for deletes, err := range v.Live.Deletes(ctx, 0, v.Live.Layers(), v.DeleteFloor) {
		if err != nil {
			return err
		}
		c := record.Change{Table: v.ID, Def: v.Def, Time: s.now.UnixMilli()}
		for _, d := range deletes {
			if d.Rank > math.MinInt64 {
				c.Keys.Add(d.Key, v.Hasher.Sum(d.Key))
				c.Ranks = append(c.Ranks, math.MinInt64)
			}
		}
		s.add(c)
	}
	return nil
}
