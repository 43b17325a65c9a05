package branch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
)

// A Side is the branch that wins a conflict.
type Side uint8

// The sides.
const (
	Neither Side = iota
	SourceSide
	TargetSide
)

// A Conflict is something that both sides of a merge changed, in different ways.
type Conflict struct {
	Table string
	Key   []any // the values of the key columns; nil if it is the table or its schema
}

// A ConflictError lists what stopped a merge.
type ConflictError struct{ Conflicts []Conflict }

func (e *ConflictError) Error() string {
	const shown = 10
	var list []string
	for _, c := range e.Conflicts[:min(len(e.Conflicts), shown)] {
		if c.Key == nil {
			list = append(list, fmt.Sprintf("table %q itself", c.Table))
		} else {
			list = append(list, fmt.Sprintf("table %q key %v", c.Table, c.Key))
		}
	}
	if len(e.Conflicts) > shown {
		list = append(list, fmt.Sprintf("and %d more", len(e.Conflicts)-shown))
	}
	return "both branches changed " + strings.Join(list, ", ") + "; nothing was merged (pick a side to decide it)"
}

// Unwrap returns errs.ErrConflict.
func (e *ConflictError) Unwrap() error { return errs.ErrConflict }

// A Plan is what a merge does to its target.
type Plan struct {
	// Edits change the set of tables or their definitions, before Batch applies.
	Edits []func(*manifest.Content)
	Batch record.Batch
	// Format is that of the merged branch, which the edits may need.
	Format int
	// Conflicts are those that were decided for the preferred side.
	Conflicts []Conflict
}

// compare plans a three-way merge, all tables at once.
func compare(ctx context.Context, base, source, target *snapshot.State, prefer Side, now time.Time) (*Plan, error) {
	var names []string
	for _, t := range slices.Concat(base.Tables, source.Tables) {
		names = append(names, t.Def.Name)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	view := func(s *snapshot.State, name string) *snapshot.View {
		at, err := s.Named(name)
		if err != nil {
			return nil
		}
		return new(s.View(at))
	}
	tables := make([]tableMerge, len(names))
	err := parallel.Requests(ctx, len(names), func(ctx context.Context, i int) error {
		name := names[i]
		tables[i] = tableMerge{name: name, base: view(base, name), source: view(source, name), target: view(target, name), prefer: prefer, now: now}
		return tables[i].run(ctx)
	})
	if err != nil {
		return nil, err
	}
	plan := new(Plan)
	for _, t := range tables {
		plan.Edits = append(plan.Edits, t.Edits...)
		plan.Batch.Changes = append(plan.Batch.Changes, t.Batch.Changes...)
		plan.Conflicts = append(plan.Conflicts, t.Conflicts...)
	}
	if prefer == Neither && len(plan.Conflicts) > 0 {
		return nil, &ConflictError{plan.Conflicts}
	}
	return plan, nil
}

// A tableMerge is the merge of the tables of one name. A side that has none is nil.
type tableMerge struct {
	Plan
	name                 string
	base, source, target *snapshot.View
	prefer               Side
	now                  time.Time
	size                 int // of the changes
}

func sameTable(a, b *snapshot.View) bool { return a != nil && b != nil && a.Origin == b.Origin }

func (m *tableMerge) run(ctx context.Context) error {
	base, source, target := m.base, m.source, m.target
	// A merge into the source may have replaced its table by another of the same
	// origin, whose row ids have nothing to do with the base's.
	kept := base != nil && source != nil && base.ID == source.ID
	switch {
	case kept && base.Mark == source.Mark && base.Def.Equal(source.Def):
		return nil
	case source == nil && !sameTable(base, target):
		return nil // both dropped it
	case !kept:
		// The source has created, dropped or replaced the table.
		if untouched, err := m.targetUntouched(ctx); err != nil {
			return err
		} else if untouched {
			return m.replace(ctx)
		}
	case !sameTable(base, target):
	case target.Descends(source.Def):
		return m.mergeRows(ctx, target.ID, target.Def)
	case source.Descends(target.Def):
		m.Edits = append(m.Edits, func(c *manifest.Content) {
			t := c.Edit(target.ID)
			c.Alter(t, source.Def)
			t.Earlier = source.Earlier
		})
		return m.mergeRows(ctx, target.ID, source.Def)
	}
	m.Conflicts = append(m.Conflicts, Conflict{Table: m.name})
	if m.prefer == SourceSide {
		return m.replace(ctx)
	}
	return nil
}

// errDiffers ends a comparison at the first difference.
var errDiffers = errors.New("differs")

// targetUntouched reports whether the target has the table just as the base has.
func (m *tableMerge) targetUntouched(ctx context.Context) (bool, error) {
	if m.base == nil || m.target == nil {
		return m.base == nil && m.target == nil, nil
	}
	if !sameTable(m.base, m.target) || !m.base.Def.Equal(m.target.Def) {
		return false, nil
	}
	inBase, err := m.base.Live.Count(ctx)
	inTarget, targetErr := m.target.Live.Count(ctx)
	err = errors.Join(err, targetErr)
	if err != nil || inBase != inTarget {
		return false, err
	}
	err = read.RowsFrom(ctx, *m.base, 0, m.base.Def.All, asRows(m.base, m.base.Def, func(batch rows) error {
		there, err := lookUp(ctx, m.target, m.base.Def, &batch.keys)
		for i := 0; err == nil && i < batch.keys.Len(); i++ {
			if !batch.equal(i, there) {
				return errDiffers
			}
		}
		return err
	}))
	if errors.Is(err, errDiffers) {
		return false, nil
	}
	return err == nil, err
}

// replace gives the target the source's table, whole, in place of its own.
func (m *tableMerge) replace(ctx context.Context) error {
	if target := m.target; target != nil {
		m.Edits = append(m.Edits, func(c *manifest.Content) {
			c.Tables = slices.DeleteFunc(c.Tables, func(t *manifest.Table) bool { return t.ID == target.ID })
		})
	}
	if m.source == nil {
		return nil
	}
	table := &manifest.Table{ID: manifest.NewNumber(), Origin: m.source.Origin, Def: m.source.Def, Earlier: m.source.Earlier}
	m.Edits = append(m.Edits, func(c *manifest.Content) { c.Tables = append(c.Tables, table) })
	return read.RowsFrom(ctx, *m.source, 0, m.source.Def.All, asRows(m.source, table.Def, func(batch rows) error {
		return m.add(record.Change{Table: table.ID, Def: table.Def, Keys: batch.keys, Cols: batch.cols})
	}))
}
