package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// SourceID is the key of a field's metadata that tells a column under another name.
const SourceID = "freshet.source_id"

// Evolve makes a table serve a spec, by those changes that lose nothing. With exact, it also drops
// the columns and defaults that spec lacks, and takes its expiry. What it cannot mend is an errs.ErrConflict, as from Accepts.
func Evolve(spec Spec, exact bool) Change {
	return Change{func(t *Table) error {
		want, err := New(t.Name, spec)
		if err != nil {
			return final{err}
		}
		if err := cmp.Or(want.checkSourceIDs(), t.checkSourceIDs()); err != nil {
			return err
		}
		if err := t.seal(); err != nil { // after any earlier changes
			return err
		}
		for _, c := range t.differences(want, exact) {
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

// differences returns the changes that take t towards another table.
func (t *Table) differences(want *Table, exact bool) (changes []Change) {
	pairs := t.pair(want)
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
			t.Fields[i].Name = cmp.Or(names[f.ID], f.Name)
		}
		return nil
	}})
	defaults := want.defaults()
	for w, f := range want.Fields {
		if pairs[w] < 0 {
			changes = append(changes, AddColumn(f.Field))
		} else {
			changes = append(changes, t.widenings(pairs[w], f)...)
			if f.sourceID() != "" && t.Fields[pairs[w]].sourceID() == "" {
				changes = append(changes, identify(f.Name, f.sourceID()))
			}
		}
		if exact || f.Default != "" {
			changes = append(changes, SetDefault(f.Name, defaults[f.Name]))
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

func (f Field) sourceID() string {
	id, _ := f.Metadata.GetValue(SourceID)
	return id
}

// checkSourceIDs refuses two columns with one source id, since one would be taken for the other.
func (t *Table) checkSourceIDs() error {
	names := map[string]string{}
	for _, f := range t.Fields {
		id := f.sourceID()
		if other, taken := names[id]; taken && id != "" {
			return fmt.Errorf("columns %q and %q have the same source id %q", other, f.Name, id)
		}
		names[id] = f.Name
	}
	return nil
}

// LacksSourceID reports whether a spec that t accepts has a source id for a column that has none.
func (t *Table) LacksSourceID(spec Spec) bool {
	return slices.ContainsFunc(spec.Schema.Fields(), func(want arrow.Field) bool {
		i, ok := t.byName[want.Name]
		return ok && t.Fields[i].sourceID() == "" && Field{Field: want}.sourceID() != ""
	})
}

// identify gives a column its source id, without which its next rename would be taken for a drop.
func identify(name, id string) Change {
	return ofColumn(name, (*Table).find, func(t *Table, i int) error {
		metadata := t.Fields[i].Metadata.ToMap()
		metadata[SourceID] = id
		t.Fields[i].Metadata = arrow.MetadataFrom(metadata)
		return nil
	})
}

// pair returns, for each column of another table, the position of the same column in t, or -1.
// Source ids decide where both have one, and otherwise names.
func (t *Table) pair(want *Table) []int {
	id := Field.sourceID
	byID := map[string]int{}
	for i, f := range t.Fields {
		byID[id(f)] = i
	}
	pairs := slices.Repeat([]int{-1}, len(want.Fields))
	for w, f := range want.Fields {
		if i, ok := byID[id(f)]; ok && id(f) != "" && !slices.Contains(pairs, i) {
			pairs[w] = i
		}
	}
	for w, f := range want.Fields {
		if i, ok := t.byName[f.Name]; ok && pairs[w] < 0 && (id(f) == "" || id(t.Fields[i]) == "") && !slices.Contains(pairs, i) {
			pairs[w] = i
		}
	}
	return pairs
}

// Same reports whether two versions of a table differ in nothing but their number.
func (t *Table) Same(o *Table) bool {
	renumbered := *o
	renumbered.Version = t.Version
	return t.Equal(&renumbered)
}
