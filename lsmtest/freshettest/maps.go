package freshettest

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/lsmtest"
)

// manyRows is more than are worth making into maps, value by value.
const manyRows = 50

// cell returns a value of the kit as a [freshet.Row] would give it from a field.
func (a *adapter) cell(f arrow.Field, v any) any {
	if v == nil || f.Type.ID() == arrow.NULL {
		return nil
	}
	column := a.build(f.Type, []any{toStored(&f, v)})
	defer column.Release()
	return govalue.Get(column, 0)
}

func (a *adapter) mapOf(schema *arrow.Schema, row lsmtest.Row) map[string]any {
	values := make(map[string]any, len(row))
	for name, v := range row {
		f := fieldNamed(schema, name)
		values[f.Name] = a.cell(f, v)
	}
	return values
}

func (a *adapter) mapsOf(schema *arrow.Schema, rows []lsmtest.Row) []map[string]any {
	all := make([]map[string]any, len(rows))
	for i, row := range rows {
		all[i] = a.mapOf(schema, row)
	}
	return all
}

// withDefaults spells out the default of a column that only some rows of an upsert name,
// since an Arrow batch has a column for all its rows or for none.
func withDefaults(spec freshet.TableSpec, op lsmtest.Op) lsmtest.Op {
	if op.Kind != lsmtest.OpUpsert && op.Kind != lsmtest.OpReplace {
		return op
	}
	for name, v := range spec.Defaults {
		if !slices.ContainsFunc(op.Rows, func(r lsmtest.Row) bool { _, named := r[name]; return named }) {
			continue
		}
		op.Rows = slices.Clone(op.Rows)
		for i, row := range op.Rows {
			op.Rows[i] = lsmtest.Row{name: plain(new(fieldNamed(spec.Schema, name)), v)}
			maps.Copy(op.Rows[i], row)
		}
	}
	return op
}
