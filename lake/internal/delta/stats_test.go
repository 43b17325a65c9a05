package delta_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/lake/internal/delta"
)

func TestStatsRoundOutward(t *testing.T) {
	text, a31 := arrow.BinaryTypes.String, strings.Repeat("a", 31)
	for _, c := range []struct {
		dt                arrow.DataType
		values, low, high string
	}{
		{arrow.PrimitiveTypes.Int64, `9007199254740993, null, -3`, `-3`, `9007199254740993`},
		{arrow.PrimitiveTypes.Float32, `0.1, 0.7`, `0.10000000149011612`, `0.699999988079071`},
		{arrow.PrimitiveTypes.Float64, `1, "NaN", 2`, ``, ``},
		{arrow.PrimitiveTypes.Float64, `1, "Inf"`, ``, ``},
		{arrow.FixedWidthTypes.Timestamp_us, `-1, 1001`, `"1969-12-31T23:59:59.999Z"`, `"1970-01-01T00:00:00.002Z"`},
		{&arrow.TimestampType{Unit: arrow.Microsecond}, `1999, 2000`, `"1970-01-01T00:00:00.001"`, `"1970-01-01T00:00:00.002"`},
		{arrow.FixedWidthTypes.Date32, `-1, 1`, `"1969-12-31"`, `"1970-01-02"`},
		{arrow.FixedWidthTypes.Date32, `0, 3000000`, ``, ``},
		{text, `"` + a31 + `é"`, `"` + a31 + `"`, `"` + a31[1:] + `b"`},
		{text, `"` + strings.Repeat("\U0010FFFF", 9) + `"`, ``, ``},
		{text, `null`, ``, ``},
	} {
		schema, err := delta.NewSchema([]arrow.Field{{Name: "c", Type: c.dt}}, false)
		if err != nil {
			t.Fatal(err)
		}
		var stats delta.Stats
		for value := range strings.SplitSeq(c.values, ",") {
			a, _, err := array.FromJSON(memory.DefaultAllocator, c.dt, strings.NewReader("["+value+"]"))
			if err != nil {
				t.Fatal(err)
			}
			stats.Add([]arrow.Array{a})
		}
		want := `{"maxValues":{},"minValues":{},`
		if c.low != "" {
			want = `{"maxValues":{"c":` + c.high + `},"minValues":{"c":` + c.low + `},`
		}
		if got, err := stats.Encode(schema); err != nil || !strings.HasPrefix(got, want) {
			t.Errorf("%s of %s:\n got %s, %v\nwant %s", c.dt, c.values, got, err, want)
		}
	}
}
