package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// Evolve makes a table serve a spec, by those changes that lose nothing. With exact, it also drops
// the columns and defaults that spec lacks, and takes its expiry. What it cannot mend is an errs.ErrConflict, as from Accepts.
func Evolve(spec Spec, exact bool) Change {
	return Change{func(t *Table) error {
		want, err := New(t.Name, spec)
		if err != nil {
			return final{err}
		}
		if err := want.CheckSourceIDs(); err != nil {
			return final{err}
		}
		if err := t.seal(); err != nil { // after any earlier changes
			return err
		}
		pairs, err := t.pair(want)
		if err != nil {
			return final{err}
		}
		for _, c := range t.differences(want, spec.Defaults, pairs, exact) {
			if err := c.apply(t); err != nil {
				return final{errs.New(errs.ErrConflict, "table %q exists, and cannot be changed to suit: %w", t.Name, err)}
			}
		}
		if err := t.seal(); err != nil {
			return err
		}
		if err := t.Accepts(spec); err != nil {
			return final{err}
		}
		return nil
	}}
}

// final is the error of a change that Alter passes on as it is.
type final struct{ error }

// differences returns the changes that take t towards another table, whose columns pair has placed.
func (t *Table) differences(want *Table, defaults map[string]any, pairs []int, exact bool) (changes []Change) {
	names := map[uint32]string{}
	for i, f := range t.Fields {
		switch w := slices.Index(pairs, i); {
		case w >= 0:
			names[f.ID] = want.Fields[w].Name
		case t.roles[i]&(roleKey|roleOrder) != 0: // Accepts says why
		case exact:
			changes = append(changes, DropColumn(f.Name))
		case !f.Nullable && f.Default == "":
			changes = append(changes, AllowNull(f.Name))
		}
	}
	changes = append(changes, Change{func(t *Table) error { // all at once, since two may swap
		for i, f := range t.Fields {
			if _, wanted := want.Lookup(f.Name); wanted && names[f.ID] == "" {
				return fmt.Errorf("by the source ids, its column %q is not the spec's of that name; rename or drop it first", f.Name)
			}
			t.Fields[i].Name = cmp.Or(names[f.ID], f.Name)
		}
		return nil
	}})
	for w, f := range want.Fields {
		if pairs[w] < 0 {
			changes = append(changes, AddColumn(f.Field))
		} else {
			changes = append(changes, t.widenings(pairs[w], f)...)
		}
		if id := f.sourceID(); id != "" {
			changes = append(changes, identify(f.Name, id))
		}
		if f.Default != "" {
			changes = append(changes, takeDefault(f, defaults[f.Name]))
		} else if exact {
			changes = append(changes, SetDefault(f.Name, nil))
		}
	}
	for _, x := range want.Spec().Indexes {
		has := func(own Index) bool {
			return own.Kind == x.Kind && own.Path == x.Path && names[own.Field] == cmp.Or(x.Base, x.Column)
		}
		if !slices.ContainsFunc(t.Indexes, has) {
			changes = append(changes, AddIndex(x))
		}
	}
	if want.KeepDeletes > t.KeepDeletes {
		changes = append(changes, SetKeepDeletes(want.KeepDeletes))
	}
	if exact {
		changes = append(changes, SetExpiry(want.expirySpec()))
	}
	return changes
}

// widenings returns the changes that let column i hold what a field can.
func (t *Table) widenings(i int, want Field) (changes []Change) {
	have := t.Fields[i]
	if dt := asStored(want.Field, have.Field).Type; !widens(dt, have.Type) && widens(have.Type, dt) {
		changes = append(changes, WidenColumn(want.Name, dt))
	}
	if want.Nullable && !have.Nullable {
		changes = append(changes, AllowNull(want.Name))
	}
	return changes
}

// takeDefault gives a column the default of a spec's field, of which value is the Go form.
func takeDefault(want Field, value any) Change {
	return ofColumn(want.Name, (*Table).find, func(t *Table, i int) (err error) {
		f := &t.Fields[i]
		if w := asStored(want.Field, f.Field); widens(w.Type, f.Type) { // or else Accepts says why
			f.Default, err = f.defaultAs(w, value)
		}
		return err
	})
}

// Same reports whether two versions of a table differ in nothing but their number.
func (t *Table) Same(o *Table) bool {
	renumbered := *o
	renumbered.Version = t.Version
	return t.Equal(&renumbered)
}
