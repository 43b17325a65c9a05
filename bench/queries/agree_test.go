package main

import (
	"cmp"
	"database/sql"
	"flag"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/duckdb/duckdb-go/v2"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/store"
)

var seeds = flag.Int("seeds", 2, "the number of random tables to compare on")

// A kind is a column and the values that it takes, beside NULL.
type kind struct {
	name, sql string
	dt        arrow.DataType
	values    []string // JSON for Arrow, and after " | " SQL, unless that is the same text cast
}

var kinds = []kind{
	{"ok", "BOOLEAN", arrow.FixedWidthTypes.Boolean, []string{"true", "false"}},
	{"i8", "TINYINT", arrow.PrimitiveTypes.Int8, []string{"-128", "-1", "0", "1", "127"}},
	{"u16", "USMALLINT", arrow.PrimitiveTypes.Uint16, []string{"0", "1", "256", "65535"}},
	{"i32", "INTEGER", arrow.PrimitiveTypes.Int32, []string{"-2147483648", "-7", "0", "3", "5", "2147483647"}},
	{"i64", "BIGINT", arrow.PrimitiveTypes.Int64, []string{"-9007199254740993", "-1", "0", "2", "9007199254740993"}},
	{"u64", "UBIGINT", arrow.PrimitiveTypes.Uint64, []string{"0", "1", "9223372036854775808", "18446744073709551615"}},
	{"f32", "FLOAT", arrow.PrimitiveTypes.Float32, []string{`"-0.0"`, "0", "0.5", "-2.5", "1024", `"NaN"`, `"Inf"`}},
	{"f64", "DOUBLE", arrow.PrimitiveTypes.Float64, []string{`"-0.0"`, "0", "0.25", "-1.5", "2.5", "1e9", `"NaN"`, `"-Inf"`, `"Inf"`}},
	{"price", "DECIMAL(9,2)", &arrow.Decimal32Type{Precision: 9, Scale: 2}, []string{`"-0.01"`, `"0"`, `"2.50"`, `"19.99"`, `"9999999.99"`}},
	{"wide", "DECIMAL(30,10)", &arrow.Decimal128Type{Precision: 30, Scale: 10}, []string{`"-12345678901234567890"`, `"-0.0000000001"`, `"0"`, `"12345678901234567890.1234567891"`}},
	{"s", "VARCHAR", arrow.BinaryTypes.String, []string{`""`, `"a"`, `"A"`, `"ab"`, `"abcdefg"`, `"abcdefgh"`, `"äö"`, `"` + strings.Repeat("long ", 8) + `a"`, `"` + strings.Repeat("long ", 8) + `b"`}},
	{"bin", "BLOB", arrow.BinaryTypes.LargeBinary, []string{`"" | ''`, `"AA==" | '\x00'`, `"AAA=" | '\x00\x00'`, `"AP8=" | '\x00\xFF'`, `"/w==" | '\xFF'`}},
	{"uid", "UUID", &arrow.FixedSizeBinaryType{ByteWidth: 16}, []string{
		`"AAAAAAAAAAAAAAAAAAAAAQ==" | '00000000-0000-0000-0000-000000000001'`, `"gAAAAAAAAAAAAAAAAAAAAA==" | '80000000-0000-0000-0000-000000000000'`,
	}},
	{"born", "DATE", arrow.FixedWidthTypes.Date32, []string{`"0001-01-01"`, `"1969-12-31"`, `"1970-01-01"`, `"2024-02-29"`, `"2024-03-03"`}},
	{"clock", "TIME", arrow.FixedWidthTypes.Time64us, []string{`"00:00:00"`, `"12:00:00.000001"`, `"23:59:59"`}},
	{"ts", "TIMESTAMP", &arrow.TimestampType{Unit: arrow.Microsecond}, []string{
		`"1969-12-28 23:59:59.999999"`, `"1969-12-31 23:59:59.5"`, `"1970-01-01 00:00:00"`, `"2024-02-29 12:00:00"`, `"2024-02-29 12:59:01"`, `"2024-04-01 00:00:00"`,
	}},
	{"tz", "TIMESTAMPTZ", &arrow.TimestampType{Unit: arrow.Second, TimeZone: "Asia/Tokyo"}, []string{`"1960-06-01 23:00:00Z"`, `"2024-12-31 15:00:00Z"`, `"2025-01-01 00:00:00Z"`}},
	{"tags", "VARCHAR[]", arrow.ListOf(arrow.BinaryTypes.String), []string{`[] | []`, `["a"] | ['a']`, `["b","a","b"] | ['b','a','b']`, `[null,"c"] | [NULL,'c']`}},
	{"st", "STRUCT(x INTEGER, y VARCHAR)", arrow.StructOf(
		arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int32, Nullable: true}, arrow.Field{Name: "y", Type: arrow.BinaryTypes.String, Nullable: true},
	), []string{`{"x":1,"y":"a"} | {x:1,y:'a'}`, `{"x":null,"y":"b"} | {x:NULL,y:'b'}`, `{"x":-5,"y":null} | {x:-5,y:NULL}`}},
	{"m", "MAP(VARCHAR, INTEGER)", arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int32), []string{
		`[] | MAP{}`, `[{"key":"a","value":1},{"key":"b c","value":2}] | MAP{'a':1,'b c':2}`, `[{"key":"b c","value":null},{"key":"a","value":3}] | MAP{'b c':NULL,'a':3}`,
	}},
	{"meta", "VARCHAR", arrow.BinaryTypes.String, quoteAll(
		`{}`, `[1, "two", {"n": 3}]`, `"lang"`, `null`,
		`{"lang": "en", "n": 5, "at": "2024-02-29", "o": {"k": [1, 2.50, 1e21]}, "lang": "second"}`,
		` {"lang":"f\u0072", "n": "7", "at": "soon", "o": {"k": [true]}, "a.b": "dot", "*": 1}`,
		`{"lang": null, "n": 6.5, "o": {"k": {"0": "zero"}, "s": "q\"\n\u0001/"}}`,
		`{"lang": 1e2, "n": -0.0000001, "at": "1969-12-31 23:00:00", "o": []}`,
		`{"lang": "", "n": 99999999999, "o": null, "0": false}`,
	)},
}

