package cell

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// Formatter appends the text of one row of an array, and says what kind of JSON value it is.
// A String is appended without quotes or escapes, and a Null as nothing.
type Formatter func(dst []byte, row int) ([]byte, Kind)

// NewFormatter returns the formatter for an array of a field that [StorageField] accepts.
func NewFormatter(f arrow.Field, a arrow.Array) Formatter { return spelling{}.of(f, a) }

// JSON returns a function that appends a row as JSON.
func (format Formatter) JSON() func(dst []byte, row int) []byte {
	var text []byte
	return func(dst []byte, row int) []byte {
		start := len(dst)
		dst, kind := format(dst, row)
		switch kind {
		case Null:
			return append(dst, "null"...)
		case String:
			text = append(text[:0], dst[start:]...)
			return AppendQuoted(dst[:start], text)
		}
		return dst
	}
}

// ObjectFormatter writes a row of a batch as a JSON object.
func ObjectFormatter(batch arrow.RecordBatch) Formatter {
	return spelling{}.object(batch.Schema().Fields(), batch.Column)
}

type spelling struct {
	// exact floats keep their value when read into another type; others only when read into their own.
	exact bool
}

func (sp spelling) of(f arrow.Field, a arrow.Array) Formatter { return withNulls(a, sp.values(f, a)) }

// withNulls makes a formatter for all rows of an array out of one for those that are not NULL.
func withNulls(a arrow.Array, format Formatter) Formatter {
	if a.NullN() == 0 {
		return format
	}
	return func(dst []byte, row int) ([]byte, Kind) {
		if a.IsNull(row) {
			return dst, Null
		}
		return format(dst, row)
	}
}

func (sp spelling) values(f arrow.Field, a arrow.Array) Formatter {
	switch a := a.(type) {
	case array.ExtensionArray:
		return sp.of(unwrap(f), a.Storage())
	case *array.Dictionary:
		format := sp.of(unwrap(f), a.Dictionary())
		return func(dst []byte, row int) ([]byte, Kind) { return format(dst, a.GetValueIndex(row)) }
	case *array.Boolean:
		return each(Literal, a.Value, strconv.AppendBool)
	case *array.Int8, *array.Int16, *array.Int32, *array.Int64:
		return each(Literal, counts(a), appendInteger)
	case *array.Uint8, *array.Uint16, *array.Uint32, *array.Uint64:
		own := uint64(math.MaxUint64) >> (64 - 8*widthOf(a.DataType())) // the bits that are not copies of a sign
		return each(Literal, counts(a), func(dst []byte, x int64) []byte { return strconv.AppendUint(dst, uint64(x)&own, 10) })
	case *array.Float16:
		return func(dst []byte, row int) ([]byte, Kind) { return sp.float(dst, fromHalf(a.Value(row)), 32) }
	case *array.Float32:
		return func(dst []byte, row int) ([]byte, Kind) { return sp.float(dst, float64(a.Value(row)), 32) }
	case *array.Float64:
		return func(dst []byte, row int) ([]byte, Kind) { return sp.float(dst, a.Value(row), 64) }
	case *array.Decimal32, *array.Decimal64:
		unscaled := counts(a)
		return decimalText(a, func(row int) *big.Int { return big.NewInt(unscaled(row)) })
	case *array.Decimal128:
		return decimalText(a, func(row int) *big.Int { return a.Value(row).BigInt() })
	case *array.Decimal256:
		return decimalText(a, func(row int) *big.Int { return a.Value(row).BigInt() })
	case interface{ Value(int) string }:
		return func(dst []byte, row int) ([]byte, Kind) { return append(dst, a.Value(row)...), String }
	case interface{ Value(int) []byte }:
		if column.IsUUID(f) {
			return each(String, a.Value, func(dst, id []byte) []byte { return append(dst, uuid.UUID(id).String()...) })
		}
		return each(String, a.Value, base64.StdEncoding.AppendEncode)
	case *array.Struct:
		return sp.object(a.DataType().(*arrow.StructType).Fields(), a.Field)
	case *array.Map:
		return sp.entries(a)
	case array.ListLike:
		elem := a.DataType().(arrow.ListLikeType).ElemField()
		return sequenceText(a, "[]", sp.of(elem, a.ListValues()).JSON())
	}
	return timeText(a)
}

func each[T any](kind Kind, value func(int) T, add func([]byte, T) []byte) Formatter {
	return func(dst []byte, row int) ([]byte, Kind) { return add(dst, value(row)), kind }
}

// counts reads each value of an array as a signed integer of its width.
func counts(a arrow.Array) func(row int) int64 {
	values, width, first := column.Buffer(a.Data(), 1), widthOf(a.DataType()), a.Data().Offset()
	return func(row int) int64 { return column.SignedAt(values, width, first+row) }
}

func appendInteger(dst []byte, x int64) []byte { return strconv.AppendInt(dst, x, 10) }

func (sp spelling) float(dst []byte, x float64, bits int) ([]byte, Kind) {
	if sp.exact {
		bits = 64
	}
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return append(dst, "NaN"...), String
	case math.IsInf(x, 1):
		return append(dst, "Infinity"...), String
	case math.IsInf(x, -1):
		return append(dst, "-Infinity"...), String
	case sp.exact && size >= 1<<53:
		return strconv.AppendFloat(dst, x, 'f', 0, bits), Literal
	case size >= 1e21 || size < 1e-6 && size != 0:
		return strconv.AppendFloat(dst, x, 'e', -1, bits), Literal
	}
	return strconv.AppendFloat(dst, x, 'f', -1, bits), Literal
}

