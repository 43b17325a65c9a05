package cell

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// aliases has the other names of the types without parameters, which [schema.PlainType] finds.
var aliases = map[string]string{
	"boolean": "bool", "tinyint": "int8", "smallint": "int16",
	"int": "int64", "integer": "int64", "bigint": "int64", "long": "int64", "uint": "uint64",
	"half": "float16", "real": "float32", "float": "float64", "double": "float64",
	"text": "string", "utf8": "string", "varchar": "string", "str": "string", "large_utf8": "large_string",
	"bytes": "binary", "blob": "binary", "date": "date32", "interval": "month_day_nano_interval",
}

// printedNames has those of them that are not printed as Arrow spells them.
var printedNames = map[arrow.Type]string{
	arrow.STRING: "string", arrow.LARGE_STRING: "large_string", arrow.DATE32: "date", arrow.INTERVAL_MONTH_DAY_NANO: "interval",
}

// TypeName spells a field's type as [ParseField] reads it.
func TypeName(f arrow.Field) string {
	switch dt := f.Type.(type) {
	case *arrow.Decimal32Type, *arrow.Decimal64Type, *arrow.Decimal256Type:
		return dt.String()
	case *arrow.Decimal128Type:
		return fmt.Sprintf("decimal(%d, %d)", dt.Precision, dt.Scale)
	case *arrow.Time32Type, *arrow.Time64Type:
		return fmt.Sprintf("time(%s)", unitOf(dt))
	case *arrow.DurationType:
		return fmt.Sprintf("duration(%s)", dt.Unit)
	case *arrow.TimestampType:
		if dt.TimeZone == "" {
			return fmt.Sprintf("timestamp(%s)", dt.Unit)
		}
		return fmt.Sprintf("timestamp(%s, %s)", dt.Unit, dt.TimeZone)
	case *arrow.FixedSizeBinaryType:
		if column.IsUUID(f) {
			return "uuid"
		}
		return fmt.Sprintf("binary(%d)", dt.ByteWidth)
	case *arrow.FixedSizeListType:
		if dt.Elem().ID() == arrow.FLOAT32 {
			return fmt.Sprintf("vector(%d)", dt.Len())
		}
		return fmt.Sprintf("list<%s, %d>", TypeName(dt.ElemField()), dt.Len())
	case *arrow.ListType:
		return "list<" + TypeName(dt.ElemField()) + ">"
	case *arrow.LargeListType:
		return "large_list<" + TypeName(dt.ElemField()) + ">"
	case *arrow.MapType:
		return "map<" + TypeName(dt.KeyField()) + ", " + TypeName(dt.ItemField()) + ">"
	case *arrow.StructType:
		members := make([]string, dt.NumFields())
		for i, member := range dt.Fields() {
			members[i] = member.Name + ": " + TypeName(member)
		}
		return "struct<" + strings.Join(members, ", ") + ">"
	}
	return cmp.Or(printedNames[f.Type.ID()], f.Type.String())
}

// ParseField reads COL=TYPE as a nullable field. The types are listed in docs/cli.md.
func ParseField(spec string) (arrow.Field, error) {
	cut := strings.IndexByte(spec, '=')
	if cut <= 0 {
		return arrow.Field{}, errs.Invalid("%q is not of the form COL=TYPE, such as price=float64", spec)
	}
	f, err := parseType(spec[cut+1:], 0)
	f.Name = strings.TrimSpace(spec[:cut])
	if err != nil {
		return f, errs.Invalid("column %q: %w", f.Name, err)
	}
	return f, nil
}

// parseType returns a nullable field without a name, since a UUID is told by its field's metadata.
func parseType(text string, depth int) (arrow.Field, error) {
	f := arrow.Field{Nullable: true}
	if depth > limits.Nesting {
		return f, errs.Invalid("the type is nested more than %d deep", limits.Nesting)
	}
	name, args := splitType(text)
	var err error
	switch {
	case name == "uuid" && args == nil:
		f.Type, f.Metadata = &arrow.FixedSizeBinaryType{ByteWidth: 16}, column.UUIDMetadata
	case slices.Contains([]string{"list", "large_list", "map", "struct"}, name):
		f.Type, err = nestedType(name, args, depth)
	default:
		f.Type = flatType(name, args)
	}
	if err == nil && f.Type == nil && name == "vector" {
		err = errs.Invalid("a vector has a dimension from 1 to the limit of %d, as in vector(384) or vector(384,float16)", limits.Dimension)
	} else if err == nil && f.Type == nil {
		err = errs.Invalid("%s is not a type; some that are: bool, int32, int64, float64, decimal(18,2), string, "+
			"binary, uuid, date, timestamp, timestamp(ms,UTC), vector(384), list<string>", Quote([]byte(text)))
	}
	return f, err
}

