package freshettest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	if want, ok := a.wanted(spec, alteration); ok && alteration.Kind != lsmtest.SetLifetime && alteration.Kind != lsmtest.SetDefault {
		want.Evolve = true
		_, err := a.db.EnsureTable(ctx, alteration.Table, want)
		return kindOf(err)
	}
	return kindOf(t.Alter(ctx, a.changesFor(spec, alteration)...))
}

// wanted at times says an alteration by the spec that it leads to.
func (a *adapter) wanted(spec freshet.TableSpec, alteration lsmtest.Alteration) (_ freshet.TableSpec, ok bool) {
	fields := spec.Schema.Fields()
	at := slices.IndexFunc(fields, func(f arrow.Field) bool { return kitName(f.Name) == alteration.Column.Name })
	switch kind := alteration.Kind; {
	case !diceFor(a.seed, fmt.Sprint("spec", alteration)).oneIn(3):
		return spec, false
	case kind == lsmtest.AllowNull:
		fields[at].Nullable = true
	case kind == lsmtest.WidenKey:
		fields[at].Type = numbers.Int64
	case kind == lsmtest.SetDefault && alteration.Column.Default == nil:
		spec.Defaults = maps.Clone(spec.Defaults)
		delete(spec.Defaults, fields[at].Name)
	case kind == lsmtest.SetLifetime:
		spec.Expiry = expiryOf(spec.Schema, alteration.Lifetime)
	default:
		return spec, false
	}
	spec.Schema = arrow.NewSchema(fields, nil)
	return spec, true
}

// changesFor returns an alteration among other changes, which no read may notice.
func (a *adapter) changesFor(spec freshet.TableSpec, alteration lsmtest.Alteration) []freshet.Change {
	if want, ok := a.wanted(spec, alteration); ok {
		return []freshet.Change{freshet.Conform(want)}
	}
	// Branches that take the same alterations must get the same changes.
	d := diceFor(a.seed, fmt.Sprint(alteration))
	alteration.Index.Column = fieldNamed(spec.Schema, alteration.Index.Column).Name
	changes := slices.Concat(a.unseenChanges(spec, alteration.Column.Name, d), a.widen(spec, d), a.changes(spec, alteration, d))
	if f := fieldNamed(spec.Schema, alteration.Column.Name); alteration.Kind == lsmtest.SetDefault { // before its type is another
		changes = slices.Insert(changes, 0, freshet.SetDefault(f.Name, a.cell(f, alteration.Column.Default)))
	}
	if d.oneIn(3) {
		name := pick(d, append(spec.Key, cmp.Or(spec.OrderBy, spec.Key[0]))...)
		changes = append(changes, freshet.RenameColumn(name, name+renamed))
	}
	return changes
}

// changes at times takes a column by way of another name, all in one call.
func (a *adapter) changes(spec freshet.TableSpec, alteration lsmtest.Alteration, d dice) []freshet.Change {
	const interim = "for a moment"
	var changes []freshet.Change
	name := fieldNamed(spec.Schema, alteration.Column.Name).Name
	switch alteration.Kind {
	case lsmtest.SetDefault:
		return nil
	case lsmtest.AllowNull:
		return []freshet.Change{freshet.AllowNull(name)}
	case lsmtest.WidenKey:
		return []freshet.Change{freshet.WidenColumn(name, numbers.Int64)}
	case lsmtest.RenameTable:
		return []freshet.Change{freshet.RenameTable(alteration.NewName)}
	case lsmtest.SetLifetime:
		return []freshet.Change{freshet.SetExpiry(expiryOf(spec.Schema, alteration.Lifetime))}
	}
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
		value := a.cell(f, alteration.Column.Default)
		f = declared(f, d)
		f.Nullable = !d.oneIn(2) // the column is, whatever its field says
		if detour {
			f.Name = interim
		}
		if changes = append(changes, freshet.AddColumn(f)); detour {
			changes = append(changes, freshet.RenameColumn(interim, name))
		}
		if value != nil {
			changes = append(changes, freshet.SetDefault(name, value))
		}
	case lsmtest.DropColumn:
		changes = append(changes, freshet.DropColumn(name))
	case lsmtest.RenameColumn:
		changes = append(changes, freshet.RenameColumn(name, alteration.NewName))
	case lsmtest.WidenColumn:
		if changes = append(changes, freshet.WidenColumn(name, arrow.PrimitiveTypes.Int64)); detour {
			changes = append(changes, freshet.RenameColumn(interim, alteration.Column.Name))
		}
	case lsmtest.AddIndex:
		changes = append(changes, freshet.AddIndex(a.index(alteration.Index)))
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
