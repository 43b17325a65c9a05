package freshettest_test

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
)

// This file has the statements of docs/queries.md.

// sales makes a table with a column whose name is SQL for a field of another.
func (s *shop) sales(name string) *freshet.Table {
	spec := keyed(field("shop", texts.String), field("n", numbers.Int32), field("day", arrow.FixedWidthTypes.Date32), field("meta", texts.String),
		field("at", arrow.StructOf(field("city", texts.String))), field("at.city", numbers.Int8), field("tags", arrow.ListOf(numbers.Int16)))
	t := or(s.db.EnsureTable(s.ctx, name, spec))
	s.must(t.Upsert(s.ctx, batchOf(`[
		{"id": 6, "shop": "a", "n": 1, "day": "2024-03-02", "meta": "{\"k\": \"--\"}", "at": {"city": "Rome"}, "at.city": 1},
		{"id": 1, "shop": "a", "n": 5, "day": "2024-01-31", "meta": "{\"k\": \"x\"}", "at": {"city": "Oslo"}, "at.city": 2, "tags": [1, 2]},
		{"id": 2, "shop": "b", "n": 3, "day": "2024-02-01", "meta": "{\"k\": \"y\"}", "at": {"city": "Rome"}, "at.city": 3, "tags": [2]},
		{"id": 3, "shop": "a", "day": "2024-02-15", "meta": "{\"k\": \"x\"}", "at.city": 4, "tags": []},
		{"id": 4, "n": 7, "at": {"city": "Oslo"}, "at.city": 5},
		{"id": 5, "shop": "b", "n": 2, "day": "2024-03-01", "meta": "[8]", "at": {}, "at.city": 6, "tags": [3]}]`, spec.Schema.Fields()...)))
	return t
}

// An answer is the names of a statement's columns, and its rows.
type answer struct {
	sql, names, rows string
	args             []any
}

// answers also requires that Describe foretells the result, with the arguments and without them.
func (s *shop) answers(a answer) {
	r, err := s.db.Query(s.ctx, a.sql, a.args...)
	if s.equal(a.sql, textOf(r, err), a.rows); err != nil {
		return
	}
	var names []string
	for _, f := range r.Schema().Fields() {
		names = append(names, f.Name)
	}
	s.equal("the columns of "+a.sql, strings.Join(names, ", "), a.names)
	s.equal("the description of "+a.sql, or(s.db.Describe(s.ctx, a.sql, a.args...)), freshet.Description{Schema: r.Schema()})
	s.equal("the arguments of "+a.sql, len(or(s.db.Describe(s.ctx, a.sql)).Args), len(a.args))
}

