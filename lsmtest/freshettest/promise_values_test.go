package freshettest_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/google/uuid"

	"github.com/freshet-db/freshet"
)

// A meaning is one value of one type of column, and the Go values that mean it or do not.
type meaning struct {
	field   arrow.Field
	value   any   // as a Row has it
	alike   []any // are written as it, and it is read into their types as them
	spelt   []any // are only written as it
	refused []any
	unfit   []any // their types cannot hold it
}

type (
	level  int16
	label  string
	yes    bool
	moment time.Time
	entry  = struct{ Key, Value any }
)

// These have a Value that is not what they are made of. A column takes that only if it cannot hold them as they are.
type (
	valuedBool   bool
	valuedString string
	valuedBytes  []byte
	valuedList   []int
	valuedMap    map[string]int
)

func (valuedBool) Value() (driver.Value, error)   { return int64(300), nil }
func (valuedString) Value() (driver.Value, error) { return int64(300), nil }
func (valuedBytes) Value() (driver.Value, error)  { return int64(300), nil }
func (valuedList) Value() (driver.Value, error)   { return int64(300), nil }
func (valuedMap) Value() (driver.Value, error)    { return int64(300), nil }

// A scanned says what a driver would have given it.
type scanned struct{ got string }

func (s *scanned) Scan(v any) error {
	s.got = fmt.Sprintf("%T %[1]v", v)
	return nil
}

var uuidField = arrow.Field{Name: "v", Type: &arrow.FixedSizeBinaryType{ByteWidth: 16}, Nullable: true, Metadata: arrow.NewMetadata([]string{"ARROW:extension:name"}, []string{"arrow.uuid"})}

func of(dt arrow.DataType) arrow.Field { return field("v", dt) }
func each(values ...any) []any         { return values }

func numberMeanings() []meaning {
	money := of(&arrow.Decimal128Type{Precision: 9, Scale: 2})
	return []meaning{
		{of(numbers.Int16), int16(300),
			each(300, uint16(300), uint64(300), 300.0, float32(300), level(300), new(int64(300)), big.NewInt(300), big.NewRat(300, 1), float16.New(300),
				sql.NullInt64{Int64: 300, Valid: true}, sql.Null[level]{V: 300, Valid: true}, colour(300), cents{300}),
			each(valuedBool(true), valuedString("1"), valuedBytes{1}, valuedList{1}, valuedMap{"a": 1}),
			each(32768, -32769, uint64(1<<63), 300.5, math.NaN(), "300", true, big.NewRat(1, 3), []int{1}, struct{}{}, time.Now(), broken{}),
			each(int8(0), uint8(0), "", false, time.Time{}, []byte{}, sql.NullByte{})},
		{of(numbers.Int8), int8(-128), each(-128, -128.0), nil, each(128, -129), each(uint8(0), uint64(0))},
		{of(numbers.Int64), int64(math.MaxInt64), each(uint64(math.MaxInt64)), nil, each(uint64(1<<63), float64(1<<63)), each(0.0, int32(0))},
		{of(numbers.Int64), int64(math.MinInt64), each(float64(math.MinInt64)), nil, each(-1e19), nil},
		{of(numbers.Uint8), uint8(255), each(255, 255.0, cents{255}), nil, each(256, -1), each(int8(0))},
		{of(numbers.Uint64), uint64(math.MaxUint64), each(new(big.Int).SetUint64(math.MaxUint64)), nil, each(-1, -1.0, float64(1<<64), 0.5, "1"), each(int64(0), 0.0)},
		{of(arrow.FixedWidthTypes.Float16), float32(1.5), each(1.5, float16.New(1.5)), nil, each(0.1, 65536), nil},
		{of(numbers.Float32), float32(0.5), each(0.5, float16.New(0.5)), each(big.NewRat(1, 2)), each(0.1, 1<<24+1, 1e300, "0.5"), each(0, uint(0), new(big.Rat))},
		{of(numbers.Float64), 0.1, nil, nil, each(int64(1<<53+1), uint64(1<<63+1), int64(math.MaxInt64), uint64(math.MaxUint64)), each(float32(0), float16.Num{})},
		{of(numbers.Float64), 3.0, each(3, uint8(3), float32(3)), nil, nil, nil},
		{of(arrow.FixedWidthTypes.Boolean), true, each(yes(true), sql.NullBool{Bool: true, Valid: true}, valuedBool(true)), nil, each(1, "true"), each(0, "")},
		{money, "19.99", each(19.99, float32(19.99), big.NewRat(1999, 100)), each("+19.990", "1999e-2", ".1999E2"),
			each("19.999", "10000000", "x", "", "1e", "1.2.3", 0.001, big.NewRat(1, 3), true), each(0, uint(0), new(big.Int))},
		{money, "-20.00", each(-20, big.NewInt(-20)), nil, nil, each(uint(0))},
		{money, "300.00", each(uint16(300)), nil, nil, each(int8(0), uint8(0))},
		{of(&arrow.Decimal256Type{Precision: 40, Scale: 10}), "12345678901234567890.1234567891", nil, nil, nil, each(0.0)},
	}
}

