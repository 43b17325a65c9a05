package pqfile

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// plainField drops what writers disagree on: field ids, extension types, the
// names of list elements, and whether nested fields may be NULL. A UUID keeps
// the mark that it has in a table.
func plainField(f arrow.Field) arrow.Field {
	plain := arrow.Field{Name: f.Name, Type: f.Type, Nullable: f.Nullable}
	switch t := f.Type.(type) {
	case arrow.ExtensionType:
		plain.Type = plainField(arrow.Field{Type: t.StorageType()}).Type
		if t.ExtensionName() == column.UUIDName {
			plain.Metadata = column.UUIDMetadata
		}
	case *arrow.MapType:
		plain.Type = arrow.MapOfFields(plainChild(t.KeyField(), "key", false), plainChild(t.ItemField(), "value", true))
	case *arrow.ListType:
		plain.Type = arrow.ListOfField(plainChild(t.ElemField(), "item", true))
	case *arrow.StructType:
		fields := t.Fields()
		for i := range fields {
			fields[i] = plainChild(fields[i], fields[i].Name, true)
		}
		plain.Type = arrow.StructOf(fields...)
	}
	return plain
}

func plainChild(f arrow.Field, name string, nullable bool) arrow.Field {
	f.Name, f.Nullable = name, nullable
	return plainField(f)
}

// Conform gives an array read from a file the type that its table declares. Structs bind
// by name, a field that the file lacks is NULL, and a timestamp is rounded down to the
// table's unit. It copies values only for those.
func Conform(a arrow.Array, want arrow.DataType) (arrow.Array, error) {
	same, err := match(a.DataType(), want)
	if err != nil {
		return nil, err
	}
	if same {
		return array.MakeFromData(column.Relabel(a.Data(), want)), nil
	}
	if a, err = schema.Cast(a, want, true); err != nil {
		return nil, errs.Invalid("%w", err)
	}
	return a, nil
}

// match refuses a type that cannot stand for the table's, and reports whether the two
// have the same bytes.
func match(have, want arrow.DataType) (same bool, err error) {
	if ext, ok := have.(arrow.ExtensionType); ok {
		have = ext.StorageType()
	}
	if have.ID() == arrow.NULL {
		return false, nil
	}
	if !compatible(have, want) {
		return false, errs.Invalid("the file holds %s where the table has %s", have, want)
	}
	switch want := want.(type) {
	case arrow.ListLikeType:
		return match(have.(arrow.ListLikeType).Elem(), want.Elem())
	case *arrow.StructType:
		return matchFields(have.(*arrow.StructType).Fields(), want.Fields())
	case *arrow.TimestampType:
		return have.(*arrow.TimestampType).Unit == want.Unit, nil
	}
	return true, nil
}

func matchFields(have, want []arrow.Field) (same bool, err error) {
	same = len(have) == len(want)
	for i, f := range want {
		j, alike := schema.FindField(have, f.Name), false
		if j >= 0 {
			if alike, err = match(have[j].Type, f.Type); err != nil {
				return false, err
			}
		}
		same = same && alike && i == j
	}
	return same, nil
}

func compatible(have, want arrow.DataType) bool {
	switch have := have.(type) {
	case *arrow.MapType, *arrow.ListType, *arrow.StructType, *arrow.TimestampType:
		return have.ID() == want.ID()
	case *arrow.StringType, *arrow.BinaryType:
		return want.ID() == arrow.STRING || want.ID() == arrow.BINARY
	case *arrow.Decimal128Type:
		w, ok := want.(*arrow.Decimal128Type)
		return ok && have.Scale == w.Scale && have.Precision <= w.Precision
	}
	return arrow.TypeEqual(have, want)
}
