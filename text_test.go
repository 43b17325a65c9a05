package freshet_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
)

// textRig has a row for each title, numbered from zero, and a replaced row that had them all.
func textRig(t *testing.T, language string, titles ...string) *rig {
	r := newRig(t, freshet.TableSpec{
		Schema: columns("id", i64, "title", text), Indexes: []freshet.Index{freshet.TextIndex("title", freshet.WithLanguage(language))},
	})
	r.put("id title", 0, strings.Join(titles, " "))
	for id, title := range titles {
		r.put("id title", id, title)
	}
	return r
}

type textHit struct {
	ID         int64
	Title      *string
	Highlights []freshet.Highlight `freshet:"_highlights"`
}

// marked returns the titles that match, in the order of their ids, with brackets around the highlights.
func (r *rig) marked(m freshet.Match) string {
	r.Helper()
	m.K, m.Highlight = 100, true
	batch, err := r.SearchText(r.Context(), m)
	check(r.T, err)
	hits, err := freshet.ToStructs[textHit](batch)
	check(r.T, err)
	slices.SortFunc(hits, func(a, b textHit) int { return int(a.ID - b.ID) })
	var titles []string
	for _, hit := range hits {
		title := *hit.Title
		for _, h := range slices.Backward(hit.Highlights) {
			title = title[:h.Start] + "[" + title[h.Start:h.End] + "]" + title[h.End:]
		}
		titles = append(titles, title)
	}
	return strings.Join(titles, "; ")
}

var typedTitles = []string{
	"a text editor", "two editors", "Norwegian Bokmål", "the baker's dozen", "près de l'hôtel", "report_2024_final.pdf", "error:timeout",
	"a C compiler", "a C++ compiler", "the C# language", "tiling window manager", "manager of a window", "PostgreSQL server", "post office",
	"テキストエディタ", "メディア", "京都の寺", "北京の都市", "東京、都会", "running water",
}

func TestWordsAreFoundAsPeopleTypeThem(t *testing.T) {
	for _, language := range []string{"neutral", "english"} {
		words := map[string]string{
			"editor": "a text [editor]", "editors": "two [editors]",
			"bokmal": "Norwegian [Bokmål]", "baker": "the [baker]'s dozen", "hôtel": "près de l'[hôtel]",
			"report": "[report]_2024_final.pdf", "timeout": "error:[timeout]",
			"c": "a [C] compiler", "c++": "a [C++] compiler", "c#": "the [C#] language",
			"エディタ": "テキスト[エディタ]", "京都": "[京都]の寺", "寺": "京都の[寺]",
		}
		if language == "english" {
			words["editor"], words["editors"] = "a text [editor]; two [editors]", "a text [editor]; two [editors]"
		}
		r := textRig(t, language, typedTitles...)
		r.inEveryLayout(func() {
			for typed, want := range words {
				for _, m := range []freshet.Match{{Text: typed}, {Text: typed, All: true}, {Query: typed}} {
					same(t, r.marked(m), want)
				}
			}
			same(t, r.marked(freshet.Match{Query: "2024_final"}), "report_[2024_final].pdf")
			same(t, r.marked(freshet.Match{Text: "京都の有名な寺"}), "[京都の]寺")
		})
	}
}

// These need no language.
func TestQueries(t *testing.T) {
	for _, language := range []string{"", "neutral", "english"} {
		r := textRig(t, language, typedTitles...)
		r.inEveryLayout(func() {
			for query, want := range map[string]string{
				`"window manager"`:         "tiling [window manager]",
				`window manager`:           "tiling [window] [manager]; [manager] of a [window]",
				`window -"window manager"`: "manager of a [window]",
				`window -til*`:             "manager of a [window]",
				`"window man"*`:            "tiling [window manager]",
				`postg*`:                   "[PostgreSQL] server",
				`runni*`:                   "[running] water",
				`running*`:                 "[running] water",
				`post* server OR office`:   "[PostgreSQL] [server]; [post] [office]",
				`"tiling OR (manager*`:     "",
				`-window`:                  "",
				`"*" --- ' OR 1=1; \ "`:    "",
			} {
				same(t, r.marked(freshet.Match{Query: query}), want)
			}
			same(t, r.marked(freshet.Match{Text: `"tiling -window"`}), "[tiling] [window] manager; manager of a [window]")
			same(t, r.marked(freshet.Match{Text: "window, tiling", All: true}), "[tiling] [window] manager")
		})
	}
}

