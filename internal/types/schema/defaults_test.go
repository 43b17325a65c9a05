package schema

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
)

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
				s := specOf(field("id", i64), field("x", shape.of(dt)))
				s.Defaults = map[string]any{"x": shape.with(value)}
				return s
			}
			alter := func(table *Table, change Change) *Table {
				t.Helper()
				next, err := table.Alter(change)
				if err != nil {
					t.Fatal(err)
				}
				return next
			}
			wide := mustNew(t, spec(f64, nans[0]))
			want, _ := wide.MarshalJSON()
			for i, nan := range nans {
				// A merge knows a definition by the hash of its JSON.
				if got, _ := mustNew(t, spec(f64, nan)).MarshalJSON(); !bytes.Equal(got, want) {
					t.Errorf("NaN %d gives another definition", i)
				}
				for _, dt := range []arrow.DataType{f16, f32, f64} {
					if err := wide.Accepts(spec(dt, nan)); err != nil {
						t.Errorf("NaN %d as %s: %v", i, dt, err)
					}
					if !alter(wide, Evolve(spec(dt, nan), true)).Same(wide) {
						t.Errorf("NaN %d as %s alters a table that has it", i, dt)
					}
					if !alter(mustNew(t, spec(dt, nan)), WidenColumn("x", shape.of(f64))).Same(wide) {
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
