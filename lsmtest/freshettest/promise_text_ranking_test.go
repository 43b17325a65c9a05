package freshettest_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
)

// This file puts random searches to Freshet and to a textModel, while the rows go through each layout.

type corpus struct {
	name                  string
	objects               bool
	rows, words, searches int // a write has so many rows, of up to so many words, and then come the searches
	resize                func(*sizes.Table)
}

var corpora = []corpus{
	{"tiny", true, 12, 6, 30, func(t *sizes.Table) { *t = *sizes.Tiny() }},
	// Lists have many blocks to skip, and part of an index does not fit in memory.
	{"short blocks", false, 150, 8, 70, func(t *sizes.Table) {
		t.BlockRows, t.PostingBlock, t.TermGroup, t.LongPostings, t.TextWindow = 70, 3, 5, 10, 100
		t.AddBytes, t.GrowBytes, t.SortBytes, t.TextChunk, t.WordBytes = 256, 24<<10, 24<<10, 4<<10, 2<<10
	}},
	// Lengths and counts are beyond those that an index has exact bounds for.
	{"long texts", true, 20, 400, 15, func(t *sizes.Table) { t.PostingBlock, t.SmallObject, t.PageBytes, t.TermStretch = 4, 1<<10, 1<<10, 3 }},
	// Only thousands of rows give a rare word a full block. A common word fills several records of a sort.
	{"true size", false, 3000, 5, 16, func(t *sizes.Table) { t.GrowBytes, t.SortBytes = 16<<10, 48<<10 }},
}

// vocabulary has the commonest words first. They share stems and prefixes, and some stems depend on an accent.
var vocabulary = strings.Fields(`red run Shoes aimée running read aimee shoe RED reader aimer runs lea leather ready happy happiness aimé
	été ete première premiere premier generous generously general international internationally internet shop sh 42 420 runner zebra`)

type article struct {
	ID                        int64
	Body, French, Note, Title *string
	Vec                       []float32 `freshet:"vec,dim=2"`
	Other                     []float32 `freshet:"other,dim=2"`
}

type ranking struct {
	*shop
	*rand.Rand
	corpus
	model textModel
	topic string // is common in a run of rows, so that lists have clusters
}

func someOf[T any](r *ranking, choices ...T) T { return choices[r.IntN(len(choices))] }

func checkRanking(s *shop, c corpus, seed uint64) {
	r, table := &ranking{shop: s, Rand: rand.New(rand.NewPCG(seed, 1)), corpus: c}, *sizes.Default()
	c.resize(&table)
	resized := func(c *engine.Config) { c.Sizes = &table }
	spec := freshet.TableSpec{Schema: or(freshet.SchemaOf[article]()), Key: []string{"id"}}
	for i, column := range textColumns {
		spec.Indexes, r.model.lexicon[i] = append(spec.Indexes, textIndex(column.name, column.language)), map[string]*lexeme{}
	}
	s.reopen(manual, resized)
	t := or(s.db.EnsureTable(s.ctx, "articles", spec))
	r.write(t, c.rows)
	r.ask(t, &r.model)
	s.must(s.db.Flush(s.ctx), s.db.WaitForIndexes(s.ctx))
	r.write(t, c.rows)
	s.must(s.db.Flush(s.ctx), s.db.WaitForIndexes(s.ctx))
	r.write(t, c.rows/4)
	r.remove(t, 7)

	// Statistics are kept from one search to the next, and must follow a few deaths, and go back for a snapshot.
	snapshot, earlier := or(s.db.Snapshot(s.ctx)), r.model
	then := or(snapshot.Table("articles"))
	r.ask(then, &earlier)
	r.write(t, 3)
	r.remove(t, 97)
	r.ask(t, &r.model)
	r.ask(then, &earlier)
	s.must(snapshot.Close(), s.db.Flush(s.ctx), s.db.Compact(s.ctx), s.db.WaitForIndexes(s.ctx))
	s.reopen(manual, resized)
	t = or(s.db.Table("articles"))
	r.ask(t, &r.model)
	r.askEachWord(t, &r.model, "body")
}

func (r *ranking) word() string {
	return vocabulary[int(math.Pow(r.Float64(), 3)*float64(len(vocabulary)))]
}

func (r *ranking) text() *string {
	if r.IntN(8) == 0 {
		return nil
	}
	var text strings.Builder
	if r.topic == "" || r.IntN(30) == 0 {
		r.topic = r.word()
	}
	n := r.IntN(r.words + 1)
	if r.IntN(r.rows) < 2 {
		n = 250 + r.IntN(20)
	}
	for often := r.IntN(4); n > 0; n-- {
		if r.IntN(6) < often {
			text.WriteString(r.topic)
		} else {
			text.WriteString(r.word())
		}
		text.WriteString(someOf(r, " ", " ", ", ", " — "))
	}
	return new(text.String())
}