func quoteAll(texts ...string) (quoted []string) {
	for _, text := range texts {
		quoted = append(quoted, strconv.Quote(text))
	}
	return quoted
}

func (k kind) spell(i int) (json, sql string) {
	json, sql, ok := strings.Cut(k.values[i], " | ")
	if !ok {
		text, _ := strconv.Unquote(json)
		if json[0] != '"' {
			text = json
		}
		sql = "'" + text + "'"
	}
	return json, sql + "::" + k.sql
}

// The values that queries sort, group and measure. The numbers among them can be summed.
var (
	numbers = []string{
		"i8", "u16", "i32", "i64", "f32", "f64", "price", "wide", "st.x", "m['a']", "m['b c']", "u64::DECIMAL(38,0)", "price::INTEGER", "ok::INTEGER",
		"TRY_CAST(meta->>'n' AS INTEGER)", "TRY_CAST(meta->'n' AS BIGINT)", "TRY_CAST(meta->>'n' AS DECIMAL(18,3))", "TRY_CAST(f64 AS INTEGER)", "TRY_CAST(i32 AS TINYINT)",
	}
	others = []string{
		"id", "ok", "u64", "s", "bin", "uid", "born", "clock", "ts", "tz", "st['y']", "tags[1]", "tags[-2]", "ts::DATE", "born::TIMESTAMP", "price::VARCHAR",
		"(meta->>'lang')", "(meta->>'o')", "(meta->>'n')", "(meta->'o'->'k'->>1)", "(meta->>'$.o.k[#-1]')", "(meta->>'/o/k/0')", "(meta->>'$[2].n')", "(meta->>'a.b')", "(meta->>'0')",
		"(meta->>1)", "(meta->>'$')", "json_extract_string(meta, '$.o.s')", "(meta->'lang')::VARCHAR", "TRY_CAST(meta->>'at' AS DATE)", "TRY_CAST(meta->>'at' AS TIMESTAMP)",
		"TRY_CAST(meta->>'n' AS DOUBLE)", "TRY_CAST(meta->>'0' AS BOOLEAN)",
		"date_trunc('second', ts)", "date_trunc('hour', ts)", "date_trunc('day', tz)", "date_trunc('week', ts)", "date_trunc('week', born)",
		"date_trunc('month', born)", "date_trunc('quarter', ts)", "date_trunc('year', tz)",
	}
	conditions = []string{
		"(meta->>'lang') = 'en'", "(meta->>'$.lang') IN ('fr', '', '100.0')", "(meta->>'lang') IS NULL", "(meta->'lang') IS NOT NULL", "(meta->>'lang') LIKE '%n'",
		"TRY_CAST(meta->>'n' AS INTEGER) >= 7", "m['a'] BETWEEN 2 AND 3", "m['b c'] IS NULL", "m['a'] = st.x", "st.x < 0", "st.y = 'a'", "tags[1] = 'b'",
		"list_contains(tags, 'a')", "list_contains(tags, 'c')", "date_trunc('day', ts) = '2024-02-29'", "id < 30", "id IN (3, 5, 77)",
	}
	indexed = []string{"i32", "f64", "s", "ts", "wide", "ok", "tags", "st.x", "m['a']", "meta->>'lang'", "(meta->>'n')::INTEGER", "date_trunc('day', ts)"}
)

