package schema

import (
	"bytes"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

func withDefault(f arrow.Field, value any) Spec {
	spec := specOf(field("id", i64), f)
	spec.Defaults = map[string]any{f.Name: value}
	return spec
}

func mustAlter(t *testing.T, table *Table, changes ...Change) *Table {
	t.Helper()
	next, err := table.Alter(changes...)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func TestEveryNaNIsTheSameDefault(t *testing.T) {
	nans := []any{math.NaN(), float32(math.NaN()), math.Copysign(math.NaN(), -1), math.Float32frombits(0x7fc12345)}
	shapes := map[string]struct {
		of   func(arrow.DataType) arrow.DataType
		with func(any) any
	}{
		"plain":  {func(dt arrow.DataType) arrow.DataType { return dt }, func(v any) any { return v }},
		"list":   {func(dt arrow.DataType) arrow.DataType { return arrow.ListOf(dt) }, func(v any) any { return []any{1, nil, v} }},
		"struct": {func(dt arrow.DataType) arrow.DataType { return arrow.StructOf(field("n", i8), field("f", dt)) }, func(v any) any { return map[string]any{"f": v} }},
		"map":    {func(dt arrow.DataType) arrow.DataType { return arrow.MapOf(str, dt) }, func(v any) any { return map[string]any{"a": 1, "b": v} }},
	}
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			spec := func(dt arrow.DataType, value any) Spec {
				return withDefault(field("x", shape.of(dt)), shape.with(value))
			}
			wide := mustNew(t, spec(f64, nans[0]))
			for i, nan := range nans {
				for _, dt := range []arrow.DataType{f16, f32, f64} {
					// A merge knows a definition by the hash of its JSON.
					want, _ := mustNew(t, spec(dt, nans[0])).MarshalJSON()
					if got, _ := mustNew(t, spec(dt, nan)).MarshalJSON(); !bytes.Equal(got, want) {
						t.Errorf("NaN %d as %s gives another definition", i, dt)
					}
					if err := wide.Accepts(spec(dt, nan)); err != nil {
						t.Errorf("NaN %d as %s: %v", i, dt, err)
					}
					if !mustAlter(t, wide, Evolve(spec(dt, nan), true)).Same(wide) {
						t.Errorf("NaN %d as %s alters a table that has it", i, dt)
					}
					if !mustAlter(t, mustNew(t, spec(dt, nan)), WidenColumn("x", shape.of(f64))).Same(wide) {
						t.Errorf("NaN %d as %s widens to another", i, dt)
					}
				}
			}
			for _, pair := range [][2]float64{{math.NaN(), math.Inf(1)}, {1, math.NaN()}, {0, math.Copysign(0, -1)}} {
				if err := mustNew(t, spec(f64, pair[0])).Accepts(spec(f32, pair[1])); !errors.Is(err, errs.ErrConflict) {
					t.Errorf("a default of %v, asked for as %v: %v", pair[0], pair[1], err)
				}
			}
		})
	}
}

func TestNaNInAVectorDefault(t *testing.T) {
	const odd = 0xffc12345
	vector := []float32{1, math.Float32frombits(odd)}
	if !mustNew(t, withDefault(field("x", vec2), vector)).Same(mustNew(t, withDefault(field("x", vec2), []any{1, math.NaN()}))) {
		t.Error("the definitions differ")
	}
	if math.Float32bits(vector[1]) != odd {
		t.Error("the caller's vector has changed")
	}
}

// tenths is stored as ten times itself where a column takes its Value.
type tenths int64

func (n tenths) Value() (driver.Value, error) { return int64(n) * 10, nil }

func TestDefaultOfAColumnThatIsStoredInAnotherType(t *testing.T) {
	valuer := field("x", i64)
	valuer.Metadata = arrow.MetadataFrom(map[string]string{column.ValuerKey: "int64"})
	text := sql.NullString{String: "a", Valid: true}
	for name, c := range map[string]struct {
		asked         arrow.Field
		stored        arrow.DataType
		value, stands any
	}{
		"decimal as integer": {field("x", &arrow.Decimal32Type{Precision: 5}), i64, 7, 7},
		"decimal as float":   {field("x", &arrow.Decimal32Type{Precision: 5}), f64, "7", 7},
		"wider interval":     {field("x", arrow.FixedWidthTypes.MonthInterval), arrow.FixedWidthTypes.MonthDayNanoInterval, arrow.MonthInterval(2), arrow.MonthDayNanoInterval{Months: 2}},
		"open sql.Null":      {field("x", str), arrow.StructOf(field("string", str), field("valid", boolean)), text, map[string]any{"string": "a", "valid": true}},
		"plain Valuer":       {valuer, i64, tenths(3), 3},
	} {
		t.Run(name, func(t *testing.T) {
			spec := withDefault(c.asked, c.value)
			with, without := mustNew(t, withDefault(field("x", c.stored), c.stands)), mustNew(t, withDefault(field("x", c.stored), nil))
			if err := with.Accepts(spec); err != nil {
				t.Error(err)
			}
			if err := without.Accepts(spec); !errors.Is(err, errs.ErrConflict) {
				t.Errorf("a table without the default: %v", err)
			}
			for _, table := range []*Table{with, without} {
				if got := mustAlter(t, table, Evolve(spec, false)); !got.Same(with) {
					t.Errorf("evolved to the defaults %v", got.defaults())
				}
			}
		})
	}
	_, err := mustNew(t, specOf(field("id", i64), field("x", i64))).Alter(Evolve(withDefault(field("x", str), "a"), false))
	if !errors.Is(err, errs.ErrConflict) || !strings.Contains(err.Error(), "cannot hold") {
		t.Errorf("a default for a column of another type: %v", err)
	}
}

func TestConformTakesAnInvalidNullForNoDefault(t *testing.T) {
	open := field("x", arrow.StructOf(field("string", str), field("valid", boolean)))
	table := mustNew(t, withDefault(open, sql.NullString{String: "a", Valid: true}))
	if got := mustAlter(t, table, Evolve(withDefault(field("x", str), sql.NullString{}), true)).defaults(); got != nil {
		t.Errorf("the defaults are %v", got)
	}
}