func TestAccentsMayBeLeftOutInAnyLanguage(t *testing.T) {
	r := textRig(t, "spanish", "más publicación", "dos publicaciones")
	r.inEveryLayout(func() {
		same(t, r.marked(freshet.Match{Query: "publicación"}), "más [publicación]; dos [publicaciones]")
		same(t, r.marked(freshet.Match{Query: `"mas publicacion"`}), "[más publicación]")
	})

	r = textRig(t, "spanish", "más información", "mas informacion", "más coche", "mas coche")            //nolint:misspell // it is Spanish
	same(t, r.marked(freshet.Match{Query: `"más información"`}), "[más información]; [mas informacion]") //nolint:misspell // likewise
	best := func(word string) float64 {
		hits := must(r.SearchText(t.Context(), freshet.Match{Text: word, K: 1}))
		return hits.Column(int(hits.NumCols()) - 1).(*array.Float64).Value(0)
	}
	if accented, plain := best("información"), best("coche"); accented >= 2*plain {
		t.Errorf("a word with an accent scores %v, and one as rare without %v", accented, plain)
	}
	_, err := r.SearchText(t.Context(), freshet.Match{Text: strings.Repeat("京", 65), All: true, K: 1})
	refused(t, err, freshet.ErrInvalid, "no space between")
}

func TestSeveralColumnsWithWeights(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "title", text, "body", text), Indexes: []freshet.Index{
		freshet.TextIndex("title", freshet.WithLanguage("english")), freshet.TextIndex("body")}})
	r.put("id title body", 1, "red", "shoes", 2, "shoes", "red", 3, "red", nil, 4, nil, "red")
	search := func(query string, title, body float64) string {
		hits, err := r.SearchText(t.Context(), freshet.Match{
			Query: query, In: map[string]float64{"title": title, "body": body}, K: 4, Highlight: true})
		check(t, err)
		found, err := freshet.ToStructs[struct {
			ID         int64
			Highlights []freshet.Highlight `freshet:"_highlights"`
		}](hits)
		check(t, err)
		return fmt.Sprint(found)
	}
	r.inEveryLayout(func() {
		same(t, search("shoes", 2, 1), "[{2 [{title 0 5}]} {1 [{body 0 5}]}]")
		same(t, search("shoes", 1, 2), "[{1 [{body 0 5}]} {2 [{title 0 5}]}]")
		same(t, search("red shoes", 2, 1), "[{2 [{body 0 3} {title 0 5}]} {1 [{body 0 5} {title 0 3}]}]")
		same(t, search("red -shoes", 2, 1), "[{3 [{title 0 3}]} {4 [{body 0 3}]}]")
	})
}

func TestTextSearchRefuses(t *testing.T) {
	r := textRig(t, "english", "a")
	for says, m := range map[string]freshet.Match{
		"Text or Query": {Text: "a", Query: "a"},
		"Column or In":  {Column: "title", In: map[string]float64{"title": 1}},
		`"title" is 0`:  {In: map[string]float64{"title": 0}},
		"is NaN":        {In: map[string]float64{"title": math.NaN()}},
		`column "id"`:   {In: map[string]float64{"id": 1}},
		"limit of 2048": {Text: strings.Repeat("エディタ", 513)},
		"at most 64":    {Text: strings.Repeat("a ", 65), All: true},
	} {
		m.K = 1
		_, err := r.SearchText(t.Context(), m)
		refused(t, err, freshet.ErrInvalid, says)
	}
	same(t, r.marked(freshet.Match{Query: strings.Repeat("a ", 3<<20)}), "[a]")
}

