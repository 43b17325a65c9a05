package engine

import (
	"context"
	"errors"
	"time"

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
	now      time.Time
	bounds   settle.Bounds // of one piece
	result   settle.Result
}

func (o *operations) draft(ctx context.Context, d *draft.Draft) error {
	o.result = settle.Result{}
	for _, ref := range o.spool.Tables() {
		if _, err := ref.In(d.Base().Layout); err != nil {
			return err
		}
		d.Watch(ref.ID)
	}
	return o.spool.Replay(ctx, nil, func(op settle.Op) error { return o.apply(ctx, d, op) })
}

func (o *operations) clock() time.Time { return o.now }

// apply settles one piece in the draft.
func (o *operations) apply(ctx context.Context, d *draft.Draft, op settle.Op) error {
	if op.Kind == settle.Truncate {
		deleted, err := d.Truncate(ctx, op.Table.ID)
		o.result.Deleted += deleted
		return err
	}
	step, s := settle.Step{Op: op}, settle.Settler{Space: d, Now: o.now, Bounds: o.bounds}
	if op.Keyed() && op.Rows.NumRows() == 1 {
		s.Bounds = settle.Unbounded
	}
	if err := step.Prepare(d.View(op.Table.ID).Table, 0, o.clock); err != nil {
		return err
	}
	switch err := s.Apply(ctx, &step); {
	case err == nil:
		o.result.Add(1, s.Result)
		return d.MakeRoom(ctx)
	case !errors.Is(err, settle.ErrLarge):
		return err
	case op.Keyed(): // a patch of large rows
		first, second, n := op, op, op.Rows.NumRows()
		first.Rows, second.Rows = op.Rows.NewSlice(0, n/2), op.Rows.NewSlice(n/2, n)
		if err := o.apply(ctx, d, first); err != nil {
			return err
		}
		return o.apply(ctx, d, second)
	default:
		deleted, err := d.DeleteWhere(ctx, op, o.now)
		o.result.Deleted += deleted
		return err
	}
}

// redo settles the operations on an excerpt of each view. That of the earlier one only tells
// what the keys have added to the result so far.
func (o *operations) redo(ctx context.Context, before, after snapshot.View, keys *pkhash.Keys) ([]record.Change, error) {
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
	err := o.spool.Replay(ctx, keys, func(op settle.Op) error {
		if op.Table.ID != after.ID {
			return nil
		}
		step := settle.Step{Op: op}
		if err := step.Prepare(after.Table, 0, o.clock); err != nil {
			return err
		}
		var rows []uint32
		for c, i := &step.Change, 0; i < c.Keys.Len(); i++ {
			if _, ok := wanted.Find(c.Keys.Key(i), c.Keys.Hash(i), scan.All); ok {
				rows = append(rows, uint32(i))
			}
		}
		if op.Keyed() && len(rows) == 0 {
			return nil
		}
		step.Change = step.Change.Take(rows)
		return errors.Join(settlers[0].Apply(ctx, &step), settlers[1].Apply(ctx, &step))
	})
	o.result.Add(-1, settlers[0].Result)
	o.result.Add(1, settlers[1].Result)
	return trials[1].Changes, err
}

func (o *operations) conclude(offsets map[string]int64) ([]record.Offset, error) {
	moves, duplicate, err := advance(offsets, o.advances)
	if duplicate {
		return nil, errNoChange
	}
	return moves, err
}