// splitType cuts name(a, b) into its parts. Any kind of bracket will do.
func splitType(text string) (name string, args []string) {
	text = strings.TrimSpace(text)
	open := strings.IndexAny(text, "(<[")
	if open < 0 {
		return strings.ToLower(text), nil
	}
	depth, start := 0, open+1
	for i := open; i < len(text); i++ {
		switch text[i] {
		case '(', '<', '[':
			depth++
		case ')', '>', ']':
			depth--
		}
		if depth == 0 || depth == 1 && text[i] == ',' {
			args, start = append(args, strings.TrimSpace(text[start:i])), i+1
		}
		if depth == 0 {
			break
		}
	}
	if depth != 0 || start != len(text) {
		return "", nil
	}
	return strings.ToLower(strings.TrimSpace(text[:open])), args
}

func bounded(text string, least, most int) (int32, bool) {
	n, err := strconv.Atoi(text)
	return int32(n), err == nil && least <= n && n <= most
}

func flatType(name string, args []string) arrow.DataType {
	if dt := schema.PlainType(cmp.Or(aliases[name], name)); dt != nil && args == nil {
		return dt
	}
	switch name {
	case "vector":
		return vectorType(args)
	case "binary", "fixed_size_binary":
		if n, ok := bounded(strings.Join(args, ","), 1, limits.Dimension); ok {
			return &arrow.FixedSizeBinaryType{ByteWidth: int(n)}
		}
	case "decimal", "numeric", "decimal32", "decimal64", "decimal128", "decimal256":
		return decimalType(name, args)
	case "time", "duration", "timestamp", "datetime", "timestamptz":
		return temporalType(name, args)
	}
	return nil
}

func vectorType(args []string) arrow.DataType {
	if len(args) == 1 {
		args = append(args, "float32")
	}
	if len(args) != 2 {
		return nil
	}
	n, ok := bounded(args[0], 1, limits.Dimension)
	elem := flatType(strings.ToLower(args[1]), nil)
	if !ok || elem == nil || !schema.IsVector(arrow.FixedSizeListOf(n, elem)) {
		return nil
	}
	return arrow.FixedSizeListOf(n, elem)
}

func decimalType(name string, args []string) arrow.DataType {
	if len(args) == 1 {
		args = append(args, "0")
	}
	if len(args) != 2 {
		return nil
	}
	precision, ok := bounded(args[0], 1, maxDigits)
	scale, scaleOK := bounded(args[1], 0, int(precision))
	switch {
	case !ok || !scaleOK:
	case name == "decimal32" && precision <= 9:
		return &arrow.Decimal32Type{Precision: precision, Scale: scale}
	case name == "decimal64" && precision <= 18:
		return &arrow.Decimal64Type{Precision: precision, Scale: scale}
	case name == "decimal32" || name == "decimal64" || name == "decimal128" && precision > 38:
	case name == "decimal256" || precision > 38:
		return &arrow.Decimal256Type{Precision: precision, Scale: scale}
	default:
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	}
	return nil
}

func temporalType(name string, args []string) arrow.DataType {
	unit := arrow.Microsecond
	if len(args) > 0 {
		i := slices.Index([]string{"s", "ms", "us", "ns"}, strings.ToLower(args[0]))
		if i < 0 {
			return nil
		}
		unit, args = arrow.Second+arrow.TimeUnit(i), args[1:]
	}
	switch {
	case name == "timestamp" && len(args) == 1:
		dt := &arrow.TimestampType{Unit: unit, TimeZone: strings.TrimPrefix(args[0], "tz=")}
		if zone, err := dt.GetZone(); err == nil && zone != time.Local {
			return &arrow.TimestampType{Unit: unit, TimeZone: dt.TimeZone}
		}
		return nil
	case len(args) > 0:
		return nil
	case name == "duration":
		return &arrow.DurationType{Unit: unit}
	case name == "time" && unit <= arrow.Millisecond:
		return &arrow.Time32Type{Unit: unit}
	case name == "time":
		return &arrow.Time64Type{Unit: unit}
	case name == "timestamptz":
		return &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}
	}
	return &arrow.TimestampType{Unit: unit}
}

func nestedType(name string, args []string, depth int) (arrow.DataType, error) {
	var length int32
	if name == "list" && len(args) == 2 {
		var ok bool
		if length, ok = bounded(args[1], 1, limits.Dimension); !ok {
			return nil, nil
		}
		args = args[:1]
	}
	fields := make([]arrow.Field, len(args))
	for i, arg := range args {
		member := "item"
		if name == "struct" {
			if member, arg, _ = strings.Cut(arg, ":"); arg == "" {
				return nil, errs.Invalid("a struct is written like struct<name: string, age: int32>")
			}
		}
		var err error
		if fields[i], err = parseType(arg, depth+1); err != nil {
			return nil, err
		}
		fields[i].Name = strings.TrimSpace(member)
	}
	switch {
	case length > 0:
		return arrow.FixedSizeListOfField(length, fields[0]), nil
	case name == "list" && len(fields) == 1:
		return arrow.ListOfField(fields[0]), nil
	case name == "large_list" && len(fields) == 1:
		return arrow.LargeListOfField(fields[0]), nil
	case name == "map" && len(fields) == 2 && fields[0].Type.ID() != arrow.NULL:
		return arrow.MapOfWithMetadata(fields[0].Type, fields[0].Metadata, fields[1].Type, fields[1].Metadata), nil
	case name == "struct" && len(fields) > 0:
		return arrow.StructOf(fields...), nil
	}
	return nil, nil
}
