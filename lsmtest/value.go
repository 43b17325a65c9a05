package lsmtest

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// sameValue reports whether b is what was stored as a. Unlike a filter, it tells
// -0 from 0.
func sameValue(a, b any) bool {
	switch a := a.(type) {
	case nil, int64, string, bool, Day, [16]byte:
		return a == b
	case []float32:
		b, ok := b.([]float32)
		return ok && slices.Equal(a, b)
	case []int64:
		b, ok := b.([]int64)
		return ok && slices.Equal(a, b)
	case float64:
		b, ok := b.(float64)
		return ok && (math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b))
	}
	order, ok := compareValues(a, b)
	return ok && order == 0
}

// compareValues orders two values as a filter does. It reports false unless both
// are of one type that has an order.
func compareValues(a, b any) (order int, ok bool) {
	switch a := a.(type) {
	case int64:
		return compareWith(a, b, cmp.Compare)
	case string:
		return compareWith(a, b, strings.Compare)
	case Day:
		return compareWith(a, b, cmp.Compare)
	case float64:
		// Go puts NaN below every number, and SQL above.
		return compareWith(a, b, func(x, y float64) int { return cmp.Compare(-y, -x) })
	case bool:
		return compareWith(a, b, func(x, y bool) int { return cmp.Compare(truthOf(x), truthOf(y)) })
	case time.Time:
		return compareWith(a, b, time.Time.Compare)
	case [16]byte:
		return compareWith(a, b, func(x, y [16]byte) int { return bytes.Compare(x[:], y[:]) })
	case []byte:
		return compareWith(a, b, bytes.Compare)
	case *big.Rat:
		if b, ok := b.(*big.Rat); ok && a != nil && b != nil {
			return a.Cmp(b), true
		}
	}
	return 0, false
}

func compareWith[T any](a T, b any, compare func(T, T) int) (int, bool) {
	other, ok := b.(T)
	if !ok {
		return 0, false
	}
	return compare(a, other), true
}

// appendValue spells v as a script does. Values have the same spelling only if
// they are the same, so it also encodes keys.
func appendValue(b []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(b, "null"...)
	case int64:
		return strconv.AppendInt(b, v, 10)
	case string:
		return strconv.AppendQuote(b, v)
	case []float32:
		coordinate := func(x float32) string { return strconv.FormatFloat(float64(x), 'f', -1, 32) }
		return fmt.Appendf(b, "[%s]", join(v, " ", coordinate))
	case []int64:
		return fmt.Appendf(b, "(%s)", join(v, " ", func(x int64) string { return strconv.FormatInt(x, 10) }))
	case float64:
		return append(b, formatFloat(v)...)
	case bool:
		return strconv.AppendBool(b, v)
	case Day:
		return fmt.Appendf(b, "%s(%q)", Date, v.Time().Format(time.DateOnly))
	case time.Time:
		return fmt.Appendf(b, "%s(%q)", Timestamp, v.UTC().Format(time.RFC3339Nano))
	case [16]byte:
		return fmt.Appendf(b, "%s(%q)", UUID, uuid.UUID(v))
	case []byte:
		return fmt.Appendf(b, `%s("%x")`, Binary, v)
	case *big.Rat:
		if v != nil {
			return fmt.Appendf(b, "%s(%q)", Decimal, formatDecimal(v))
		}
	}
	// An adapter's mistake, such as an int: show why it equals nothing.
	return fmt.Appendf(b, "%T(%#v)", v, v)
}

func formatValue(v any) string { return string(appendValue(nil, v)) }

// formatFloat never gives what would be read as an integer.
func formatFloat(x float64) string {
	text := strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(x, 'g', -1, 64), "+"))
	if !strings.ContainsAny(text, ".en") {
		return text + ".0"
	}
	return text
}

func formatDecimal(r *big.Rat) string {
	if digits, exact := r.FloatPrec(); exact {
		return r.FloatString(digits)
	}
	return r.String()
}

func quoteSQL(s, mark string) string { return mark + strings.ReplaceAll(s, mark, mark+mark) + mark }

// sqlValue spells v as a literal of DuckDB.
func sqlValue(v any) string {
	switch v := v.(type) {
	case string:
		return quoteSQL(v, "'")
	case float64:
		if name, ok := map[string]string{"nan": "'NaN'", "inf": "'Infinity'", "-inf": "'-Infinity'"}[formatFloat(v)]; ok {
			return name
		}
		return formatFloat(v)
	case *big.Rat:
		return formatDecimal(v)
	case Day:
		return v.Time().Format("DATE '2006-01-02'")
	case time.Time:
		return "TIMESTAMP " + v.UTC().Format("'2006-01-02 15:04:05.999999999'")
	case [16]byte:
		return fmt.Sprintf("UUID '%v'", uuid.UUID(v))
	case []byte:
		return "BLOB '" + join(v, "", func(x byte) string { return fmt.Sprintf(`\x%02X`, x) }) + "'"
	}
	return strings.ToUpper(formatValue(v))
}

func join[T any](items []T, sep string, format func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, sep)
}
