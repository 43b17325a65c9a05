package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
)

// The stored form of a Table. It refers to columns by id.
type tableJSON struct {
	Name        string      `json:"name"`
	Version     uint32      `json:"version"`
	Fields      []fieldJSON `json:"fields"`
	Key         []uint32    `json:"key"`
	OrderBy     uint32      `json:"order_by,omitempty"`
	Indexes     []Index     `json:"indexes,omitempty"`
	Zstd        bool        `json:"zstd,omitempty"`
	KeepDeletes int64       `json:"keep_deletes_ns,omitempty"`
	NextID      uint32      `json:"next_id"`

	Retired map[string]uint32 `json:"retired,omitempty"`

	Expiry  Expiry `json:"expiry,omitzero"`
	Rekeyed uint32 `json:"rekeyed,omitempty"`
}

type fieldJSON struct {
	ID       uint32            `json:"id,omitempty"`
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Nullable bool              `json:"nullable,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Children []fieldJSON       `json:"children,omitempty"`
	Default  []byte            `json:"default,omitempty"`
	Fill     []byte            `json:"fill,omitempty"`
	Filled   uint32            `json:"filled,omitempty"`
}

// MarshalJSON returns the form that a manifest stores.
func (t *Table) MarshalJSON() ([]byte, error) {
	j := tableJSON{Name: t.Name, Version: t.Version, Indexes: t.Indexes, Zstd: t.Zstd, KeepDeletes: int64(t.KeepDeletes), NextID: t.NextID, Retired: t.Retired}
	j.Expiry, j.Rekeyed = t.Expiry, t.Rekeyed
	for _, f := range t.Fields {
		field := encodeField(f.ID, f.Field)
		field.Default, field.Fill, field.Filled = []byte(f.Default), []byte(f.Fill), f.Filled
		j.Fields = append(j.Fields, field)
	}
	for _, i := range t.Key {
		j.Key = append(j.Key, t.Fields[i].ID)
	}
	if t.OrderBy >= 0 {
		j.OrderBy = t.Fields[t.OrderBy].ID
	}
	return json.Marshal(j)
}

// UnmarshalJSON reads what MarshalJSON wrote, and refuses any table that New
// and Alter could not have made.
func (t *Table) UnmarshalJSON(data []byte) error {
	var j tableJSON
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields() // a later release's, which the next commit would drop
	if err := d.Decode(&j); err != nil {
		return errs.Invalid("table definition: %w", err)
	}
	if err := CheckName("table", j.Name); err != nil {
		return err
	}
	read := Table{Name: j.Name, Version: j.Version, OrderBy: -1, Indexes: j.Indexes, Zstd: j.Zstd, KeepDeletes: time.Duration(j.KeepDeletes), NextID: j.NextID, Retired: j.Retired}
	read.Expiry, read.Rekeyed = j.Expiry, j.Rekeyed
	if err := read.decode(&j); err != nil {
		return read.invalid(err)
	}
	*t = read
	return nil
}

func (t *Table) decode(j *tableJSON) error {
	if t.Version == 0 {
		return errors.New("the version is missing")
	}
	t.Fields = make([]Field, len(j.Fields))
	for i := range j.Fields {
		f, err := j.Fields[i].decode(0)
		if err == nil {
			f, err = storageField(f, 0)
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", j.Fields[i].Name, err)
		}
		t.Fields[i] = Field{j.Fields[i].ID, f, Value(j.Fields[i].Default), Value(j.Fields[i].Fill), j.Fields[i].Filled}
	}
	position := func(id uint32) int { return slices.IndexFunc(t.Fields, func(f Field) bool { return f.ID == id }) }
	for _, id := range j.Key {
		t.Key = append(t.Key, position(id))
		if t.Key[len(t.Key)-1] < 0 {
			return fmt.Errorf("the key names the unknown field %d", id)
		}
	}
	if j.OrderBy != 0 {
		t.OrderBy = position(j.OrderBy)
		if t.OrderBy < 0 {
			return fmt.Errorf("the ordering column is the unknown field %d", j.OrderBy)
		}
	}
	return t.seal()
}

// plainTypes spells the storage types that have no parameters. The spellings
// are stored, so they do not come from Arrow, which may change its own.
var plainTypes = map[string]arrow.DataType{
	"null":                    arrow.Null,
	"bool":                    arrow.FixedWidthTypes.Boolean,
	"int8":                    arrow.PrimitiveTypes.Int8,
	"int16":                   arrow.PrimitiveTypes.Int16,
	"int32":                   arrow.PrimitiveTypes.Int32,
	"int64":                   arrow.PrimitiveTypes.Int64,
	"uint8":                   arrow.PrimitiveTypes.Uint8,
	"uint16":                  arrow.PrimitiveTypes.Uint16,
	"uint32":                  arrow.PrimitiveTypes.Uint32,
	"uint64":                  arrow.PrimitiveTypes.Uint64,
	"float16":                 arrow.FixedWidthTypes.Float16,
	"float32":                 arrow.PrimitiveTypes.Float32,
	"float64":                 arrow.PrimitiveTypes.Float64,
	"string":                  arrow.BinaryTypes.String,
	"large_string":            arrow.BinaryTypes.LargeString,
	"binary":                  arrow.BinaryTypes.Binary,
	"large_binary":            arrow.BinaryTypes.LargeBinary,
	"date32":                  arrow.FixedWidthTypes.Date32,
	"date64":                  arrow.FixedWidthTypes.Date64,
	"month_interval":          arrow.FixedWidthTypes.MonthInterval,
	"day_time_interval":       arrow.FixedWidthTypes.DayTimeInterval,
	"month_day_nano_interval": arrow.FixedWidthTypes.MonthDayNanoInterval,
}

// PlainType returns the storage type without parameters that is spelt so, or nil.
func PlainType(name string) arrow.DataType { return plainTypes[name] }

var plainNames = func() map[arrow.Type]string {
	names := map[arrow.Type]string{}
	for name, dt := range plainTypes {
		names[dt.ID()] = name
	}
	return names
}()

var (
	unitNames  = []string{arrow.Second: "s", arrow.Millisecond: "ms", arrow.Microsecond: "us", arrow.Nanosecond: "ns"}
	decimalIDs = map[string]arrow.Type{"decimal32": arrow.DECIMAL32, "decimal64": arrow.DECIMAL64, "decimal128": arrow.DECIMAL128, "decimal256": arrow.DECIMAL256}
)

func encodeField(id uint32, f arrow.Field) fieldJSON {
	j := fieldJSON{ID: id, Name: f.Name, Type: spell(f.Type), Nullable: f.Nullable, Metadata: f.Metadata.ToMap()}
	for _, child := range childrenOf(f.Type) {
		j.Children = append(j.Children, encodeField(0, child))
	}
	return j
}

// spell names a storage type, leaving out its children.
func spell(dt arrow.DataType) string {
	switch dt := dt.(type) {
	case arrow.DecimalType:
		return fmt.Sprintf("decimal%d(%d,%d)", dt.BitWidth(), dt.GetPrecision(), dt.GetScale())
	case *arrow.TimestampType:
		if dt.TimeZone == "" {
			return "timestamp(" + unitNames[dt.Unit] + ")"
		}
		return "timestamp(" + unitNames[dt.Unit] + "," + dt.TimeZone + ")"
	case *arrow.Time32Type:
		return "time32(" + unitNames[dt.Unit] + ")"
	case *arrow.Time64Type:
		return "time64(" + unitNames[dt.Unit] + ")"
	case *arrow.DurationType:
		return "duration(" + unitNames[dt.Unit] + ")"
	case *arrow.FixedSizeBinaryType:
		return fmt.Sprintf("fixed_size_binary(%d)", dt.ByteWidth)
	case *arrow.FixedSizeListType:
		return fmt.Sprintf("fixed_size_list(%d)", dt.Len())
	case *arrow.ListType:
		return "list"
	case *arrow.LargeListType:
		return "large_list"
	case *arrow.StructType:
		return "struct"
	case *arrow.MapType:
		if dt.KeysSorted {
			return "map(sorted)"
		}
		return "map"
	}
	return plainNames[dt.ID()]
}

func (j *fieldJSON) decode(depth int) (arrow.Field, error) {
	f := arrow.Field{Name: j.Name, Nullable: j.Nullable}
	if depth > limits.Nesting {
		return f, errNesting
	}
	if len(j.Metadata) > 0 {
		f.Metadata = arrow.MetadataFrom(j.Metadata)
	}
	children := make([]arrow.Field, len(j.Children))
	for i := range children {
		var err error
		if children[i], err = j.Children[i].decode(depth + 1); err != nil {
			return f, err
		}
	}
	// Spelling the type again catches whatever parseType let pass.
	f.Type = parseType(j.Type, children)
	if f.Type == nil || spell(f.Type) != j.Type || len(childrenOf(f.Type)) != len(children) {
		return f, fmt.Errorf("there is no type %.80q with %d children", j.Type, len(children))
	}
	return f, nil
}

// parseType inverts spell. Other text gives nil, or some type spelt otherwise.
func parseType(text string, children []arrow.Field) arrow.DataType {
	if dt, ok := plainTypes[text]; ok {
		return dt
	}
	name, arguments, _ := strings.Cut(strings.TrimSuffix(text, ")"), "(")
	first, second, _ := strings.Cut(arguments, ",")
	number := func(s string) int32 {
		n, _ := strconv.ParseInt(s, 10, 32)
		return int32(n)
	}
	unit := arrow.TimeUnit(max(slices.Index(unitNames, first), 0))
	var dt arrow.DataType
	switch id, isDecimal := decimalIDs[name]; {
	case isDecimal:
		dt, _ = arrow.NewDecimalType(id, number(first), number(second))
	case name == "timestamp":
		dt = &arrow.TimestampType{Unit: unit, TimeZone: second}
	case name == "time32":
		dt = &arrow.Time32Type{Unit: unit}
	case name == "time64":
		dt = &arrow.Time64Type{Unit: unit}
	case name == "duration":
		dt = &arrow.DurationType{Unit: unit}
	case name == "fixed_size_binary":
		dt = &arrow.FixedSizeBinaryType{ByteWidth: int(number(first))}
	case name == "struct":
		dt = arrow.StructOf(children...)
	case name == "map" && len(children) == 2:
		dt, _ = mapOf(children[0], children[1], first == "sorted")
	case name == "list" && len(children) == 1:
		dt = arrow.ListOfField(children[0])
	case name == "large_list" && len(children) == 1:
		dt = arrow.LargeListOfField(children[0])
	case name == "fixed_size_list" && len(children) == 1 && number(first) > 0:
		dt = arrow.FixedSizeListOfField(number(first), children[0])
	}
	return dt
}
