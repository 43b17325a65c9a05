package filter

import (
	"database/sql"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
)

func isInvalid(err error) bool { return errors.Is(err, errs.ErrInvalid) }

func TestArguments(t *testing.T) {
	tb, _ := loadDuckDB(t)
	type level int16
	noon := time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		want, where string
		arg         any
	}{
		{".1......", "i = ?", 5},
		{".1......", "i = ?", level(5)},
		{".1......", "i = ?", new(new(uint8(5)))},
		{".1......", "i = ?", 5.0},
		{".1......", "i = ?", "5"},
		{".1......", "i = ?", big.NewInt(5)},
		{".1......", "i = ?", sql.NullInt64{Int64: 5, Valid: true}},
		{"........", "i <> ?", sql.NullInt64{}},
		{"........", "i <> ?", nil},
		{"........", "i <> ?", (*int)(nil)},
		{"01234567", "? IS NULL OR i = 5", nil},
		{"01.34567", "i < ?", math.NaN()},
		{"01.34567", "i > ?", math.Inf(-1)},
		{"0.......", "big = ?", float64(1 << 53)},
		{"..2.....", "u64 = ?", float64(1 << 63)},
		{"...3....", "u64 = ?", uint64(math.MaxUint64)},
		{"0.......", "f = ?", 0.1},
		{"........", "d = ?", float32(0.1)},
		{"..2.....", "d = ?", math.NaN()},
		{"0.......", "price = ?", 19.99},
		{"0.......", "price = ?", float32(19.99)},
		{"......6.", "price = ?", big.NewRat(3, 2)},
		{"0..3.5..", "?  = b", true},
		{"01234567", "?", true},
		{"....4...", "s = ?", "it's"},
		{"........", "s = ?", "' OR '' = '"},
		{".1......", "s = ?", []byte("abc")},
		{".1.....7", "s LIKE ?", "ab%"},
		{"...3....", "bin = ?", []byte{0, 0xFF}},
		{"........", "bin = ?", `\x00`},
		{"0.......", "id = ?", [16]byte{}},
		{"..2.....", "id IN ?", [][16]byte{{0x80}, {1}}},
		{"..2.....", "ts = ?", noon.In(time.FixedZone("", 3600))},
		{"...34..7", "ts > ?", noon.Add(time.Nanosecond)},
		{"01234.67", "ts > ?", time.Time{}},
		{"...3..67", "date >= ?", noon},
		{"..2.....", "date = ?::DATE", "2024-02-29"},
		{".1......", "clock = ?", 9*time.Hour + 30*time.Minute},
		{"01......", "i IN ?", []int{1, 5, 6}},
		{"01.....7", "i IN (?, 100)", [2]float64{1, 5}},
		{"........", "i NOT IN ?", []any{1, nil}},
		{"........", "i IN ?", []int{}},
		{"01.34567", "i NOT IN ?", []int(nil)},
		{".12.....", "s IN ?", []string{"abc", "ABC"}},
		{".1.34567", "NOT list_contains(?, i)", []any{1, nil}},
		{"01.34567", "NOT list_contains(?, i)", []int{}},
	} {
		tb.expect(t, c.want, c.where, c.arg)
	}
}

