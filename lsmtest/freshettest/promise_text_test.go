package freshettest_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
)

// checkText goes through docs/text.md.
func checkText(t *testing.T) {
	run := func(name string, objects bool, check func(*shop)) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { check(newShop(t, objects)) })
		})
	}
	run("examples", false, checkTextExamples)
	run("refusals", false, checkTextRefusals)
	run("sql", false, checkTextSQL)
	for i, c := range corpora {
		run(c.name, c.objects, func(s *shop) { checkRanking(s, c, uint64(i)) })
	}
}

// A hit has the columns that any kind of search may return.
type hit struct {
	ID         int64
	Highlights []freshet.Highlight
	Distance   *float32
	TextScore  *float64
	Score      float64
}

// hitsIn leaves the fields that a batch has no column for.
func hitsIn(batch arrow.RecordBatch) []hit {
	hits := make([]hit, batch.NumRows())
	for c, column := range batch.Columns() {
		for i := range hits {
			switch h := &hits[i]; batch.ColumnName(c) {
			case "id":
				h.ID = column.(*array.Int64).Value(i)
			case "_score":
				h.Score = column.(*array.Float64).Value(i)
			case "_text_score":
				h.TextScore = nullable(column.(*array.Float64), i)
			case "_distance":
				h.Distance = nullable(column.(*array.Float32), i)
			}
		}
	}
	if batch.Schema().HasField("_highlights") {
		for i, marked := range or(freshet.ToStructs[struct {
			All []freshet.Highlight `freshet:"_highlights"`
		}](batch)) {
			hits[i].Highlights = marked.All
		}
	}
	return hits
}

func nullable[T float32 | float64](column arrow.TypedArray[T], i int) *T {
	if column.IsNull(i) {
		return nil
	}
	return new(column.Value(i))
}

func textIndex(column, language string) freshet.Index {
	if language == "" {
		return freshet.TextIndex(column)
	}
	return freshet.TextIndex(column, freshet.WithLanguage(language))
}

// selected returns the hits of a SELECT.
func (s *shop) selected(sql string, args ...any) (hits []hit) {
	s.Helper()
	rows, err := s.db.Query(s.ctx, sql, args...)
	s.must(err)
	defer rows.Release()
	for rows.Next() {
		hits = append(hits, hitsIn(rows.RecordBatch())...)
	}
	s.must(rows.Err())
	return hits
}

// checkTextExamples gives one table each language in turn, and asks it before and after its index is stored.
func checkTextExamples(s *shop) {
	table, unmark := ensure(s.T, s.db, "examples"), strings.NewReplacer("[", "", "]", "")
	var drop []freshet.Change
	for language, examples := range textExamples() {
		var rows []row
		for i, e := range examples {
			rows = append(rows, row{int64(i), unmark.Replace(e.marked)})
		}
		index := textIndex("body", language)
		s.must(errOf(table.DeleteWhere(s.ctx, "true")), table.Alter(s.ctx, append(drop, freshet.AddIndex(index))...))
		s.must(freshet.UpsertStructs(s.ctx, table, rows))
		s.equal("the indexes", or(table.Spec()).Indexes, []freshet.Index{index})
		drop = []freshet.Change{freshet.DropIndex(index)}
		for range 2 {
			for i, e := range examples {
				q := e.Match
				q.K, q.Where, q.Args, q.Highlight = 1, "id = ?", []any{i}, true
				hits, got := hitsIn(or(table.SearchText(s.ctx, q))), rows[i].Body
				for _, h := range hits {
					for _, m := range slices.Backward(h.Highlights) {
						got = got[:m.Start] + "[" + got[m.Start:m.End] + "]" + got[m.End:]
					}
				}
				if got != e.marked || len(hits) > 0 != strings.Contains(e.marked, "[") {
					s.Errorf("in the language %q, %.200q has %d hits and marks %.200q, want %.200q", language, q.Query+q.Text, len(hits), got, e.marked)
				}
			}
			s.must(s.db.Flush(s.ctx), s.db.WaitForIndexes(s.ctx))
		}
	}
}

func checkTextRefusals(s *shop) {
	type in = map[string]float64
	s.must(s.items.Alter(s.ctx, freshet.DropIndex(freshet.TextIndex("title")), freshet.AddIndex(textIndex("title", "neutral"))))
	const most = 1e6
	for kind, queries := range map[error][]freshet.Match{
		nil: {
			{In: in{"title": most}}, {In: in{"title": 1 / most}}, {Text: numbered("w%d ", 64), All: true}, {Text: numbered("w%d-", 64), All: true},
			{Text: numbered("w%d ", 3000) + strings.Repeat("京", 2048)}, {Query: "\xff\x00\"-*( OR"},
		},
		freshet.ErrInvalid: {
			{Text: "red", Query: "red"}, {Column: "title", In: in{"title": 1}}, {In: in{"": 1}}, {In: in{"title": 1, "price": 1}},
			{In: in{"title": 0}}, {In: in{"title": -1}}, {In: in{"title": math.NaN()}}, {In: in{"title": 1.1 * most}}, {In: in{"title": 0.9 / most}},
			{Text: numbered("w%d ", 65), All: true}, {Text: numbered("w%d-", 65), All: true},
			{Text: strings.Repeat("京", 2049)}, {Text: strings.Repeat(" ", 4<<20+1)},
		},
	} {
		for i, q := range queries {
			q.K = 1
			if err := errOf(s.items.SearchText(s.ctx, q)); !errors.Is(err, kind) {
				s.Errorf("search %d gave %v, want %v", i, err, kind)
			}
		}
	}
	hybrid := func(change func(*freshet.Hybrid)) error {
		q := freshet.Hybrid{Text: "red", Vector: []float32{1, 1}, K: 1}
		change(&q)
		return errOf(s.items.SearchHybrid(s.ctx, q))
	}
	type h = freshet.Hybrid
	s.gives(nil, hybrid(func(q *h) { q.Depth, q.TextWeight, q.VectorWeight = most, most, 1/most }))
	s.gives(freshet.ErrInvalid,
		hybrid(func(q *h) { q.K, q.Depth = 0, 5 }), hybrid(func(q *h) { q.Depth = -1 }), hybrid(func(q *h) { q.Depth = most + 1 }),
		hybrid(func(q *h) { q.TextWeight = -1 }), hybrid(func(q *h) { q.VectorWeight = math.Inf(1) }), hybrid(func(q *h) { q.Ef = -1 }),
		hybrid(func(q *h) { q.Query = "red" }), hybrid(func(q *h) { q.Vector = nil }), hybrid(func(q *h) { q.Where = "size = 1" }),
	)
	for _, index := range []freshet.Index{
		textIndex("body", "klingon"), freshet.VectorIndex("vec", freshet.L2, freshet.WithLanguage("english")),
	} {
		spec := keyed(field("body", texts.String), itemSpec().Schema.Field(4))
		spec.Indexes = []freshet.Index{index}
		s.gives(freshet.ErrInvalid, errOf(s.db.EnsureTable(s.ctx, "other", spec)))
	}
	s.gives(freshet.ErrInvalid, s.items.Alter(s.ctx, freshet.AddIndex(textIndex("title", "english"))))
}

