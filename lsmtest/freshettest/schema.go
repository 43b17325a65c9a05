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

func (a *adapter) spec(t lsmtest.Table) freshet.TableSpec {
	o := a.opts
	spec := freshet.TableSpec{Key: t.Key, OrderBy: t.OrderBy, Zstd: o.Zstd, KeepDeletes: t.KeepDeletes, Defaults: map[string]any{}}
	if t.OrderBy != "" && t.KeepDeletes == 0 {
		spec.KeepDeletes = forEver
	}
	fields, d := make([]arrow.Field, len(t.Columns)), diceFor(a.seed, "spec")
	for i, c := range t.Columns {
		f := a.field(c, a.mayMap(t, c))
		if c.Default != nil {
			spec.Defaults[c.Name] = a.cell(f, c.Default)
		}
		fields[i] = declared(f, d)
		fields[i].Nullable = !c.NotNull
		if c.Name == t.OrderBy || slices.Contains(t.Key, c.Name) {
			fields[i].Nullable = d.oneIn(2) // it is never NULL, whatever its field says
		}
	}
	spec.Schema = arrow.NewSchema(fields, nil)
	spec.Expiry = expiryOf(spec.Schema, t.Lifetime)
	for _, index := range t.Indexes {
		spec.Indexes = append(spec.Indexes, a.index(index))
	}
	return spec
}

func expiryOf(schema *arrow.Schema, l lsmtest.Lifetime) freshet.Expiry {
	return freshet.Expiry{Column: fieldNamed(schema, l.Column).Name, After: l.After}
}

// expiring reports whether the script has rows that expire. Those leave a table with no write,
// and the background may delete them at any time.
func (a *adapter) expiring() bool { return slices.Contains(a.needs, lsmtest.RowExpiry) }

// mayMap reports whether a column of a new table may hold other values than the kit's. A key
// cannot be a float. Timestamps are mapped for the sake of an ordering column, and all alike,
// since a filter may compare one with another, but never where rows may expire by one.
func (a *adapter) mayMap(t lsmtest.Table, c lsmtest.Column) bool {
	if c.Type == lsmtest.Timestamp {
		return !a.expiring() && slices.ContainsFunc(t.Columns, func(o lsmtest.Column) bool { return o.Type == c.Type && o.Name == t.OrderBy }) &&
			!slices.ContainsFunc(t.Columns, func(o lsmtest.Column) bool { return o.Type == c.Type && !inMicroseconds(o) })
	}
	return !slices.Contains(t.Key, c.Name) || !arrow.IsFloating(ladders[a.ladder()][0].ID())
}

var metrics = map[lsmtest.Metric]freshet.Metric{
	lsmtest.MetricL2: freshet.L2, lsmtest.MetricCosine: freshet.Cosine, lsmtest.MetricDot: freshet.Dot,
}

func indexOf(index freshet.Index) lsmtest.Index {
	ix := lsmtest.Index{Kind: lsmtest.IndexKind(index.Kind()), Column: kitName(index.Column())}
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
	a.feeds.dismiss()
	_, err := a.db.EnsureTable(ctx, t.Name, a.spec(t))
	return kindOf(err)
}

func (a *adapter) DropTable(ctx context.Context, name string) error {
	a.feeds.dismiss()
	return kindOf(a.db.DropTable(ctx, name))
}

func (a *adapter) Describe(_ context.Context, table string) (lsmtest.Table, error) {
	spec, err := from(a.reader, table, (*freshet.Table).Spec)
	if err != nil {
		return lsmtest.Table{}, err
	}
	t := lsmtest.Table{Name: table, OrderBy: kitName(spec.OrderBy)}
	t.Lifetime = lsmtest.Lifetime{Column: kitName(spec.Expiry.Column), After: spec.Expiry.After}
	for _, name := range spec.Key {
		t.Key = append(t.Key, kitName(name))
	}
	for _, f := range spec.Schema.Fields() {
		c := kitColumn(f)
		c.Default = plain(&f, spec.Defaults[f.Name])
		if _, at := a.typesOf(f); at < 0 {
			c.Type = lsmtest.Type(f.Type.String()) // which is none of the kit's
		}
		t.Columns = append(t.Columns, c)
	}
	for _, index := range spec.Indexes {
		t.Indexes = append(t.Indexes, indexOf(index))
	}
	return t, nil
}
