package delta

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
)

var primitives = map[string]arrow.DataType{
	"void":          arrow.Null,
	"boolean":       arrow.FixedWidthTypes.Boolean,
	"byte":          arrow.PrimitiveTypes.Int8,
	"short":         arrow.PrimitiveTypes.Int16,
	"integer":       arrow.PrimitiveTypes.Int32,
	"long":          arrow.PrimitiveTypes.Int64,
	"float":         arrow.PrimitiveTypes.Float32,
	"double":        arrow.PrimitiveTypes.Float64,
	"string":        arrow.BinaryTypes.String,
	"binary":        arrow.BinaryTypes.Binary,
	"date":          arrow.FixedWidthTypes.Date32,
	"timestamp":     arrow.FixedWidthTypes.Timestamp_us,
	"timestamp_ntz": &arrow.TimestampType{Unit: arrow.Microsecond},
}

// A dataType is a type in a schema string: a primitive's name, or an object.
type dataType struct {
	Type        string
	Fields      []structField
	ElementType *dataType
	KeyType     *dataType
	ValueType   *dataType
}

type structField struct {
	Name     string
	Type     *dataType
	Nullable bool
}

func (t *dataType) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &t.Type)
	}
	type object dataType
	return json.Unmarshal(text, (*object)(t))
}

// Fields returns the table's columns, partition columns included. Nested fields
// are all nullable.
func (m *Metadata) Fields() ([]arrow.Field, error) {
	var root dataType
	if err := json.Unmarshal([]byte(m.SchemaString), &root); err != nil {
		return nil, errs.Corrupt("the Delta log", "its schema: %w", err)
	}
	return root.arrowFields(0)
}

func (t *dataType) arrowFields(depth int) ([]arrow.Field, error) {
	fields := make([]arrow.Field, len(t.Fields))
	for i, f := range t.Fields {
		dt, err := f.Type.arrowType(depth)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
		fields[i] = arrow.Field{Name: f.Name, Type: dt, Nullable: f.Nullable || depth > 0}
	}
	return fields, nil
}

func (t *dataType) arrowType(depth int) (arrow.DataType, error) {
	if t == nil {
		return nil, errs.Corrupt("the Delta log", "its schema lacks a type")
	}
	if depth > limits.Nesting {
		return nil, lacking("types nested over %d deep", limits.Nesting)
	}
	switch t.Type {
	case "struct":
		fields, err := t.arrowFields(depth + 1)
		return arrow.StructOf(fields...), err
	case "array":
		element, err := t.ElementType.arrowType(depth + 1)
		if err != nil {
			return nil, err
		}
		return arrow.ListOf(element), nil
	case "map":
		key, keyErr := t.KeyType.arrowType(depth + 1)
		value, valueErr := t.ValueType.arrowType(depth + 1)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return nil, err
		}
		return arrow.MapOf(key, value), nil
	}
	if dt, ok := primitives[t.Type]; ok {
		return dt, nil
	}
	d := new(arrow.Decimal128Type)
	_, err := fmt.Sscanf(t.Type, "decimal(%d,%d)", &d.Precision, &d.Scale)
	if err != nil || d.Precision < 1 || d.Precision > 38 || d.Scale < 0 || d.Scale > d.Precision {
		return nil, lacking("the type %q", t.Type)
	}
	return d, nil
}

// PartitionValue returns the text of a partition value as an array of one row.
// A timestamp without a zone is taken as UTC: the log does not say whose local
// time it is.
func PartitionValue(dt arrow.DataType, text string) (arrow.Array, error) {
	b := array.NewBuilder(memory.NewGoAllocator(), dt)
	if text == "" {
		b.AppendNull()
		return b.NewArray(), nil
	}
	var err error
	switch b := b.(type) {
	case *array.StringBuilder:
		b.Append(text)
	case *array.BinaryBuilder:
		b.AppendString(text)
	case *array.TimestampBuilder:
		var t time.Time
		if t, err = time.Parse(time.DateTime, text); err != nil {
			t, err = time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
		}
		b.Append(arrow.Timestamp(t.UnixMicro()))
	default:
		if arrow.IsNested(dt.ID()) || text == array.NullValueStr {
			err = strconv.ErrSyntax
		} else {
			err = b.AppendValueFromString(text)
		}
	}
	if err != nil {
		return nil, errs.New(errs.ErrCorrupt, "the partition value %q is not a %s", text, dt)
	}
	return b.NewArray(), nil
}
