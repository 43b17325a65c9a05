package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine/draft"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/engine/spool"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// operations is the [largeChange] of a spool.
type operations struct {
	spool    *spool.Spool
	advances []Advance
	now      time.Time // when the draft was begun
	wall     func() time.Time
	created  *sync.Map     // the ids of the tables that the writer has created so
	bounds   settle.Bounds // of one piece
	result   settle.Result
	defined  settle.Pending
}

func (o *operations) draft(ctx context.Context, d *draft.Draft) error {
	o.result, o.defined, o.now = settle.Result{}, settle.Pending{}, o.wall()
	return o.spool.Replay(ctx, nil, func(op settle.Op) error { return o.apply(ctx, d, op) })
}

func (o *operations) clock() time.Time { return o.now }

// apply settles one piece in the draft.
func (o *operations) apply(ctx context.Context, d *draft.Draft, op settle.Op) error {
	if op.Kind == settle.Define {
		if err := o.defined.Define(d.Base().Layout, op); err != nil {
			return err
		}
		if _, used := o.created.Load(op.Table.ID); used && op.Def == nil {
			return errs.New(errs.ErrConflict, "operation %d has created table %q before; make a new batch to create it again", op.Number, op.Table.Name)
		}
		return d.Define(ctx, op.Table.ID, op.Next)
	}
	def, err := o.defined.Def(d.Base().Layout, op.Table)
	if err != nil {
		return err
	}
	if d.Watch(op.Table.ID); op.Kind == settle.Truncate {
		deleted, err := d.Truncate(ctx, op.Table.ID, o.now)
		o.result.Deleted += deleted
		return err
	}
	step, s := settle.Step{Op: op}, settle.Settler{Space: d, Now: o.now, Bounds: o.bounds}
	if op.Keyed() && op.Kind != settle.Replace && op.Rows.NumRows() == 1 {
		s.Bounds = settle.Unbounded
	}
	if err := step.Prepare(def, d.Base().Manifest.Hasher, o.clock); err != nil {
		return err
	}
	switch err := s.Apply(ctx, &step); {
	case err == nil:
		o.result.Add(1, s.Result)
		return d.MakeRoom(ctx)
	case !errors.Is(err, settle.ErrLarge):
		return err
	case op.Kind == settle.Replace:
		return o.replaceMany(ctx, d, &step)
	case op.Keyed(): // a patch of large rows
		first, second, n := op, op, op.Rows.NumRows()
		first.Rows, second.Rows = op.Rows.NewSlice(0, n/2), op.Rows.NewSlice(n/2, n)
		if err := o.apply(ctx, d, first); err != nil {
			return err
		}
		return o.apply(ctx, d, second)
	default:
		deleted, err := d.DeleteWhere(ctx, step.Op, o.now)
		o.result.Deleted += deleted
		return err
	}
}

// replaceMany empties a group that is too large to find, and then replaces the empty one.
func (o *operations) replaceMany(ctx context.Context, d *draft.Draft, step *settle.Step) error {
	s := settle.Settler{Space: d, Now: o.now, Bounds: settle.Unbounded}
	late, rewritten, err := s.Survey(ctx, d.View(step.Table.ID), step)
	if late || err != nil {
		o.result.Late += max(step.Change.Keys.Len(), 1)
		return err
	}
	deleted, err := d.DeleteWhere(ctx, step.Op, o.now)
	if err == nil {
		err = s.Apply(ctx, step)
	}
	o.result.Add(1, s.Result)
	o.result.Deleted += deleted - rewritten
	return cmp.Or(err, d.MakeRoom(ctx))
}

// redo settles the operations on an excerpt of each view. That of the earlier one only tells
// what the keys have added to the result so far.
func (o *operations) redo(ctx context.Context, before, after snapshot.View, keys *pkhash.Keys) ([]record.Change, error) {
	if _, redefined := o.defined[after.ID]; redefined {
		return nil, settle.ErrStale
	}
	var trials [2]settle.Trial
	var settlers [2]settle.Settler
	for i, v := range [...]snapshot.View{before, after} {
		settlers[i] = settle.Settler{Space: &trials[i], Now: o.now, Bounds: settle.Unbounded}
		excerpt, err := settlers[i].Excerpt(ctx, v, keys, v.Def.All)
		if err != nil {
			return nil, err
		}
		trials[i].Base = func(uint64) snapshot.View { return excerpt }
	}
	var wanted pkhash.BlockList
	wanted.Add(keys)
	sorted := sync.OnceValue(func() (list [][]byte) {
		for i := range keys.Len() {
			list = append(list, keys.Key(i))
		}
		slices.SortFunc(list, bytes.Compare)
		return list
	})
	err := o.spool.Replay(ctx, keys, func(op settle.Op) error {
		if op.Table.ID != after.ID {
			return nil
		}
		step := settle.Step{Op: op}
		if err := step.Prepare(after.Def, after.Hasher, o.clock); err != nil {
			return err
		}
		var rows []uint32
		for c, i := &step.Change, 0; i < c.Keys.Len(); i++ {
			if _, ok := wanted.Find(c.Keys.Key(i), c.Keys.Hash(i), scan.All); ok {
				rows = append(rows, uint32(i))
			}
		}
		switch {
		case step.NamesRowIDs(), step.Key != nil && (len(rows) > 0 || hasPrefix(sorted(), step.Key)):
			return settle.ErrStale // an excerpt of these keys does not tell what it does to them
		case op.Keyed() && len(rows) == 0:
			return nil
		}
		step.Change = step.Change.Take(rows)
		return errors.Join(settlers[0].Apply(ctx, &step), settlers[1].Apply(ctx, &step))
	})
	o.result.Add(-1, settlers[0].Result)
	o.result.Add(1, settlers[1].Result)
	return trials[1].Changes, err
}

// hasPrefix reports whether any of some keys in order starts with a prefix.
func hasPrefix(keys [][]byte, prefix []byte) bool {
	i, _ := slices.BinarySearchFunc(keys, prefix, bytes.Compare)
	return i < len(keys) && bytes.HasPrefix(keys[i], prefix)
}

func (o *operations) conclude(offsets map[string]int64) ([]record.Offset, error) {
	moves, duplicate, err := advance(offsets, o.advances)
	if duplicate {
		return nil, errNoChange
	}
	return moves, err
}
