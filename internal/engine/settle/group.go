package settle

import (
	"cmp"
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// This file has the operations whose effect on one key depends on others.

// move writes a patched row under a new key, and deletes the old one.
func (s *Settler) move(ctx context.Context, v snapshot.View, step *Step) error {
	c := step.Change.Take([]uint32{0})
	rank := rankOf(&c, 0)
	from := s.deleteOf(v, step.Key, rank)
	keys := from.Keys
	keys.Add(c.Keys.Key(0), c.Keys.Hash(0))
	entries, err := s.lookUp(ctx, v, &keys)
	if err != nil {
		return err
	}
	old, err := s.standing(ctx, v, entries[0])
	target, targetErr := s.standing(ctx, v, entries[1])
	switch err := cmp.Or(err, targetErr); {
	case err != nil:
		return err
	case rank < old.rank:
		s.Result.Late++
	case !old.row:
		s.Result.Missing++
	case rank < target.rank: // the row has left its key all the same
		s.Result.Late++
		s.add(from)
	default:
		if err := s.complete(ctx, v, &c, entries, []uint32{0}); err != nil {
			return err
		}
		s.add(from, c)
	}
	return nil
}

// deleteOf returns the delete of one key.
func (s *Settler) deleteOf(v snapshot.View, key []byte, rank int64) record.Change {
	c := record.Change{Table: v.ID, Def: v.Def, Time: s.Now.UnixMilli()}
	if c.Keys.Add(key, v.Hasher.Sum(key)); v.Def.OrderBy >= 0 {
		c.Ranks = []int64{rank}
	}
	return c
}

// replace makes a step's rows the only ones under its prefix.
//
// With an ordering column it also deletes the prefix itself, as if that were a key. That holds
// off a late group whichever keys it has, even if this one has none.
func (s *Settler) replace(ctx context.Context, v snapshot.View, step *Step) error {
	group, err := s.find(ctx, v, step)
	if err != nil {
		return err
	}
	if v.Def.OrderBy >= 0 {
		marker := s.deleteOf(v, step.Key, step.Rank)
		if late, err := s.late(ctx, v, &marker, group); late || err != nil {
			s.Result.Late += max(step.Change.Keys.Len(), 1)
			return err
		}
		s.add(marker)
	}
	var written pkhash.BlockList
	written.Add(&step.Change.Keys)
	for _, rows := range group {
		var gone []uint32
		for i := range rows.Keys.Len() {
			if _, stays := written.Find(rows.Keys.Key(i), rows.Keys.Hash(i), scan.All); !stays {
				gone = append(gone, uint32(i))
			}
		}
		s.remove(rows.Take(gone), &step.Rank)
	}
	if v.Def.OrderBy < 0 {
		s.add(step.Change)
		return nil
	}
	return s.winners(ctx, v, Upsert, step.Change)
}

// Survey is for a Replace of a group that is too large to find. It reports whether the step is late, and
// if not, how many of the group's live rows it writes again. It holds none of the group in memory.
func (s *Settler) Survey(ctx context.Context, v snapshot.View, step *Step) (late bool, rewritten int, err error) {
	if col := v.Def.OrderBy; col >= 0 {
		order := column.NewBuilder(v.Def.Fields[col].Type)
		order.AppendRank(step.Rank)
		greater, err := read.Count(ctx, v, read.Query{
			Where: step.Where + " AND " + quote(v.Def.Fields[col].Name) + " > ?",
			Args:  append(slices.Clip(step.Args), govalue.Get(order.Finish(), 0)), Limit: 1,
		})
		if greater > 0 || err != nil {
			return true, 0, err
		}
		marker := s.deleteOf(v, step.Key, step.Rank)
		if late, err := s.late(ctx, v, &marker, nil); late || err != nil {
			return true, 0, err
		}
	}
	entries, err := v.AsOf(s.Now).Live.FindAll(ctx, &step.Change.Keys, v.Def.Key)
	rows := scan.RowsOf(entries)
	slices.SortFunc(rows, func(a, b scan.Ref) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Position, b.Position))
	})
	return false, len(slices.Compact(rows)), err
}

// late reports whether a group, or any of its rows, has a greater ordering value than the delete of its prefix.
func (s *Settler) late(ctx context.Context, v snapshot.View, marker *record.Change, group []record.Change) (bool, error) {
	entries, err := s.lookUp(ctx, v, &marker.Keys)
	if err != nil {
		return false, err
	}
	held, err := s.standing(ctx, v, entries[0])
	for _, rows := range group {
		for i := range rows.Keys.Len() {
			held.rank = max(held.rank, rankOf(&rows, i))
		}
	}
	return marker.Ranks[0] < held.rank, err
}
