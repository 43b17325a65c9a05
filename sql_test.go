package freshet_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
)

func smallShop(t *testing.T, indexes ...freshet.Index) *rig {
	address := arrow.StructOf(arrow.Field{Name: "city", Type: text, Nullable: true})
	r := newRig(t, freshet.TableSpec{Indexes: indexes, Schema: columns(
		"id", i64, "kind", text, "price", i64, "meta", text, "m", arrow.MapOf(text, i32), "tags", arrow.ListOf(text), "address", address, "vec", vec2, "order", i32,
	)})
	check(t, r.Upsert(t.Context(), fromJSON(t, r.Schema(), `[
		{"id":1, "kind":"map",  "price":10, "meta":"{\"lang\":\"en\",\"n\":2}",  "m":[{"key":"a","value":1}], "tags":["x","y","x"], "address":{"city":"Oslo"}, "vec":[0,0], "order":3},
		{"id":2, "kind":"map",  "price":30, "meta":"{\"lang\":\"fr\",\"n\":10}", "m":[{"key":"b","value":1}], "tags":[], "address":{"city":"Bonn"}, "vec":[1,0], "order":2},
		{"id":3, "kind":"book", "price":5,  "meta":"not JSON", "tags":["y"], "vec":[5,5], "order":1},
		{"id":4, "kind":"it's", "price":7,  "meta":"{\"lang\":\"en\",\"n\":\"many\"}"}]`)))
	return r
}

func TestSelect(t *testing.T) {
	r := smallShop(t, freshet.TextIndex("kind"))
	for _, c := range []struct {
		sql  string
		args []any
		want string
	}{
		{"select id, kind k from T where price > ? order by k desc, 1 desc limit ?;", []any{5, 2}, "id k: 2 map; 1 map"},
		{"SELECT id FROM t WHERE kind = ? -- it's ?\n /* or ? */ OR kind = '--'", []any{"it's"}, "id: 4"},
		{"SELECT id, id FROM t ORDER BY order LIMIT 1", nil, "id id: 3 3"},
		{"SELECT * FROM t LIMIT 0", nil, "id kind price meta m tags address vec order: "},
		{"SELECT meta->>'$.lang', address.CITY, m[?] FROM t ORDER BY (meta->>'n')::int DESC LIMIT 1", []any{"b"}, "meta->>'lang' address.city m.b: fr Bonn 1"},
		{"SELECT id FROM t WHERE meta->>'n' IS NOT NULL AND CAST(meta->>? AS INT) IS NULL", []any{"n"}, "id: 4"},
		{"SELECT kind, count(1) AS n FROM t WHERE id < ? GROUP BY ALL HAVING sum(price) > ? AND n > 1", []any{9, 6}, "kind n: map 2"},
		{"SELECT meta->>'lang' AS l, max(price) FROM t GROUP BY l HAVING l IS NOT NULL ORDER BY count(*) DESC", nil, "l max(price): en 10; fr 30"},
		{"SELECT kind FROM t GROUP BY kind HAVING list_contains(?, kind) AND NOT list_contains([2, 3], count(*))", []any{[]string{"map", "book"}}, "kind: book"},
		{"SELECT count(DISTINCT kind) FROM t", nil, "count(DISTINCT kind): 3"},
		{"SELECT id, distance(vec, ?) AS d FROM t WHERE price < 20 ORDER BY d LIMIT 2", []any{[]float32{1, 0}}, "id d: 1 1; 3 41"},
		{"SELECT id FROM t ORDER BY distance(vec, ?, 'dot') LIMIT 1", []any{"[1, 0]"}, "id: 3"},
		{"SELECT distance(vec, [4, 5]) FROM t ORDER BY distance(vec, [4, 5]) LIMIT 1", nil, "_distance: 1"},
		{"SELECT id FROM t WHERE price > ? ORDER BY score(kind, ?) DESC LIMIT 5", []any{10, "ma*"}, "id: 2"},
		{"SELECT id FROM t ORDER BY score(kind, 'map book') DESC LIMIT 5", nil, "id: "},
		{"SELECT id FROM t ORDER BY score(kind, 'map book', 'any') DESC LIMIT 2", nil, "id: 3; 1"},
		{"SELECT id FROM t ORDER BY score(kind, 'ma*', 'all') DESC LIMIT 2", nil, "id: "},
		{"SELECT id, distance(vec, ?) d FROM t ORDER BY hybrid(score(kind, ?), d) DESC LIMIT 3", []any{[]float64{0, 0}, "book"}, "id d: 3 50; 1 0; 2 1"},
		{"SELECT id FROM t ORDER BY hybrid(score(kind, 'book'), distance(vec, [0, 0]), 1, ?) DESC LIMIT 1", []any{2}, "id: 1"},
		{"SELECT id FROM t ORDER BY hybrid(score(kind, 'book'), distance(vec, [0, 0]), 2, 1) DESC LIMIT 1", nil, "id: 3"},
		{"SELECT score(kind, 'x') FROM t ORDER BY 1 DESC LIMIT 0", nil, "_score: "},
		{"SELECT score(kind, 'x'), hybrid(score(kind, 'x'), distance(vec, [0, 0])) FROM t ORDER BY 2 DESC LIMIT 0", nil, "_text_score _score: "},
	} {
		rows, err := r.db.Query(t.Context(), c.sql, c.args...)
		if err != nil {
			t.Errorf("%s: %v", c.sql, err)
			continue
		}
		if d, err := r.db.Describe(t.Context(), c.sql, c.args...); err != nil || !d.Schema.Equal(rows.Schema()) {
			t.Errorf("%s is described as %v (%v), and gives %v", c.sql, d.Schema, err, rows.Schema())
		}
		if d, err := r.db.Describe(t.Context(), c.sql); err != nil || len(d.Args) != len(c.args) || d.Schema.NumFields() != rows.Schema().NumFields() {
			t.Errorf("%s is described without its arguments as %v (%v)", c.sql, d, err)
		}
		var names []string
		for _, f := range rows.Schema().Fields() {
			names = append(names, f.Name)
		}
		if got := strings.Join(names, " ") + ": " + drain(t, rows); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.sql, got, c.want)
		}
	}
}

