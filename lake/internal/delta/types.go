package delta

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// A Schema is how a Delta table holds some columns. All of them are nullable.
type Schema struct {
	// Arrow has the types of the data files, which Convert gives.
	Arrow *arrow.Schema
	// String is the schema as the log has it, with each column's metadata.
	String string

	rawNanos, zoneless bool
}

// NewSchema chooses for each column a Delta type that loses nothing, or refuses
// the column by name. With rawNanos, nanosecond timestamps become integers.
func NewSchema(columns []arrow.Field, rawNanos bool) (*Schema, error) {
	s := &Schema{rawNanos: rawNanos}
	fields, err := s.heldFields(columns, "column")
	if err != nil {
		return nil, errs.Invalid("%w", err)
	}
	s.Arrow = arrow.NewSchema(fields, nil)
	text, err := json.Marshal(s.describeStruct(fields, columns))
	s.String = string(text)
	return s, err
}

// forbidden has the characters that Delta allows in names only with column mapping.
const forbidden = " ,;{}()\n\t="

func (s *Schema) heldFields(fields []arrow.Field, noun string) ([]arrow.Field, error) {
	held, names := make([]arrow.Field, len(fields)), map[string]string{}
	for i, f := range fields {
		if at := strings.IndexAny(f.Name, forbidden); at >= 0 {
			return nil, fmt.Errorf("%s %q: Delta forbids %q in a name; rename it", noun, f.Name, f.Name[at])
		}
		if other, ok := names[strings.ToLower(f.Name)]; ok {
			return nil, fmt.Errorf("%s %q: Delta ignores case, and cannot tell it from %q; rename one", noun, f.Name, other)
		}
		names[strings.ToLower(f.Name)] = f.Name
		dt, err := s.heldType(f.Type)
		if err != nil {
			return nil, fmt.Errorf("%s %q: %w", noun, f.Name, err)
		}
		held[i] = arrow.Field{Name: f.Name, Type: dt, Nullable: true}
	}
	return held, nil
}

// scalars names the Delta type for each Arrow type whose parameters do not matter.
var scalars = map[arrow.Type]string{
	arrow.BOOL: "boolean",
	arrow.INT8: "byte", arrow.INT16: "short", arrow.INT32: "integer", arrow.INT64: "long",
	arrow.UINT8: "short", arrow.UINT16: "integer", arrow.UINT32: "long",
	arrow.FLOAT16: "float", arrow.FLOAT32: "float", arrow.FLOAT64: "double",
	arrow.STRING: "string", arrow.LARGE_STRING: "string",
	arrow.BINARY: "binary", arrow.LARGE_BINARY: "binary", arrow.FIXED_SIZE_BINARY: "binary",
	arrow.DATE32: "date", arrow.DATE64: "date",
	arrow.TIME32: "long", arrow.TIME64: "long", arrow.DURATION: "long",
}

func (s *Schema) heldType(dt arrow.DataType) (arrow.DataType, error) {
	switch dt := dt.(type) {
	case *arrow.Uint64Type:
		return &arrow.Decimal128Type{Precision: 20}, nil
	case *arrow.TimestampType:
		if s.rawNanos && dt.Unit == arrow.Nanosecond {
			return primitives["long"], nil
		}
		return primitives[timestampName(dt)], nil
	case arrow.DecimalType:
		if digits := max(dt.GetPrecision(), dt.GetScale()); digits <= 38 && dt.GetScale() >= 0 {
			return &arrow.Decimal128Type{Precision: digits, Scale: dt.GetScale()}, nil
		}
	case *arrow.StructType:
		if dt.NumFields() > 0 {
			fields, err := s.heldFields(dt.Fields(), "field")
			return arrow.StructOf(fields...), err
		}
	case *arrow.MapType:
		key, keyErr := s.heldType(dt.KeyType())
		value, valueErr := s.heldType(dt.ItemType())
		if err := errors.Join(keyErr, valueErr); err != nil {
			return nil, err
		}
		return arrow.MapOf(key, value), nil
	case arrow.ListLikeType:
		element, err := s.heldType(dt.Elem())
		if err != nil {
			return nil, err
		}
		return arrow.ListOf(element), nil
	}
	if name, ok := scalars[dt.ID()]; ok {
		return primitives[name], nil
	}
	return nil, fmt.Errorf("no Delta type holds %s", dt)
}