func decimalText(a arrow.Array, value func(int) *big.Int) Formatter {
	scale := int(a.DataType().(arrow.DecimalType).GetScale())
	return each(Literal, value, func(dst []byte, x *big.Int) []byte { return appendScaled(dst, x.Append(nil, 10), scale) })
}

func timeText(a arrow.Array) Formatter {
	const clock = "15:04:05.999999999"
	switch a := a.(type) {
	case *array.Date32, *array.Date64:
		return instants(a, time.DateOnly)
	case *array.Time32, *array.Time64:
		return instants(a, clock)
	case *array.Timestamp:
		if a.DataType().(*arrow.TimestampType).TimeZone != "" {
			return instants(a, time.RFC3339Nano)
		}
		return instants(a, time.DateOnly+"T"+clock)
	case *array.Duration:
		scale := 3 * int(unitOf(a.DataType())-arrow.Second)
		return each(String, counts(a), func(dst []byte, d int64) []byte {
			dst = appendScaled(dst, appendInteger(nil, d), scale)
			if scale > 0 {
				dst = bytes.TrimSuffix(bytes.TrimRight(dst, "0"), []byte("."))
			}
			return append(dst, 's')
		})
	case *array.MonthInterval:
		return each(Nested, a.Value, func(dst []byte, x arrow.MonthInterval) []byte {
			return fmt.Appendf(dst, `{"months":%d}`, x)
		})
	case *array.DayTimeInterval:
		return each(Nested, a.Value, func(dst []byte, x arrow.DayTimeInterval) []byte {
			return fmt.Appendf(dst, `{"days":%d,"milliseconds":%d}`, x.Days, x.Milliseconds)
		})
	case *array.MonthDayNanoInterval:
		return each(Nested, a.Value, func(dst []byte, x arrow.MonthDayNanoInterval) []byte {
			return fmt.Appendf(dst, `{"months":%d,"days":%d,"nanoseconds":%d}`, x.Months, x.Days, x.Nanoseconds)
		})
	}
	return func(dst []byte, _ int) ([]byte, Kind) { return dst, Null } // the null type
}

func instants(a arrow.Array, layout string) Formatter {
	tick := temporal.Tick(a.DataType())
	return each(String, counts(a), func(dst []byte, x int64) []byte { return temporal.Instant(x, tick).AppendFormat(dst, layout) })
}

func (sp spelling) object(fields []arrow.Field, column func(int) arrow.Array) Formatter {
	names := make([][]byte, len(fields))
	values := make([]func([]byte, int) []byte, len(fields))
	for i, f := range fields {
		if i > 0 {
			names[i] = []byte{','}
		}
		names[i] = append(AppendQuoted(names[i], []byte(f.Name)), ':')
		values[i] = sp.of(f, column(i)).JSON()
	}
	return func(dst []byte, row int) ([]byte, Kind) {
		dst = append(dst, '{')
		for i, value := range values {
			dst = value(append(dst, names[i]...), row)
		}
		return append(dst, '}'), Nested
	}
}

// entries writes a map as an object if its keys are text, and else as an array of keys and values.
func (sp spelling) entries(a *array.Map) Formatter {
	dt := a.DataType().(*arrow.MapType)
	key, item := sp.of(dt.KeyField(), a.Keys()).JSON(), sp.of(dt.ItemField(), a.Items()).JSON()
	if classOf(dt.KeyField()) == textClass {
		return sequenceText(a, "{}", func(dst []byte, i int) []byte { return item(append(key(dst, i), ':'), i) })
	}
	return sequenceText(a, "[]", func(dst []byte, i int) []byte {
		dst = key(append(dst, `{"key":`...), i)
		return append(item(append(dst, `,"value":`...), i), '}')
	})
}

func sequenceText(a array.ListLike, brackets string, element func([]byte, int) []byte) Formatter {
	return func(dst []byte, row int) ([]byte, Kind) {
		dst = append(dst, brackets[0])
		from, to := a.ValueOffsets(row)
		for i := from; i < to; i++ {
			if i > from {
				dst = append(dst, ',')
			}
			dst = element(dst, int(i))
		}
		return append(dst, brackets[1]), Nested
	}
}

// drivesTerminal reports whether r can move the cursor, start an escape sequence or reorder a line.
func drivesTerminal(r rune) bool {
	return r < ' ' || r >= 0x7f && (r <= 0x9f || r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r))
}

func appendEscape(dst []byte, r rune) []byte {
	if i := strings.IndexRune("\n\r\t", r); i >= 0 {
		return append(dst, '\\', "nrt"[i])
	}
	return fmt.Appendf(dst, `\u%04x`, r)
}

// Escape replaces control characters, line breaks included, and marks that reorder text by escapes
// such as \n and \u001b.
func Escape(s string) string { return string(AppendHarmless(nil, []byte(s))) }

// AppendHarmless appends s, with escapes for what a terminal would obey and for bytes that are not UTF-8.
func AppendHarmless(dst, s []byte) []byte {
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		switch {
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, s[0])
		case drivesTerminal(r):
			dst = appendEscape(dst, r)
		default:
			dst = append(dst, s[:size]...)
		}
		s = s[size:]
	}
	return dst
}

// AppendQuoted appends s as a JSON string that is harmless on a terminal.
func AppendQuoted(dst, s []byte) []byte {
	dst = append(dst, '"')
	for {
		n := 0
		for n < len(s) && s[n] >= ' ' && s[n] < 0x7f && s[n] != '"' && s[n] != '\\' {
			n++
		}
		dst, s = append(dst, s[:n]...), s[n:]
		if len(s) == 0 {
			return append(dst, '"')
		}
		r, size := utf8.DecodeRune(s)
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', s[0])
		case drivesTerminal(r):
			dst = appendEscape(dst, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
		s = s[size:]
	}
}