func textMeanings() []meaning {
	const text = "123e4567-e89b-12d3-a456-426614174000"
	id := uuid.MustParse(text)
	return []meaning{
		{of(texts.String), "é", each([]byte("é"), label("é"), sql.NullString{String: "é", Valid: true}, [2]byte{0xc3, 0xa9}, valuedString("é"), valuedBytes("é")), nil, each([]byte{0xff}, "\xff", 1), each(0, [3]byte{})},
		{of(texts.LargeString), text, each(id), nil, nil, nil},
		{of(texts.String), "c7", each(colour(7)), nil, nil, each(cents{})},
		{of(texts.Binary), []byte{0, 0xff}, each("\x00\xff", [2]byte{0, 0xff}, json.RawMessage{0, 0xff}), nil, each(1, []int{0}), each([]int{}, 0)},
		{uuidField, id[:], each([16]byte(id), id, text, uuid.NullUUID{UUID: id, Valid: true}), each("{" + text + "}"), each("123", text+"00", []byte{1}), nil},
	}
}

func timeMeanings() []meaning {
	fixed, day := arrow.FixedWidthTypes, time.Date(2024, 3, 25, 0, 0, 0, 0, time.UTC)
	at := day.Add(12*time.Hour + 5*time.Minute + 9500*time.Millisecond)
	return []meaning{
		{of(fixed.Timestamp_ms), at, each(at.UnixMilli(), moment(at), &at, sql.NullTime{Time: at, Valid: true}),
			each("2024-03-25 13:05:09.5 Europe/Paris", "2024-03-25 7:05:09.5 America/Lima", at.String(), "2024-03-25t12:05:09.5000000000z", "Mar 25, 2024, 12:05:09.5\u202fPM"),
			each(at.Add(time.Microsecond), "2024-03-25 12:05:09.5001", "01/02/2024", "25.03.24", "2024-02-30", "Tuesday, March 25th, 2024", "2024-03-25 24:01",
				"2024-03-25 13:00 PM", "2024-03-25 12:60", "2024-03-25 12:00:60", "2024-03-25 12:00+24:00", "2024-03-25 12:00+01:60", "2024-03-25 12:00+01:0",
				"2024-03-25 12:00 Nowhere/Land", "2024-03-25 12:00 Local", "2024-03-25 12", "2024-03-25x", time.Second, 1.5, big.NewInt(1)),
			each(0.0, time.Duration(0), "", int8(0))},
		{of(fixed.Timestamp_ns), time.Unix(-1, 5e8).UTC(), nil, each("1969-12-31 23:59:59.5"),
			each(time.Time{}, "2262-04-11 23:47:16.854775808", "1677-09-21 00:12:43.145224191", "1970-01-01 00:00:00.0000000001"), nil},
		{of(fixed.Timestamp_ns), time.Unix(0, math.MinInt64).UTC(), nil, each("1677-09-21 00:12:43.145224192"), nil, nil},
		{of(fixed.Timestamp_s), day.AddDate(0, 0, 1), nil, each("2024-03-25 24:00", "2024-03-26 12:00 AM"), nil, nil},
		{of(fixed.Date32), day, each(int32(19807)), each("25.03.2024", "3/25/2024", "2024-03-25 00:00:00+09:00", "2024-03-25T09:00+09:00"),
			each(at, "2024-03-25 12:00", "2024-03", "March 2024", "25 03 2024", "25th/3/2024", "13/13/2024", "2024/03-25", "9999999-01-01"), nil},
		{of(fixed.Date64), time.Date(2024, 9, 9, 0, 0, 0, 0, time.UTC), nil, each("9 Sept 2024", "Sept. 9, 2024", "09/09/2024"), nil, nil},
		{of(fixed.Date32), time.Date(-44, 3, 15, 0, 0, 0, 0, time.UTC), nil, each("-0044-03-15"), nil, nil},
		{of(fixed.Time32ms), 13*time.Hour + 45*time.Minute, each(49_500_000), each("13:45", "1:45 PM"), each("13:45:00.0001", "25:00", "1h", time.Microsecond, at), nil},
		{of(fixed.Duration_s), 90 * time.Minute, each(5400), each("1h30m", "1.5 hours", "1:30:00", "+5400 s", "5.4e6 ms", ".0625 d", "0 days 1:30:00"),
			each("1:30", "3M", "1.5s", "1 fortnight", "-1 h 30 m", "1e30 s", "", "-"), nil},
		{of(fixed.Duration_s), time.Duration(0), nil, each("0"), nil, nil},
	}
}

