package textindex

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/analysis"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

// A row has a text, or nil, in each of two fields.
type row struct {
	texts          [2]any
	words          [2][]analysis.Forms
	live, eligible bool
}

var weights = [2]float64{1, 2.5}

func (s step) isIn(words []analysis.Forms, start int) bool {
	at := start + int(s.place)
	return at < len(words) && (s.has(words[at].Term) || s.has(words[at].Bare) || s.has(wholeMark+words[at].Whole))
}

// occurrences counts some steps in a row by trying each place.
func occurrences(r row, steps ...step) (n float64) {
	words := r.words[steps[0].field]
	for start := range words {
		if !slices.ContainsFunc(steps, func(s step) bool { return !s.isIn(words, start) }) {
			n++
		}
	}
	if steps[len(steps)-1].prefix != "" {
		return min(n, 1)
	}
	return n
}

// plainBM25 scores every eligible row that matches by the textbook formula.
func plainBM25(rows []row, q *Query) map[int]float64 {
	scores, groups, excluded := map[int]float64{}, make([]uint64, len(rows)), make([]bool, len(rows))
	for _, p := range q.patterns {
		var n, words, idf float64
		for _, s := range p.steps {
			df := 0.0
			n, words = 0, 0
			for _, r := range rows {
				if r.live && r.texts[s.field] != nil {
					n, words, df = n+1, words+float64(len(r.words[s.field])), df+min(1, occurrences(r, step{key: s.key}))
				}
			}
			idf += math.Log(1 + (n-df+0.5)/(df+0.5))
		}
		for i, r := range rows {
			if tf := occurrences(r, p.steps...); tf > 0 {
				scores[i] += weights[p.field()] * idf * tf * 2.2 / (tf + 1.2*(0.25+0.75*float64(len(r.words[p.field()]))/(words/n)))
				groups[i], excluded[i] = groups[i]|p.groups, excluded[i] || p.excluded
			}
		}
	}
	for i, r := range rows {
		if !r.eligible || excluded[i] || groups[i] != q.groups || q.groups == 0 {
			delete(scores, i)
		}
	}
	return scores
}

// A layout spreads rows over parts.
type layout struct {
	parts []Part
	rows  [][]int // the row at each position of each part
}

// blocksOf cuts texts into blocks of a hundred.
func blocksOf(t testing.TB, texts []any) Texts {
	all := column(t, texts...)
	return func(_ context.Context, position uint32) (arrow.Array, int, error) {
		first := int(position) / 100 * 100
		return array.NewSlice(all, int64(first), int64(min(first+100, all.Len()))), first, nil
	}
}

// spread cuts rows into n parts. Some are stored, some remote and some compacted. The index
// of some stops short, and the others have a later row that the snapshot does not see.
func (s style) spread(t testing.TB, r *rand.Rand, rows []row, n int) (l layout) {
	for p := range n {
		var texts [2][]any
		var numbers []int
		var dead, rejected []uint32
		compacted := r.IntN(3) == 0
		for i := p * len(rows) / n; i < (p+1)*len(rows)/n; i++ {
			if compacted && !rows[i].live {
				continue
			}
			if !rows[i].live {
				dead = append(dead, uint32(len(numbers)))
			} else if !rows[i].eligible {
				rejected = append(rejected, uint32(len(numbers)))
			}
			texts[0], texts[1], numbers = append(texts[0], rows[i].texts[0]), append(texts[1], rows[i].texts[1]), append(numbers, i)
		}
		live := mask.Full(len(numbers)).Derive(len(numbers), dead)
		part := Part{Carrier: sizes.Carry(s.sizes), Live: live, Eligible: live.Derive(live.Len(), rejected)}
		for field, texts := range texts {
			b := s.build(t, append(texts, "w0 w1 the for")...)
			c := Column{b, blocksOf(t, texts)}
			switch (p + n) % 4 {
			case 1:
				c.Index = reload(t, b)
			case 2:
				c.Index = reopen(t, b)
			case 0:
				c.Index = s.build(t, texts[:len(texts)/3*(p/4+field)]...)
			}
			part.Columns = append(part.Columns, c)
		}
		l.parts, l.rows = append(l.parts, part), append(l.rows, numbers)
	}
	return l
}

// search numbers the hits as if there were one part with all the rows.
func (l layout) search(t *testing.T, q *Query, k int) []Hit {
	parts := slices.Clone(l.parts)
	for i := range parts {
		parts[i].Columns = parts[i].Columns[:len(q.fields)]
	}
	hits, err := q.Search(t.Context(), parts, k)
	if err != nil {
		t.Fatal(err)
	}
	for i, h := range hits {
		hits[i] = Hit{0, uint32(l.rows[h.Part][h.Position]), h.Score}
	}
	return hits
}