func (r *ranking) vector() []float32 { return []float32{float32(1 + r.IntN(9)), float32(r.IntN(9))} }

// write upserts n rows, of which some replace others.
func (r *ranking) write(t *freshet.Table, n int) {
	var articles []article
	var rows []*modelRow
	written := map[int64]bool{}
	for _, id := range r.Perm(len(r.model.rows)*4/5 + 4*n)[:n] {
		a, row := article{int64(id), r.text(), r.text(), r.text(), r.text(), r.vector(), r.vector()}, &modelRow{id: int64(id)}
		for i, text := range []*string{a.Body, a.French, a.Note, a.Title} {
			if text != nil {
				row.spots[i] = r.model.split(i, *text)
			}
		}
		articles, rows, written[a.ID] = append(articles, a), append(rows, row), true
	}
	r.must(freshet.UpsertStructs(r.ctx, t, articles))
	r.model.rows = append(slices.DeleteFunc(slices.Clone(r.model.rows), func(row *modelRow) bool { return written[row.id] }), rows...)
}

// remove deletes about one row in n, and one of the newest.
func (r *ranking) remove(t *freshet.Table, n int) {
	var ids []int64
	r.model.rows = slices.DeleteFunc(slices.Clone(r.model.rows), func(row *modelRow) bool {
		doomed := r.IntN(n) == 0 || row == r.model.rows[len(r.model.rows)-2]
		if doomed {
			ids = append(ids, row.id)
		}
		return doomed
	})
	r.must(errOf(t.DeleteWhere(r.ctx, "id IN ?", ids)))
}

// match returns a search of any syntax, and what it means.
func (r *ranking) match() (q freshet.Match, clauses []clause) {
	syntax, typed := someOf(r, "any", "all", "box", "box", "box"), ""
	for i := range someOf(r, 1, 1, 2, 2, 3, 4, 12) {
		c := clause{words: []string{someOf(r, r.word(), someOf(r, vocabulary...))}, or: syntax == "any" && i > 0}
		for syntax != "any" && r.IntN(4) == 0 {
			c.words = append(c.words, r.word())
		}
		text := strings.Join(c.words, "-")
		if syntax == "box" {
			if c.prefix = i < 8 && r.IntN(4) == 0; c.prefix {
				last := []rune(c.words[len(c.words)-1])
				c.words[len(c.words)-1] = string(last[:1+r.IntN(len(last))])
			}
			if text = someOf(r, strings.Join(c.words, "-"), `"`+strings.Join(c.words, " ")+`"`); c.prefix {
				text += "*"
			}
			if c.excluded = r.IntN(7) == 0; c.excluded {
				text = "-" + text
			} else if c.or = i > 0 && !clauses[i-1].excluded && r.IntN(2+i) > 1; c.or {
				text = "OR " + text
			}
		}
		clauses, typed = append(clauses, c), typed+text+" "
	}
	q = freshet.Match{Text: typed, All: syntax == "all", K: someOf(r, 1, 2, 3, 10, 10, 200), Columns: []string{"id"}, Highlight: r.IntN(3) == 0, In: map[string]float64{}}
	if syntax == "box" {
		q.Text, q.Query = "", typed
	}
	for range someOf(r, 1, 1, 2, 4) {
		q.In[someOf(r, textColumns[:]...).name] = someOf(r, 1, 1, 3, 0.25)
	}
	return q, clauses
}

func (r *ranking) ask(t *freshet.Table, m *textModel) {
	if len(m.rows) < 1000 { // the model is slow
		r.askEachWord(t, m, "note")
		r.askEachWord(t, m, "title")
	}
	for range r.searches {
		q, clauses := r.match()
		var least int64
		if r.IntN(3) == 0 {
			least = r.Int64N(int64(2 * r.rows))
			q.Where, q.Args = "id >= ?", []any{least}
		}
		got := r.compare(t, m, q, clauses, least)
		if m == &r.model && r.IntN(3) == 0 {
			r.askHybrid(t, q, got, least)
		}
	}
}

// askEachWord wants the one best row, which a bound that is too low loses, and all with the word twice
// running, which are looked up in its list one by one.
func (r *ranking) askEachWord(t *freshet.Table, m *textModel, column string) {
	q := freshet.Match{In: map[string]float64{column: 1}, Columns: []string{"id"}}
	for _, word := range vocabulary {
		q.Query, q.K = word, 1
		r.compare(t, m, q, []clause{{words: []string{word}}}, 0)
		q.Query, q.K = word+"-"+word, 50
		r.compare(t, m, q, []clause{{words: []string{word, word}}}, 0)
	}
}

