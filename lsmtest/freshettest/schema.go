package freshettest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

// forEver stands for what the kit means by keeping deletes for no set time.
const forEver = 100 * 365 * 24 * time.Hour

func (a *adapter) spec(t lsmtest.Table) freshet.TableSpec {
	o := a.opts
	spec := freshet.TableSpec{Key: t.Key, OrderBy: t.OrderBy, Zstd: o.Zstd, KeepDeletes: t.KeepDeletes}
	if t.OrderBy != "" && t.KeepDeletes == 0 {
		spec.KeepDeletes = forEver
	}
	fields := make([]arrow.Field, len(t.Columns))
	for i, c := range t.Columns {
		fields[i] = a.field(c)
		fields[i].Nullable = !c.NotNull && c.Name != t.OrderBy && !slices.Contains(t.Key, c.Name)
	}
	spec.Schema = arrow.NewSchema(fields, nil)
	for _, index := range t.Indexes {
		spec.Indexes = append(spec.Indexes, o.index(index))
	}
	return spec
}

var metrics = map[lsmtest.Metric]freshet.Metric{
	lsmtest.MetricL2: freshet.L2, lsmtest.MetricCosine: freshet.Cosine, lsmtest.MetricDot: freshet.Dot,
}

func indexOf(index freshet.Index) lsmtest.Index {
	ix := lsmtest.Index{Kind: lsmtest.IndexKind(index.Kind()), Column: index.Column()}
	if index.Metric() != freshet.L2 {
		ix.Metric = lsmtest.Metric(index.Metric())
	}
	return ix
}

func (o Options) index(index lsmtest.Index) freshet.Index {
	switch {
	case index.Kind == lsmtest.IndexText:
		return freshet.TextIndex(index.Column)
	case index.Kind == lsmtest.IndexOrdered:
		return freshet.OrderedIndex(index.Column)
	case o.CoderGraph:
		return freshet.VectorIndex(index.Column, metrics[index.Metric], freshet.WithCoderGraph())
	case o.OwnGraph: // any option asks for a graph
		return freshet.VectorIndex(index.Column, metrics[index.Metric], freshet.WithGraphLinks(16))
	}
	return freshet.VectorIndex(index.Column, metrics[index.Metric])
}

func (a *adapter) CreateTable(ctx context.Context, t lsmtest.Table) error {
	// The kit lists the key and the ordering column first, which users need not.
	t.Columns = slices.Clone(t.Columns)
	if a.seed%2 == 1 {
		slices.Reverse(t.Columns)
	}
	_, err := a.db.EnsureTable(ctx, t.Name, a.spec(t))
	return kindOf(err)
}

func (a *adapter) DropTable(ctx context.Context, name string) error {
	return kindOf(a.db.DropTable(ctx, name))
}

func (a *adapter) Alter(ctx context.Context, alteration lsmtest.Alteration) error {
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
	return kindOf(t.Alter(ctx, append(a.unseenChanges(spec, alteration.Column.Name, d), a.changes(alteration, d)...)...))
}

// changes at times takes a column by way of another name, all in one call.
func (a *adapter) changes(alteration lsmtest.Alteration, d dice) []freshet.Change {
	const interim = "for a moment"
	var changes []freshet.Change
	name := alteration.Column.Name
	detour := name != "" && d.oneIn(3)
	if detour && alteration.Kind != lsmtest.AddColumn {
		changes, name = append(changes, freshet.RenameColumn(name, interim)), interim
	}
	switch alteration.Kind {
	case lsmtest.AddColumn:
		f := a.field(alteration.Column)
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
			again = freshet.VectorIndex(index.Column(), index.Metric(), freshet.WithGraphLinks(pick(d, 16, 20)))
		}
		if index.Column() != altered && d.oneIn(4) {
			changes = append(changes, freshet.DropIndex(index), freshet.AddIndex(again))
		}
	}
	return changes
}

func (a *adapter) Describe(_ context.Context, table string) (lsmtest.Table, error) {
	spec, err := from(a.reader, table, (*freshet.Table).Spec)
	if err != nil {
		return lsmtest.Table{}, err
	}
	t := lsmtest.Table{Name: table, Key: spec.Key, OrderBy: spec.OrderBy}
	for _, f := range spec.Schema.Fields() {
		t.Columns = append(t.Columns, a.column(f))
	}
	for _, index := range spec.Indexes {
		t.Indexes = append(t.Indexes, indexOf(index))
	}
	return t, nil
}