type dice struct{ *rand.Rand }

func pick[T any](d dice, from []T) T { return from[d.IntN(len(from))] }

func (d dice) value() string {
	return pick(d, pick(d, [][]string{numbers, others, others, indexed[:6]}))
}

func (d dice) condition(depth int) string {
	switch n := d.IntN(8); {
	case depth > 0 && n < 2:
		return "(" + d.condition(depth-1) + pick(d, []string{" AND ", " OR ", " AND NOT "}) + d.condition(depth-1) + ")"
	case n < 5:
		return pick(d, conditions)
	}
	k := pick(d, kinds[:17])
	_, literal := k.spell(d.IntN(len(k.values)))
	return k.name + pick(d, []string{" = ", " <> ", " < ", " >= "}) + strings.TrimSuffix(literal, "::"+k.sql)
}

func (d dice) where() string { return pick(d, []string{"", d.condition(2), d.condition(0)}) }

func clause(word, text string) string {
	if text == "" {
		return ""
	}
	return " " + word + " " + text
}

func (d dice) order(by string) (freshet.Order, string) {
	o := freshet.Order{By: by, Descending: d.IntN(2) == 0, NullsFirst: d.IntN(3) == 0}
	if o.Descending {
		by += " DESC"
	}
	if o.NullsFirst {
		by += " NULLS FIRST"
	}
	return o, by
}

// sorted returns a scan, and its ORDER BY.
func (d dice) sorted() (q freshet.Query, orderBy string) {
	q = freshet.Query{Where: d.where(), Columns: []string{"id"}, Limit: pick(d, []int{0, 1, 2, 4, 9, 40})}
	var terms []string
	for range 1 + d.IntN(3) {
		o, text := d.order(pick(d, []string{d.value(), "(" + pick(d, slices.Concat(indexed[:6], indexed[7:10])) + ")"}))
		q.Sort, terms = append(q.Sort, o), append(terms, text)
	}
	return q, strings.Join(terms, ", ")
}

// summary returns a SELECT whose order is whole.
func (d dice) summary() string {
	var by, of, order []string
	for range d.IntN(3) {
		by = append(by, d.value())
	}
	for range 1 + d.IntN(3) {
		of = append(of, pick(d, []string{
			"count(*)", "count(" + pick(d, kinds).name + ")", "count(DISTINCT " + d.value() + ")", "min(" + d.value() + ")", "max(" + d.value() + ")",
			"sum(" + pick(d, numbers) + ")", "avg(" + pick(d, numbers) + ")",
		}))
	}
	if d.IntN(3) == 0 {
		_, text := d.order(pick(d, []string{"count(*)", "max(" + d.value() + ")"}))
		order = append(order, text)
	}
	for i := range by {
		_, text := d.order(strconv.Itoa(i + 1))
		order = append(order, text)
	}
	having := pick(d, []string{"", "", "count(*) > 2", "min(i8) < 0 OR NOT (count(DISTINCT s) BETWEEN 1 AND 3)"})
	return "SELECT " + strings.Join(slices.Concat(by, of), ", ") + " FROM t" + clause("WHERE", d.where()) + clause("GROUP BY", strings.Join(by, ", ")) +
		clause("HAVING", having) + clause("ORDER BY", strings.Join(order, ", ")) + pick(d, []string{"", "", " LIMIT 3"})
}

