package draft

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// ErrBehind says that the tables have moved on from the base, and that a Rebase may help.
var ErrBehind = errors.New("the draft is behind the tables")

// A Redo works a change out again for some keys of a table. The draft has what it made of them
// in the view before, and they have been written since.
type Redo func(ctx context.Context, before, after snapshot.View, keys *pkhash.Keys) ([]record.Change, error)

// Rebase moves the draft on top of a later base, and takes over the reference to that.
//
// What a change does to a key depends on that key alone. So for each key that others have
// written meanwhile, it withdraws the draft's writes and asks for new ones. Its cost follows
// those keys, and not the draft. It returns settle.ErrStale if the draft must be made anew, which
// is also the only cure for any other error.
func (d *Draft) Rebase(ctx context.Context, next *snapshot.State, redo Redo) error {
	err := d.Spill(ctx)
	d.limit, d.most = d.least, d.least // from here on its masks need the room
	before := d.base
	defer before.Release()
	fits := d.fits(&next.Manifest.Content)
	if d.base = next; err != nil {
		return err
	} else if !fits {
		return settle.ErrStale
	}
	tables := slices.DeleteFunc(d.Tables(), func(id uint64) bool { _, ok := before.Index(id); return !ok })
	for _, id := range tables {
		if err := d.carryVectors(ctx, before.ViewOf(id), next.ViewOf(id)); err != nil {
			return err
		}
	}
	d.derive()
	for _, id := range tables {
		if err := d.catchUp(ctx, before.ViewOf(id), next.ViewOf(id), redo); err != nil {
			return err
		}
	}
	return d.Spill(ctx)
}

// fits reports whether content has the watched tables as the base defines them, and no other
// with a name that the draft gives one.
func (d *Draft) fits(c *manifest.Content) bool {
	names := map[string]bool{}
	for id := range d.tables {
		if at, ok := d.base.Index(id); ok && c.Def(id) != d.base.Tables[at].Def {
			return false
		}
		if at, ok := d.state.Index(id); ok {
			names[d.state.Tables[at].Def.Name] = true
		}
	}
	return !slices.ContainsFunc(c.Tables, func(t *manifest.Table) bool { return names[t.Def.Name] && d.tables[t.ID] == nil })
}

// carryVectors kills in a later base the rows that the draft has killed in an earlier one.
func (d *Draft) carryVectors(ctx context.Context, before, after snapshot.View) error {
	vectors, masks := d.tables[after.ID].vectors, make([]*scan.Mask, len(after.Gens))
	for i, g := range before.Gens {
		own, ok := vectors[g.Name]
		at := after.Find(g.Name)
		switch {
		case !ok || at >= 0 && after.Gens[at].Dead() == g.Dead():
		case at >= 0:
			live, err := after.Live.Mask(ctx, at)
			if err != nil {
				return err
			}
			masks[at] = live.And(own.live)
		default:
			delete(vectors, g.Name)
			if err := follow(ctx, before, i, own.live, after, masks); err != nil {
				return err
			}
		}
	}
	return d.storeVectors(ctx, after.Table.Table, masks)
}

// follow finds the killed rows of generation i, which compaction has merged into another, by
// their ids. It takes them from the mask of that one.
func follow(ctx context.Context, before snapshot.View, i int, live *scan.Mask, after snapshot.View, masks []*scan.Mask) error {
	span := before.Gens[i].IDs
	at := slices.IndexFunc(after.Gens, func(g *snapshot.Generation) bool {
		return g.Rows > 0 && g.IDs.First < span.End && span.First < g.IDs.End
	})
	if at < 0 {
		return nil // none of its rows was live
	}
	was, err := before.Live.Mask(ctx, i)
	from, fromErr := before.Live.RowIDs(ctx, i)
	to, toErr := after.Live.RowIDs(ctx, at)
	if err = cmp.Or(err, fromErr, toErr); err == nil && masks[at] == nil {
		masks[at], err = after.Live.Mask(ctx, at)
	}
	if err != nil {
		return err
	}
	killed := masks[at].Dead()
	for pos := range was.Minus(live) {
		if moved, ok := to.Position(from.ID(pos)); ok {
			killed[moved/64] |= 1 << (moved % 64)
		}
	}
	masks[at] = mask.FromDead(masks[at].Len(), killed)
	return nil
}

