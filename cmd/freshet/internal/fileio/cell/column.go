package cell

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// Column parses values into an array of one field's type.
type Column struct {
	Style   Style
	builder array.Builder
	add     appender
}

// NewColumn returns an empty column. The field must have a storage type.
func NewColumn(f arrow.Field, style Style) *Column {
	c := &Column{Style: style, builder: array.NewBuilder(memory.NewGoAllocator(), f.Type)}
	f.Nullable = true // whether the column itself may be NULL is for its table to say
	c.add = newAppender(f, c.builder, &c.Style)
	return c
}

// Append adds a value. An error leaves a column of a scalar type unchanged, and any other unusable.
func (c *Column) Append(v Value) error { return c.add(v) }

// Pad appends NULLs until the column has the given length.
func (c *Column) Pad(rows int) {
	if n := rows - c.builder.Len(); n > 0 {
		c.builder.AppendNulls(n)
	}
}

// Finish returns the values, and empties the column.
func (c *Column) Finish() arrow.Array { return c.builder.NewArray() }

// ParseValue reads a command-line argument, spelt as JSON Lines output has it but without quotes, into
// an array of one row. The value is never NULL.
func ParseValue(f arrow.Field, text string) (arrow.Array, error) {
	if !utf8.ValidString(text) {
		return nil, errs.Invalid("column %q: %q is not UTF-8 text", f.Name, text)
	}
	c := NewColumn(f, Style{AssumePoint: true})
	if err := c.Append(Value{Kind: String, Text: []byte(text)}); err != nil {
		if _, ambiguous := errors.AsType[*AmbiguousError](err); ambiguous {
			return nil, errs.Invalid("column %q: %q has two readings; write numbers like 1234.5 and dates like 2024-02-01", f.Name, text)
		}
		return nil, errs.Invalid("column %q: %w", f.Name, err)
	}
	a := c.Finish()
	if a.IsNull(0) {
		return nil, errs.Invalid("column %q: the value is empty", f.Name)
	}
	return a, nil
}

type appender func(Value) error

func newAppender(f arrow.Field, b array.Builder, st *Style) appender {
	add := parser(f, b, st)
	isText := classOf(f) == textClass
	mayBeEmpty := isText || f.Type.ID() == arrow.BINARY || f.Type.ID() == arrow.LARGE_BINARY
	_, isNested := f.Type.(arrow.NestedType)
	return func(v Value) error {
		if !isText {
			v.Text = bytes.TrimSpace(v.Text)
		}
		if v.Kind == Null || len(v.Text) == 0 && !mayBeEmpty {
			if !f.Nullable && f.Type.ID() != arrow.NULL {
				return errors.New("it may not be null")
			}
			b.AppendNull()
			return nil
		}
		err := add(v)
		if err == nil || isNested && !errors.Is(err, errSpelling) {
			return err
		}
		return explain(err, v, f)
	}
}

func explain(err error, v Value, f arrow.Field) error {
	if _, ok := errors.AsType[*AmbiguousError](err); ok {
		return err
	}
	name := TypeName(f)
	article := "a"
	if strings.HasPrefix(name, "i") {
		article = "an"
	}
	what := fmt.Sprintf("%s is not %s %s", Quote(v.Text), article, name)
	switch {
	case !errors.Is(err, errSpelling):
		return fmt.Errorf("%s: %w", what, err)
	case v.Kind == Untyped && looksNull(v.Text):
		return fmt.Errorf("%s (if it stands for no value, use --null '%s')", what, v.Text)
	}
	return errors.New(what)
}

func looksNull(s []byte) bool {
	switch strings.ToLower(string(s)) {
	case "na", "n/a", "#n/a", "<na>", "null", "nil", "none", "nan", "-", "?":
		return true
	}
	return false
}

// countParsers covers the types that are stored as one integer.
var countParsers = map[arrow.Type]func(array.Builder, arrow.DataType, *Style) appender{
	arrow.INT8: integers[int8], arrow.INT16: integers[int16], arrow.INT32: integers[int32], arrow.INT64: integers[int64],
	arrow.UINT8: integers[uint8], arrow.UINT16: integers[uint16], arrow.UINT32: integers[uint32], arrow.UINT64: integers[uint64],
	arrow.DATE32: ticks[arrow.Date32], arrow.DATE64: ticks[arrow.Date64], arrow.TIMESTAMP: ticks[arrow.Timestamp],
	arrow.TIME32: ticks[arrow.Time32], arrow.TIME64: ticks[arrow.Time64], arrow.DURATION: ticks[arrow.Duration],
}

