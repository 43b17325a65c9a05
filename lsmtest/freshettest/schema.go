package freshettest

import (
	"context"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

// forEver stands for what the kit means by keeping deletes for no set time.
const forEver = 100 * 365 * 24 * time.Hour

func (o Options) spec(t lsmtest.Table) freshet.TableSpec {
	spec := freshet.TableSpec{Key: t.Key, OrderBy: t.OrderBy, Zstd: o.Zstd, KeepDeletes: t.KeepDeletes}
	if t.OrderBy != "" && t.KeepDeletes == 0 {
		spec.KeepDeletes = forEver
	}
	fields := make([]arrow.Field, len(t.Columns))
	for i, c := range t.Columns {
		fields[i] = fieldOf(c)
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
	}
	return freshet.VectorIndex(index.Column, metrics[index.Metric])
}

func (a *adapter) CreateTable(ctx context.Context, t lsmtest.Table) error {
	// The kit lists the key and the ordering column first, which users need not.
	t.Columns = slices.Clone(t.Columns)
	if a.seed%2 == 1 {
		slices.Reverse(t.Columns)
	}
	_, err := a.db.EnsureTable(ctx, t.Name, a.opts.spec(t))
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
	var change freshet.Change
	switch c := alteration.Column; alteration.Kind {
	case lsmtest.AddColumn:
		change = freshet.AddColumn(fieldOf(c))
	case lsmtest.DropColumn:
		change = freshet.DropColumn(c.Name)
	case lsmtest.RenameColumn:
		change = freshet.RenameColumn(c.Name, alteration.NewName)
	case lsmtest.WidenColumn:
		change = freshet.WidenColumn(c.Name, arrow.PrimitiveTypes.Int64)
	case lsmtest.AddIndex:
		change = freshet.AddIndex(a.opts.index(alteration.Index))
	case lsmtest.DropIndex:
		change = freshet.DropIndex(a.opts.index(alteration.Index))
	}
	return kindOf(t.Alter(ctx, change))
}

func (a *adapter) Describe(_ context.Context, table string) (lsmtest.Table, error) {
	spec, err := from(a.reader, table, (*freshet.Table).Spec)
	if err != nil {
		return lsmtest.Table{}, err
	}
	t := lsmtest.Table{Name: table, Key: spec.Key, OrderBy: spec.OrderBy}
	for _, f := range spec.Schema.Fields() {
		c, exact := columnOf(f)
		if !exact {
			c.Type = lsmtest.Type(f.Type.String())
		}
		t.Columns = append(t.Columns, c)
	}
	for _, index := range spec.Indexes {
		t.Indexes = append(t.Indexes, indexOf(index))
	}
	return t, nil
}