func TestSelectTellsAPathFromAColumnOfItsName(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "a", arrow.StructOf(arrow.Field{Name: "b", Type: i64, Nullable: true}), "a.b", i64)})
	check(t, r.Upsert(t.Context(), fromJSON(t, r.Schema(), `[{"id":1, "a":{"b":2}, "a.b":10}, {"id":2, "a":{"b":1}, "a.b":20}]`)))
	for sql, want := range map[string]string{
		`SELECT id FROM t ORDER BY a.b`:                            "2; 1",
		`SELECT id FROM t ORDER BY "a.b"`:                          "1; 2",
		`SELECT sum(a.b), sum("a.b") FROM t`:                       "3 30",
		`SELECT a.b FROM t GROUP BY 1 HAVING a.b < 5 ORDER BY a.b`: "1; 2",
	} {
		same(t, drain(t, must(r.db.Query(t.Context(), sql))), want)
	}
	_, err := r.db.Query(t.Context(), `SELECT "a.b" FROM t GROUP BY a.b`)
	refused(t, err, freshet.ErrInvalid, "must be in GROUP BY")
}

var refusedSelects = map[string]string{
	"SELECT id FROM t JOIN u USING (id)":                                       "position 18: a join is not supported. Freshet takes one SELECT over one table; for more, hand the rows to DuckDB",
	"SELECT id FROM t a LEFT JOIN u b ON a.id = b.id":                          "a join",
	"SELECT id FROM t, u":                                                      "a join",
	"SELECT id FROM t WHERE id IN (SELECT id FROM t)":                          "a subquery",
	"SELECT id FROM (SELECT id FROM t)":                                        "a subquery",
	"WITH x AS (SELECT 1) SELECT * FROM x":                                     "WITH",
	"SELECT id FROM t UNION SELECT id FROM t":                                  "UNION",
	"SELECT sum(price) OVER () FROM t":                                         "a window function",
	"SELECT CASE WHEN id = 1 THEN 2 END FROM t":                                "CASE",
	"SELECT price * 2 FROM t":                                                  "arithmetic",
	"SELECT id FROM t WHERE price+1 > 2":                                       "arithmetic",
	"SELECT DISTINCT kind FROM t":                                              "GROUP BY those columns",
	"SELECT id FROM t LIMIT 1 OFFSET 2":                                        "OFFSET",
	"SELECT upper(kind) FROM t":                                                `the function "upper"`,
	"SELECT x.id FROM t x":                                                     "takes no alias",
	"SELECT 1":                                                                 "without FROM",
	"SELECT id FROM t; DROP TABLE t":                                           "more than one statement",
	"DELETE FROM t":                                                            "needs a WHERE",
	"DELETE FROM t WHERE id = 1":                                               "only reads",
	"DELETE FROM t WHERE id = 1 LIMIT 1":                                       "ends with its WHERE",
	"UPDATE t SET id = 1":                                                      `"UPDATE" is not supported`,
	"SELECT id FROM t ORDER BY score(kind, 'a') LIMIT 1":                       "score DESC",
	"SELECT score(kind, 'b') FROM t ORDER BY score(kind, 'a') DESC LIMIT 1":    "that same score",
	"SELECT id FROM t ORDER BY score(kind, 'a', 'some') DESC LIMIT 1":          "'any' or 'all'",
	"SELECT id FROM t ORDER BY hybrid(id, distance(vec, [1, 2])) DESC LIMIT 1": "a score and a distance",
	"SELECT id FROM t ORDER BY hybrid(score(kind, 'a'), distance(vec, [1, 2]), 0, 1) DESC LIMIT 1": "above zero",
	"":                                "ends too early",
	"SELECT id FROM t WHERE nope = 1": `position 24: no column "nope"`,
	"SELECT id FROM t WHERE meta->'lang' = 'en'":              "->> gives text",
	"SELECT meta.lang FROM t":                                 "use ->>'lang'",
	"SELECT meta->>'$.a[*]' FROM t":                           "no wildcard",
	"SELECT price::BLOB FROM t":                               "cannot be cast",
	"SELECT kind, price FROM t GROUP BY kind":                 `"price" must be in GROUP BY`,
	"SELECT id FROM t ORDER BY 2":                             "numbered from 1 to 1",
	"SELECT id FROM t ORDER BY tags":                          "cannot be sorted by",
	"SELECT sum(kind) FROM t":                                 "sum needs numbers",
	"SELECT id FROM t WHERE count(*) > 1":                     "count is an aggregate",
	"SELECT max(*) FROM t":                                    "only count takes *",
	"SELECT count(*) FROM t GROUP BY date_trunc('day', kind)": "needs a date or timestamp",
	"SELECT id FROM t LIMIT -1":                               "LIMIT takes",
	"SELECT id FROM t WHERE id = ?":                           "1 ? but the number of arguments is 0",
	"SELECT id FROM t ORDER BY distance(vec, [1, 2])":         "LIMIT",
	"SELECT id FROM t ORDER BY distance(vec, 'x') LIMIT 1":    "list of numbers",
}