func nestedMeanings() []meaning {
	type pair struct {
		A int
		B *string
	}
	tenth, interval := float16.New(0.1), arrow.MonthDayNanoInterval{Months: 1, Days: 2, Nanoseconds: 3}
	mapOf := func(key arrow.DataType) arrow.Field { return of(arrow.MapOf(key, numbers.Int8)) }
	inOrder := func(a, b, c any) []entry { return []entry{{a, int8(1)}, {b, int8(2)}, {c, int8(3)}} }
	return []meaning{
		{of(arrow.ListOf(numbers.Int16)), each(int16(1), nil), each([]*int{new(1), nil}, [2]*int16{new(int16(1)), nil}), nil, each(1, []int{1 << 20}), each([]int{}, [3]*int{}, 0)},
		{of(arrow.ListOf(numbers.Int8)), each(int8(1)), each(valuedList{1}), nil, nil, nil},
		{of(arrow.FixedSizeListOf(2, numbers.Float32)), []float32{1, 0.5}, each([2]float32{1, 0.5}, []float64{1, 0.5}), nil, each([]float32{1}, []float64{0.1, 0}), nil},
		{of(arrow.FixedSizeListOf(2, arrow.FixedWidthTypes.Float16)), each(tenth.Float32(), float32(1)), each([]float16.Num{tenth, float16.New(1)}),
			each([]float32{0.1, 1}, []float64{0.1, 1}, each(0.1, 1)), each([]float32{1e6, 0}), nil},
		{mapOf(texts.String), inOrder("a", "b", "c"), each(map[string]int{"a": 1, "b": 2, "c": 3}, valuedMap{"a": 1, "b": 2, "c": 3}), nil,
			each(map[int]int{1: 1}, map[string]string{"a": "b"}, 1), each(map[int]int{}, map[string]string{}, []int{})},
		{mapOf(numbers.Int8), inOrder(int8(-1), int8(2), int8(10)), each(map[int]int{-1: 1, 2: 2, 10: 3}), nil, nil, nil},
		{mapOf(numbers.Uint8), inOrder(uint8(1), uint8(2), uint8(10)), each(map[uint]int{1: 1, 2: 2, 10: 3}), nil, nil, nil},
		{mapOf(numbers.Float64), inOrder(0.5, 2.0, 10.0), each(map[float64]int{0.5: 1, 2: 2, 10: 3}), nil, nil, nil},
		{mapOf(texts.String), inOrder("a", "b", "a"), nil, nil, nil, each(map[string]int{})},
		{of(arrow.StructOf(field("b", texts.String), field("a", numbers.Int32))), map[string]any{"a": int32(1), "b": nil}, each(pair{A: 1}, &pair{A: 1}, map[label]*int{"a": new(1), "b": nil}),
			each(struct{ A int }{1}), each(map[string]int{"c": 1}, struct{ C int }{}, struct{ A string }{}, 1, time.Now()), each(0, struct{ C int }{}, struct{ B string }{}, map[string]int{}, time.Time{})},
		{of(arrow.FixedWidthTypes.MonthDayNanoInterval), interval, nil, nil, each(1, arrow.MonthInterval(1)), nil},
		{of(numbers.Int64), nil, each((*int)(nil), []int(nil), sql.NullInt64{}), nil, nil, each(0, "", time.Time{})},
		{of(texts.String), nil, each(secret{}, note{}), nil, nil, nil},
		{of(arrow.Null), nil, nil, nil, each(1), nil},
	}
}

