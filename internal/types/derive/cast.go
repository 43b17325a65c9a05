package derive

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/tidwall/gjson"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

var (
	sqlTypes = map[string]arrow.DataType{
		"BOOLEAN": arrow.FixedWidthTypes.Boolean, "VARCHAR": arrow.BinaryTypes.String, "JSON": arrow.BinaryTypes.String,
		"TINYINT": arrow.PrimitiveTypes.Int8, "SMALLINT": arrow.PrimitiveTypes.Int16,
		"INTEGER": arrow.PrimitiveTypes.Int32, "BIGINT": arrow.PrimitiveTypes.Int64, "UBIGINT": arrow.PrimitiveTypes.Uint64,
		"FLOAT": arrow.PrimitiveTypes.Float32, "DOUBLE": arrow.PrimitiveTypes.Float64,
		"DATE": arrow.FixedWidthTypes.Date32, "TIMESTAMP": &arrow.TimestampType{Unit: arrow.Microsecond},
		"TIMESTAMPTZ": arrow.FixedWidthTypes.Timestamp_us, "UUID": &arrow.FixedSizeBinaryType{ByteWidth: 16},
	}
	otherNames = map[string]string{
		"BOOL": "BOOLEAN", "TEXT": "VARCHAR", "STRING": "VARCHAR", "INT": "INTEGER", "INT4": "INTEGER", "INT8": "BIGINT", "LONG": "BIGINT",
		"REAL": "FLOAT", "FLOAT4": "FLOAT", "FLOAT8": "DOUBLE", "DATETIME": "TIMESTAMP", "HUGEINT": "DECIMAL(38,0)", "DECIMAL": "DECIMAL(18,3)",
	}
)

// typeNamed returns a type of SQL, such as int or DECIMAL(9,2), and its one proper name.
func typeNamed(text string) (name string, f arrow.Field, err error) {
	name = strings.Replace(strings.ToUpper(text), "NUMERIC", "DECIMAL", 1)
	name = cmp.Or(otherNames[name], name)
	var precision, scale int32
	if n, _ := fmt.Sscanf(name, "DECIMAL(%d,%d)", &precision, &scale); n > 0 && 0 < precision && precision <= 38 && 0 <= scale && scale <= precision {
		return fmt.Sprintf("DECIMAL(%d,%d)", precision, scale), arrow.Field{Type: &arrow.Decimal128Type{Precision: precision, Scale: scale}}, nil
	}
	if f.Type = sqlTypes[name]; f.Type == nil {
		return "", f, fmt.Errorf("a column cannot be cast to %s: use BOOLEAN, INTEGER, BIGINT, DOUBLE, DECIMAL(p,s), VARCHAR, DATE, TIMESTAMP or UUID", Quote(text))
	}
	if name == "UUID" {
		f.Metadata = column.UUIDMetadata
	}
	return name, f, nil
}

// cast binds a cast. Every one goes by way of text, so there is a reader for each type
// and a writer for each, and not a conversion for each pair.
func (v *Value) cast(typeName string) error {
	name, to, err := typeNamed(typeName)
	if err != nil {
		return err
	}
	from := v.Field.Type
	switch {
	case isText(from) && name == "JSON":
		return nil
	case isText(from) && name == "VARCHAR" && !v.JSON, arrow.TypeEqual(from, to.Type) && !isText(from) && column.IsUUID(v.Field) == column.IsUUID(to):
		return nil
	case temporal.IsInstant(from) && temporal.IsInstant(to.Type):
		v.then(Cast, name, to, retiming(from, to.Type))
		return nil
	}
	read := readerOf(from, to.Type, v.JSON)
	if read == nil || name == "JSON" {
		return fmt.Errorf("%s, which cannot be cast to %s", v, name)
	}
	write := writerOf(to.Type)
	v.then(Cast, name, to, computing(to.Type, func(d arrow.ArrayData) func(*column.Builder, int) bool {
		text := read(d)
		return func(b *column.Builder, row int) bool { return write(b, text(row)) }
	}))
	return nil
}

// A reader spells the rows of an array, so that the writer of some type takes them as a cast should.
type reader func(d arrow.ArrayData) func(row int) string