// checkTextSQL has the ways to spell a search, and to misspell one. checkRanking has what they find.
func checkTextSQL(s *shop) {
	const words, near = "score(title, 'red')", "distance(vec, [2, 1])"
	const both = "hybrid(" + words + ", " + near + ")"
	ids := func(sql string, args ...any) (ids []int64) {
		for _, h := range s.selected("SELECT id FROM items ORDER BY "+sql, args...) {
			ids = append(ids, h.ID)
		}
		return ids
	}
	for sql, want := range map[string]string{
		"SCORE(title, 'red hat', 'ANY') DESC LIMIT 5": "[1 2]", words + " DESC LIMIT 0": "[]", both + " DESC LIMIT 5": "[1 2]",
		"hybrid(" + words + ", " + near + ", 1, 1.5) DESC LIMIT 5": "[2 1]",
	} {
		s.equal(sql, ids(sql), want)
	}
	for _, vector := range []any{[]float32{2, 1}, []float64{2, 1}, "[2, 1.0]", []int{2, 1}} {
		hits := s.selected("SELECT id, distance(vec, ?) AS _distance FROM items ORDER BY 2 LIMIT 1", vector)
		s.equal(fmt.Sprintf("the nearest to a %T", vector), []any{hits[0].ID}, "[2]")
	}
	for sql, want := range map[string]string{
		words + " AS s FROM items ORDER BY s DESC":                                    "s float64 false",
		near + " AS d FROM items ORDER BY d":                                          "d float32 false",
		words + " AS s, " + near + " AS d FROM items ORDER BY hybrid(s, d) DESC":      "s float64 true d float32 true",
		both + " AS h, id FROM items ORDER BY 1 DESC":                                 "h float64 false id int64 false",
		"score(title, ?) AS s FROM items ORDER BY hybrid(s, " + near + ", ?, ?) DESC": "s float64 true",
	} {
		var got []string
		for _, f := range or(s.db.Describe(s.ctx, "SELECT "+sql+" LIMIT 1")).Schema.Fields() {
			got = append(got, fmt.Sprint(f.Name, " ", f.Type, " ", f.Nullable))
		}
		s.equal("the columns of "+sql, strings.Join(got, " "), want)
	}
	refused := []string{
		words + " FROM items LIMIT 1", "id FROM items ORDER BY " + words + " DESC", "count(*) FROM items ORDER BY " + words + " DESC LIMIT 1",
		"score(title, 'shoe') FROM items ORDER BY " + words + " DESC LIMIT 1", near + " FROM items ORDER BY " + words + " DESC LIMIT 1",
		"score(title, 'shoe') FROM items ORDER BY " + both + " DESC LIMIT 1", "distance(vec, [0, 1]) FROM items ORDER BY " + both + " DESC LIMIT 1",
		both + " FROM items ORDER BY " + words + " DESC LIMIT 1",
	}
	for _, order := range []string{
		words, both, near + " DESC", words + " DESC, id", words + " DESC NULLS FIRST",
		"distance(vec, 2)", "distance(vec, '[2, null]')", "distance(vec, [2, 'a'])", "distance(vec, [2, 1], 'taxi')",
		"score(title) DESC", "score(title, 1) DESC", "score(price, 'red') DESC", "score(title, 'red', 'some') DESC", "score(title, 'red', 'any', 1) DESC",
		"hybrid(" + words + ") DESC", "hybrid(" + near + ", " + near + ") DESC", "hybrid(" + words + ", " + words + ") DESC",
		"hybrid(id, " + near + ") DESC", "hybrid(" + words + ", id) DESC", "hybrid(" + words + ", " + near + ", 1) DESC",
		"hybrid(" + words + ", " + near + ", 0, 1) DESC", "hybrid(" + words + ", " + near + ", 1, 'a') DESC",
	} {
		refused = append(refused, "id FROM items ORDER BY "+order+" LIMIT 1")
	}
	for _, sql := range refused {
		if err := errOf(s.db.Query(s.ctx, "SELECT "+sql)); !errors.Is(err, freshet.ErrInvalid) {
			s.Errorf("SELECT %s gave %v, want a refusal", sql, err)
		}
	}
}
