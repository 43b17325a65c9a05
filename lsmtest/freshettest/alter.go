package freshettest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

func (a *adapter) Alter(ctx context.Context, alteration lsmtest.Alteration) error {
	a.feeds.dismiss()
	t, err := a.db.Table(alteration.Table)
	if err != nil {
		return err
	}
	spec, err := t.Spec()
	if err != nil {
		return err
	}
	// Branches that take the same alterations must get the same changes.
	d := diceFor(a.seed, fmt.Sprint(alteration))
	alteration.Index.Column = fieldNamed(spec.Schema, alteration.Index.Column).Name
	changes := slices.Concat(a.unseenChanges(spec, alteration.Column.Name, d), a.widen(spec, d), a.changes(spec, alteration, d))
	if d.oneIn(3) {
		name := pick(d, append(spec.Key, cmp.Or(spec.OrderBy, spec.Key[0]))...)
		changes = append(changes, freshet.RenameColumn(name, name+renamed))
	}
	return kindOf(t.Alter(ctx, changes...))
}

// changes at times takes a column by way of another name, all in one call.
func (a *adapter) changes(spec freshet.TableSpec, alteration lsmtest.Alteration, d dice) []freshet.Change {
	const interim = "for a moment"
	var changes []freshet.Change
	name := alteration.Column.Name
	detour := name != "" && d.oneIn(3)
	if detour && alteration.Kind != lsmtest.AddColumn {
		changes, name = append(changes, freshet.RenameColumn(name, interim)), interim
	}
	switch alteration.Kind {
	case lsmtest.AddColumn:
		// As in a new table, either all the timestamps are mapped or none is.
		f := a.field(alteration.Column, alteration.Column.Type != lsmtest.Timestamp || slices.ContainsFunc(spec.Schema.Fields(), func(f arrow.Field) bool {
			return f.Type.ID() == arrow.UINT64 && kitColumn(f).Type == lsmtest.Timestamp
		}))
		f = declared(f, d)
		f.Nullable = !d.oneIn(2) // the column is, whatever its field says
		if detour {
			f.Name = interim
			return []freshet.Change{freshet.AddColumn(f), freshet.RenameColumn(interim, name)}
		}
		changes = append(changes, freshet.AddColumn(f))
	case lsmtest.DropColumn:
		changes = append(changes, freshet.DropColumn(name))
	case lsmtest.RenameColumn:
		changes = append(changes, freshet.RenameColumn(name, alteration.NewName))
	case lsmtest.WidenColumn:
		if changes = append(changes, freshet.WidenColumn(name, arrow.PrimitiveTypes.Int64)); detour {
			changes = append(changes, freshet.RenameColumn(interim, alteration.Column.Name))
		}
	case lsmtest.AddIndex:
		changes = append(changes, freshet.AddIndex(a.opts.index(alteration.Index)))
	case lsmtest.DropIndex:
		changes = append(changes, freshet.DropIndex(a.opts.index(alteration.Index)))
	}
	return changes
}

// unseenChanges returns some that no read may notice. The index of the column that is
// being altered stays, since a new one would hide a fault in keeping the old.
func (a *adapter) unseenChanges(spec freshet.TableSpec, altered string, d dice) (changes []freshet.Change) {
	if d.oneIn(4) {
		changes = append(changes, freshet.SetZstd(!spec.Zstd))
	}
	for _, index := range spec.Indexes {
		again := index
		if a.opts.OwnGraph && indexOf(index).Kind == lsmtest.IndexVector {
			again = freshet.VectorIndex(index.Column(), index.Metric(), pick(d, freshet.WithGraphLinks(16), freshet.WithGraphLinks(20), freshet.WithEfConstruction(120)))
		}
		if index.Column() != altered && d.oneIn(4) {
			changes = append(changes, freshet.DropIndex(index), freshet.AddIndex(again))
		}
	}
	return changes
}

// widen takes some columns to the next type of their form, and all that are on a ladder.
func (a *adapter) widen(spec freshet.TableSpec, d dice) (changes []freshet.Change) {
	for _, f := range spec.Schema.Fields() {
		types, at := a.typesOf(f)
		fixed := f.Name == spec.OrderBy || slices.Contains(spec.Key, f.Name) || a.startsOld()
		if !fixed && at >= 0 && at+1 < len(types) && (rungsOf(&f) != nil || d.oneIn(2)) {
			changes = append(changes, freshet.WidenColumn(f.Name, types[at+1]))
		}
	}
	return changes
}
