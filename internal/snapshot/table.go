package snapshot

import (
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/types/derive"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// RowID is the name of the virtual column of row ids.
const RowID = "_rowid"

// SchemaOf returns what a read of a table can name: its columns, then RowID.
func SchemaOf(def *schema.Table) *arrow.Schema {
	return arrow.NewSchema(append(def.Arrow().Fields(), arrow.Field{Name: RowID, Type: arrow.PrimitiveTypes.Uint64}), nil)
}

// A Table is the sources of one table in one layout. They are numbered from the
// oldest: the generations, then the memtables, of which the last takes writes.
type Table struct {
	*manifest.Table
	Gens    []*Generation
	Mems    []*Memtable
	Hasher  pkhash.Hasher
	Recipes []index.Recipe // as the definition's indexes, then any implied ones
	Env     *Env

	// Layouts share these two until the table is altered. A generation that meets the
	// same Definition again keeps the columns that it has adapted to it.
	Definition *scan.Definition
	Schema     *arrow.Schema // the columns, then RowID

	sought  *atomic.Bool // a filter has asked for an implied index
	files   *files
	stack   *scan.Stack
	sources atomic.Pointer[sourceList]
}

// newTable returns a table of l's manifest, with a reference to its files. It shares what it can with
// old, the same table in an earlier layout, if there is one. With keep, that includes the memtables.
func (l *Layout) newTable(meta *manifest.Table, old *Table, known Known, keep bool) *Table {
	f := openFiles(l.env.Pool, meta, old)
	t := &Table{Table: meta, Hasher: l.Manifest.Hasher, Recipes: l.recipes(meta, f), Env: l.env, files: f, sought: new(atomic.Bool)}
	sameDef := old != nil && old.Def.Equal(meta.Def)
	if sameDef {
		t.Definition, t.Schema = old.Definition, old.Schema
	} else {
		t.Definition = definition.New(meta.Def, t.Hasher, l.env.Sizes)
		t.Schema = SchemaOf(meta.Def)
	}
	before := map[string]*Generation{}
	if old != nil {
		t.sought = old.sought
		for _, g := range old.Gens {
			before[g.Name] = g
		}
	}
	for _, g := range meta.Generations {
		t.Gens = append(t.Gens, t.newGeneration(g, before[g.Name], known))
	}
	var mems []*Memtable
	var previous *scan.Stack
	if keep && sameDef { // a definition changes only with every memtable flushed
		previous = old.stack
		for _, m := range old.Mems {
			if m.First.Writes() >= meta.Next.Writes() {
				mems = append(mems, m.under(t.Def, t.Recipes))
			}
		}
	}
	if len(mems) == 0 {
		mems = append(mems, t.newMemtable(meta.Next, 0))
	}
	return t.with(mems, previous)
}

// with returns the table with other memtables, on a new stack that continues previous. Each
// flush stores the masks that it changes, so the generations count as resolved.
func (t *Table) with(mems []*Memtable, previous *scan.Stack) *Table {
	layers := make([]scan.Layer, 0, len(t.Gens)+len(mems))
	for _, g := range t.Gens {
		layers = append(layers, g.handle)
	}
	for _, m := range mems {
		layers = append(layers, m.Table)
	}
	stack, _ := scan.NewStack(layers, scan.StackOptions{Resolved: len(t.Gens), Previous: previous}) // cannot fail: they share a definition
	return &Table{
		Table: t.Table, Gens: t.Gens, Mems: mems, Hasher: t.Hasher, Recipes: t.Recipes, Env: t.Env,
		Definition: t.Definition, Schema: t.Schema, sought: t.sought, files: t.files, stack: stack,
	}
}

// acquire adds a reference to the table's files, for another layout.
func (t *Table) acquire() *Table {
	t.files.Acquire()
	return t
}

// flushed returns the table with only an empty memtable.
func (t *Table) flushed() *Table { return t.with([]*Memtable{t.newMemtable(t.Next, 0)}, nil) }

// freeze returns the table with a new memtable for the writes from a mark onward. That is
// sized for as many as the last one took.
func (t *Table) freeze(at manifest.Mark) *Table {
	mems, active := slices.Clone(t.Mems), t.Mems[len(t.Mems)-1]
	writes := int(at.Writes() - active.First.Writes())
	if writes == 0 {
		if active.expected == 0 {
			return t
		}
		mems = mems[:len(mems)-1] // the table has gone idle: give back the room
	}
	return t.with(append(mems, t.newMemtable(at, writes)), t.stack)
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

// IndexOf returns the number of a column's index of some kind, or -1.
func (t *Table) IndexOf(kind schema.IndexKind, col int) int { return t.indexAt(kind, col, "") }

func (t *Table) indexAt(kind schema.IndexKind, col int, path derive.Path) int {
	return slices.IndexFunc(t.Recipes, func(r index.Recipe) bool {
		return col < len(t.Def.Fields) && r.Spec.Covers(schema.Index{Kind: kind, Field: t.Def.Fields[col].ID, Path: path})
	})
}

// KeptUp reports whether an index is worth building over memtables. An implied one is not, until
// a filter has asked for it, since many tables are never read by a part of their key.
func (t *Table) KeptUp(r index.Recipe) bool { return !r.Spec.Implied() || t.sought.Load() }

// IndexesOf returns the indexes of a source, in the order of the definition's.
func (t *Table) IndexesOf(source int) []*index.Index {
	if source < len(t.Gens) {
		return t.Gens[source].Indexes
	}
	return t.Mems[source-len(t.Gens)].Indexes
}

// A Memtable is a memtable with its place in a table's history.
type Memtable struct {
	*memtable.Table
	First   manifest.Mark
	Indexes []*index.Index // as in the table's definition

	expected int // the writes that it made room for
}

func (t *Table) newMemtable(first manifest.Mark, expected int) *Memtable {
	opts := memtable.Options{FirstRow: first.Rows, FirstDelete: first.Deletes, Writes: expected}
	m := &Memtable{Table: memtable.Start(t.Definition, opts), First: first, expected: expected}
	return m.under(t.Def, t.Recipes)
}

// A Generation is a generation as one manifest has it.
type Generation struct {
	*manifest.Generation
	Indexes []*index.Index // as in the table's definition

	handle *generation.Handle // the table's files close it
}

func (t *Table) newGeneration(meta *manifest.Generation, old *Generation, known Known) *Generation {
	g, indexes := &Generation{Generation: meta}, known.Indexes[meta.Name]
	opts := generation.Options{Deletions: meta.Deletions, Live: known.Live[meta.Name]}
	if old != nil {
		g.handle, indexes = old.handle.With(t.Definition, meta.Info, opts), old.Indexes
	} else {
		g.handle = generation.NewHandle(t.Env.Pool, t.Definition, meta.Info, opts)
	}
	t.files.handles = append(t.files.handles, g.handle)
	for _, r := range t.Recipes {
		g.Indexes = append(g.Indexes, t.files.generationIndex(t.Def, r, meta, indexes))
	}
	return g
}
