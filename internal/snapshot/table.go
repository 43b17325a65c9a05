package snapshot

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/pkhash"
)

// RowID is the name of the virtual column of row ids.
const RowID = "_rowid"

// A Table is the sources of one table in one layout. They are numbered from the
// oldest: the generations, then the memtables, of which the last takes writes.
type Table struct {
	*manifest.Table
	Gens    []*Generation
	Mems    []*Memtable
	Hasher  pkhash.Hasher
	Recipes []index.Recipe // as the definition's indexes

	env      *Env
	schema   *arrow.Schema // the columns, then RowID
	all      []int         // the numbers of the columns, without RowID
	ids      rowid.Index
	blocking blocking
	sources  atomic.Pointer[sources] // of the latest view
}

func (l *Layout) newTable(meta *manifest.Table, old *Table, known Known, keep bool) *Table {
	t := &Table{Table: meta, Hasher: l.Manifest.Hasher, Recipes: l.recipes(meta), env: l.env}
	sameDef := old != nil && old.Def.Equal(meta.Def)
	def := meta.Def
	if sameDef {
		t.schema, t.all = old.schema, old.all
		if len(old.Gens) > 0 {
			def = old.Gens[0].def // one pointer, so that a generation sees that nothing changed
		}
	} else {
		t.schema = arrow.NewSchema(append(meta.Def.Arrow().Fields(), arrow.Field{Name: RowID, Type: arrow.PrimitiveTypes.Uint64}), nil)
		for col := range meta.Def.Fields {
			t.all = append(t.all, col)
		}
	}
	before := map[string]*Generation{}
	if old != nil {
		for _, g := range old.Gens {
			before[g.Name] = g
		}
	}
	for _, g := range meta.Generations {
		t.Gens = append(t.Gens, l.newGeneration(def, t.Recipes, g, before[g.Name], known))
	}
	if keep && sameDef { // a definition changes only with every memtable flushed
		t.Mems = slices.DeleteFunc(slices.Clone(old.Mems), func(m *Memtable) bool { return m.First.Writes() < meta.Next.Writes() })
		for i, m := range t.Mems {
			t.Mems[i] = m.under(def, t.Recipes)
		}
	}
	if len(t.Mems) == 0 {
		t.Mems = []*Memtable{t.newMemtable(meta.Next, 0)}
	}
	return t.with(t.Mems)
}

// Sizes returns the thresholds of the table's handle.
func (t *Table) Sizes() *sizes.Table { return t.env.Sizes }

// with returns the table with other memtables.
func (t *Table) with(mems []*Memtable) *Table {
	next := &Table{Table: t.Table, Gens: t.Gens, Mems: mems, Hasher: t.Hasher, Recipes: t.Recipes, env: t.env, schema: t.schema, all: t.all}
	next.blocking.upTo = t.Next.Writes()
	next.blocking.sources = make([]blocked, len(t.Gens)+len(mems))
	next.ids = rowid.NewIndex(len(t.Gens)+len(mems), func(i int) rowid.Range {
		if i < len(t.Gens) {
			return t.Gens[i].IDs
		}
		return rowid.Range{First: mems[i-len(t.Gens)].First.Rows}
	})
	return next
}

func (t *Table) freeze(at manifest.Mark) *Table {
	mems, active := slices.Clone(t.Mems), t.Mems[len(t.Mems)-1]
	writes := int(at.Writes() - active.First.Writes())
	if writes == 0 {
		if active.expected == 0 {
			return t
		}
		mems = mems[:len(mems)-1] // the table has gone idle: give back the room
	}
	return t.with(append(mems, t.newMemtable(at, writes)))
}

// apply adds a change to the active memtable, and moves a mark past it.
func (t *Table) apply(c *record.Change, mark *manifest.Mark) (size int) {
	if c.Cols != nil {
		mark.Rows += uint64(c.Keys.Len())
	} else {
		mark.Deletes += uint64(c.Keys.Len())
	}
	return t.Mems[len(t.Mems)-1].Apply(c)
}

// A Memtable is a memtable with its place in a table's history.
type Memtable struct {
	*memtable.Table
	First   manifest.Mark
	Indexes []*index.Index // as in the table's definition

	expected int
	*resolution
}

