package pqfile

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

// plainField drops what writers disagree on: field ids, extension types, the
// names of list elements, and whether nested fields may be NULL. A UUID keeps
// the mark that it has in a table.
func plainField(f arrow.Field) arrow.Field {
	plain := arrow.Field{Name: f.Name, Type: f.Type, Nullable: f.Nullable}
	switch t := f.Type.(type) {
	case arrow.ExtensionType:
		plain.Type = plainField(arrow.Field{Type: t.StorageType()}).Type
		if t.ExtensionName() == "arrow.uuid" {
			plain.Metadata = arrow.NewMetadata([]string{"ARROW:extension:name"}, []string{"arrow.uuid"})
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

// FindField returns the index of the field with a name, preferring the same
// letter case, or -1.
func FindField(fields []arrow.Field, name string) int {
	if i := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) })
}

// Conform gives an array read from a file the type that its table declares.
// Structs bind by name, and a field that the file lacks is NULL.
func Conform(a arrow.Array, want arrow.DataType) (arrow.Array, error) {
	d, err := conform(a.Data(), want)
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(d), nil
}

func conform(d arrow.ArrayData, want arrow.DataType) (arrow.ArrayData, error) {
	have := d.DataType()
	if ext, ok := have.(arrow.ExtensionType); ok {
		have = ext.StorageType()
	}
	if have.ID() == arrow.NULL {
		return column.Nulls(want, d.Len()).Data(), nil
	}
	if !compatible(have, want) {
		return nil, errs.Invalid("the file holds %s where the table has %s", have, want)
	}
	buffers, children := d.Buffers(), slices.Clone(d.Children())
	var err error
	switch want := want.(type) {
	case arrow.ListLikeType:
		children[0], err = conform(children[0], want.Elem())
	case *arrow.StructType:
		children, err = conformFields(d, have.(*arrow.StructType).Fields(), want.Fields())
	case *arrow.TimestampType:
		if from := have.(*arrow.TimestampType).Unit; from != want.Unit {
			buffers = []*memory.Buffer{buffers[0], rescale(buffers[1], from, want.Unit)}
		}
	}
	if err != nil {
		return nil, err
	}
	return array.NewData(want, d.Len(), buffers, children, d.NullN(), d.Offset()), nil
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

func conformFields(d arrow.ArrayData, have, want []arrow.Field) (children []arrow.ArrayData, err error) {
	children = make([]arrow.ArrayData, len(want))
	for i, f := range want {
		if j := FindField(have, f.Name); j < 0 {
			children[i] = column.Nulls(f.Type, d.Offset()+d.Len()).Data()
		} else if children[i], err = conform(d.Children()[j], f.Type); err != nil {
			return nil, err
		}
	}
	return children, nil
}

// rescale changes the unit of timestamps, rounding down.
func rescale(values *memory.Buffer, from, to arrow.TimeUnit) *memory.Buffer {
	if values == nil {
		return nil
	}
	times := slices.Clone(arrow.GetData[int64](values.Bytes()))
	up, down := int64(from.Multiplier()/to.Multiplier()), int64(to.Multiplier()/from.Multiplier())
	for i, t := range times {
		if up > 0 {
			times[i] = t * up
		} else if times[i] = t / down; t%down < 0 {
			times[i]--
		}
	}
	return memory.NewBufferBytes(arrow.GetBytes(times))
}