var selections = []answer{
	{"SELECT * FROM sales WHERE id = 4", "id, shop, n, day, meta, at, at.city, tags", `4 NULL 7 NULL NULL {"city":"Oslo"} 5 NULL`, nil},
	{"select ID from SALES limit 2;", "id", "6; 1", nil},
	{`SELECT n m, id AS "a ""b""", n FROM "sales" LIMIT ?`, `m, a "b", n`, "1 6 1", each(uint8(1))},
	{"SELECT id FROM sales LIMIT 0", "id", "", nil},
	{"SELECT count(*) FROM sales LIMIT 0", "count(*)", "", nil},
	{"SELECT id -- why?\nFROM /* it's ? */ sales WHERE meta->>'k' = '--' /**/ OR shop = '/*' OR id = ? --", "id", "6; 2", each(2)},
	{"SELECT meta->>?, meta->>? AS e, tags[?] FROM sales WHERE id IN ? ORDER BY date_trunc(?, day) DESC LIMIT ?",
		"meta->>'k', e, tags[1]", "NULL 8 3; y NULL 2", each("k", 0, 1, []int{1, 2, 5}, "month", 2)},
	{"SELECT id FROM sales WHERE list_contains([1, ?, NULL], n) OR id = INT '4' OR id = ?::BIGINT", "id", "6; 2; 3; 4", each(3, "3")},
	{"SELECT id FROM sales WHERE NOT list_contains(tags, ?)", "id", "", each(nil)},

	// In ORDER BY an item hides a column of its name, and in GROUP BY the column wins.
	{"SELECT id AS n FROM sales ORDER BY n DESC LIMIT 2", "n", "6; 5", nil},
	{"SELECT id AS Key, id n, shop FROM sales ORDER BY 3 DESC NULLS FIRST, key DESC LIMIT 3", "Key, n, shop", "4 4 NULL; 5 5 b; 2 2 b", nil},
	{"SELECT id AS a, n AS \"A\" FROM sales ORDER BY A LIMIT 1", "a, A", "6 1", nil},
	{"SELECT max(id) AS shop FROM sales GROUP BY shop ORDER BY shop", "shop", "4; 5; 6", nil},
	{"SELECT id FROM sales ORDER BY n DESC", "id", "4; 1; 2; 5; 6; 3", nil},

	{`SELECT id, at.city FROM sales ORDER BY at.city LIMIT 3`, "id, at.city", "1 Oslo; 4 Oslo; 2 Rome", nil},
	{`SELECT id FROM sales ORDER BY "at.city" LIMIT 3`, "id", "6; 1; 2", nil},
	{`SELECT at.city, sum("at.city"), min(at.city) FROM sales GROUP BY 1 ORDER BY 1`, `at.city, sum("at.city"), min(at.city)`, "Oslo 7 Oslo; Rome 4 Rome; NULL 10 NULL", nil},

	{"SELECT COUNT(1), count(n), count(DISTINCT shop), avg(n), count(*) c FROM sales", "count(*), count(n), count(DISTINCT shop), avg(n), c", "6 5 2 3.6 6", nil},
	{"SELECT count(*), sum(n), max(shop) FROM sales WHERE false", "count(*), sum(n), max(shop)", "0 NULL NULL", nil},
	{"SELECT count(*) FROM sales WHERE false GROUP BY shop", "count(*)", "", nil},
	{"SELECT shop FROM sales GROUP BY shop, 1 ORDER BY sum(n) DESC LIMIT 2", "shop", "NULL; a", nil},
	{"SELECT count(*) c, shop, meta->>'k' FROM sales WHERE shop = 'a' GROUP BY all ORDER BY c", "c, shop, meta->>'k'", "1 a --; 2 a x", nil},
	{"SELECT date_trunc(?, day) m, sum(n) FROM sales WHERE id > ? GROUP BY m HAVING sum(n) = ? AND m > ? ORDER BY m DESC LIMIT ?",
		"m, sum(n)", "2024-03-01 3; 2024-02-01 3", each("month", 1, 3, "2024-01-01", 5)},
	{"SELECT shop, count(*) c FROM sales GROUP BY shop HAVING c > 1 AND NOT (min(n) < 2 OR shop IS NULL)", "shop, c", "b 2", nil},
	{"SELECT shop FROM sales GROUP BY shop HAVING ? BETWEEN min(id) AND max(id) AND 3 IN (0, count(*))", "shop", "a", each(5)},
	{"SELECT shop FROM sales GROUP BY shop HAVING max(meta->>?) LIKE ? OR list_contains(?, sum(n)) ORDER BY 1", "shop", "b; NULL", each("k", "y%", []int{7})},
	{"SELECT sum(n) AS n FROM sales GROUP BY shop HAVING n > count(*) AND n = 5", "n", "5", nil},
	{"SELECT max(id) AS n FROM sales GROUP BY n HAVING n = 7", "n", "4", nil},
	{"SELECT sum(n) FROM sales HAVING count(*) > 6", "sum(n)", "", nil},
}

func checkSelect(s *shop) {
	s.sales("sales")
	s.inTwoLayouts(func() {
		for _, a := range selections {
			s.answers(a)
		}
	})
	r := or(s.db.Query(s.ctx, "SELECT _rowid, * FROM items WHERE id = 2"))
	r.Retain()
	r.Release()
	s.equal("a row with its id", textOf(r, nil),
		textOf(s.items.Scan(s.ctx, freshet.Query{Where: "id = 2", Columns: []string{"_rowid", "id", "rev", "title", "price", "vec"}})))

	// A name in another case serves only if it is bare, and means just one table.
	s.gives(freshet.ErrNotFound, errOf(s.db.Query(s.ctx, `SELECT id FROM "SALES"`)), errOf(s.db.Describe(s.ctx, "SELECT id FROM sale")))
	or(s.db.EnsureTable(s.ctx, "Sales", keyed()))
	s.gives(freshet.ErrNotFound, errOf(s.db.Query(s.ctx, "SELECT id FROM SALES")))
	s.selects("0", "SELECT count(*) FROM Sales")
}

