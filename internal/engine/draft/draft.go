// Package draft builds a large change beside the tables, in files that no manifest names yet.
//
// A draft is a private continuation of a base, which is a state with nothing unflushed. Its
// changes go to memtables of its own, and from there to staged generations on top of the base's.
// Others go on writing, so before it is committed it moves to later bases: see [Draft.Rebase].
// The commit is then one edit of the manifest, whatever the size of the change.
//
// A draft takes no lock, and is for one goroutine at a time. When to move and commit it is the engine's business.
package draft

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
)

// A Draft is a change in the making. It is a [settle.Workspace].
type Draft struct {
	pool *blob.Pool
	name func(ext string) string // of a new file
	// limit is on the bytes of its memtables. Until the first Rebase it doubles with each spill,
	// from least up to most, since every later key is sought in every staged generation.
	limit, least, most int

	base   *snapshot.State
	edits  []func(*manifest.Content)
	tables map[uint64]*table

	state *snapshot.State // the base with all of the draft
	size  int             // of its memtables
}

// A table is what a draft has done to one, or nothing if it only depends on it.
type table struct {
	staged []*staged
	added  manifest.Mark // the ids that its generations take
	// vectors has, by name, the generations in which it kills rows: the base's, and its own.
	vectors map[string]vector
	// truncated hides the base's generations.
	truncated bool
}

// A vector is a live mask, and where it is stored.
type vector struct {
	live   *scan.Mask
	stored *generation.Deletions
}

// A staged generation keeps its place relative to the end of the base.
type staged struct {
	info generation.Info
	over manifest.Mark // the end of the base when it was written

	file *generation.Handle // shows the file as it was written; nil until a key is withdrawn
	// withdrawn has the writes that info names as withdrawn, and pending those that it is yet to.
	withdrawn roaring.Bitmap
	pending   []uint32
}

// New returns an empty draft, and takes over the reference to its base. The caller must close it.
func New(base *snapshot.State, pool *blob.Pool, name func(ext string) string, least, most int) *Draft {
	base.Acquire()
	return &Draft{pool: pool, name: name, limit: least, least: least, most: most, base: base, state: base, tables: map[uint64]*table{}}
}

// Close lets go of the files.
func (d *Draft) Close() {
	for _, t := range d.tables {
		t.discard()
	}
	d.state.Release()
	d.base.Release()
}

func (t *table) discard() {
	for _, g := range t.staged {
		if g.file != nil {
			_ = g.file.Close() // it only frees
		}
	}
	t.staged, t.vectors = nil, map[string]vector{}
}

// Base returns the state that the draft continues. It is valid until the next Rebase.
func (d *Draft) Base() *snapshot.State { return d.base }

// Watch says that the draft depends on a table, or changes it. It comes before any change.
func (d *Draft) Watch(id uint64) {
	if d.tables[id] == nil {
		d.tables[id] = &table{vectors: map[string]vector{}}
	}
}

// Tables returns the ids of those that are watched, in order.
func (d *Draft) Tables() []uint64 { return slices.Sorted(maps.Keys(d.tables)) }

// MaskBytes returns about what its masks take once others write all over its tables. It has two bits for each
// row of the base, its own and that of the base that it leaves, and one for each of its writes, some of which get withdrawn.
func (d *Draft) MaskBytes() int64 {
	bits := 0
	for id, t := range d.tables {
		if at, ok := d.base.Index(id); ok && !t.truncated {
			for _, g := range d.base.Tables[at].Generations {
				bits += 2 * g.Rows
			}
		}
		for _, g := range t.staged {
			bits += g.info.Rows + g.info.Deletes
		}
	}
	return int64(bits / 8)
}

// Edit creates, alters or drops a table that the draft has no changes for yet. The edit is
// made again on each later base.
func (d *Draft) Edit(edit func(*manifest.Content)) {
	d.edits = append(d.edits, edit)
	d.derive()
}

// Define gives a table another definition, or its first, or for nil drops it.
func (d *Draft) Define(ctx context.Context, id uint64, def *schema.Table) error {
	if err := d.Spill(ctx); err != nil {
		return err
	}
	if d.Watch(id); def == nil {
		d.tables[id].discard()
	}
	d.Edit(func(c *manifest.Content) { c.Define(id, def) })
	return nil
}

// View implements [settle.Workspace]. The view is valid until the next call of another method than Add.
func (d *Draft) View(id uint64) snapshot.View { return d.state.ViewOf(id) }

// Add implements [settle.Workspace]. It keeps the change in memory until MakeRoom.
func (d *Draft) Add(c record.Change) {
	progress, size := d.state.Apply(d.state.Progress, &record.Batch{Changes: []record.Change{c}})
	d.state, d.size = &snapshot.State{Layout: d.state.Layout, Progress: progress}, d.size+size
}

