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

	"github.com/freshet-db/freshet/internal/base/mask"
)

type row struct {
	text           any
	terms          []string
	live, eligible bool
}

// plainBM25 scores every eligible row by the textbook formula.
func plainBM25(rows []row, query string) map[int]float64 {
	var n, words float64
	for _, r := range rows {
		if r.live && r.text != nil {
			n, words = n+1, words+float64(len(r.terms))
		}
	}
	scores := map[int]float64{}
	for _, term := range termsOf(query) {
		counts := map[int]float64{}
		for i, r := range rows {
			for _, t := range r.terms {
				if r.live && t == term {
					counts[i]++
				}
			}
		}
		df := float64(len(counts))
		for i, tf := range counts {
			if rows[i].eligible {
				scores[i] += math.Log(1+(n-df+0.5)/(df+0.5)) * tf * 2.2 / (tf + 1.2*(0.25+0.75*float64(len(rows[i].terms))/(words/n)))
			}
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
func spread(t testing.TB, r *rand.Rand, rows []row, n int) (l layout) {
	for p := range n {
		var texts []any
		var numbers []int
		var dead, rejected []uint32
		compacted := r.IntN(3) == 0
		for i := p * len(rows) / n; i < (p+1)*len(rows)/n; i++ {
			if compacted && !rows[i].live {
				continue
			}
			if !rows[i].live {
				dead = append(dead, uint32(len(texts)))
			} else if !rows[i].eligible {
				rejected = append(rejected, uint32(len(texts)))
			}
			texts, numbers = append(texts, rows[i].text), append(numbers, i)
		}
		b, live := build(t, append(texts, "w0 w1 the for")...), mask.Full(len(texts)).Derive(len(texts), dead)
		part := Part{Index: b, Live: live, Eligible: live.Derive(live.Len(), rejected)}
		switch p % 4 {
		case 1:
			part.Index = reload(t, b)
		case 2:
			part.Index = reopen(t, b)
		case 3:
			part.Index, part.Texts = build(t, texts[:len(texts)/3*(p/4)]...), blocksOf(t, texts)
		}
		l.parts, l.rows = append(l.parts, part), append(l.rows, numbers)
	}
	return l
}

// search numbers the hits as if there were one part with all the rows.
func (l layout) search(t *testing.T, query string, k int) []Hit {
	hits, err := Search(t.Context(), l.parts, query, k)
	if err != nil {
		t.Fatal(err)
	}
	for i, h := range hits {
		hits[i] = Hit{0, uint32(l.rows[h.Part][h.Position]), h.Score}
	}
	return hits
}

func checkRanking(t *testing.T, texts []any, queries []string) {
	r := rand.New(rand.NewPCG(1, 2))
	rows := make([]row, len(texts))
	for i, text := range texts {
		s, _ := text.(string)
		live := r.IntN(4) > 0
		rows[i] = row{text, split(s), live, live && r.IntN(3) > 0}
	}
	layouts, found := []layout{spread(t, r, rows, 1), spread(t, r, rows, 2), spread(t, r, rows, 9)}, 0
	for _, query := range queries {
		want, all := plainBM25(rows, query), layouts[0].search(t, query, len(rows))
		found += len(all)
		ordered := slices.IsSortedFunc(all, func(a, b Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Position, b.Position)) })
		if len(all) != len(want) || !ordered {
			t.Fatalf("%q: got %d hits, in order: %t; want %d", query, len(all), ordered, len(want))
		}
		for _, h := range all {
			if !(math.Abs(h.Score/want[int(h.Position)]-1) < 1e-12) {
				t.Fatalf("%q: got %v, want %v", query, h, want[int(h.Position)])
			}
		}
		for i, l := range layouts {
			for _, k := range []int{1, 10, 300} {
				if got, want := l.search(t, query, k), all[:min(k, len(all))]; !slices.Equal(got, want) {
					t.Fatalf("%q, top %d in layout %d: got %v, want %v", query, k, i, got, want)
				}
			}
		}
	}
	if found < len(queries) {
		t.Errorf("only %d hits were checked", found)
	}
}

func TestAgainstPlainBM25(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	zipf := rand.NewZipf(r, 1.1, 2, 2000)
	sentence := func(n int) string {
		var s strings.Builder
		for range n {
			fmt.Fprint(&s, "w", zipf.Uint64(), " ")
		}
		return s.String()
	}
	texts, queries := make([]any, 9000), make([]string, 60)
	for i := range texts {
		if r.IntN(10) > 0 {
			texts[i] = sentence(r.IntN(12))
		}
	}
	for i := range queries {
		queries[i] = sentence(i % 8)
	}
	checkRanking(t, texts, queries)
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
	texts, queries := debian(t, 40)
	checkRanking(t, texts, queries)
}

func BenchmarkDebian(b *testing.B) {
	texts, queries := debian(b, 1000)
	b.Run("build", func(b *testing.B) {
		for a := column(b, texts...); b.Loop(); {
			NewBuilder(a.DataType()).Add(a, 0, a.Len())
		}
		b.ReportMetric(float64(len(texts)*b.N)/b.Elapsed().Seconds(), "rows/s")
	})
	b.Run("top10", func(b *testing.B) {
		parts := []Part{{Index: reload(b, build(b, texts...)), Live: mask.Full(len(texts)).Derive(len(texts), []uint32{7})}}
		for i := 0; b.Loop(); i++ {
			if _, err := Search(b.Context(), parts, queries[i%len(queries)], 10); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "queries/s")
	})
}