func timestampName(dt *arrow.TimestampType) string {
	if dt.TimeZone == "" {
		return "timestamp_ntz"
	}
	return "timestamp"
}

type object = map[string]any

// describe returns a held type as a schema string has it.
func (s *Schema) describe(dt arrow.DataType) any {
	switch dt := dt.(type) {
	case *arrow.StructType:
		return s.describeStruct(dt.Fields(), dt.Fields())
	case *arrow.MapType:
		return object{"type": "map", "keyType": s.describe(dt.KeyType()), "valueType": s.describe(dt.ItemType()), "valueContainsNull": true}
	case *arrow.ListType:
		return object{"type": "array", "elementType": s.describe(dt.Elem()), "containsNull": true}
	case *arrow.Decimal128Type:
		return fmt.Sprintf("decimal(%d,%d)", dt.Precision, dt.Scale)
	case *arrow.TimestampType:
		s.zoneless = s.zoneless || dt.TimeZone == ""
		return timestampName(dt)
	}
	return scalars[dt.ID()]
}

func (s *Schema) describeStruct(held, given []arrow.Field) object {
	fields := make([]object, len(held))
	for i, f := range held {
		fields[i] = object{"name": f.Name, "type": s.describe(f.Type), "nullable": true, "metadata": given[i].Metadata.ToMap()}
	}
	return object{"type": "struct", "fields": fields}
}

// Extends reports whether s is an earlier schema string with nothing changed,
// metadata included, but columns added at the end, whose part of the string it returns.
func (s *Schema) Extends(earlier string) (added string, ok bool) {
	columns, ok := strings.CutSuffix(earlier, `],"type":"struct"}`)
	added, extends := strings.CutPrefix(s.String, columns)
	return added, ok && extends
}

// Protocol returns the least that a table of this schema asks of its readers.
func (s *Schema) Protocol(deletionVectors bool) *Protocol {
	var features []string
	if deletionVectors {
		features = append(features, featureDeletionVectors)
	}
	if s.zoneless {
		features = append(features, featureTimestampNTZ)
	}
	if features == nil {
		return &Protocol{MinReaderVersion: 1, MinWriterVersion: 2}
	}
	return &Protocol{MinReaderVersion: 3, MinWriterVersion: 7, ReaderFeatures: features, WriterFeatures: features}
}

// Convert returns rows of a column in the type of the data files, and with nothing under
// a NULL list or struct. It refuses a value that would change.
func (s *Schema) Convert(col int, a arrow.Array) (_ arrow.Array, err error) {
	f := s.Arrow.Field(col)
	if arrow.IsNested(f.Type.ID()) || !arrow.TypeEqual(a.DataType(), f.Type) {
		a, err = schema.Cast(a, f.Type, false)
	}
	if m, ok := errors.AsType[*schema.Misfit](err); ok {
		err = inexact(m.From, m.Value)
		if temporal.Tick(m.From) == time.Nanosecond {
			err = fmt.Errorf("%w, which counts microseconds; RawNanos (--raw-nanos) publishes such columns as integers", err)
		}
	}
	if err == nil {
		err = checkDigits(a)
	}
	if err != nil {
		return nil, errs.Invalid("column %q: %w", f.Name, err)
	}
	return a, nil
}

func inexact(dt arrow.DataType, value any) error {
	return fmt.Errorf("the %s value %v has no exact equal in Delta", dt, value)
}

// checkDigits holds decimals, at any depth, to their precision. A table does not.
func checkDigits(a arrow.Array) error {
	if decimals, ok := a.(*array.Decimal128); ok {
		digits := a.DataType().(arrow.DecimalType).GetPrecision()
		for row := range a.Len() {
			if a.IsValid(row) && !decimals.Value(row).FitsInPrecision(digits) {
				return inexact(a.DataType(), a.ValueStr(row))
			}
		}
	}
	for _, child := range a.Data().Children() {
		if err := checkDigits(array.MakeFromData(child)); err != nil {
			return err
		}
	}
	return nil
}