// MakeRoom spills the memtables if they are full.
func (d *Draft) MakeRoom(ctx context.Context) error {
	if d.size < d.limit {
		return nil
	}
	d.limit = min(2*d.limit, d.most)
	return d.Spill(ctx)
}

// Spill puts all that the draft has in memory into files.
func (d *Draft) Spill(ctx context.Context) error {
	if err := d.storeWithdrawals(ctx); err != nil {
		return err
	}
	for _, id := range d.Tables() {
		if _, ok := d.state.Index(id); !ok {
			continue
		}
		v := d.View(id)
		if v.Mark == v.Next {
			continue
		}
		info, err := flush.Memtable(ctx, d.pool.Store, d.name(manifest.ExtGeneration), v.Mems[0].View())
		if err != nil {
			return err
		}
		masks, err := v.Blocked(ctx)
		if err != nil {
			return err
		}
		d.stage(id, info, v.Mark)
		if err := d.storeVectors(ctx, v.Table.Table, masks); err != nil {
			return err
		}
	}
	d.size = 0
	d.derive()
	return nil
}

// stage puts a generation on top of a table, which then ends at a mark.
func (d *Draft) stage(id uint64, info generation.Info, end manifest.Mark) {
	t, over := d.tables[id], d.endOfBase(id)
	t.staged = append(t.staged, &staged{info: info, over: over})
	t.added = end.Minus(over)
}

// endOfBase returns the mark at which the draft's writes to a table start.
func (d *Draft) endOfBase(id uint64) manifest.Mark {
	if at, ok := d.base.Index(id); ok {
		return d.base.Tables[at].Next
	}
	return manifest.Mark{}
}

// storeVectors gives some generations of a table new live masks. There is one, or nil, for
// each of its first generations.
func (d *Draft) storeVectors(ctx context.Context, t *manifest.Table, masks []*scan.Mask) error {
	stored, err := flush.Deletions(ctx, d.pool.Store, d.name(manifest.ExtDeletions), masks)
	for i, s := range stored {
		if s != nil {
			d.tables[t.ID].vectors[t.Generations[i].Name] = vector{masks[i], s}
		}
	}
	return err
}

// derive makes the state anew from the base and the tables. It keeps the writes that are
// in memory, and whatever has been read of the files.
func (d *Draft) derive() {
	m, known := d.base.Manifest.Clone(), snapshot.Known{Live: map[string]*scan.Mask{}}
	d.graft(&m.Content, known, 0, func(t *manifest.Table) { t.Generations = nil })
	layout := d.state.Next(m, known, d.size > 0)
	progress := layout.ProgressAt(func(i int) manifest.Mark {
		t := layout.Tables[i]
		if at, ok := d.state.Index(t.ID); ok && d.size > 0 && d.state.Mark(at).Writes() > t.Next.Writes() {
			return d.state.Mark(at)
		}
		return t.Next
	})
	d.state.Release()
	d.state = &snapshot.State{Layout: layout, Progress: progress}
}

// graft adds the draft's edits and files to content that has the generations of the base.
// It leaves the base's part of a truncated table to a function.
func (d *Draft) graft(c *manifest.Content, known snapshot.Known, now int64, truncate func(*manifest.Table)) {
	for _, edit := range d.edits {
		edit(c)
	}
	for id, own := range d.tables {
		if c.Def(id) == nil || own.added == (manifest.Mark{}) && !own.truncated {
			continue
		}
		t := c.Edit(id)
		if own.truncated {
			truncate(t)
		}
		for _, g := range own.staged {
			shift := t.Next.Minus(g.over)
			t.Generations = append(t.Generations, &manifest.Generation{Info: g.info.Moved(shift.Rows, shift.Deletes, now)})
		}
		t.Next = t.Next.Plus(own.added)
		for i, g := range t.Generations {
			if v, ok := own.vectors[g.Name]; ok {
				t.Edit(i).Deletions, known.Live[g.Name] = v.stored, v.live
			}
		}
	}
}

// Commit adds the draft to the content of the next manifest. Nothing may be unflushed, in the
// draft or outside it. It returns ErrBehind if the tables are no longer as in the base.
func (d *Draft) Commit(c *manifest.Content, known snapshot.Known, now time.Time) error {
	if !d.fits(c) {
		return ErrBehind
	}
	sameRows := func(a, b *manifest.Generation) bool { return a.Name == b.Name && a.Dead() == b.Dead() }
	for _, t := range c.Tables {
		at, ok := d.base.Index(t.ID)
		if d.tables[t.ID] == nil || !ok {
			continue
		}
		if base := d.base.Tables[at]; t.Next != base.Next || !slices.EqualFunc(t.Generations, base.Generations, sameRows) {
			return ErrBehind
		}
	}
	d.graft(c, known, now.UnixMilli(), func(t *manifest.Table) { t.Truncate(now) })
	c.Spliced++
	return nil
}
