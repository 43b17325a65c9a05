package cell

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// Column parses values into an array of one field's type.
type Column struct {
	Style   Style
	Default arrow.Array // one row for Pad to repeat, or nil for NULL
	builder *column.Builder
	add     appender
}

// NewColumn returns an empty column. The field must have a storage type.
func NewColumn(f arrow.Field, style Style) *Column {
	c := &Column{Style: style, builder: column.NewBuilder(f.Type)}
	f.Nullable = true // whether the column itself may be NULL is for its table to say
	c.add = newAppender(f, c.builder, &c.Style)
	return c
}

// Append adds a value. An error leaves a column of a scalar type unchanged, and any other unusable.
func (c *Column) Append(v Value) error { return c.add(v) }

// Pad appends the default until the column has the given length.
func (c *Column) Pad(rows int) {
	for c.Default != nil && c.builder.Len() < rows {
		c.builder.Append(c.Default.Data(), 0, 1)
	}
	c.builder.AppendNulls(max(rows-c.builder.Len(), 0))
}

// Finish returns the values, and empties the column.
func (c *Column) Finish() arrow.Array { return c.builder.Finish() }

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

func newAppender(f arrow.Field, b *column.Builder, st *Style) appender {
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
			b.AppendNulls(1)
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

var nullWords = []string{"na", "n/a", "#n/a", "<na>", "null", "nil", "none", "nan", "-", "?"}

func looksNull(s []byte) bool { return slices.Contains(nullWords, strings.ToLower(string(s))) }

// parser returns the appender for values that are not NULL.
func parser(f arrow.Field, b *column.Builder, st *Style) appender {
	switch id := f.Type.ID(); {
	case id == arrow.BOOL:
		return scalar(b.AppendBool, parseBool)
	case arrow.IsSignedInteger(id):
		return integers[int64](b, st)
	case arrow.IsUnsignedInteger(id):
		return integers[uint64](b, st)
	case arrow.IsFloating(id):
		return floats(b, st)
	case arrow.IsDecimal(id):
		return decimals(b, st)
	case temporal.Tick(f.Type) != 0:
		add := func(ticks int64) { column.PutInteger(b.AppendFixed(), ticks) }
		return scalar(add, func(v Value) (int64, error) { return st.ticks(v, b.Type()) })
	case classOf(f) == textClass:
		return scalar(b.AppendBytes, parseText)
	case arrow.IsBaseBinary(id):
		return scalar(b.AppendBytes, parseBytes)
	case column.IsUUID(f):
		return fixedBytes(b, parseUUID)
	case id == arrow.FIXED_SIZE_BINARY:
		return fixedBytes(b, parseBytes)
	}
	return nestedParser(b, st)
}

// widthOf returns the bytes of one value of a fixed width.
func widthOf(dt arrow.DataType) int { return dt.(arrow.FixedWidthDataType).BitWidth() / 8 }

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

func integers[T int64 | uint64](b *column.Builder, st *Style) appender {
	spare := 64 - 8*widthOf(b.Type()) // the bits of a T that the column lacks
	return func(v Value) error {
		n, err := st.number(v)
		if err != nil {
			return err
		}
		x, err := toInteger[T](n)
		if err != nil || x<<spare>>spare != x {
			return cmp.Or(err, errRange)
		}
		column.PutInteger(b.AppendFixed(), x)
		return nil
	}
}

func floats(b *column.Builder, st *Style) appender {
	add := func(x float64) { _ = column.PutFloat(b.AppendFixed(), x) } // it is in range
	bits := 8 * widthOf(b.Type())
	if bits == 16 {
		return scalar(add, st.float16)
	}
	return scalar(add, func(v Value) (float64, error) { return st.float(v, bits) })
}

func decimals(b *column.Builder, st *Style) appender {
	dt := b.Type().(arrow.DecimalType)
	return scalar(func(x *big.Int) { column.FillInteger(b.AppendFixed(), x) }, func(v Value) (*big.Int, error) {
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

func fixedBytes(b *column.Builder, parse func(Value) ([]byte, error)) appender {
	width := widthOf(b.Type())
	return scalar(func(p []byte) { copy(b.AppendFixed(), p) }, func(v Value) ([]byte, error) {
		p, err := parse(v)
		if err == nil && len(p) != width {
			err = fmt.Errorf("it has %d bytes", len(p))
		}
		return p, err
	})
}

func parseUUID(v Value) ([]byte, error) {
	id, ok := govalue.ParseUUID(string(v.Text))
	if !ok {
		return nil, errSpelling
	}
	return id, nil
}