// catchUp has the change worked out again for the keys that were written between two views.
func (d *Draft) catchUp(ctx context.Context, before, after snapshot.View, redo Redo) error {
	if after.DeleteFloor > before.Mark.Deletes {
		return settle.ErrStale // some of those keys are forgotten
	}
	own := d.tables[after.ID]
	return read.KeysSince(ctx, after, before.Mark, keysAtATime(after), func(keys *pkhash.Keys) error {
		changes, err := redo(ctx, before, after, keys)
		if err != nil || own.truncated { // what follows a truncation depends on nothing before it
			return err
		}
		probes := pkhash.NewProbes(keys, keys.Len())
		for i := range keys.Len() {
			probes.Add(i)
		}
		for _, g := range own.staged {
			if err := d.withdraw(ctx, after.ID, g, probes); err != nil {
				return err
			}
		}
		for _, c := range changes {
			if c.Keys.Len() > 0 {
				d.Add(c)
			}
		}
		return d.MakeRoom(ctx)
	})
}

// keysAtATime returns how many of a table's rows a Redo can have in memory a few times over.
func keysAtATime(v snapshot.View) int {
	rowBytes := 64
	for _, g := range v.Gens {
		rowBytes = max(rowBytes, int(g.Bytes)/max(g.Rows, 1))
	}
	return max(v.Env.Sizes.BatchBytes/rowBytes, 1)
}

// withdraw notes the writes of some keys in a staged generation. It leaves them all for the next, which may have them too.
func (d *Draft) withdraw(ctx context.Context, id uint64, g *staged, all *pkhash.Probes) error {
	if g.file == nil {
		g.file = generation.NewHandle(d.pool, d.View(id).Definition, g.info, generation.Options{})
	}
	probes, _ := all.Between(g.info.MinKey, g.info.MaxKey) // in their encoding, since a Redo refuses a redefined table
	if err := g.file.LookupAll(ctx, probes, scan.All); err != nil {
		return err
	}
	return probes.Take(func(_ int, ref pkhash.Ref) error {
		g.pending = append(g.pending, g.info.WriteOf(ref))
		return nil
	})
}

// storeWithdrawals makes the withdrawals so far take effect. That must come before the writes
// in memory are resolved, or those would replace withdrawn rows in place of live ones.
func (d *Draft) storeWithdrawals(ctx context.Context) error {
	for _, id := range d.Tables() {
		own := d.tables[id]
		if !slices.ContainsFunc(own.staged, func(g *staged) bool { return len(g.pending) > 0 }) {
			continue
		}
		v := d.View(id)
		flushed, first := v.At(v.Next), len(v.Gens)-len(own.staged)
		withdrawn, masks := make([]*roaring.Bitmap, len(own.staged)), make([]*scan.Mask, len(v.Gens))
		for i, g := range own.staged {
			if len(g.pending) == 0 {
				continue
			}
			g.withdrawn.AddMany(g.pending)
			rows := slices.DeleteFunc(g.pending, func(write uint32) bool { return int(write) >= g.info.Rows })
			withdrawn[i], g.pending = &g.withdrawn, nil
			if len(rows) == 0 {
				continue
			}
			live, err := flushed.Live.Mask(ctx, first+i)
			if err != nil {
				return err
			}
			masks[first+i] = live.Derive(live.Len(), rows)
		}
		stored, err := genfile.WriteVectors(ctx, d.pool.Store, d.name(manifest.ExtDeletions), withdrawn, (*roaring.Bitmap).ToDense)
		if err := cmp.Or(err, d.storeVectors(ctx, v.Table.Table, masks)); err != nil {
			return err
		}
		for i, g := range own.staged {
			g.info.Withdrawn = cmp.Or(stored[i], g.info.Withdrawn)
		}
		d.derive()
	}
	return nil
}
