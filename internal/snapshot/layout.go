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
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/storage/blob"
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

	env *Env
	directory
	tail []*blob.Object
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
	return (&Layout{Manifest: new(manifest.Manifest), env: env}).Next(m, Known{}, false)
}

// Next returns the layout of a later manifest, which shares with l all that has
// not changed. With keep, that includes the memtables which m has not flushed.
func (l *Layout) Next(m *manifest.Manifest, known Known, keep bool) *Layout {
	next := l.derive(m)
	for i, meta := range m.Tables {
		at, ok := l.locate(meta, i)
		switch {
		case !ok:
			next.Tables[i] = next.newTable(meta, nil, known, keep)
		case l.Manifest.Tables[at] != meta || l.Manifest.Format != m.Format:
			next.Tables[i] = next.newTable(meta, l.Tables[at], known, keep)
		case keep:
			next.Tables[i] = l.Tables[at].acquire()
		default:
			next.Tables[i] = l.Tables[at].flushed().acquire()
		}
	}
	return next
}

// derive returns a layout of m, whose tables are yet to be set. Each must come with a
// reference to its files, which Release drops.
func (l *Layout) derive(m *manifest.Manifest) *Layout {
	next := &Layout{Manifest: m, Tables: make([]*Table, len(m.Tables)), env: l.env, directory: l.directoryOf(m.Tables)}
	for _, part := range m.Tail.Parts() {
		next.tail = append(next.tail, l.env.Pool.Acquire(part))
	}
	return next
}

// Freeze returns a layout in which the writes after p go to new memtables.
func (l *Layout) Freeze(p *Progress) *Layout {
	next := l.derive(l.Manifest)
	for i, t := range l.Tables {
		next.Tables[i] = t.freeze(p.Mark(i)).acquire()
	}
	return next
}

// WithoutMemtables trades the caller's reference to l for one to the state of its
// generations alone: those of the tables with some ids, or else of all. Long work on them
// holds that, since l would keep its memtables in memory after their flush, outside the budget.
func (l *Layout) WithoutMemtables(only ...uint64) *State {
	defer l.Release()
	m := l.Manifest
	if len(only) > 0 {
		m = new(*m)
		m.Tables = nil
		for _, id := range only {
			at, _ := l.Index(id)
			m.Tables = append(m.Tables, l.Manifest.Tables[at])
		}
	}
	bare := l.Next(m, Known{}, false)
	return &State{Layout: bare, Progress: bare.Start()}
}

// Release drops a reference.
func (l *Layout) Release() {
	if !l.Drop() {
		return
	}
	for _, t := range l.Tables {
		t.files.release()
	}
	for _, part := range l.tail {
		part.Release()
	}
}

// Sizes returns the thresholds.
func (l *Layout) Sizes() *sizes.Table { return l.env.Sizes }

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
func (s *State) View(i int) View { return s.Tables[i].At(s.Mark(i)) }

// ViewOf returns the table with an id, which must exist.
func (s *State) ViewOf(id uint64) View {
	at, _ := s.Index(id)
	return s.View(at)
}