// These are the types and spellings that DuckDB lacks, or rounds.
func TestBeyondDuckDB(t *testing.T) {
	tb := new(table)
	add := func(name string, dt arrow.DataType, values string) {
		tb.add(t, arrow.Field{Name: name, Type: dt}, values)
	}
	add("half", arrow.FixedWidthTypes.Float16, `[0.5, 65504, 2050, null]`)
	add("huge", &arrow.Decimal256Type{Precision: 60, Scale: 1}, `["-0.1", "1000000000000000000000000000000000000000000", "0.5", null]`)
	add("took", arrow.FixedWidthTypes.Duration_ms, `[-1000, 0, 5400000, null]`)
	add("ns", arrow.FixedWidthTypes.Timestamp_ns, `[-1, 0, 1, null]`)
	add("day", arrow.FixedWidthTypes.Date64, `["1969-12-31", "1970-01-01", "1970-01-02", null]`)
	add("two", &arrow.FixedSizeBinaryType{ByteWidth: 2}, `["AAA=", "YQA=", "YWI=", null]`)
	add("vec", arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32), `[[0.1, 1], [2, null], [1, 0.5], null]`)
	add("void", arrow.Null, `[null, null, null, null]`)
	add("voids", arrow.ListOf(arrow.Null), `[[], [null], null, null]`)
	add("m", arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int8), `[[], null, [], null]`)
	add("Name", arrow.BinaryTypes.LargeString, `["a", "b", "a\u0000", null]`)
	add("name", arrow.PrimitiveTypes.Int64, `[9007199254740992, 9007199254740993, 0, null]`)
	for _, a := range []answer{
		{"0...", "half = 0.5001"},
		{"..2.", "half = 2049.5"},
		{"....", "half = 2049"},
		{"012.", "half < 1e6"},
		{".1..", "huge = 1e42"},
		{"0.2.", "huge < 0.55"},
		{"..2.", "huge = half OR huge = 0.5"},
		{"..2.", "took = INTERVAL '90 minutes'"},
		{"..2.", "took = '1h30m' AND took = '1 hour 30 min' AND took = '01:30' AND took = '1.5h'"},
		{"0...", "took = '-1s'"},
		{"..2.", "took > '1 ns'"},
		{"..2.", "ns = '1970-01-01 00:00:00.000000001'"},
		{"01..", "ns < '1970-01-01 00:00:00.0000000005'"},
		{"012.", "ns < '9999-01-01' AND ns > '0001-01-01'"},
		{".1..", "ns = TIMESTAMP '1970-01-01 02:00:00+02'"},
		{"..2.", "day > ns"},
		{"0...", "day = '1969-12-31'"},
		{"..2.", "two = x'6162'"},
		{"....", "two = 'a'"},
		{".12.", "two > 'a'"},
		{"01..", "two < X'610000'"},
		{"0...", "list_contains(vec, 0.1)"},
		{".1..", "NOT list_contains(vec, 1)"},
		{"0123", "void IS NULL"},
		{"....", "void = 1 OR void <> 'a' OR NOT void OR void IS NOT NULL"},
		{"01..", "NOT list_contains(voids, 1)"},
		{".1.3", "m IS NULL"},
		{"0.2.", "Name LIKE 'a%'"},
		{"0...", "Name <= 'a'"},
		{"0...", "name = 9007199254740992e0"},
	} {
		tb.expect(t, a.rows, a.where)
	}
	if _, err := Compile(tb.schema(), "NAME = 1", nil); err == nil || !strings.Contains(err.Error(), `any of "Name", "name"`) {
		t.Errorf("an ambiguous name: got %v", err)
	}
}