func TestALanguageIsPartOfTheDefinition(t *testing.T) {
	spec := func(index freshet.Index) freshet.TableSpec {
		return freshet.TableSpec{Schema: columns("id", i64, "title", text), Key: []string{"id"}, Indexes: []freshet.Index{index}}
	}
	plain, english := freshet.TextIndex("title"), freshet.TextIndex("title", freshet.WithLanguage("english"))
	r := newRig(t, spec(plain), func(c *engine.Config) { c.Format = manifest.Format1 })
	r.put("id title", 1, "editors")
	ensure := func(name string, index freshet.Index) error {
		_, err := r.db.EnsureTable(t.Context(), name, spec(index))
		return err
	}
	refused(t, ensure("u", english), freshet.ErrInvalid, "a language", "format 2", "freshet upgrade")
	refused(t, r.Alter(t.Context(), freshet.DropIndex(plain), freshet.AddIndex(english)), freshet.ErrInvalid, "format 2")
	check(t, r.db.Upgrade(t.Context()))
	refused(t, ensure("t", english), freshet.ErrConflict, "language none, not english")
	refused(t, ensure("u", freshet.TextIndex("title", freshet.WithLanguage("klingon"))), freshet.ErrInvalid, `"klingon"`, "neutral, arabic")
	refused(t, ensure("u", freshet.OrderedIndex("title", freshet.WithLanguage("english"))), freshet.ErrInvalid, "only a text index")
	same(t, r.marked(freshet.Match{Text: "editor"}), "")
	check(t, r.Alter(t.Context(), freshet.DropIndex(plain), freshet.AddIndex(english)))
	check(t, ensure("t", plain))
	r.inEveryLayout(func() { same(t, r.marked(freshet.Match{Text: "editor"}), "[editors]") })
}

func TestHybridSearch(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "title", text, "v", vec2), Indexes: []freshet.Index{
		freshet.TextIndex("title", freshet.WithLanguage("english")), freshet.VectorIndex("v", freshet.L2)}})
	r.put("id title v", 5, "shoes", []float32{0, 0}, 6, "shoes", []float32{0, 0})
	r.put("id title v", 1, "shoes", nil, 2, "red shoes", []float32{2, 0}, 3, "hat", []float32{1, 0}, 5, "coat", []float32{9, 0})
	search := func(q freshet.Hybrid) string {
		q.Vector, q.Where, q.Columns = []float32{0, 0}, "id <> 6", []string{"id"}
		batch, err := r.SearchHybrid(t.Context(), q)
		check(t, err)
		hits, err := freshet.ToStructs[struct {
			ID       int64
			Distance *float32 `freshet:"_distance"`
			Text     *float64 `freshet:"_text_score"`
			Score    float64  `freshet:"_score"`
		}](batch)
		check(t, err)
		var rows []string
		for _, h := range hits {
			row := fmt.Sprintf("%d %.5f", h.ID, h.Score)
			if h.Distance != nil {
				row += fmt.Sprint(" d=", *h.Distance)
			}
			if h.Text != nil {
				row += fmt.Sprintf(" t=%.2f", *h.Text)
			}
			rows = append(rows, row)
		}
		return strings.Join(rows, "; ")
	}
	r.inEveryLayout(func() {
		same(t, search(freshet.Hybrid{Text: "shoe", K: 9}), "2 0.03226 d=4 t=0.42; 1 0.01639 t=0.58; 3 0.01639 d=1; 5 0.01587 d=81")
		same(t, search(freshet.Hybrid{Text: "shoe", K: 1}), "1 0.01639 t=0.58")
		same(t, search(freshet.Hybrid{Text: "shoe", K: 1, VectorWeight: 2}), "3 0.03279 d=1")
		same(t, search(freshet.Hybrid{Text: "shoe", K: 1, Depth: 2}), "2 0.03226 d=4 t=0.42")
		same(t, search(freshet.Hybrid{Query: "shoe -red", K: 2, TextWeight: 0.5}), "3 0.01639 d=1; 2 0.01613 d=4")
	})
	for says, q := range map[string]freshet.Hybrid{
		"has length 0":          {K: 1},
		"k is 0":                {Vector: []float32{0, 0}, Depth: 5},
		"depth is -1":           {Vector: []float32{0, 0}, K: 1, Depth: -1},
		"weight of the text is": {Vector: []float32{0, 0}, K: 1, TextWeight: -1},
	} {
		_, err := r.SearchHybrid(t.Context(), q)
		refused(t, err, freshet.ErrInvalid, says)
	}
}
