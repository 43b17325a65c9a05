package schema

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

// asStored returns the field that a program wants, with the stored field in place
// of each part that holds the same Go type laid out plainly.
//
// SchemaOf gives a sql.Null type or a driver.Valuer a column of its values. A table
// may instead have been made with the type's own fields. Structs are still written
// to it and read from it, so it serves that program.
func asStored(want, have arrow.Field) arrow.Field {
	if plain, ok := want.Metadata.GetValue(column.ValuerKey); ok && have.Metadata.FindKey(column.ValuerKey) < 0 && isOrWidens(plain, have.Type) {
		return have
	}
	stored, _ := have.Type.(*arrow.StructType)
	if inner, ok := nullWrapped(stored); ok && !widens(want.Type, have.Type) && widens(asStored(want, inner).Type, inner.Type) {
		return have
	}
	wanted, children := childrenOf(want.Type), childrenOf(have.Type)
	if want.Type.ID() != have.Type.ID() || len(wanted) == 0 {
		return want
	}
	for i, child := range wanted {
		if stored == nil {
			wanted[i] = asStored(child, children[i])
		} else if other, ok := stored.FieldByName(child.Name); ok {
			wanted[i] = asStored(child, other)
		}
	}
	if dt := parseType(spell(want.Type), wanted); dt != nil {
		want.Type = dt
	}
	return want
}

// nullWrapped returns the value in a struct of a value and whether it is valid.
func nullWrapped(dt *arrow.StructType) (arrow.Field, bool) {
	if dt == nil || dt.NumFields() != 2 || dt.Field(1).Name != "valid" || dt.Field(1).Type.ID() != arrow.BOOL {
		return arrow.Field{}, false
	}
	return dt.Field(0), true
}

// isOrWidens reports whether dt is of the Arrow type with a name, or wider.
func isOrWidens(name string, dt arrow.DataType) bool {
	for _, plain := range plainTypes {
		if plain.Name() == name {
			return widens(plain, dt)
		}
	}
	return dt.Name() == name
}
