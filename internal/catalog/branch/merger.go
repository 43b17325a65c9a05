package branch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

var (
	// ErrEnough is what an Output returns if it wants no more of a merge.
	ErrEnough = errors.New("no more changes are wanted")
	// ErrTableChanged says that a write to the target bears on a whole table, so Rerun cannot follow it.
	ErrTableChanged = errors.New("the table was to be replaced, or to get another key or expiry")
	// ErrOutdated says that a merge must begin again, with a new Merger.
	ErrOutdated = errors.New("a table to be merged, whose rows expire, has been altered since the merge began")
)

// An Output takes what a merge does to its target. Its calls do not overlap.
type Output interface {
	// Watch names a table that the merge depends on, or makes, before any change to that.
	Watch(table uint64)
	// Edit creates, alters or drops a table, before any change to its rows.
	Edit(func(*manifest.Content))
	Add(ctx context.Context, c record.Change) error
}

// A Merger works out the three-way merge of a pinned state of a branch. It changes nothing.
type Merger struct {
	base, source *snapshot.State
	remote       bool
	prefer       Side
	offset       record.Offset // makes the source the base of the next merge

	// Rows expire as of one time, however long the merge takes. So the target must not delete
	// those that expire later, as a change of expiry does.
	now      time.Time
	expiring map[uint64]*schema.Table // the target's tables with an expiry, as they were then

	// Of the last Run:
	tables []*tableMerge
	turn   gate.Lock // at its Output
	out    Output
}

// Merged says what a merge does. freshet.MergeResult documents the fields.
type Merged struct {
	Upserted, Deleted int
	Conflicts         []Conflict
}

// Close lets go of the two states.
func (m *Merger) Close() {
	m.base.Release()
	m.source.Release()
}

// Offsets returns those that the target must store along with the changes.
func (m *Merger) Offsets() []record.Offset { return []record.Offset{m.offset} }

// Run gives out what the merge does to a state of the target, all tables at once.
func (m *Merger) Run(ctx context.Context, target *snapshot.State, out Output) error {
	var names []string
	for _, t := range slices.Concat(m.base.Tables, m.source.Tables) {
		names = append(names, t.Def.Name)
	}
	slices.Sort(names)
	view := func(s *snapshot.State, name string) *snapshot.View {
		at, err := s.Named(name)
		if err != nil {
			return nil
		}
		return new(s.View(at).AsOf(m.now)) // an expired row is absent, whether or not its side has deleted it yet
	}
	m.tables, m.out = nil, out
	for _, name := range slices.Compact(names) {
		m.tables = append(m.tables, &tableMerge{merger: m, name: name, base: view(m.base, name), source: view(m.source, name), conflicts: map[string][]any{}})
	}
	err := parallel.Cancelling(ctx, parallel.Width(m.remote), len(m.tables), func(ctx context.Context, i int) error {
		return m.tables[i].run(ctx, view(target, m.tables[i].name))
	})
	return cmp.Or(err, m.Err())
}

// Holds reports whether the last Run would come out the same on a later state of its target.
func (m *Merger) Holds(later *snapshot.State) bool {
	for _, t := range m.tables {
		var now standing
		if at, err := later.Named(t.name); err == nil {
			now = standingOf(later.View(at))
		}
		if t.involved && now != t.target {
			return false
		}
	}
	return true
}

// Rerun works the merge out again for some keys of a table of the target, which have been
// written between two views of it.
func (m *Merger) Rerun(ctx context.Context, before, after snapshot.View, keys *pkhash.Keys) ([]record.Change, error) {
	t := m.tables[slices.IndexFunc(m.tables, func(t *tableMerge) bool { return t.involved && t.target.id == after.ID })]
	switch {
	case t.def != nil && t.def.Rekeyed == after.Def.Rekeyed && t.def.Expiry == after.Def.Expiry && t.source.Def.Expiry == t.base.Def.Expiry:
		return t.redo(ctx, new(before.AsOf(m.now)), new(after.AsOf(m.now)), keys)
	case t.conflicting:
		return nil, nil // one side's table is kept whole, whatever its rows
	default:
		return nil, ErrTableChanged
	}
}

// Result returns what the merge does, as far as it has been worked out.
func (m *Merger) Result() (r Merged) {
	for _, t := range m.tables {
		r.Upserted, r.Deleted = r.Upserted+t.upserted, r.Deleted+t.deleted
		if t.conflicting {
			r.Conflicts = append(r.Conflicts, Conflict{Table: t.name})
		}
		for _, key := range slices.Sorted(maps.Keys(t.conflicts)) {
			r.Conflicts = append(r.Conflicts, Conflict{t.name, t.conflicts[key]})
		}
	}
	return r
}

// Err returns a *ConflictError if there are conflicts, and no side is preferred.
func (m *Merger) Err() error {
	if m.prefer != Neither {
		return nil
	}
	if conflicts := m.Result().Conflicts; len(conflicts) > 0 {
		return &ConflictError{conflicts}
	}
	return nil
}

// give runs fn on the output, in its turn.
func (m *Merger) give(ctx context.Context, fn func(Output) error) error {
	if err := m.turn.Lock(ctx); err != nil {
		return err
	}
	defer m.turn.Unlock()
	return fn(m.out)
}

// edit gives the output an edit, which may need the source's format: an upgrade can reach a
// branch before its parent.
func (m *Merger) edit(ctx context.Context, edit func(*manifest.Content)) error {
	return m.give(ctx, func(out Output) error {
		out.Edit(func(c *manifest.Content) {
			c.Format = max(c.Format, m.source.Manifest.Format)
			edit(c)
		})
		return nil
	})
}

func (m *Merger) watch(ctx context.Context, table uint64) error {
	return m.give(ctx, func(out Output) error {
		out.Watch(table)
		return nil
	})
}