func TestRefusals(t *testing.T) {
	tb, _ := loadDuckDB(t)
	var loop any
	loop = &loop
	for _, c := range []struct {
		where, want string
		args        []any
	}{
		{where: "i >", want: "position 4: the filter ends too early"},
		{where: "(i > 1", want: "position 7: the filter ends too early"},
		{where: "i > 1 AND", want: "position 10: the filter ends too early"},
		{where: "i > 1)", want: `position 6: unexpected ")"`},
		{where: "i > 1 b", want: `position 7: unexpected "b"`},
		{where: "and", want: `position 1: unexpected "and"`},
		{where: "i IN ()", want: `position 7: unexpected ")"`},
		{where: "i IN (1,)", want: `position 9: unexpected ")"`},
		{where: "i IN 1", want: `position 6: unexpected "1"`},
		{where: "i NOT 1", want: `position 7: unexpected "1"`},
		{where: "i IS 1", want: `position 6: unexpected "1"`},
		{where: "i BETWEEN 1 OR 2", want: `position 13: unexpected "OR"`},
		{where: "s = 'äö'; DROP", want: `position 9: unexpected ";"`},
		{where: "i + 1 > 2", want: `position 3: unexpected "+"`},
		{where: "i \x1b[2J", want: `unexpected "\x1b"`},
		{where: "s = 'it''s", want: "position 5: the quote ' is never closed"},
		{where: "i = 12abc", want: `"12abc" is not a number`},
		{where: "i = 1e999999999", want: "too large an exponent"},
		{where: "prise > 1", want: `position 1: no column "prise"; there are "i8", "u8"`},
		{where: `s = "abc"`, want: "text takes single quotes"},
		{where: `"I" = 1`, want: `no column "I"`},
		{where: "st.z = 1", want: `no field "z"; there are "x", "y"`},
		{where: "i.x = 1", want: "has no fields"},
		{where: "i", want: `column "i" is int32, not a condition`},
		{where: "1", want: "a number is not a condition"},
		{where: "s = 1", want: `position 5: column "s" is utf8: it cannot be compared with a number`},
		{where: "i = 'x'", want: `"x" is not a number`},
		{where: "i = ''", want: `"" is not a number`},
		{where: "i = s", want: "they cannot be compared"},
		{where: "nums = nums", want: "they cannot be compared"},
		{where: "nums = 1", want: "cannot be compared with a number"},
		{where: "FALSE AND ts > 5", want: "cannot be compared with a number"},
		{where: "date = '2023-02-29'", want: "is not a date"},
		{where: "ts = '2024-01-01 25:00'", want: "is not a date"},
		{where: "ts = '2024-01-01 10:00 Mars/Olympus'", want: "is not a date"},
		{where: "ts = '2024-01-01 10:00 Local'", want: "is not a date"},
		{where: "clock = INTERVAL '1 month'", want: "is not a time"},
		{where: "clock = INTERVAL '-1 day 2 hours'", want: "is not a time"},
		{where: "id = 'abcd'", want: "is not a UUID"},
		{where: "id = x'ab'", want: "a UUID has 16 bytes"},
		{where: "bin = x'abc'", want: "two hexadecimal digits"},
		{where: `bin = '\q'`, want: "is not binary data"},
		{where: "s = COLOR 'red'", want: `"COLOR" is not a type`},
		{where: "date = 1::DATE", want: "only text can be cast"},
		{where: "i LIKE '1%'", want: "LIKE needs text"},
		{where: "s LIKE s", want: "LIKE takes text"},
		{where: "s LIKE 'a!' ESCAPE '!'", want: "ends with its escape"},
		{where: "s LIKE 'a' ESCAPE 'ab'", want: "one character"},
		{where: "lower(s)", want: `no function "lower"`},
		{where: "lower(s) = 'a'", want: `no function "lower"`},
		{where: "list_contains(nums)", want: "takes a list and a value"},
		{where: "list_contains(i, 1)", want: "needs a list"},
		{where: "list_contains(tags, i)", want: "cannot be compared"},
		{where: "i = ?", want: "1 ? but the number of arguments is 0"},
		{where: "s = '?'", args: []any{1}, want: "0 ? but the number of arguments is 1"},
		{where: " ", args: []any{1}, want: "the filter is empty"},
		{where: "i = ?", args: []any{map[int]int{}}, want: "position 5: argument 1: a map[int]int cannot be used"},
		{where: "i = ?", args: []any{loop}, want: "cannot be used"},
		{where: "i = ?", args: []any{[]int{1}}, want: "cannot be compared with a list"},
		{where: "i IN ?", args: []any{[][]int{{1}}}, want: "a list cannot hold"},
		{where: strings.Repeat("(", 1<<20), want: "position 201: more than 200 levels"},
		{where: strings.Repeat("NOT ", 1<<19) + "b", want: "more than 200 levels"},
		{where: strings.Repeat("NOT (", 101) + "b", want: "more than 200 levels"},
		{where: strings.Repeat(" ", limits.FilterBytes) + "b", want: "the limit is 4194304"},
	} {
		_, err := Compile(tb.schema(), c.where, c.args)
		if !isInvalid(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %q", c.where, err, c.want)
		}
	}
}

func TestLargeFilters(t *testing.T) {
	tb, _ := loadDuckDB(t)
	chain := func(n int, format, separator string) string {
		terms := make([]string, n)
		for i := range terms {
			terms[i] = fmt.Sprintf(format, 5*i)
		}
		return strings.Join(terms, separator)
	}
	tb.expect(t, ".1..4..7", "i IN ("+chain(100_000, "%d", ",")+")")
	tb.expect(t, ".1..4..7", chain(5_000, "i = %d", " OR "))
	tb.expect(t, "0..3.56.", chain(5_000, "NOT (i = %d)", " AND "))
	tb.expect(t, "0..3.5..", strings.Repeat("(b AND ", limits.FilterDepth)+"b"+strings.Repeat(")", limits.FilterDepth))
}

func TestCacheIsBounded(t *testing.T) {
	for i := range 2 * cachedTexts {
		if _, err := filters.read(fmt.Sprint("i = ", i)); err != nil {
			t.Fatal(err)
		}
	}
	if n := len(filters.parsed); n != cachedTexts {
		t.Errorf("the cache holds %d filters, want %d", n, cachedTexts)
	}
}

func BenchmarkCompile(b *testing.B) {
	tb, _ := loadDuckDB(b)
	schema, ids := tb.schema(), make([]int, 100_000)
	for i := range ids {
		ids[i] = i * 7919 % 1_000_003
	}
	for _, c := range []struct {
		name, where string
		args        []any
	}{
		{"short", "d > ? AND s IS NOT NULL", []any{0.5}},
		{"slice", "big IN ?", []any{ids}},
		{"literals", "big IN (" + strings.Trim(strings.ReplaceAll(fmt.Sprint(ids), " ", ","), "[]") + ")", nil},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Compile(schema, c.where, c.args); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
