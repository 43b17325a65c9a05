package freshet_test

import (
	"fmt"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
)

func TestValuesOfEveryType(t *testing.T) {
	pair := arrow.StructOf(arrow.Field{Name: "a", Type: i32, Nullable: true}, arrow.Field{Name: "b", Type: arrow.ListOf(text), Nullable: true})
	cases := []struct {
		dt   arrow.DataType
		a, b string
	}{
		{arrow.Null, `null`, `null`},
		{arrow.FixedWidthTypes.Boolean, `true`, `false`},
		{arrow.PrimitiveTypes.Int8, `-128`, `127`},
		{arrow.PrimitiveTypes.Uint64, `0`, `9007199254740993`},
		{arrow.FixedWidthTypes.Float16, `1.5`, `-2`},
		{arrow.PrimitiveTypes.Float64, `"NaN"`, `"-Inf"`},
		{&arrow.Decimal128Type{Precision: 20, Scale: 2}, `"-1.25"`, `"123456789012345678.99"`},
		{&arrow.Decimal256Type{Precision: 50, Scale: 0}, `"1"`, `"-7"`},
		{text, `""`, `"a\u0000é"`},
		{arrow.BinaryTypes.LargeString, `"x"`, `"yy"`},
		{arrow.BinaryTypes.StringView, `"short"`, `"longer than twelve bytes"`},
		{arrow.BinaryTypes.Binary, `"AAE="`, `""`},
		{&arrow.FixedSizeBinaryType{ByteWidth: 3}, `"YWJj"`, `"AAAA"`},
		{arrow.FixedWidthTypes.Date32, `"1969-12-31"`, `"2024-02-29"`},
		{arrow.FixedWidthTypes.Timestamp_us, `"2024-01-02T03:04:05.000006Z"`, `"1900-01-01T00:00:00Z"`},
		{arrow.FixedWidthTypes.Time64ns, `"01:02:03"`, `"23:59:59.999999999"`},
		{arrow.FixedWidthTypes.Duration_ms, `5`, `-5`},
		{arrow.FixedWidthTypes.MonthDayNanoInterval, `{"months":1,"days":2,"nanoseconds":3}`, `{"months":0,"days":0,"nanoseconds":0}`},
		{arrow.ListOf(arrow.FixedWidthTypes.Boolean), `[true,null]`, `[]`},
		{arrow.LargeListOf(arrow.ListOf(i64)), `[[1],null,[]]`, `[[2,3]]`},
		{vec2, `[1,2]`, `[3,4]`},
		{pair, `{"a":1,"b":["x",null]}`, `{"a":null,"b":null}`},
		{arrow.MapOf(text, pair), `[{"key":"k","value":{"a":1,"b":[]}}]`, `[]`},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}, `"red"`, `"green"`},
	}
	for i, c := range cases {
		t.Run(c.dt.String(), func(t *testing.T) {
			s := columns("id", i64, "v", c.dt)
			r := newRig(t, freshet.TableSpec{Schema: s, Zstd: i%2 == 0})
			const rows = `[{"id":9,"v":%[1]s}, {"id":1,"v":%[2]s}, {"id":2,"v":null}, {"id":1,"v":%[1]s}, {"id":3,"v":%[2]s}]`
			check(t, r.Upsert(t.Context(), fromJSON(t, s, fmt.Sprintf(rows, c.a, c.b)).NewSlice(1, 5)))
			r.put("id", 4)

			stored := columns("id", i64, "v", storageType(t, c.dt))
			want := fromJSON(t, stored, fmt.Sprintf(`[{"id":2,"v":null}, {"id":1,"v":%s}, {"id":3,"v":%s}, {"id":4,"v":null}]`, c.a, c.b))
			r.holds(show(want))
			same(t, arrow.TypeEqual(r.Schema().Field(1).Type, stored.Field(1).Type), true)
		})
	}
}