// readerOf returns nil if there is no such cast.
func readerOf(from, to arrow.DataType, isJSON bool) reader {
	id, toInteger := from.ID(), arrow.IsInteger(to.ID())
	toNumber := toInteger || arrow.IsFloating(to.ID()) || arrow.IsDecimal(to.ID())
	switch {
	case isText(from):
		return func(d arrow.ArrayData) func(int) string {
			texts := column.StringsOf(d)
			if !isJSON || isText(to) {
				return texts.At
			}
			return func(row int) string { return spellScalar(gjson.Parse(texts.At(row)), toInteger) }
		}
	case id == arrow.BOOL && (toNumber || isText(to)):
		return func(d arrow.ArrayData) func(int) string {
			return func(row int) string {
				return spellBool(bitutil.BitIsSet(column.Buffer(d, 1), d.Offset()+row), toNumber)
			}
		}
	case arrow.IsFloating(id) && toNumber:
		return func(d arrow.ArrayData) func(int) string {
			return func(row int) string {
				return spellFloat(column.FloatAt(column.Buffer(d, 1), from, d.Offset()+row), toInteger)
			}
		}
	case (arrow.IsInteger(id) || arrow.IsDecimal(id)) && (toNumber || isText(to)):
		return spellExact
	}
	return nil
}

func spellScalar(json gjson.Result, toInteger bool) string {
	switch {
	case json.IsBool():
		return spellBool(json.Bool(), true)
	case json.Type == gjson.Number && strings.ContainsAny(json.Raw, ".eE"):
		return spellFloat(json.Num, toInteger)
	case json.Type == gjson.Number:
		return json.Raw
	}
	return json.Str
}

func spellBool(b, asNumber bool) string {
	switch {
	case !asNumber:
		return strconv.FormatBool(b)
	case b:
		return "1"
	}
	return "0"
}

// spellFloat rounds a half to even for an integer, where text would go away from zero.
func spellFloat(f float64, toInteger bool) string {
	if toInteger {
		return strconv.FormatFloat(math.RoundToEven(f), 'f', 0, 64)
	}
	return strconv.FormatFloat(f, 'g', -1, 64)
}

func spellExact(d arrow.ArrayData) func(row int) string {
	dt, values := d.DataType(), column.Buffer(d, 1)
	if dt.ID() != arrow.UINT64 && arrow.IsInteger(dt.ID()) {
		return func(row int) string { return strconv.FormatInt(column.IntegerAt(values, dt, d.Offset()+row), 10) }
	}
	scale, stored := 0, make([]byte, dt.(arrow.FixedWidthDataType).Bytes())
	if decimal, ok := dt.(arrow.DecimalType); ok {
		scale = int(decimal.GetScale())
	}
	unit, r := PowerOfTen(-scale), new(big.Rat)
	return func(row int) string {
		copy(stored, values[(d.Offset()+row)*len(stored):])
		n := column.SetInteger(new(big.Int), stored, dt.ID() != arrow.UINT64)
		return r.Mul(r.SetInt(n), unit).FloatString(max(scale, 0))
	}
}

// PowerOfTen returns 10 to the nth.
func PowerOfTen(n int) *big.Rat {
	r, _ := new(big.Rat).SetString(fmt.Sprintf("1e%d", n))
	return r
}

// writerOf returns what appends a text as a value of a type, or reports that it is none.
func writerOf(dt arrow.DataType) func(b *column.Builder, text string) bool {
	switch id := dt.ID(); {
	case isText(dt):
		return func(b *column.Builder, text string) bool {
			b.AppendBytes([]byte(text))
			return true
		}
	case id == arrow.BOOL:
		return func(b *column.Builder, text string) bool {
			value, ok := ParseBool(text)
			if ok {
				b.AppendBool(value)
			}
			return ok
		}
	case id == arrow.FIXED_SIZE_BINARY:
		return func(b *column.Builder, text string) bool {
			uuid, ok := govalue.ParseUUID(text)
			if ok {
				copy(b.AppendFixed(), uuid)
			}
			return ok
		}
	case arrow.IsFloating(id):
		return writeFloat
	case temporal.IsInstant(dt):
		return writeInstant
	}
	return exactWriter(dt)
}