// parser returns the appender for values that are not NULL.
func parser(f arrow.Field, b array.Builder, st *Style) appender {
	if parse, ok := countParsers[f.Type.ID()]; ok {
		return parse(b, f.Type, st)
	}
	switch b := b.(type) {
	case *array.BooleanBuilder:
		return scalar(b.Append, parseBool)
	case *array.Float16Builder:
		return scalar(b.Append, st.float16)
	case *array.Float32Builder:
		return scalar(func(x float64) { b.Append(float32(x)) }, func(v Value) (float64, error) { return st.float(v, 32) })
	case *array.Float64Builder:
		return scalar(b.Append, func(v Value) (float64, error) { return st.float(v, 64) })
	case *array.Decimal32Builder:
		return decimals(func(x *big.Int) { b.Append(decimal.Decimal32(x.Int64())) }, f, st)
	case *array.Decimal64Builder:
		return decimals(func(x *big.Int) { b.Append(decimal.Decimal64(x.Int64())) }, f, st)
	case *array.Decimal128Builder:
		return decimals(func(x *big.Int) { b.Append(decimal128.FromBigInt(x)) }, f, st)
	case *array.Decimal256Builder:
		return decimals(func(x *big.Int) { b.Append(decimal256.FromBigInt(x)) }, f, st)
	case *array.StringBuilder:
		return scalar(b.BinaryBuilder.Append, parseText)
	case *array.LargeStringBuilder:
		return scalar(b.BinaryBuilder.Append, parseText)
	case *array.BinaryBuilder:
		return scalar(b.Append, parseBytes)
	case *array.FixedSizeBinaryBuilder:
		if column.IsUUID(f) {
			return scalar(b.Append, parseUUID)
		}
		return scalar(b.Append, fixedBytes(f.Type.(*arrow.FixedSizeBinaryType).ByteWidth))
	}
	return nestedParser(f, b, st)
}

func unitOf(dt arrow.DataType) arrow.TimeUnit { return dt.(arrow.TemporalWithUnit).TimeUnit() }

func scalar[T any](add func(T), parse func(Value) (T, error)) appender {
	return func(v Value) error {
		x, err := parse(v)
		if err == nil {
			add(x)
		}
		return err
	}
}

func ticks[T integer](b array.Builder, dt arrow.DataType, st *Style) appender {
	out := b.(interface{ Append(T) })
	return scalar(func(x int64) { out.Append(T(x)) }, func(v Value) (int64, error) { return st.ticks(v, dt) })
}

func integers[T integer](b array.Builder, _ arrow.DataType, st *Style) appender {
	out := b.(interface{ Append(T) })
	return func(v Value) error {
		n, err := st.number(v)
		if err != nil {
			return err
		}
		x, err := toInteger[T](n)
		if err == nil {
			out.Append(x)
		}
		return err
	}
}

func decimals(add func(*big.Int), f arrow.Field, st *Style) appender {
	dt := f.Type.(arrow.DecimalType)
	return scalar(add, func(v Value) (*big.Int, error) {
		n, err := st.number(v)
		if err != nil {
			return nil, err
		}
		return n.Scaled(int(dt.GetScale()), int(dt.GetPrecision()))
	})
}

func parseBool(v Value) (bool, error) {
	switch strings.ToLower(string(v.Text)) {
	case "true", "t", "yes", "y", "1":
		return true, nil
	case "false", "f", "no", "n", "0":
		return false, nil
	}
	return false, errSpelling
}

// parseText keeps any value as it was written.
func parseText(v Value) ([]byte, error) {
	if v.Kind == Nested && !json.Valid(v.Text) {
		return nil, errors.New("it is invalid JSON")
	}
	return v.Text, nil
}

func parseBytes(v Value) ([]byte, error) {
	b, err := base64.StdEncoding.AppendDecode(nil, v.Text)
	if err != nil || v.Kind == Literal {
		return nil, errors.New("bytes are written in base64")
	}
	return b, nil
}

func fixedBytes(width int) func(Value) ([]byte, error) {
	return func(v Value) ([]byte, error) {
		b, err := parseBytes(v)
		if err == nil && len(b) != width {
			err = fmt.Errorf("it has %d bytes", len(b))
		}
		return b, err
	}
}

func parseUUID(v Value) ([]byte, error) {
	id, ok := govalue.ParseUUID(string(v.Text))
	if !ok {
		return nil, errSpelling
	}
	return id, nil
}
