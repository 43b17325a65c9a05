// Package snapshot says which sources the tables have at one moment, under which
// definitions, and with which indexes. It gives them to package scan, which decides what is
// live; its subpackages are the reads. It never writes to a store, and starts no goroutine
// that outlives a call.
//
// Two things change independently. A Layout lists the sources, and is replaced
// by each freeze, flush and compaction. Progress says how far the writes have
// got, in row and delete ids, which mean the same in every Layout. A State is
// one of each, and a View is one table of a State.
package snapshot

import (
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// Env is what all the layouts of a handle share.
type Env struct {
	Pool  *blob.Pool
	Sizes *sizes.Table
}

// Lag returns the rows of a memtable that are left unindexed: none where a test wants every row indexed.
func (e *Env) Lag() int {
	if e.Sizes.Partition {
		return 0
	}
	return e.Sizes.IndexLag
}

// A Layout is the sources of every table. It is immutable, and keeps their files
// open until its last reference is released.
type Layout struct {
	gate.Refs
	Manifest *manifest.Manifest
	Tables   []*Table // as in the manifest

	env       *Env
	byID      map[uint64]int
	objects   map[string]*blob.Object
	codebooks map[string]*index.Codebook
}

// Known is what the maker of a new generation or deletion vector has in memory
// already, by the generation's name.
type Known struct {
	Live    map[string]*mask.Mask
	Indexes map[string][]*index.Index
}

// NewLayout returns the layout of a manifest, with empty memtables and one
// reference. It does no I/O.
func NewLayout(env *Env, m *manifest.Manifest) *Layout {
	return (&Layout{env: env}).Next(m, Known{}, false)
}

// Next returns the layout of a later manifest, which shares with l all that has
// not changed. With keep, that includes the memtables which m has not flushed.
func (l *Layout) Next(m *manifest.Manifest, known Known, keep bool) *Layout {
	return l.derive(m, func(next *Layout, i int) *Table {
		meta := m.Tables[i]
		var old *Table
		if at, ok := l.byID[meta.ID]; ok {
			old = l.Tables[at]
		}
		if keep && old != nil && old.Table == meta && l.Manifest.Format == m.Format {
			return old
		}
		return next.newTable(meta, old, known, keep)
	})
}

// derive returns a layout of m with the tables that table makes. It has a reference to each
// of its files and generations, which Release drops.
func (l *Layout) derive(m *manifest.Manifest, table func(next *Layout, i int) *Table) *Layout {
	next := &Layout{
		Manifest: m,
		Tables:   make([]*Table, len(m.Tables)),
		env:      l.env,
		byID:     make(map[uint64]int, len(m.Tables)),
		objects:  make(map[string]*blob.Object, len(l.objects)),
	}
	for f := range m.Files() {
		if next.objects[f.Name] == nil {
			next.objects[f.Name] = l.env.Pool.Acquire(f)
		}
	}
	next.shareCodebooks(l)
	for i, meta := range m.Tables {
		next.byID[meta.ID], next.Tables[i] = i, table(next, i)
		for _, g := range next.Tables[i].Gens {
			g.layouts.Add(1)
		}
	}
	return next
}

// Freeze returns a layout in which the writes after p go to new memtables.
func (l *Layout) Freeze(p *Progress) *Layout {
	return l.derive(l.Manifest, func(_ *Layout, i int) *Table { return l.Tables[i].freeze(p.Marks[i]) })
}

// WithoutMemtables trades the caller's reference to l for one to the state of its
// generations alone. Long work on them holds that, since l would keep its memtables
// in memory after their flush, outside the budget.
func (l *Layout) WithoutMemtables() *State {
	defer l.Release()
	bare := l.Next(l.Manifest, Known{}, false)
	return &State{Layout: bare, Progress: bare.Start()}
}

// Release drops a reference.
func (l *Layout) Release() {
	if !l.Drop() {
		return
	}
	for _, t := range l.Tables {
		for _, g := range t.Gens {
			if g.layouts.Add(-1) == 0 {
				_ = g.handle.Close() // it only frees
			}
		}
	}
	for _, object := range l.objects {
		object.Release()
	}
}

// Index returns the number of the table with an id.
func (l *Layout) Index(id uint64) (int, bool) {
	i, ok := l.byID[id]
	return i, ok
}

// Named returns the number of the table with a name, or errs.ErrNotFound.
func (l *Layout) Named(name string) (int, error) {
	i := slices.IndexFunc(l.Tables, func(t *Table) bool { return t.Def.Name == name })
	if i < 0 {
		return 0, errs.New(errs.ErrNotFound, "there is no table %q", name)
	}
	return i, nil
}

// A TableRef names a table for as long as it is not dropped.
type TableRef struct {
	ID   uint64
	Name string
}

// In returns the number of the table in a layout.
func (t TableRef) In(l *Layout) (int, error) {
	if i, ok := l.byID[t.ID]; ok {
		return i, nil
	}
	return 0, errs.New(errs.ErrNotFound, "table %q has been dropped", t.Name)
}

// Sizes returns the thresholds.
func (l *Layout) Sizes() *sizes.Table { return l.env.Sizes }

// Progress is how far the writes have got. It is immutable.
type Progress struct {
	Seq     uint64          // is higher in each later Progress of one handle
	Marks   []manifest.Mark // by table
	Offsets map[string]int64
}

// Start returns the progress that the manifest has flushed.
func (l *Layout) Start() *Progress {
	p := &Progress{Marks: make([]manifest.Mark, len(l.Tables)), Offsets: l.Manifest.Offsets}
	for i, t := range l.Tables {
		p.Marks[i] = t.Next
	}
	return p
}

// Carry returns the progress of an earlier layout for l, which may have other tables.
func (l *Layout) Carry(from *Layout, p *Progress) *Progress {
	next := l.Start()
	next.Seq, next.Offsets = p.Seq+1, p.Offsets
	for i, t := range l.Tables {
		if at, ok := from.byID[t.ID]; ok {
			next.Marks[i] = p.Marks[at]
		}
	}
	return next
}

// Apply adds a batch to the memtables, where no reader sees it before it has the
// returned Progress. It also returns the bytes added. Calls must not overlap.
func (l *Layout) Apply(p *Progress, b *record.Batch) (next *Progress, size int) {
	next = &Progress{Seq: p.Seq + 1, Marks: slices.Clone(p.Marks), Offsets: b.Moved(p.Offsets)}
	for i := range b.Changes {
		at := l.byID[b.Changes[i].Table]
		size += l.Tables[at].apply(&b.Changes[i], &next.Marks[at])
	}
	return next, size
}

// Replay is Apply for an encoded record. On an error it changes nothing.
func (l *Layout) Replay(p *Progress, data []byte) (next *Progress, size int, err error) {
	b, err := record.Decode(data, l.Manifest.Hasher, func(id uint64) *schema.Table {
		if at, ok := l.byID[id]; ok {
			return l.Tables[at].Def
		}
		return nil
	})
	if err != nil {
		return p, 0, errs.Corrupt("a log record", "%v", err)
	}
	next, size = l.Apply(p, b)
	return next, size, nil
}

// Load returns the state that a manifest and the records after it describe, with
// one reference to its layout. It shares with l what it can.
func (l *Layout) Load(m *manifest.Manifest, records [][]byte) (*State, error) {
	s := &State{Layout: l.Next(m, Known{}, false)}
	s.Progress = s.Start()
	for _, data := range records {
		var err error
		if s.Progress, _, err = s.Replay(s.Progress, data); err != nil {
			s.Release()
			return nil, err
		}
	}
	return s, nil
}

// A State is the whole database at one moment.
type State struct {
	*Layout
	*Progress
}

// View returns table i.
func (s *State) View(i int) View { return s.Tables[i].At(s.Marks[i]) }

// ViewOf returns the table with an id, which must exist.
func (s *State) ViewOf(id uint64) View { return s.View(s.byID[id]) }