func TestSelectRefusesByName(t *testing.T) {
	r := smallShop(t)
	for sql, phrase := range refusedSelects {
		if _, err := r.db.Query(t.Context(), sql); !errors.Is(err, freshet.ErrInvalid) || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s: got the error %v, want %q in it", sql, err, phrase)
		}
	}
	_, err := r.db.Query(t.Context(), "SELECT "+strings.Repeat("*, ", 200)+"id FROM t")
	refused(t, err, freshet.ErrInvalid, "may have 1009 items")
	_, err = r.db.Query(t.Context(), "SELECT * FROM nope")
	refused(t, err, freshet.ErrNotFound, "nope")
}

func TestDescribeFindsTheTypesOfArguments(t *testing.T) {
	r := smallShop(t)
	for sql, want := range map[string]string{
		`SELECT id FROM t WHERE ? < price AND "order" IN (1, ?) AND kind LIKE ? LIMIT ?`: "[int64 int32 utf8 int64]",
		"SELECT kind FROM t GROUP BY kind HAVING avg(price) BETWEEN ? AND ?":             "[float64 float64]",
		"SELECT id FROM t WHERE id = ?::BIGINT ORDER BY distance(vec, ?) LIMIT 1":        "[utf8 utf8]",
		"SELECT id FROM t WHERE list_contains(vec, ?)":                                   "[float32]",
		"DELETE FROM t WHERE m[?] = ?":                                                   "[utf8 int32]",
	} {
		d, err := r.db.Describe(t.Context(), sql)
		check(t, err)
		same(t, fmt.Sprint(d.Args), want)
		same(t, d.Schema == nil, strings.HasPrefix(sql, "DELETE"))
	}
	_, err := r.db.Describe(t.Context(), "DELETE FROM t WHERE nope = ?")
	refused(t, err, freshet.ErrInvalid, `position 21: no column "nope"`)
}

