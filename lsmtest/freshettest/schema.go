package freshettest

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

func (o Options) spec(t lsmtest.Table) freshet.TableSpec {
	spec := freshet.TableSpec{Key: t.Key, OrderBy: t.OrderBy, Zstd: o.Zstd}
	fields := make([]arrow.Field, len(t.Columns))
	for i, c := range t.Columns {
		fields[i] = fieldOf(c)
		fields[i].Nullable = c.Name != t.OrderBy && !slices.Contains(t.Key, c.Name)
	}
	spec.Schema = arrow.NewSchema(fields, nil)
	for _, index := range t.Indexes {
		spec.Indexes = append(spec.Indexes, o.index(index))
	}
	return spec
}

var fixedTypes = map[lsmtest.Type]arrow.DataType{
	lsmtest.Int64:  arrow.PrimitiveTypes.Int64,
	lsmtest.Int32:  arrow.PrimitiveTypes.Int32,
	lsmtest.String: arrow.BinaryTypes.String,
	lsmtest.List:   arrow.ListOf(arrow.PrimitiveTypes.Int64),
}

func fieldOf(c lsmtest.Column) arrow.Field {
	f := arrow.Field{Name: c.Name, Type: fixedTypes[c.Type], Nullable: true}
	if c.Type == lsmtest.Vector {
		f.Type = arrow.FixedSizeListOf(int32(c.Dim), arrow.PrimitiveTypes.Float32)
	}
	return f
}

func columnOf(f arrow.Field) lsmtest.Column {
	if vector, ok := f.Type.(*arrow.FixedSizeListType); ok {
		return lsmtest.Column{Name: f.Name, Type: lsmtest.Vector, Dim: int(vector.Len())}
	}
	for name, dt := range fixedTypes {
		if dt.ID() == f.Type.ID() {
			return lsmtest.Column{Name: f.Name, Type: name}
		}
	}
	return lsmtest.Column{Name: f.Name, Type: lsmtest.Type(f.Type.String())}
}

func (o Options) index(index lsmtest.Index) freshet.Index {
	switch {
	case index.Kind == lsmtest.IndexText:
		return freshet.TextIndex(index.Column)
	case index.Kind == lsmtest.IndexOrdered:
		return freshet.OrderedIndex(index.Column)
	case o.CoderGraph:
		return freshet.VectorIndex(index.Column, freshet.L2, freshet.WithCoderGraph())
	}
	return freshet.VectorIndex(index.Column, freshet.L2)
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
		t.Columns = append(t.Columns, columnOf(f))
	}
	for _, index := range spec.Indexes {
		t.Indexes = append(t.Indexes, lsmtest.Index{Kind: lsmtest.IndexKind(index.Kind()), Column: index.Column()})
	}
	return t, nil
}
