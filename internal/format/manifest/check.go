package manifest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-db/freshet/internal/base/rowid"
)

// A manifest is held to what readers assume before it is written, and again after it is read.

// checkChanges checks the tables that differ from those of the stack. The others have been checked.
func (m *Manifest) checkChanges() error {
	s := &m.annexed.Tables
	if s.whole() {
		return m.check(m.Tables)
	}
	var added []*Table // an edit keeps its name
	for _, c := range diff(s.slots, m.Tables) {
		switch {
		case c.empties():
		case len(s.slots) == 0 || c.Slot > s.slots[len(s.slots)-1].Slot:
			added = append(added, c.Entry)
		default:
			if err := c.Entry.check(); err != nil {
				return err
			}
		}
	}
	return m.check(added)
}

// check checks some of the manifest's tables, and that no other has the name of one.
func (m *Manifest) check(tables []*Table) error {
	if len(tables) == 0 {
		return nil
	}
	seen := make(map[string]bool, len(tables))
	for _, t := range tables {
		if err := t.check(); err != nil {
			return err
		}
		seen[t.Def.Name] = false
	}
	for _, t := range m.Tables {
		if twice, ok := seen[t.Def.Name]; twice {
			return fmt.Errorf("table %q is listed twice", t.Def.Name)
		} else if ok {
			seen[t.Def.Name] = true
		}
	}
	return nil
}

func (t *Table) check() error {
	if t == nil || t.Def == nil {
		return errors.New("a table is undefined")
	}
	end := uint64(0)
	for _, g := range t.Generations {
		if g == nil || g.Rows < 0 || g.Deletes < 0 || g.Dead() < 0 || g.Dead() > g.Rows {
			return fmt.Errorf("a generation of table %q has impossible counts", t.Def.Name)
		}
		ids := g.IDs
		if ids.First < end || ids.End < ids.First+uint64(g.Rows) || ids.End > t.Next.Rows || ids.End-ids.First > rowid.MaxSpan {
			return fmt.Errorf("the row ids of %s are out of order", g.Name)
		}
		end = ids.End
	}
	if !t.indexesFit() {
		return fmt.Errorf("an index of table %q is of the wrong kind", t.Def.Name)
	}
	return nil
}

// checkDecoded checks what an object holds, without its annexes.
func (m *Manifest) checkDecoded() error {
	if slices.Contains(m.Pins, nil) || slices.Contains(m.Branches, nil) {
		return errors.New("a pin or a branch is undefined")
	}
	for _, l := range m.lists() {
		if !l.wellFormed(m.Format) {
			return errors.New("the changes to a list are malformed")
		}
	}
	return m.check(m.Tables)
}

// wellFormed reports whether a decoded list is either whole or a stack.
func (l list[T]) wellFormed(format int) bool {
	if l.whole() {
		return l.Annexes == nil && l.Changes == nil
	}
	return format >= Format2 && len(*l.values) == 0 && sound(l.Changes)
}

// sound reports whether decoded changes are safe to work with: they are in order, leave room
// for more slots, and have no undefined table.
func sound[T comparable](changes []change[T]) bool {
	for i, c := range changes {
		t, _ := any(c.Entry).(*Table)
		if c.Slot >= 1<<62 || i > 0 && c.Slot <= changes[i-1].Slot || t != nil && t.Def == nil {
			return false
		}
	}
	return true
}