// By their words the items rank 3, 4, 5, and by their distance from [5, 1] they rank 5, 4, 3.
func checkSearchSQL(s *shop) {
	s.must(s.write(func(b *freshet.Batch) { b.Truncate(s.items) }), freshet.UpsertStructs(s.ctx, s.items, []item{
		{ID: 3, Title: "red hat", Vec: []float32{2, 1}}, {ID: 4, Title: "red wool cap", Vec: []float32{3, 1}},
		{ID: 5, Title: "a blue red wool scarf", Vec: []float32{5.5, 1}}, {ID: 6, Title: "sock"},
	}))
	const nearest = "SELECT id, distance(vec, ?) AS d FROM items WHERE id <> ? ORDER BY d LIMIT 5"
	const hybrid = "SELECT id FROM items WHERE id <> 4 ORDER BY hybrid(score(title, 'red'), distance(vec, [5, 1]), ?, ?) DESC LIMIT 1"
	for _, a := range []answer{
		{nearest, "id, d", "5 0.25; 3 9", each([]float32{5, 1}, 4)},
		{nearest, "id, d", "5 0.25; 4 4", each([]float64{5, 1}, 3)},
		{nearest, "id, d", "4 4; 3 9", each("[5, 1]", 5)},
		{nearest, "id, d", "3 0; 4 1", each([]int{2, 1}, 5)},
		{"SELECT distance(vec, [-1, 0.5], 'DOT'), vec[1] FROM items ORDER BY distance(vec, [-1, 0.5], 'dot') LIMIT 2", "_distance, vec[1]", "1.5 2; 2.5 3", nil},
		{"SELECT id FROM items ORDER BY distance(vec, [5, 1]) LIMIT 0", "id", "", nil},
		{"SELECT id FROM items ORDER BY score(title, ?) DESC LIMIT 5", "id", "4", each("red woo* -blue")},
		{"SELECT id FROM items WHERE id > ? ORDER BY score(title, 'red') DESC LIMIT 1", "id", "4", each(3)},
		{"SELECT id FROM items ORDER BY score(title, 'hat -sock', 'any') DESC LIMIT 5", "id", "6; 3", nil},
		{"SELECT id FROM items ORDER BY score(title, 'wool -blue', 'ALL') DESC LIMIT 5", "id", "5", nil},
		{"SELECT id, score(title, 'boot') FROM items ORDER BY 2 DESC LIMIT 5", "id, _score", "", nil},
		{hybrid, "id", "3", each(3, 2)},
		{hybrid, "id", "5", each(2, 2.5)},
	} {
		s.answers(a)
	}
	for how, q := range map[string]freshet.Hybrid{"": {Query: "wool -blue"}, ", 'all'": {Text: "wool -blue", All: true}} {
		q.Vector, q.Metric, q.K, q.Columns = []float32{5, 1}, freshet.Dot, 3, []string{"id"}
		hits := or(s.items.SearchHybrid(s.ctx, q))
		var rows []string
		for row := range int(hits.NumRows()) {
			cell := func(name string) string { return cellText(hits.Column(hits.Schema().FieldIndices(name)[0]), row) }
			rows = append(rows, strings.Join([]string{cell("id"), cell("_text_score"), cell("_distance"), cell("_score")}, " "))
		}
		s.answers(answer{"SELECT id, score(title, 'wool -blue'" + how + ") s, distance(vec, [5, 1], 'dot') d, hybrid(s, d) FROM items ORDER BY hybrid(s, d) DESC LIMIT 3",
			"id, s, d, _score", strings.Join(rows, "; "), nil})
	}
}

