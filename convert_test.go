package freshet_test

import (
	"fmt"
	"math"
	"math/big"
	"testing"
	"time"
	_ "time/tzdata" // for machines without zone files

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/freshet-db/freshet"
)

func decimal(precision, scale int32) arrow.DataType {
	return &arrow.Decimal128Type{Precision: precision, Scale: scale}
}

// oneValue writes any Go value as the key of a table.
type oneValue struct{ ID any }

func TestARowIsFoundByTheValueThatWroteIt(t *testing.T) {
	east, west, fixed := time.FixedZone("", 2*3600), time.FixedZone("", -5*3600), arrow.FixedWidthTypes
	id, err := freshet.SchemaOf[struct{ ID [16]byte }]()
	check(t, err)
	dates := []any{
		time.Date(2024, 3, 5, 0, 0, 0, 0, east), time.Date(2024, 3, 5, 0, 0, 0, 0, west), time.Date(2024, 3, 4, 19, 0, 0, 0, west),
		"2024-03-05", "2024/03/05", "2024-3-5", " 2024-03-05 ", "5 March 2024", "2024-03-05T00:00:00+02:00", "2024-03-05 02:00:00+02:00",
	}
	for _, c := range []struct {
		schema *arrow.Schema
		want   string
		values []any
	}{
		{columns("id", fixed.Date32), "2024-03-05 00:00:00 +0000 UTC", append(dates, arrow.Date32(19787))},
		{columns("id", fixed.Date64), "2024-03-05 00:00:00 +0000 UTC", dates},
		{columns("id", fixed.Timestamp_ms), "2024-03-25 12:00:00 +0000 UTC", []any{
			time.Date(2024, 3, 25, 14, 0, 0, 0, east), "2024/03/25 12:00", "2024-03-25 14:00:00+02", "2024-03-25 13:00 Europe/Paris",
			"25.03.2024 12:00", "2024-03-25T12:00:00.000000000000Z", "2024-03-25 12:00:00,0", int64(1711368000000),
		}},
		{columns("id", fixed.Time32s), "13h5m0s", []any{"13:05", "13:5:0", "1:05 PM", 785 * time.Minute, 47100}},
		{columns("id", fixed.Duration_ms), "1h30m0s", []any{"1h30m", "+1.5h", "90 minutes", "01:30:00", "5.4e3s", 90 * time.Minute, 5400000}},
		{columns("id", i64), "7", []any{7, 7.0, time.Duration(7), big.NewInt(7), big.NewRat(14, 2), float16.New(7)}},
		{columns("id", decimal(5, 2)), "1.50", []any{"1.5", 1.5, big.NewRat(3, 2)}},
		{columns("id", decimal(5, 0)), "7", []any{big.NewInt(7), time.Duration(7)}},
		{id, "[0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 10]", []any{
			[16]byte{15: 10}, "urn:uuid:00000000-0000-0000-0000-00000000000a", "{0000000000000000000000000000000A}",
		}},
	} {
		r := newRig(t, freshet.TableSpec{Schema: c.schema})
		for _, v := range c.values {
			t.Run(fmt.Sprint(c.schema.Field(0).Type, " ", v), func(t *testing.T) {
				check(t, freshet.UpsertStructs(t.Context(), r.Table, []oneValue{{v}}))
				row, _, err := r.Get(t.Context(), v)
				check(t, err)
				same(t, fmt.Sprint(row.Value("id")), c.want)
				for _, q := range []freshet.Query{{}, {Where: "id = ?", Args: []any{v}}, {Where: "id IN ?", Args: []any{[]any{v}}}} {
					n, err := r.Count(t.Context(), q)
					check(t, err)
					same(t, n, 1)
				}
			})
		}
	}
}

func TestAWriteRefusesWhatAFilterWouldNotFind(t *testing.T) {
	for _, c := range []struct {
		dt    arrow.DataType
		value any
	}{
		{arrow.FixedWidthTypes.Date32, "2024-03-04T19:00:00-05:00"}, // the 4th as written, and the 5th in UTC
		{arrow.FixedWidthTypes.Date32, "01/02/2024"},
		{arrow.FixedWidthTypes.Date64, "2024-03-05 12:00:00"},
		{arrow.FixedWidthTypes.Timestamp_ns, "2024-03-05T12:00:00.0000000001Z"},
		{arrow.FixedWidthTypes.Duration_ns, "1.5ns"},
		{decimal(5, 2), big.NewRat(1, 3)},
	} {
		r := newRig(t, freshet.TableSpec{Schema: columns("id", c.dt)})
		refused(t, freshet.UpsertStructs(t.Context(), r.Table, []oneValue{{c.value}}), freshet.ErrInvalid, "exactly")
	}
}