// checkValues writes each value in each way, finds it by that as a key and in a filter, and reads it into each type.
func checkValues(t *testing.T) {
	s := newShop(t, true)
	for _, m := range slices.Concat(numberMeanings(), textMeanings(), timeMeanings(), nestedMeanings()) {
		s.checkMeaning(m)
		s.must(s.db.DropTable(s.ctx, "t"))
	}
	type driven struct{ N, F, V scanned }
	const id = "123e4567-e89b-12d3-a456-426614174000"
	table := or(s.db.EnsureTable(s.ctx, "t", keyed(field("n", numbers.Uint8), field("f", numbers.Float32), uuidField)))
	s.must(table.UpsertMaps(s.ctx, []map[string]any{{"id": 1, "n": 2, "f": 0.5, "v": id}}))
	s.equal("what a Scan is given", or(structsOf[driven](s.ctx, table, freshet.Query{})), []driven{{scanned{"int64 2"}, scanned{"float64 0.5"}, scanned{"string " + id}}})
}

func (s *shop) checkMeaning(m meaning) {
	type cells struct{ K, V any }
	id := m.field.Type.ID()
	ordered := m.value != nil && !arrow.IsNested(id) && id != arrow.INTERVAL_MONTH_DAY_NANO
	key, keyOf := m.field, func(v any) any { return v }
	if !ordered || arrow.IsFloating(id) {
		key, keyOf = of(numbers.Int8), func(any) any { return 0 }
	}
	key.Name = "k"
	t := or(s.db.EnsureTable(s.ctx, "t", freshet.TableSpec{Schema: arrow.NewSchema([]arrow.Field{key, m.field}, nil), Key: []string{"k"}}))
	fail := func(what string, v, got any) {
		s.Errorf("%v %v: %s the %T %[4]v gave %v", m.field.Type, m.value, what, v, got)
	}

	var row freshet.Row
	for _, v := range slices.Concat(m.alike, m.spelt, each(m.value)) {
		err := freshet.UpsertStructs(s.ctx, t, []cells{{keyOf(v), v}})
		if err == nil {
			row, _, err = t.Get(s.ctx, keyOf(v))
		}
		if err != nil || !row.Exists() || !reflect.DeepEqual(row.Value("v"), m.value) {
			fail("writing", v, each(row.Values(), err))
		}
		if n, err := t.Count(s.ctx, freshet.Query{Where: "v = ?", Args: each(v)}); ordered && n != 1 {
			fail("counting", v, each(n, err))
		}
	}
	for _, v := range m.refused {
		if bad, ok := errors.AsType[*freshet.RowError](freshet.UpsertStructs(s.ctx, t, []cells{{keyOf(m.value), v}})); !ok || bad.Column != "v" {
			fail("writing", v, bad)
		}
	}
	into := func(like any) (any, error) {
		dest := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "V", Type: reflect.TypeOf(like)}}))
		err := row.Scan(dest.Interface())
		return dest.Elem().Field(0).Interface(), err
	}
	for _, v := range m.alike {
		got, err := into(v)
		if text, ok := v.(fmt.Stringer); err != nil || !reflect.DeepEqual(got, v) && (!ok || text.String() != fmt.Sprint(got)) {
			fail("reading", v, each(got, err))
		}
	}
	for _, v := range m.unfit {
		if got, err := into(v); !errors.Is(err, freshet.ErrInvalid) {
			fail("reading into", v, each(got, err))
		}
	}
}