// badStatements has, by some words of its refusal, what is no statement or is left to other engines.
var badStatements = map[string][]string{
	"join":                 {"SELECT id FROM items JOIN sales ON true", "SELECT id FROM items, sales", "SELECT id FROM items i LEFT JOIN sales"},
	"subquery":             {"SELECT id FROM (SELECT id FROM items)", "SELECT id FROM items WHERE id IN (SELECT id FROM items)"},
	"window":               {"SELECT sum(id) OVER () FROM items"},
	"arithmetic":           {"SELECT id + 1 FROM items", "SELECT id FROM items WHERE id * 2 = 4"},
	"DISTINCT":             {"SELECT DISTINCT id FROM items", "SELECT sum(DISTINCT id) FROM items"},
	"OFFSET is":            {"SELECT id FROM items LIMIT 1 OFFSET 1"},
	"a SELECT or a DELETE": {"UPDATE items SET id = 1", "INSERT INTO items VALUES (1)"},
	"one statement":        {"SELECT id FROM items; DELETE FROM items WHERE true"},
	"WHERE":                {"DELETE FROM items", "DELETE FROM items WHERE true LIMIT 1", "DELETE FROM items WHERE true ORDER BY id", "DELETE FROM items WHERE true GROUP BY id", "DELETE FROM items WHERE true HAVING true"},
	"position 35":          {`SELECT id AS é FROM items WHERE   size = 1`, "/* a note */ SELECT id, rev, id,  size FROM items"},
	"LIMIT": {
		"SELECT id FROM items LIMIT 1.5", "SELECT id FROM items LIMIT -1", "SELECT id FROM items ORDER BY distance(vec, [1, 1])",
		"SELECT id FROM items ORDER BY distance(vec, [1, 1]) DESC LIMIT 1", "SELECT id FROM items ORDER BY distance(vec, [1, 1]), id LIMIT 1",
		"SELECT id FROM items ORDER BY distance(vec, [1, 1]) NULLS FIRST LIMIT 1", "SELECT id FROM items ORDER BY score(title, 'red') LIMIT 1",
		"SELECT distance(vec, [1, 2]) FROM items ORDER BY distance(vec, [1, 1]) LIMIT 1", "SELECT score(title, 'a') FROM items ORDER BY score(title, 'b') DESC LIMIT 1",
		"SELECT count(*) FROM items ORDER BY distance(vec, [1, 1]) LIMIT 1", "SELECT score(title, 'red') FROM items",
	},
	"GROUP BY": {
		"SELECT id, count(*) FROM items", "SELECT * FROM items GROUP BY id", "SELECT rev FROM items GROUP BY rev ORDER BY id", "SELECT id FROM items HAVING id > 0",
		"SELECT id FROM items ORDER BY count(*)", "SELECT count(*) FROM items GROUP BY 1", "SELECT rev FROM items GROUP BY rev HAVING id > 0",
	},
	"": {
		"", "SELECT", "SELECT id", "SELECT 1 FROM items", "SELECT id FROM items i", "SELECT id FROM items /* open",
		"SELECT id FROM items ORDER BY 0", "SELECT id FROM items ORDER BY 2", `SELECT id AS k FROM items ORDER BY "K"`, "SELECT rev FROM items GROUP BY ALL, rev",
		"SELECT lower(title) FROM items", "SELECT sum(*) FROM items", "SELECT sum(id, rev) FROM items", "SELECT sum(id)::DOUBLE FROM items",
		"SELECT id FROM items WHERE count(*) > 0", "SELECT id FROM items WHERE '{}'->>'a' = 'b'", "SELECT id FROM items WHERE id = INT '1.5'",
		"SELECT id FROM items WHERE list_contains([id], 1)", "DELETE FROM items WHERE size = 1", "SELECT id" + strings.Repeat(",id", 1005) + " FROM items",
	},
}

