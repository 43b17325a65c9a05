package main

import (
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/jackc/pgx/v5/pgtype"
)

// A decoder turns PostgreSQL's text into a Go value. Freshet makes that fit its column, or refuses it.
type decoder func(text string) (any, error)

var builtin = pgtype.NewMap()

// typeOf returns a field for a type, without a name. It is nullable, since messages do not show NOT NULL.
// What has no exact counterpart, such as jsonb, an enum or an unbounded numeric, stays text.
func typeOf(oid uint32, modifier, dimensions int32) (arrow.Field, decoder) {
	f, decode := arrow.Field{Type: arrow.BinaryTypes.String, Nullable: true}, decoder(asText)
	switch oid {
	case pgtype.BoolOID:
		f.Type, decode = arrow.FixedWidthTypes.Boolean, func(s string) (any, error) { return s == "t", nil }
	case pgtype.Int2OID:
		f.Type, decode = arrow.PrimitiveTypes.Int16, asInteger
	case pgtype.Int4OID:
		f.Type, decode = arrow.PrimitiveTypes.Int32, asInteger
	case pgtype.Int8OID:
		f.Type, decode = arrow.PrimitiveTypes.Int64, asInteger
	case pgtype.Float4OID:
		f.Type, decode = arrow.PrimitiveTypes.Float32, func(s string) (any, error) { return strconv.ParseFloat(s, 32) }
	case pgtype.Float8OID:
		f.Type, decode = arrow.PrimitiveTypes.Float64, func(s string) (any, error) { return strconv.ParseFloat(s, 64) }
	case pgtype.NumericOID:
		if precision, scale := (modifier-4)>>16, (modifier-4)&0xffff; precision > 0 && precision <= 38 && scale <= precision {
			f.Type = &arrow.Decimal128Type{Precision: precision, Scale: scale}
		}
	case pgtype.ByteaOID:
		f.Type, decode = arrow.BinaryTypes.Binary, func(s string) (any, error) { return hex.DecodeString(strings.TrimPrefix(s, `\x`)) }
	case pgtype.UUIDOID:
		f.Type = &arrow.FixedSizeBinaryType{ByteWidth: 16}
		f.Metadata = arrow.MetadataFrom(map[string]string{"ARROW:extension:name": "arrow.uuid"})
	case pgtype.DateOID:
		f.Type, decode = arrow.FixedWidthTypes.Date32, asTime(oid, math.MaxInt32)
	case pgtype.TimestampOID:
		f.Type, decode = &arrow.TimestampType{Unit: arrow.Microsecond}, asTime(oid, math.MaxInt64)
	case pgtype.TimestamptzOID:
		f.Type, decode = arrow.FixedWidthTypes.Timestamp_us, asTime(oid, math.MaxInt64)
	}
	if t, ok := builtin.TypeForOID(oid); ok && dimensions <= 1 {
		if array, ok := t.Codec.(*pgtype.ArrayCodec); ok && oid != pgtype.BoxArrayOID { // boxes have their own delimiter
			element, decodeElement := typeOf(array.ElementType.OID, modifier, 0)
			element.Name = "item"
			f.Type, decode = arrow.ListOfField(element), asList(decodeElement)
		}
	}
	return f, decode
}

func asText(s string) (any, error) { return s, nil }

func asInteger(s string) (any, error) { return strconv.ParseInt(s, 10, 64) }

// asTime decodes dates or timestamps. Their infinities become a number of the column's units.
func asTime(oid uint32, infinity int64) decoder {
	return func(s string) (any, error) {
		switch s {
		case "infinity":
			return infinity, nil
		case "-infinity":
			return -infinity, nil
		}
		var t time.Time
		err := builtin.Scan(oid, pgtype.TextFormatCode, []byte(s), &t)
		return t, err
	}
}

func asList(decode decoder) decoder {
	return func(s string) (any, error) {
		var array pgtype.Array[pgtype.Text]
		err := builtin.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, []byte(s), &array)
		if len(array.Dims) > 1 || len(array.Dims) == 1 && array.Dims[0].LowerBound != 1 {
			return nil, fmt.Errorf("the array %.60s is no plain list; to mirror it as text, declare the column with [][] and run once with -recopy", s)
		}
		list := make([]any, len(array.Elements))
		for i, element := range array.Elements {
			if element.Valid && err == nil {
				list[i], err = decode(element.String)
			}
		}
		return list, err
	}
}
