package delta

import (
	"cmp"
	"encoding/json"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/types/column"
)

const (
	statsColumns = 32 // as Delta's own writer
	boundBytes   = 32
)

// Stats gathers the statistics of one data file. Readers skip files by them, so a
// bound is exact, rounded outward, or left out. The zero Stats is ready.
type Stats struct {
	rows    int64
	columns [statsColumns]struct {
		nulls    int64
		integers extent[int64]
		floats   extent[float64]
		texts    extent[string]
	}
}

// An extent is the least and greatest of some values. A NaN makes both NaN.
type extent[T cmp.Ordered] struct {
	least, greatest T
	seen            bool
}

func (e *extent[T]) widen(a arrow.Array, value func(row int) T) {
	for row := range a.Len() {
		if a.IsNull(row) {
			continue
		}
		if v := value(row); e.seen {
			e.least, e.greatest = min(e.least, v), max(e.greatest, v)
		} else {
			*e = extent[T]{v, v, true}
		}
	}
}

// Add takes in rows that Schema.Convert gave.
func (s *Stats) Add(columns []arrow.Array) {
	s.rows += int64(columns[0].Len())
	for i, a := range columns[:min(len(columns), statsColumns)] {
		c := &s.columns[i]
		c.nulls += int64(a.NullN())
		switch a := a.(type) {
		case *array.Int8, *array.Int16, *array.Int32, *array.Int64, *array.Date32, *array.Timestamp:
			values, first := column.Buffer(a.Data(), 1), a.Data().Offset()
			width := a.DataType().(arrow.FixedWidthDataType).Bytes()
			c.integers.widen(a, func(row int) int64 { return column.SignedAt(values, width, first+row) })
		case *array.Float32:
			c.floats.widen(a, func(row int) float64 { return float64(a.Value(row)) })
		case *array.Float64:
			c.floats.widen(a, a.Value)
		case *array.String:
			c.texts.widen(a, a.Value)
			c.texts.least, c.texts.greatest = strings.Clone(c.texts.least), strings.Clone(c.texts.greatest)
		}
	}
}

// Encode returns the statistics as an Add has them. They are marked as not
// tight, so they stay true under any deletion vector.
func (s *Stats) Encode(schema *Schema) (string, error) {
	lows, highs, nulls := object{}, object{}, object{}
	for i, f := range schema.Arrow.Fields()[:min(schema.Arrow.NumFields(), statsColumns)] {
		c := &s.columns[i]
		if !arrow.IsNested(f.Type.ID()) {
			nulls[f.Name] = c.nulls
		}
		var low, high any
		switch {
		case c.integers.seen:
			low, high = integerBounds(f.Type, c.integers.least, c.integers.greatest)
		case c.floats.seen && c.floats.least >= -math.MaxFloat64 && c.floats.greatest <= math.MaxFloat64:
			low, high = c.floats.least, c.floats.greatest
		case c.texts.seen:
			low, high = textPrefix(c.texts.least), textAbove(c.texts.greatest)
		}
		if low != nil && high != nil {
			lows[f.Name], highs[f.Name] = low, high
		}
	}
	text, err := json.Marshal(object{"numRecords": s.rows, "minValues": lows, "maxValues": highs, "nullCount": nulls, "tightBounds": false})
	return string(text), err
}

func integerBounds(dt arrow.DataType, least, greatest int64) (low, high any) {
	switch dt := dt.(type) {
	case *arrow.Date32Type:
		return timeBound(arrow.Date32(least).ToTime(), time.DateOnly), timeBound(arrow.Date32(greatest).ToTime(), time.DateOnly)
	case *arrow.TimestampType:
		layout := "2006-01-02T15:04:05.000" // which rounds down
		if dt.TimeZone != "" {
			layout += "Z"
		}
		return timeBound(time.UnixMicro(least), layout), timeBound(time.UnixMicro(greatest).Add(999*time.Microsecond), layout)
	}
	return least, greatest
}

func timeBound(t time.Time, layout string) any {
	if t = t.UTC(); t.Year() < 1 || t.Year() > 9999 {
		return nil
	}
	return t.Format(layout)
}

// textPrefix cuts text between characters. A table holds only valid UTF-8.
func textPrefix(s string) string { return strings.ToValidUTF8(s[:min(len(s), boundBytes)], "") }

// textAbove returns a short text that is not below s, or nil.
func textAbove(s string) any {
	if len(s) <= boundBytes {
		return s
	}
	runes := []rune(textPrefix(s))
	for i := len(runes) - 1; i >= 0; i-- {
		if runes[i]++; utf8.ValidRune(runes[i]) {
			return string(runes[:i+1])
		}
	}
	return nil
}