// A layout is one way to store the same history.
type layout struct {
	name                              string
	tiny, remote, index, flush, merge bool
}

var layouts = []layout{
	{name: "in memory"},
	{name: "flushed and indexed", index: true, flush: true},
	{name: "compacted, on a follower", remote: true, index: true, flush: true, merge: true},
	{name: "tiny parts", tiny: true, flush: true},
	{name: "tiny parts, indexed", tiny: true, index: true, flush: true},
}

// A round is some upserts, and then the delete of a key.
type round struct {
	rows arrow.RecordBatch
	gone int
}

// history returns some rounds, and loads the rows that they leave into DuckDB.
func history(t *testing.T, d dice, duck *sql.DB) (rounds []round) {
	const keys = 120
	fields, columns := []arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, "id BIGINT"
	for _, k := range kinds {
		f := arrow.Field{Name: k.name, Type: k.dt, Nullable: true}
		if k.sql == "UUID" {
			f.Metadata = column.UUIDMetadata
		}
		fields, columns = append(fields, f), columns+", "+k.name+" "+k.sql
	}
	live := map[int]string{}
	for range 4 {
		var objects []string
		for range 50 {
			id := d.IntN(keys)
			object, tuple := fmt.Sprintf(`{"id":%d`, id), fmt.Sprint("(", id)
			for _, k := range kinds {
				json, sql := k.spell(d.IntN(len(k.values)))
				if d.IntN(6) == 0 {
					json, sql = "null", "NULL"
				}
				object, tuple = fmt.Sprintf("%s,%q:%s", object, k.name, json), tuple+", "+sql
			}
			objects, live[id] = append(objects, object+"}"), tuple+")"
		}
		rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader("["+strings.Join(objects, ",")+"]"))
		dbtest.Check(t, err)
		rounds = append(rounds, round{rows, d.IntN(keys)})
		delete(live, rounds[len(rounds)-1].gone)
	}
	_, err := duck.Exec("SET TimeZone = 'UTC'; CREATE TABLE t (" + columns + "); INSERT INTO t VALUES " + strings.Join(slices.Collect(maps.Values(live)), ", "))
	dbtest.Check(t, err)
	return rounds
}

func (l layout) build(t *testing.T, rounds []round) *freshet.DB {
	ctx, st := t.Context(), store.NewLocal(t.TempDir())
	if l.remote {
		st = store.NewMemory()
	}
	sized := freshet.Option(func(c *engine.Config) {
		if l.tiny {
			c.Sizes = sizes.Tiny()
		}
	})
	db := dbtest.Open(t, st, sized)
	spec := freshet.TableSpec{Schema: rounds[0].rows.Schema(), Key: []string{"id"}, Zstd: l.remote}
	for i := 0; l.index && i < len(indexed); i++ {
		spec.Indexes = append(spec.Indexes, freshet.OrderedIndex(indexed[i]))
	}
	table := dbtest.Must(db.EnsureTable(ctx, "t", spec))
	for i, r := range rounds {
		dbtest.Check(t, table.Upsert(ctx, r.rows))
		dbtest.Must(table.DeleteWhere(ctx, "id = ?", r.gone))
		if l.flush && i < 2 {
			dbtest.Check(t, db.Flush(ctx))
		}
		if l.merge && i == 2 {
			dbtest.Check(t, db.Compact(ctx))
		}
		if i == 2 { // so that the last round is not covered
			dbtest.Check(t, db.WaitForIndexes(ctx))
		}
	}
	if l.remote {
		return dbtest.Open(t, st, dbtest.ReadOnly)
	}
	return db
}

