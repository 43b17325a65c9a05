package schema

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// SourceID is the key of a field's metadata that tells a column under another name.
const SourceID = "freshet.source_id"

func (f Field) sourceID() string {
	id, _ := f.Metadata.GetValue(SourceID)
	return id
}

// holders returns the positions of the columns that have a source id. A stored table may have several:
// metadata is the user's, and comes along with a column that a query selects twice.
func (t *Table) holders(id string) (at []int) {
	for i, f := range t.Fields {
		if id != "" && f.sourceID() == id {
			at = append(at, i)
		}
	}
	return at
}

// CheckSourceIDs refuses two columns with one source id, since one would be taken for the other.
func (t *Table) CheckSourceIDs() error {
	for _, f := range t.Fields {
		if at := t.holders(f.sourceID()); len(at) > 1 {
			return t.invalid(t.shared(at))
		}
	}
	return nil
}

func (t *Table) shared(holders []int) error {
	a, b := t.Fields[holders[0]], t.Fields[holders[1]]
	return fmt.Errorf("columns %q and %q have the same source id %q", a.Name, b.Name, a.sourceID())
}

// pair returns, for each column of another table, the position of the same column in t, or -1.
// Source ids decide where both have one, and otherwise names. An id that columns of t share counts as none.
func (t *Table) pair(want *Table) ([]int, error) {
	pairs := slices.Repeat([]int{-1}, len(want.Fields))
	for w, f := range want.Fields {
		if at := t.holders(f.sourceID()); len(at) == 1 {
			pairs[w] = at[0]
		}
	}
	for w, f := range want.Fields {
		i, named := t.byName[f.Name]
		if named && pairs[w] < 0 && !slices.Contains(pairs, i) && (f.sourceID() == "" || len(t.holders(t.Fields[i].sourceID())) != 1) {
			pairs[w] = i
		}
		if at := t.holders(f.sourceID()); len(at) > 1 && !slices.Contains(at, pairs[w]) {
			return nil, errs.New(errs.ErrConflict, "table %q exists, but its %w, so either may be %q; give them their ids under their present names first",
				t.Name, t.shared(at), f.Name)
		}
	}
	return pairs, nil
}

// PairsByName returns an errs.ErrConflict if, by its source id, a column of another table is not the one of its name in t.
func (t *Table) PairsByName(want *Table) error {
	pairs, err := t.pair(want)
	for w, i := range pairs {
		if name := want.Fields[w].Name; i < 0 || t.Fields[i].Name != name {
			return errs.New(errs.ErrConflict, "table %q exists, but by its source id %q is another column", t.Name, name)
		}
	}
	return err
}

// HasSourceIDs reports whether each source id of another table is on the column of the same name in t, and on no other.
func (t *Table) HasSourceIDs(want *Table) bool {
	return !slices.ContainsFunc(want.Fields, func(f Field) bool {
		at := t.holders(f.sourceID())
		return f.sourceID() != "" && (len(at) != 1 || t.Fields[at[0]].Name != f.Name)
	})
}

// identify makes a column the only one with a source id, without which its next rename would be taken for a drop.
func identify(name, id string) Change {
	return ofColumn(name, (*Table).find, func(t *Table, i int) error {
		for _, other := range t.holders(id) {
			if other != i {
				t.Fields[other].setSourceID("")
			}
		}
		if t.Fields[i].sourceID() != id {
			t.Fields[i].setSourceID(id)
		}
		return nil
	})
}

func (f *Field) setSourceID(id string) {
	metadata := f.Metadata.ToMap()
	if metadata[SourceID] = id; id == "" {
		delete(metadata, SourceID)
	}
	f.Metadata = arrow.MetadataFrom(metadata)
}