// decorate makes words into some query of a search box.
func decorate(r *rand.Rand, text string) string {
	query := ""
	for words := strings.Fields(text); len(words) > 0; {
		n := min(len(words), []int{1, 1, 2, 2, 3}[r.IntN(5)])
		query += []string{" ", " ", " OR ", " OR ", " -"}[r.IntN(5)] + `"` + strings.Join(words[:n], " ") + `"` + []string{"", "", "", "", "*"}[r.IntN(5)]
		words = words[n:]
	}
	return query
}

func (s style) checkRanking(t *testing.T, texts []any, queries []string) {
	r, a := rand.New(rand.NewPCG(1, 2)), analysis.For(s.language)
	rows := make([]row, len(texts))
	for i := range rows {
		live := r.IntN(4) > 0
		rows[i] = row{texts: [2]any{texts[i], texts[r.IntN(len(texts))]}, live: live, eligible: live && r.IntN(3) > 0}
		for field, text := range rows[i].texts {
			text, _ := text.(string)
			a.Words(text, func(w analysis.Word) { rows[i].words[field] = append(rows[i].words[field], a.Forms(w.Text)) })
		}
	}
	layouts, found := []layout{s.spread(t, r, rows, 1), s.spread(t, r, rows, 2), s.spread(t, r, rows, 9)}, map[Syntax]int{}
	for _, text := range queries {
		syntax := min(Syntax(r.IntN(4)), SearchBox)
		if syntax == SearchBox {
			text = decorate(r, text)
		}
		q, err := NewQuery([]Field{{s.language, weights[0]}, {s.language, weights[1]}}[:1+r.IntN(3)/2], text, syntax)
		if err != nil {
			t.Fatal(err)
		}
		want, all := plainBM25(rows, q), layouts[0].search(t, q, len(rows))
		found[syntax] += len(all)
		ordered := slices.IsSortedFunc(all, func(a, b Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Position, b.Position)) })
		if len(all) != len(want) || !ordered {
			t.Fatalf("%q: got %d hits, in order: %t; want %d", text, len(all), ordered, len(want))
		}
		for _, h := range all {
			if !(math.Abs(h.Score/want[int(h.Position)]-1) < 1e-12) {
				t.Fatalf("%q: got %v, want %v", text, h, want[int(h.Position)])
			}
		}
		for i, l := range layouts {
			for _, k := range []int{1, 10, 300} {
				if got, want := l.search(t, q, k), all[:min(k, len(all))]; !slices.Equal(got, want) {
					t.Fatalf("%q, top %d in layout %d: got %v, want %v", text, k, i, got, want)
				}
			}
		}
	}
	if min(found[AnyWord], found[AllWords], found[SearchBox]) < len(queries)/2 {
		t.Errorf("only %v hits were checked", found)
	}
}

// sentences returns texts of words that are common or rare, with some NULLs.
func sentences(r *rand.Rand, n int) []any {
	texts, zipf := make([]any, n), rand.NewZipf(r, 1.3, 2, 2000)
	for i := range texts {
		if r.IntN(10) > 0 {
			var s strings.Builder
			for range r.IntN([]int{12, 12, 12, 40}[i%4]) {
				fmt.Fprint(&s, []string{"w", "w", "w", "running"}[r.IntN(4)], strings.TrimSuffix(fmt.Sprint(zipf.Uint64()), "1"), " ")
			}
			texts[i] = s.String()
		}
	}
	return texts
}

func TestAgainstPlainBM25(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := rand.New(rand.NewPCG(3, 4))
		texts, queries := sentences(r, 12*s.sizes.PostingBlock+700), []string{"runni", "runni", "runni", "runni"}
		for _, text := range sentences(r, 90) {
			text, _ := text.(string)
			words := strings.Fields(text)
			queries = append(queries, strings.Join(words[:min(len(words), 1+r.IntN(6))], " "))
		}
		s.checkRanking(t, texts, queries)
	})
}

// debian returns the descriptions of Debian's packages, and n queries of one to
// four words in a row from them.
func debian(t testing.TB, n int) (texts []any, queries []string) {
	dir := os.Getenv("FRESHET_SHARED")
	if dir == "" {
		t.Skip("FRESHET_SHARED is not set")
	}
	f, err := os.Open(filepath.Join(dir, "data", "debian-1-release.jsonl.gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	lines, err := gzip.NewReader(f)
	if err != nil {
		t.Fatal(err)
	}
	for d := json.NewDecoder(lines); d.More(); {
		var p struct{ Description string }
		if err := d.Decode(&p); err != nil {
			t.Fatal(err)
		}
		texts = append(texts, p.Description)
	}
	for r := rand.New(rand.NewPCG(5, 6)); len(queries) < n; {
		words, size := strings.Fields(texts[r.IntN(len(texts))].(string)), 1+len(queries)%4
		if len(words) >= size {
			queries = append(queries, strings.Join(words[r.IntN(len(words)-size+1):][:size], " "))
		}
	}
	return texts, queries
}

func TestDebianDescriptions(t *testing.T) {
	texts, queries := debian(t, 30)
	for _, language := range []string{"", "english"} {
		style{language, sizes.Default()}.checkRanking(t, texts[:len(texts)/2], queries)
	}
}
