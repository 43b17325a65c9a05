package scan

import (
	"reflect"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/rowid"
)

// A Stack is the layers of one table, oldest first, where each hides the keys that it has
// in all those below. Its list of layers never changes: after a flush or a merge, make
// another. Only the newest layer may go on growing. It is safe for concurrent use.
type Stack struct {
	def      *Definition
	layers   []layer
	ids      rowid.Index
	remote   bool      // some layer is
	touchers []toucher // the layers that are

	// The writes to the layers from resolved upward are numbered in one sequence, and a view
	// is a prefix of it. Generations are always seen whole, so the shortest has least writes.
	resolved, least int
	blocking        blocking

	renumbered bool // some layer's row ids are not its own
}

// A layer is a Layer with its place in a stack.
type layer struct {
	Layer
	fetcher fetcher // nil unless it is remote
	first   int     // the number of its first write in the stack's sequence
	writes  int     // All for one that may grow
	shift   uint64  // added to its row ids, to put them above those of the layers below
	victims *victims
	lapses  *lapses
}

// StackOptions spare a new [Stack] work that has been done before.
type StackOptions struct {
	// Resolved is the number of oldest layers whose own masks already leave out the rows
	// that the others among them hide, as flush.Deletions stores them. Their keys are
	// never read to make a mask, so a number that is too high brings replaced rows back.
	Resolved int

	// Previous, if set, is a stack that the new one continues: it has the same writes, though
	// some have since been flushed, or merged from a stack of the generations alone.
	// The keys of the layers that both have are then not resolved a second time.
	Previous *Stack
}

// NewStack stacks some layers, oldest first. It does no I/O. It fails only if there is
// none, one is nil, they differ in their columns, key or hasher, or a memtable is resolved
// or lies below a generation.
func NewStack(layers []Layer, opts StackOptions) (*Stack, error) {
	if len(layers) == 0 || opts.Resolved < 0 || opts.Resolved > len(layers) {
		return nil, errs.Invalid("a stack needs at least one layer, and cannot have %d of %d resolved", opts.Resolved, len(layers))
	}
	if i := slices.Index(layers, nil); i >= 0 {
		return nil, errs.Invalid("layer %d is nil", i)
	}
	s := &Stack{def: layers[0].Definition(), layers: make([]layer, len(layers)), resolved: opts.Resolved}
	s.blocking.layers = make([]blocked, len(layers))
	firstIDs := make([]uint64, len(layers))
	var writes int
	var endID uint64
	for i, l := range layers {
		if !sameTable(s.def, l.Definition()) {
			return nil, errs.Invalid("layer %d has other columns, another key or another hasher than layer 0", i)
		}
		span := l.Span(All)
		if !span.Fixed && (i < s.resolved || i+1 < len(layers) && layers[i+1].Span(0).Fixed) {
			return nil, errs.Invalid("layer %d is a memtable, which cannot be resolved or lie below a generation", i)
		}
		placed := layer{Layer: l, first: writes, writes: span.Writes, lapses: new(lapses)}
		if span.FirstID < endID {
			placed.shift, s.renumbered = endID-span.FirstID, true
		}
		firstIDs[i], endID = span.FirstID+placed.shift, span.EndID+placed.shift
		if t, ok := l.(toucher); ok {
			s.touchers = append(s.touchers, t)
		}
		if f, ok := l.(fetcher); ok && f.Remote() {
			placed.fetcher, s.remote = f, true
		}
		if i >= s.resolved {
			placed.victims = new(victims)
			writes += span.Writes
		}
		if span.Fixed {
			s.least = writes
		} else if i == len(layers)-1 {
			placed.writes = All
		}
		s.layers[i] = placed
	}
	s.ids = rowid.NewIndex(len(layers), func(i int) rowid.Range { return rowid.Range{First: firstIDs[i]} })
	s.inherit(opts.Previous)
	return s, nil
}

func sameTable(a, b *Definition) bool {
	return a == b || a.Hasher() == b.Hasher() && slices.Equal(a.Key(), b.Key()) && a.Schema().Equal(b.Schema())
}

// inherit shares the victims and lapses that an earlier stack, which may be nil, has found or will find.
// They are row ids, so they hold in both only if neither has renumbered its rows.
func (s *Stack) inherit(previous *Stack) {
	if previous == nil || previous.renumbered || s.renumbered {
		return
	}
	for i := range s.layers { // a generation may have another handle, and the same rows
		span := s.layers[i].Span(0)
		if at := previous.ids.Source(span.FirstID); at >= 0 && span.Fixed {
			if old := previous.layers[at].Span(0); old.Fixed && old.FirstID == span.FirstID && old.EndID == span.EndID && old.Rows == span.Rows {
				s.layers[i].lapses = previous.layers[at].lapses
			}
		}
	}
	for _, old := range previous.layers[previous.resolved:] {
		if !reflect.ValueOf(old.Layer).Comparable() {
			continue // a caller's wrapper, on which == would panic
		}
		for i := s.resolved; i < len(s.layers); i++ {
			if s.layers[i].Layer == old.Layer {
				s.layers[i].victims, s.layers[i].lapses = old.victims, old.lapses
			}
		}
	}
}

// Now returns the table with every write so far.
func (s *Stack) Now() View {
	top := &s.layers[len(s.layers)-1]
	if len(s.layers) == s.resolved {
		return View{stack: s}
	}
	return View{stack: s, writes: top.first + top.Span(top.writes).Writes}
}

// At returns the table as it was after the first n writes to the memtables on top of the
// stack, which must have had that many. A writer that reads only up to its last
// finished batch shows no part of the next. At([All]) is Now.
func (s *Stack) At(n int) View {
	if n >= All-s.least {
		return s.Now()
	}
	return View{stack: s, writes: s.least + max(n, 0)}
}

// A View is a table at one moment. It never changes, costs nothing to make, and is
// valid for as long as its layers are open.
//
// Its sources are numbered as the stack's layers are. Each has a live mask that leaves
// out whatever a newer one has replaced or deleted, so they can be given as they are to
// [New], [Count] and vecsearch.Search.
type View struct {
	stack  *Stack
	writes int // of the stack's sequence
	expiry expiry
}

// Definition returns that of the layers.
func (v View) Definition() *Definition { return v.stack.def }

// Layers returns the number of layers.
func (v View) Layers() int { return len(v.stack.layers) }

// Resolved returns the number of layers that the stack was told are resolved.
func (v View) Resolved() int { return v.stack.resolved }

// has returns an error unless there is a layer i.
func (v View) has(i int) error {
	if i < 0 || i >= v.Layers() {
		return errs.Invalid("no source %d among %d sources", i, v.Layers())
	}
	return nil
}

// Span returns what the view sees of layer i, which must exist, with the stack's row ids.
// Live is by the layer's own mask.
func (v View) Span(i int) Span {
	l := &v.stack.layers[i]
	span := l.Span(v.sees(i))
	span.FirstID, span.EndID = span.FirstID+l.shift, span.EndID+l.shift
	return span
}

// sees returns how many writes of layer i the view has.
func (v View) sees(i int) int {
	l := &v.stack.layers[i]
	if i < v.stack.resolved {
		return l.writes
	}
	return min(max(v.writes-l.first, 0), l.writes)
}
