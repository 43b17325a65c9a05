package filter

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/freshet-db/freshet/internal/types/derive"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// A kind is a family of values that compare with each other.
type kind uint8

const (
	kindNull kind = iota
	kindBool
	kindNumber
	kindText
	kindBinary
	kindUUID
	kindInstant  // dates and timestamps
	kindDuration // times of day too
	kindList
	kindOther
)

func (k kind) String() string {
	return [...]string{
		"NULL", "a boolean", "a number", "text", "binary data", "a UUID",
		"a date or timestamp", "a time or duration", "a list", "a value without an order",
	}[k]
}

func (k kind) isBytes() bool { return k == kindText || k == kindBinary || k == kindUUID }

func (k kind) comparesWith(other kind) bool {
	numeric := func(k kind) bool { return k == kindBool || k == kindNumber }
	return k == other && k < kindList || k.isBytes() && other.isBytes() || numeric(k) && numeric(other)
}

// A constant is a literal or an argument.
type constant struct {
	kind    kind
	exact   *big.Rat // a number, 0 or 1, or seconds; nil for a float
	float   float64
	bits    int // of a float
	bytes   string
	written bool // text that stood in the filter, where \xAB can spell a byte
	list    []constant
	given   *given // for an argument that means different things to different columns
}

func boolConstant(b bool) constant {
	return constant{kind: kindBool, exact: new(big.Rat).SetUint64(bit(b))}
}

func floatConstant(f float64, bits int) constant {
	return constant{kind: kindNumber, float: f, bits: bits}
}

// as reads text as a value of the given kind. For a date it drops the time of
// day. Anything that is not text stays as it is.
func (c constant) as(k kind, date bool) (constant, error) {
	if c.kind != kindText {
		return c, nil
	}
	text := strings.TrimSpace(c.bytes)
	out, ok := c, true
	switch k {
	case kindBool:
		out, ok = parseBool(text)
	case kindNumber:
		out, ok = parseNumber(text)
	case kindInstant:
		out, ok = parseInstant(text, date)
	case kindDuration:
		out = constant{kind: k}
		out.exact, ok = temporal.ParseSpan(text)
	case kindUUID:
		id, valid := govalue.ParseUUID(text)
		out, ok = constant{kind: k, bytes: string(id)}, valid
	case kindBinary:
		if c.written {
			out, ok = parseBlob(c.bytes)
		}
	}
	if !ok {
		return c, fmt.Errorf("%s is not %s%s", quote(c.bytes), k, examples[k])
	}
	return out, nil
}

var examples = map[kind]string{
	kindBinary:   ` (write a byte as \xAB)`,
	kindInstant:  " (such as 2024-05-17 or 2024-05-17 13:45:00.5+02:00)",
	kindDuration: " (such as 13:45:00.5, 90 minutes or 1h30m)",
}

// typedLiteral reads TYPE 'text'.
func typedLiteral(name string, text constant) (constant, error) {
	switch strings.ToUpper(name) {
	case "DATE":
		return text.as(kindInstant, true)
	case "TIMESTAMP", "TIMESTAMPTZ", "DATETIME":
		return text.as(kindInstant, false)
	case "TIME", "INTERVAL":
		return text.as(kindDuration, false)
	case "UUID":
		return text.as(kindUUID, false)
	case "BLOB", "BYTEA":
		return text.as(kindBinary, false)
	case "INT", "INTEGER", "BIGINT":
		c, err := text.as(kindNumber, false)
		if err == nil && (c.exact == nil || !c.exact.IsInt()) {
			err = fmt.Errorf("%s is not a whole number", quote(text.bytes))
		}
		return c, err
	case "DOUBLE":
		c, err := text.as(kindNumber, false)
		return floatConstant(c.asFloat(64), 64), err
	}
	return text, fmt.Errorf("%s is not a type: use DATE, TIMESTAMP, TIMESTAMPTZ, TIME, INTERVAL, UUID, BLOB, BIGINT or DOUBLE", quote(name))
}

func parseInstant(text string, dateOnly bool) (constant, bool) {
	m, ok := temporal.Parse(text)
	switch {
	case !ok:
		return constant{}, false
	case dateOnly:
		return instantConstant(m.Midnight()), true
	}
	return constant{kind: kindInstant, exact: m.Seconds()}, true
}

func parseBool(text string) (constant, bool) {
	value, ok := derive.ParseBool(text)
	return boolConstant(value), ok
}

func parseNumber(text string) (constant, bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return constant{kind: kindNumber, exact: new(big.Rat).SetInt64(n)}, true
	}
	if numberLen(text) != len(text) {
		f, err := strconv.ParseFloat(text, 64)
		return floatConstant(f, 64), err == nil && (math.IsNaN(f) || math.IsInf(f, 0))
	}
	exact, ok := derive.ParseExact(text)
	return constant{kind: kindNumber, exact: exact}, ok
}

func parseBlob(text string) (constant, bool) {
	var out []byte
	for {
		before, after, found := strings.Cut(text, `\`)
		out = append(out, before...)
		if !found {
			return constant{kind: kindBinary, bytes: string(out)}, true
		}
		if len(after) < 3 || after[0] != 'x' {
			return constant{}, false
		}
		var err error
		if out, err = hex.AppendDecode(out, []byte(after[1:3])); err != nil {
			return constant{}, false
		}
		text = after[3:]
	}
}

// asFloat rounds a number to a float32 if bits is 32, and otherwise to a float64.
func (c constant) asFloat(bits int) float64 {
	switch {
	case c.exact == nil && bits == 32:
		return float64(float32(c.float))
	case c.exact == nil:
		return c.float
	case bits == 32:
		f, _ := c.exact.Float32()
		return float64(f)
	}
	f, _ := c.exact.Float64()
	return f
}

// compareConstants orders two constants that are not NULL.
func compareConstants(a, b constant) (int, error) {
	a, err := a.as(b.kind, false)
	if err != nil {
		return 0, err
	}
	if b, err = b.as(a.kind, false); err != nil {
		return 0, err
	}
	switch {
	case !a.kind.comparesWith(b.kind):
		return 0, fmt.Errorf("cannot compare %s with %s", a.kind, b.kind)
	case a.kind.isBytes():
		return strings.Compare(a.bytes, b.bytes), nil
	case a.exact != nil && b.exact != nil:
		return a.exact.Cmp(b.exact), nil
	}
	return compareFloats(a.asFloat(64), b.asFloat(64)), nil
}

// compareFloats puts NaN above all numbers, where cmp.Compare puts it below.
func compareFloats[F float32 | float64](a, b F) int { return cmp.Compare(-b, -a) }