func TestEveryLosslessConversionIsAccepted(t *testing.T) {
	fixed, numbers := arrow.FixedWidthTypes, arrow.PrimitiveTypes
	for _, c := range []struct {
		from, to   arrow.DataType
		json, want string
	}{
		{decimal(5, 2), decimal(6, 3), `"-999.99"`, "-999.990"},
		{decimal(5, 2), &arrow.Decimal32Type{Precision: 9, Scale: 4}, `"-1.25"`, "-1.2500"},
		{decimal(38, 0), &arrow.Decimal256Type{Precision: 76, Scale: 30}, `"-12"`, "-12.000000000000000000000000000000"},
		{decimal(9, 0), i32, `"-999999999"`, "-999999999"},
		{decimal(7, 0), numbers.Float32, `"9999999"`, "9.999999e+06"},
		{i32, decimal(12, 2), `-2147483648`, "-2147483648.00"},
		{numbers.Uint64, decimal(20, 0), `9223372036854775808`, "9223372036854775808"},
		{numbers.Int8, fixed.Float16, `-128`, "-128"},
		{text, arrow.BinaryTypes.Binary, `"ab"`, "[97 98]"},
		{&arrow.FixedSizeBinaryType{ByteWidth: 2}, arrow.BinaryTypes.LargeBinary, `"YWI="`, "[97 98]"},
		{fixed.Date32, &arrow.TimestampType{Unit: arrow.Millisecond}, `"1969-12-31"`, "1969-12-31 00:00:00 +0000 UTC"},
		{fixed.Time32s, fixed.Time32ms, `"23:59:59"`, "23h59m59s"},
		{fixed.MonthInterval, fixed.MonthDayNanoInterval, `{"months": -3}`, "{-3 0 0}"},
		{fixed.DayTimeInterval, fixed.MonthDayNanoInterval, `{"days": 2, "milliseconds": -1}`, "{0 2 -1000000}"},
		{vec2, arrow.ListOf(numbers.Float64), `[1, 2]`, "[1 2]"},
		{arrow.ListOf(decimal(5, 2)), arrow.ListOf(decimal(6, 3)), `["1.25", null]`, "[1.250 <nil>]"},
	} {
		t.Run(fmt.Sprint(c.from, " to ", c.to), func(t *testing.T) {
			narrow := columns("id", i64, "v", c.from)
			r := newRig(t, freshet.TableSpec{Schema: narrow})
			check(t, r.Upsert(t.Context(), fromJSON(t, narrow, `[{"id": 1, "v": `+c.json+`}, {"id": 2}]`)))
			check(t, r.Alter(t.Context(), freshet.WidenColumn("v", c.to)))
			check(t, r.Upsert(t.Context(), fromJSON(t, narrow, `[{"id": 3, "v": `+c.json+`}]`)))
			r.holds(fmt.Sprintf("1 %s; 2 <nil>; 3 %[1]s", c.want))
			_, err := r.db.EnsureTable(t.Context(), "t", freshet.TableSpec{Schema: narrow, Key: []string{"id"}})
			check(t, err)
		})
	}
}

func TestLossyConversionsAreRefused(t *testing.T) {
	for _, pair := range [][2]arrow.DataType{
		{decimal(5, 2), decimal(5, 3)}, {decimal(5, 2), decimal(9, 1)}, {decimal(5, 2), arrow.PrimitiveTypes.Float64},
		{decimal(10, 0), i32}, {decimal(2, 0), arrow.PrimitiveTypes.Uint64}, {i32, decimal(9, 0)},
		{arrow.PrimitiveTypes.Int16, arrow.FixedWidthTypes.Float16}, {arrow.BinaryTypes.Binary, text},
	} {
		narrow := columns("id", i64, "v", pair[0])
		r := newRig(t, freshet.TableSpec{Schema: narrow})
		refused(t, r.Alter(t.Context(), freshet.WidenColumn("v", pair[1])), freshet.ErrInvalid, "not a wider type")
		r = newRig(t, freshet.TableSpec{Schema: columns("id", i64, "v", pair[1])})
		refused(t, r.Upsert(t.Context(), fromJSON(t, narrow, `[{"id": 1}]`)), freshet.ErrInvalid, "the rows have")
	}
}

func TestHalfVectors(t *testing.T) {
	type item struct {
		ID     int
		Vector [2]float16.Num
		Slice  []float16.Num `freshet:",dim=2"`
	}
	type wide[F any] struct {
		ID     int
		Vector []F
	}
	s, err := freshet.SchemaOf[item]()
	check(t, err)
	halves := arrow.FixedSizeListOf(2, arrow.FixedWidthTypes.Float16)
	same(t, arrow.TypeEqual(s.Field(1).Type, halves) && arrow.TypeEqual(s.Field(2).Type, halves), true)
	r, ctx := newRig(t, freshet.TableSpec{Schema: s}), t.Context()
	vector := [2]float16.Num{float16.FromBits(1), float16.New(-2)}
	check(t, freshet.UpsertStructs(ctx, r.Table, []item{{1, vector, vector[:]}}))
	check(t, freshet.UpsertStructs(ctx, r.Table, []wide[float32]{{2, []float32{0.3, 2049}}}))
	check(t, freshet.UpsertStructs(ctx, r.Table, []wide[float64]{{3, []float64{1e-9, math.Nextafter(2049, 3000)}}}))
	singles, doubles := columns("id", i64, "vector", vec2), columns("id", i64, "vector", arrow.ListOf(arrow.PrimitiveTypes.Float64))
	check(t, r.Upsert(ctx, fromJSON(t, singles, `[{"id": 4, "vector": [0.3, 65519]}]`)))
	check(t, r.Upsert(ctx, fromJSON(t, doubles, `[{"id": 5, "vector": [-0.3, 2051]}]`)))

	refused(t, freshet.UpsertStructs(ctx, r.Table, []wide[float32]{{6, []float32{0, 65520}}}), freshet.ErrInvalid, "65520", "range")
	refused(t, r.Upsert(ctx, fromJSON(t, singles, `[{"id": 6, "vector": [-1e5, 0]}]`)), freshet.ErrInvalid, "-100000", "range")

	r.inEveryLayout(func() {
		row, _, err := r.Get(ctx, 1)
		check(t, err)
		var got item
		check(t, row.Scan(&got))
		same(t, got.Vector, vector)
		same(t, [2]float16.Num(got.Slice), vector)
		var all []wide[float32]
		for row, err := range freshet.ScanStructs[wide[float32]](ctx, r.Table, freshet.Query{Where: "id > 1"}) {
			check(t, err)
			all = append(all, row)
		}
		same(t, fmt.Sprint(all), "[{2 [0.30004883 2048]} {3 [0 2050]} {4 [0.30004883 65504]} {5 [-0.30004883 2052]}]")
	})
}