func TestExecDeletes(t *testing.T) {
	r := smallShop(t)
	var b freshet.Batch
	b.Exec(r.db, "delete from T where kind = ?;", "map")
	b.Exec(r.db, "DELETE FROM t WHERE id = 4 -- and no other")
	same(t, must(r.db.Write(t.Context(), &b)).Deleted, 3)
	b.Exec(r.db, "DELETE FROM t WHERE true")
	b.Exec(r.db, "SELECT id FROM t WHERE true")
	_, err := r.db.Write(t.Context(), &b)
	refused(t, err, freshet.ErrInvalid, "changes nothing")
	same(t, drain(t, must(r.db.Query(t.Context(), "SELECT id FROM t"))), "3")
}

func FuzzSelect(f *testing.F) {
	for sql := range refusedSelects {
		f.Add(sql)
	}
	f.Add("SELECT m['a'] a, tags[1], min((meta->'n')::DECIMAL(4,1)) FROM t WHERE id > 0 GROUP BY 1, 2 HAVING a IN (1, count(*)) ORDER BY 3 NULLS FIRST LIMIT 2")
	f.Fuzz(func(t *testing.T, sql string) {
		db := smallShop(t).db
		_, _ = db.Describe(t.Context(), sql) // only a panic matters
		rows, err := db.Query(t.Context(), sql)
		if err == nil {
			for rows.Next() { // only an error or a panic matters
			}
			err = rows.Err()
			rows.Release()
		}
		if err != nil && !errors.Is(err, freshet.ErrInvalid) && !errors.Is(err, freshet.ErrNotFound) {
			t.Fatal(err)
		}
	})
}

func TestIndexesWithinColumns(t *testing.T) {
	cases := []struct{ index, where, used, want string }{
		{"meta->>'$.lang'", "meta->>'lang' = 'en'", "meta->>'lang'", "1"},
		{"CAST(meta->>'n' AS INT)", "(meta->>'n')::INTEGER > 5", "(meta->>'n')::INTEGER", "2"},
		{"M['a']", "m.a = 1", "m.a", "1"},
		{"address.city", "address['city'] LIKE 'B%'", "address.city", "2"},
		{"tags", "list_contains(tags, 'x') OR list_contains(tags, 'y')", "tags", "1; 3"},
	}
	var indexes []freshet.Index
	for _, c := range cases {
		indexes = append(indexes, freshet.OrderedIndex(c.index))
	}
	r := smallShop(t, indexes...)
	check(t, cmp.Or(r.db.Flush(t.Context()), r.db.WaitForIndexes(t.Context())))
	r.put("id meta", 4, "{}")
	r.inEveryLayout(func() {
		check(t, r.db.WaitForIndexes(t.Context()))
		for _, c := range cases {
			got, reader := r.page(freshet.Query{Where: c.where, Columns: []string{"id"}})
			same(t, got+" by "+reader.Explain()[0].Index, c.want+" by ordered("+c.used+")")
			hits := must(r.Search(t.Context(), freshet.Nearest{Vector: []float32{0, 0}, K: 9, Where: c.where, Columns: []string{"id"}}))
			same(t, int(hits.NumRows()), strings.Count(c.want, ";")+1)
		}
	})
	spec := must(r.Spec())
	must(r.db.EnsureTable(t.Context(), "t", spec))
	refused(t, r.Alter(t.Context(), freshet.AddIndex(freshet.OrderedIndex("meta->>'/lang'"))), freshet.ErrInvalid, "two ordered indexes")
	refused(t, r.Alter(t.Context(), freshet.AddIndex(freshet.OrderedIndex("meta->'lang'"))), freshet.ErrInvalid, "->> gives text")
	check(t, r.Alter(t.Context(), freshet.RenameColumn("meta", "the meta"), freshet.DropIndex(freshet.OrderedIndex(`"the meta"->>'lang'`))))
	same(t, must(r.Spec()).Indexes[0].Column(), `("the meta"->>'n')::INTEGER`)

	old := newRig(t, freshet.TableSpec{Schema: spec.Schema}, func(c *engine.Config) { c.Format = manifest.Format1 })
	for _, x := range indexes {
		refused(t, old.Alter(t.Context(), freshet.AddIndex(x)), freshet.ErrInvalid, "needs format 2")
	}
}