func TestKeysOfEveryType(t *testing.T) {
	day := time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		dt   arrow.DataType
		a, b any
	}{
		{arrow.FixedWidthTypes.Boolean, true, false},
		{arrow.PrimitiveTypes.Int8, -1, 1},
		{arrow.PrimitiveTypes.Uint64, uint64(math.MaxUint64), 0},
		{text, "a\x00", "a"},
		{arrow.BinaryTypes.LargeBinary, []byte{0, 1}, []byte{}},
		{&arrow.FixedSizeBinaryType{ByteWidth: 2}, []byte{1, 2}, []byte{2, 1}},
		{arrow.FixedWidthTypes.Date32, day, day.AddDate(-70, 0, 0)},
		{arrow.FixedWidthTypes.Timestamp_ns, day, day.Add(1)},
		{&arrow.Decimal128Type{Precision: 9, Scale: 2}, "-1.25", "1.25"},
	} {
		t.Run(c.dt.String(), func(t *testing.T) {
			r := newRig(t, freshet.TableSpec{Schema: columns("a", c.dt, "b", c.dt, "v", i64), Key: []string{"a", "b"}})
			r.put("a b v", c.a, c.b, 1, c.b, c.a, 2, c.a, c.a, 3)
			cursor := r.changes("", "")
			check(t, r.db.Flush(t.Context()))
			r.put("a b v", c.a, c.b, 4)
			gone := r.rows("a b v", c.a, c.a, nil)
			check(t, r.Delete(t.Context(), gone))
			r.inEveryLayout(func() {
				rows, err := r.GetMany(t.Context(), []any{c.a, c.b}, []any{c.a, c.a}, []any{c.b, c.a})
				check(t, err)
				same(t, fmt.Sprint(rows[0].Value("v"), rows[1].Exists(), rows[2].Value("v")), "4 false 2")
				r.changes(cursor, show(gone)+" delete; "+show(r.rows("a b v", c.a, c.b, 4))+" upsert")
			})
		})
	}
}

func TestUnsupportedTablesAreRefused(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)})
	union := arrow.SparseUnionOf([]arrow.Field{{Name: "a", Type: i64}}, []arrow.UnionTypeCode{0})
	for phrase, s := range map[string]*arrow.Schema{
		"float64": columns("id", arrow.PrimitiveTypes.Float64),
		"union":   columns("id", i64, "u", union),
		"_hidden": columns("id", i64, "_hidden", i64),
		`"id"`:    columns("other", i64),
	} {
		_, err := r.db.EnsureTable(t.Context(), "bad", freshet.TableSpec{Schema: s, Key: []string{"id"}})
		refused(t, err, freshet.ErrInvalid, phrase)
	}
	_, err := r.db.EnsureTable(t.Context(), "t", freshet.TableSpec{Schema: columns("id", i64, "v", i64), Key: []string{"id"}})
	refused(t, err, freshet.ErrConflict, `"v"`)
	same(t, fmt.Sprint(r.db.Tables()), "[t]")
}

func TestStructsRoundTrip(t *testing.T) {
	type item struct {
		ID        [16]byte
		Price     *float64
		Seen      time.Time
		Embedding []float32 `freshet:"vec,dim=2"`
		Tags      []string
	}
	s, err := freshet.SchemaOf[item]()
	check(t, err)
	r := newRig(t, freshet.TableSpec{Schema: s})
	want := []item{
		{[16]byte{1}, new(2.5), time.Unix(1e9, 7).UTC(), []float32{1, 2}, []string{"a"}},
		{ID: [16]byte{2}, Seen: time.Unix(0, 0).UTC()},
	}
	check(t, freshet.UpsertStructs(t.Context(), r.Table, want))
	r.inEveryLayout(func() {
		var got []item
		for row, err := range freshet.ScanStructs[item](t.Context(), r.Table, freshet.Query{}) {
			check(t, err)
			got = append(got, row)
		}
		var first item
		row, _, err := r.Get(t.Context(), [16]byte{1})
		check(t, err)
		check(t, row.Scan(&first))
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(first, want[0]) {
			t.Fatalf("scan gave %v and get %v, want %v", got, first, want)
		}
	})

	type misspelt struct{ Prise float64 }
	refused(t, freshet.UpsertStructs(t.Context(), r.Table, []misspelt{{1}}), freshet.ErrInvalid, "Prise", "price")
	var last error
	for _, last = range freshet.ScanStructs[misspelt](t.Context(), r.Table, freshet.Query{}) {
	}
	refused(t, last, freshet.ErrInvalid, "Prise")
}