// A resolution is shared by a memtable's appearances in all layouts.
type resolution struct {
	resolving gate.Lock
	// victims has, for each write resolved so far, one more than the id of the
	// row in an older source that it replaces, or zero.
	victims []uint64
}

func (t *Table) newMemtable(first manifest.Mark, expected int) *Memtable {
	m := &Memtable{Table: memtable.For(t.Def, t.Hasher, expected), First: first, expected: expected, resolution: new(resolution)}
	sizes.Give(m.Table, t.Sizes())
	return m.under(t.Def, t.Recipes)
}

// A Generation is a generation as one manifest has it. Each part is read on
// first use, and shared with later layouts for as long as it stays the same.
type Generation struct {
	*manifest.Generation
	Indexes []*index.Index // as in the table's definition

	def       *schema.Table
	object    *blob.Object
	deletions *blob.Object
	file      *budget.Slot[*genfile.File]
	shown     *budget.Slot[*generation.Generation]
	live      *budget.Slot[*mask.Mask]
}

func (l *Layout) newGeneration(def *schema.Table, recipes []index.Recipe, meta *manifest.Generation, old *Generation, known Known) *Generation {
	g := &Generation{
		Generation: meta,
		def:        def,
		object:     l.objects[meta.Name],
		file:       new(budget.Slot[*genfile.File]),
		shown:      new(budget.Slot[*generation.Generation]),
		live:       new(budget.Slot[*mask.Mask]),
	}
	if meta.Deletions != nil {
		g.deletions = l.objects[meta.Deletions.File.Name]
	}
	indexes := known.Indexes[meta.Name]
	if old != nil {
		g.file, indexes = old.file, old.Indexes
		if old.def == def {
			g.shown = old.shown
		}
		if a, b := old.Deletions, meta.Deletions; a == b || a != nil && b != nil && *a == *b {
			g.live = old.live
		}
	}
	if live := known.Live[meta.Name]; live != nil && g.live.Peek() == nil {
		g.live.Set(live)
	}
	for _, r := range recipes {
		g.Indexes = append(g.Indexes, l.generationIndex(def, r, meta, indexes))
	}
	return g
}

// File returns the generation's file.
func (g *Generation) File(ctx context.Context) (*genfile.File, error) {
	if f := g.file.Peek(); f != nil {
		return *f, nil
	}
	return g.file.Load(ctx, nil, func() (*genfile.File, int, error) {
		f, err := genfile.Open(ctx, g.object, &g.Info)
		return f, 0, err
	})
}

// Columns returns the generation under the table's present definition.
func (g *Generation) Columns(ctx context.Context) (*generation.Generation, error) {
	if shown := g.shown.Peek(); shown != nil {
		return *shown, nil
	}
	return g.shown.Load(ctx, nil, func() (*generation.Generation, int, error) {
		f, err := g.File(ctx)
		if err != nil {
			return nil, 0, err
		}
		return generation.As(g.def, f, g.object), 0, nil
	})
}

// Flushed returns the rows that no flushed write has replaced or deleted.
func (g *Generation) Flushed(ctx context.Context) (*mask.Mask, error) {
	if live := g.live.Peek(); live != nil {
		return *live, nil
	}
	return g.live.Load(ctx, nil, func() (*mask.Mask, int, error) {
		live, err := g.readLive(ctx)
		return live, 0, err
	})
}

func (g *Generation) readLive(ctx context.Context) (*mask.Mask, error) {
	switch {
	case g.Dead() == 0:
		return mask.Full(g.Rows), nil
	case g.Deletions == nil:
		f, err := g.File(ctx)
		if err != nil {
			return nil, err
		}
		return f.Live(ctx)
	default:
		data, _, err := g.deletions.Read(ctx, g.Deletions.At)
		if err != nil {
			return nil, err
		}
		return genfile.DecodeDeletions(g.deletions.Name, data, g.Rows, g.Dead())
	}
}

// alongside runs fn while the deletion vector loads, if that takes a request.
// A failure to load it is left for Flushed to report.
func (g *Generation) alongside(ctx context.Context, fn func(context.Context) error) error {
	if !g.object.Pool().Remote() || g.Dead() == 0 || g.live.Peek() != nil {
		return fn(ctx)
	}
	return blob.Each(ctx, 2, func(ctx context.Context, i int) error {
		if i == 0 {
			return fn(ctx)
		}
		_, _ = g.Flushed(ctx)
		return nil
	})
}