// spell gives equal values one text, whichever side they are from.
func spell(v any) string {
	switch v := v.(type) {
	case float32:
		return spell(float64(v))
	case float64:
		return fmt.Sprintf("%.10g", v+0)
	case duckdb.Decimal:
		return spell(new(big.Rat).SetFrac(v.Value, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(v.Scale)), nil)))
	case *big.Rat:
		return v.RatString()
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano)
	case time.Duration:
		return spell(time.Time{}.Add(v))
	case [16]byte:
		return spell(v[:])
	case string:
		return strconv.Quote(v)
	}
	return fmt.Sprint(v)
}

func duckRows(t *testing.T, duck *sql.DB, query string) (lines []string) {
	rows, err := duck.Query(query)
	if err != nil {
		t.Fatalf("DuckDB: %s: %v", query, err)
	}
	defer rows.Close()
	values := make([]any, len(dbtest.Must(rows.Columns())))
	into := make([]any, len(values))
	for i := range into {
		into[i] = &values[i]
	}
	for rows.Next() {
		dbtest.Check(t, rows.Scan(into...))
		line := ""
		for _, v := range values {
			line += spell(v) + " "
		}
		lines = append(lines, line)
	}
	dbtest.Check(t, rows.Err())
	return lines
}

func linesOf(r array.RecordReader, err error) (lines []string, _ error) {
	if err != nil {
		return nil, err
	}
	defer r.Release()
	for r.Next() {
		for row := range int(r.RecordBatch().NumRows()) {
			line := ""
			for _, a := range r.RecordBatch().Columns() {
				v := govalue.Get(a, row)
				if text, ok := v.(string); ok && arrow.IsDecimal(a.DataType().ID()) {
					v, _ = new(big.Rat).SetString(text)
				}
				line += spell(v) + " "
			}
			lines = append(lines, line)
		}
	}
	return lines, r.Err()
}

// pages reads all of a query, a page at a time.
func pages(t *testing.T, db *freshet.DB, q freshet.Query) (lines []string, _ error) {
	for len(lines) < 1000 {
		r, err := dbtest.Must(db.Table("t")).Scan(t.Context(), q)
		page, err := linesOf(r, err)
		if lines = append(lines, page...); err != nil || r.Cursor() == "" {
			return lines, err
		}
		q.After = r.Cursor()
	}
	return lines, nil
}

func TestAgreesWithDuckDB(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d, duck := dice{rand.New(rand.NewPCG(uint64(seed), 0))}, dbtest.Must(sql.Open("duckdb", ""))
			defer duck.Close()
			duck.SetMaxOpenConns(1)
			rounds := history(t, d, duck)
			var dbs []*freshet.DB
			for _, l := range layouts {
				dbs = append(dbs, l.build(t, rounds))
			}
			failures := 0
			agree := func(theirs string, ask func(*freshet.DB) ([]string, error)) {
				want := duckRows(t, duck, theirs)
				for i, db := range dbs {
					if got, err := ask(db); err != nil || !slices.Equal(got, want) {
						at := 0
						for at < min(len(got), len(want)) && got[at] == want[at] {
							at++
						}
						t.Errorf("%s, %s: error %v; from row %d\n got %.200q\nwant %.200q", theirs, layouts[i].name, err, at, got[at:min(at+2, len(got))], want[at:min(at+2, len(want))])
						failures++
						break
					}
				}
			}
			query := func(text string) func(*freshet.DB) ([]string, error) {
				return func(db *freshet.DB) ([]string, error) { return linesOf(db.Query(t.Context(), text)) }
			}
			for i := 0; i < 150 && failures < 10; i++ {
				text := d.summary()
				agree(text, query(text))

				q, orderBy := d.sorted()
				rest := " FROM t" + clause("WHERE", q.Where) + " ORDER BY " + orderBy
				head, limit := "SELECT id, "+d.value()+", "+d.value()+rest, fmt.Sprint(" LIMIT ", cmp.Or(q.Limit, 1000))
				agree(head+", id"+limit, query(head+limit))
				if q.Limit > 2 {
					agree("SELECT id"+rest+", id", func(db *freshet.DB) ([]string, error) { return pages(t, db, q) })
				}
			}
		})
	}
}