// compare returns the hits of a search among the ids from least onward, if they are the model's.
func (r *ranking) compare(t *freshet.Table, m *textModel, q freshet.Match, clauses []clause, least int64) []hit {
	want := m.search(clauses, q.In, func(id int64) bool { return id >= least })
	got := hitsIn(or(t.SearchText(r.ctx, q)))
	if len(got) != min(len(want), q.K) {
		r.Fatalf("%+v has %d hits, and %d rows match", q, len(got), len(want))
	}
	// Rounding may swap rows whose scores are summed from different parts.
	for i, h := range got {
		own := slices.IndexFunc(want, func(w *modelHit) bool { return w.ID == h.ID })
		if own < 0 || math.Abs(h.Score/want[0].Score-1) > 1e-9 || math.Abs(h.Score/want[own].Score-1) > 1e-9 ||
			slices.ContainsFunc(want[:own], func(w *modelHit) bool { return slices.Equal(w.parts, want[own].parts) }) {
			r.Fatalf("%+v: hit %d is %+v, want %+v", q, i, h, want[0].hit)
		}
		if marks := joinHighlights(want[own].Highlights); q.Highlight && !slices.Equal(h.Highlights, marks) {
			r.Fatalf("%+v: row %d has the highlights %v, want %v", q, h.ID, h.Highlights, marks)
		}
		want = slices.Delete(want, own, own+1)
	}
	return got
}

// askHybrid makes a text search, whose hits are known to be right, one side of a hybrid one. It asks for both in SQL too.
func (r *ranking) askHybrid(t *freshet.Table, words freshet.Match, byText []hit, least int64) {
	q := freshet.Hybrid{
		Text: words.Text, Query: words.Query, All: words.All, In: words.In, Highlight: words.Highlight, Where: words.Where, Args: words.Args, Columns: words.Columns,
		Vector: r.vector(), VectorColumn: someOf(r, "vec", "other"), Metric: someOf(r, freshet.L2, freshet.Cosine), MaxDistance: someOf(r, nil, nil, new(float32(1))),
		K: words.K, Depth: r.IntN(words.K), TextWeight: someOf(r, 0, 1, 2.5), VectorWeight: someOf(r, 0, 1, 0.5),
	}
	if r.IntN(2) == 0 {
		q.K, q.Depth = q.Depth+1, q.K
	}
	near := freshet.Nearest{Column: q.VectorColumn, Vector: q.Vector, Metric: q.Metric, MaxDistance: q.MaxDistance, K: words.K, Where: q.Where, Args: q.Args, Columns: q.Columns}
	byVector := hitsIn(or(t.Search(r.ctx, near)))
	got := hitsIn(or(t.SearchHybrid(r.ctx, q)))
	for i, h := range got {
		if own := slices.IndexFunc(byText, func(w hit) bool { return w.ID == h.ID }); own >= 0 {
			r.equal("the highlights of a hybrid search", h.Highlights, byText[own].Highlights)
		}
		got[i].Highlights = nil
	}
	r.same(q, got, r.model.fuse(q, byText, byVector))

	// SQL has one column, and no weight for it, no depth and no greatest distance.
	words.Column, words.In, words.Highlight, near.MaxDistance = someOf(r, textColumns[:]...).name, nil, false, nil
	score := "score(" + words.Column + ", ?)"
	if words.Query == "" {
		score = fmt.Sprintf("score(%s, ?, '%s')", words.Column, map[bool]string{false: "any", true: "all"}[words.All])
	}
	byText, byVector = hitsIn(or(t.SearchText(r.ctx, words))), hitsIn(or(t.Search(r.ctx, near)))
	sql := "SELECT id, " + score + " AS _score FROM articles WHERE id >= ? ORDER BY 2 DESC LIMIT ?"
	r.same(sql, r.selected(sql, words.Text+words.Query, least, words.K), byText)
	q.K, q.TextWeight, q.VectorWeight = words.K, someOf(r, 1, 2.5), someOf(r, 1, 0.5)
	distance := fmt.Sprintf("distance(%s, ?, '%s')", q.VectorColumn, q.Metric)
	sql = fmt.Sprintf("SELECT id, %[1]s AS _text_score, %[2]s AS _distance, hybrid(%[1]s, %[2]s, ?, ?) AS _score FROM articles WHERE id >= ? ORDER BY 4 DESC LIMIT ?", score, distance)
	text := words.Text + words.Query
	r.same(sql, r.selected(sql, text, q.Vector, text, q.Vector, q.TextWeight, q.VectorWeight, least, q.K), r.model.fuse(q, byText, byVector))
}

func (r *ranking) same(search any, got, want []hit) {
	r.Helper()
	if len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
		r.Fatalf("%+v: got %+v, want %+v", search, got, want)
	}
}