func checkBadStatements(s *shop) {
	refuse := func(sql, words string) {
		s.refuses(sql, errOf(s.db.Describe(s.ctx, sql)), words)
		s.refuses(sql, s.write(func(b *freshet.Batch) { b.Exec(s.db, sql) }), "")
		if !strings.HasPrefix(sql, "DELETE") {
			s.refuses(sql, errOf(s.db.Query(s.ctx, sql)), words)
		}
	}
	for words, statements := range badStatements {
		for _, sql := range statements {
			refuse(sql, words)
		}
	}
	sides := strings.NewReplacer("WORDS", "score(title, 'red')", "NEAR", "distance(vec, [1, 1])")
	for _, search := range []string{
		"distance(vec)", "distance(vec, [1, 1], 'l2', 1)", "distance(vec, 1)", "distance(vec, '[1, null]')", "distance(vec, [1, 'a'])",
		"score(title, 1) DESC", "score(title, 'red', 'some') DESC", "hybrid(NEAR, NEAR) DESC", "hybrid(WORDS, WORDS) DESC", "hybrid(WORDS, id) DESC",
		"hybrid(WORDS, NEAR, 1) DESC", "hybrid(WORDS, NEAR, 0, 1) DESC", "hybrid(WORDS, NEAR, 1, -1) DESC",
	} {
		refuse("SELECT id FROM items ORDER BY "+sides.Replace(search)+" LIMIT 1", "")
	}
	s.refuses("too few arguments", errOf(s.db.Query(s.ctx, "SELECT id FROM items LIMIT ?")), "arguments")
	s.refuses("too many arguments", errOf(s.db.Query(s.ctx, "SELECT id FROM items", 1)), "arguments")
	s.refuses("a DELETE as a query", errOf(s.db.Query(s.ctx, "DELETE FROM items WHERE true")), "Exec")
	s.refuses("a SELECT as a write", s.write(func(b *freshet.Batch) { b.Exec(s.db, "SELECT id FROM items WHERE true") }), "SELECT")
	s.must(errOf(s.db.Describe(s.ctx, "SELECT id"+strings.Repeat(",id", 1004)+" FROM items")))
	s.isUntouched()
}

func checkDescribe(s *shop) {
	s.sales("sales")
	for sql, want := range map[string]string{
		"SELECT id FROM sales WHERE n > ? AND ? <= day AND id IN (?, 1) AND shop LIKE ? LIMIT ?":                     "[int32 date32 int64 utf8 int64]",
		"SELECT tags[?] FROM sales /* ? */ WHERE list_contains(tags, ?) AND (meta->>?)::DOUBLE BETWEEN ? AND ?":      "[utf8 int16 utf8 float64 float64]",
		"SELECT date_trunc(?, day) FROM sales WHERE n = ?::INT GROUP BY 1 HAVING avg(n) > ? AND count(*) < ?":        "[utf8 utf8 float64 int64]",
		"SELECT id FROM items WHERE price = ? ORDER BY hybrid(score(title, ?), distance(vec, ?), ?, ?) DESC LIMIT ?": "[int32 utf8 utf8 float64 float64 int64]",
		"DELETE FROM sales WHERE at.city = ? OR \"at.city\" = ?":                                                     "[utf8 int8]",
	} {
		d := or(s.db.Describe(s.ctx, sql))
		s.equal("the arguments of "+sql, d.Args, want)
		s.equal("whether "+sql+" has a result", d.Schema != nil, strings.HasPrefix(sql, "SELECT"))
	}
	s.refuses("a cast of a number", errOf(s.db.Query(s.ctx, "SELECT id FROM sales WHERE n = ?::INT", int32(3))), "only text")
	snapshot := or(s.db.Snapshot(s.ctx))
	defer snapshot.Close()
	s.must(s.items.Alter(s.ctx, freshet.WidenColumn("price", numbers.Int64)))
	const sql = "SELECT max(price) FROM items WHERE price < ?"
	for dt, d := range map[arrow.DataType]freshet.Description{numbers.Int32: or(snapshot.Describe(s.ctx, sql)), numbers.Int64: or(s.db.Describe(s.ctx, sql))} {
		s.equal(fmt.Sprint("a price of ", dt), each(d.Args, d.Schema.Field(0).Type), each(each(dt), dt))
	}
}

func checkDeleteSQL(s *shop) {
	s.sales("sales")
	var b freshet.Batch
	b.Exec(s.db, "delete from SALES where meta->>? = ? -- or n = 7", "k", "x")
	b.Exec(s.db, "DELETE FROM sales WHERE n < ?;", 2)
	b.Exec(s.db, "DELETE FROM items WHERE true")
	s.equal("the rows deleted", or(s.db.Write(s.ctx, &b)).Deleted, 5)
	s.selects("2; 4; 5", "SELECT id FROM sales")
	s.has(s.db)
	s.gives(freshet.ErrNotFound, s.write(func(b *freshet.Batch) {
		b.Exec(s.db, "DELETE FROM sale WHERE true")
		b.Exec(s.db, "DELETE FROM sales WHERE true")
	}))
	s.selects("3", "SELECT count(*) FROM sales")
}
