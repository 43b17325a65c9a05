package branch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/schema"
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

// A tableMerge is the merge of the tables of one name. A side that has none is nil.
type tableMerge struct {
	merger       *Merger
	name         string
	base, source *snapshot.View

	involved    bool          // the source has changed the table, so the outcome depends on target
	target      standing      // as the last Run met it
	def         *schema.Table // under which rows are merged by key, if they are
	conflicting bool          // the table itself

	// The merger's turn guards what follows.
	upserted, deleted int
	conflicts         map[string][]any // by encoded key
}

// A standing tells whether a table has changed. The zero one is of no table.
type standing struct {
	id   uint64
	def  *schema.Table
	mark manifest.Mark
}

func standingOf(v snapshot.View) standing { return standing{v.ID, v.Def, v.Mark} }

func sameTable(a, b *snapshot.View) bool { return a != nil && b != nil && a.Origin == b.Origin }

func (m *tableMerge) run(ctx context.Context, target *snapshot.View) error {
	base, source := m.base, m.source
	// A merge into the source may have replaced its table by another of the same
	// origin, whose row ids have nothing to do with the base's.
	kept := base != nil && source != nil && base.ID == source.ID
	if kept && base.Mark == source.Mark && base.Def.Equal(source.Def) || source == nil && !sameTable(base, target) {
		return nil // the source has left it alone, or both have dropped it
	}
	byKey := kept && sameTable(base, target) && target.Descends(source.Def)
	if kept && !byKey {
		// The deletes of expired rows move the source's mark too, and must not decide a whole table.
		if untouched, err := m.untouched(ctx, source); untouched || err != nil {
			return err
		}
	}
	if m.involved = true; target != nil {
		if was := m.merger.expiring[target.ID]; was != nil && !was.Equal(target.Def) {
			return ErrOutdated
		}
		m.target = standingOf(*target)
		if err := m.merger.watch(ctx, target.ID); err != nil {
			return err
		}
	}
	switch {
	case !kept:
		// The source has created, dropped or replaced the table.
		if untouched, err := m.untouched(ctx, target); err != nil {
			return err
		} else if untouched {
			return m.replace(ctx)
		}
	case byKey:
		m.def = target.Def
		return m.mergeRows(ctx, target)
	case sameTable(base, target) && source.Descends(target.Def):
		m.def = source.Def
		err := m.merger.edit(ctx, func(c *manifest.Content) {
			t := c.Edit(m.target.id)
			c.Alter(t, source.Def)
			t.Earlier = source.Earlier
		})
		if err == nil && source.Def.Expiry != target.Def.Expiry {
			err = m.deleteExpired(ctx, target)
		}
		if err != nil {
			return err
		}
		return m.mergeRows(ctx, target)
	}
	if m.conflicting = true; m.merger.prefer == SourceSide {
		return m.replace(ctx)
	}
	return nil
}

// deleteExpired keeps the target's expired rows from coming back under another expiry.
func (m *tableMerge) deleteExpired(ctx context.Context, target *snapshot.View) error {
	return read.RowsExpired(ctx, *target, target.Def.All, asRows(target, m.def, func(expired rows) error {
		c := record.Change{Table: target.ID, Def: m.def, Keys: expired.keys}
		c.SetDeletes(expired.cols, m.merger.now)
		return m.merger.give(ctx, func(out Output) error { return out.Add(ctx, c) })
	}))
}

// errDiffers ends a comparison at the first difference.
var errDiffers = errors.New("differs")

// untouched reports whether a side has the table just as the base has.
func (m *tableMerge) untouched(ctx context.Context, side *snapshot.View) (bool, error) {
	if m.base == nil || side == nil {
		return m.base == nil && side == nil, nil
	}
	if !sameTable(m.base, side) || !m.base.Def.Equal(side.Def) {
		return false, nil
	}
	inBase, err := m.base.Live.Count(ctx)
	inSide, sideErr := side.Live.Count(ctx)
	err = errors.Join(err, sideErr)
	if err != nil || inBase != inSide {
		return false, err
	}
	err = read.RowsFrom(ctx, *m.base, 0, m.base.Def.All, asRows(m.base, m.base.Def, func(batch rows) error {
		there, err := lookUp(ctx, side, m.base.Def, &batch.keys)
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
	var table *manifest.Table
	if m.source != nil {
		table = &manifest.Table{ID: manifest.NewNumber(), Origin: m.source.Origin, Def: m.source.Def, Earlier: m.source.Earlier}
	}
	err := m.merger.edit(ctx, func(c *manifest.Content) {
		c.Tables = slices.DeleteFunc(c.Tables, func(t *manifest.Table) bool { return t.ID == m.target.id })
		if table != nil {
			c.Tables = append(c.Tables, table)
		}
	})
	if err != nil || table == nil {
		return err
	}
	if err := m.merger.watch(ctx, table.ID); err != nil {
		return err
	}
	return read.RowsFrom(ctx, *m.source, 0, m.source.Def.All, asRows(m.source, table.Def, func(batch rows) error {
		return m.give(ctx, verdict{change: record.Change{Table: table.ID, Def: table.Def, Keys: batch.keys, Cols: batch.cols}})
	}))
}
