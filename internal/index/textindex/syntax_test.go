package textindex

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/freshet-db/freshet/internal/base/limits"
)

func spell(clauses []clause) string {
	var s strings.Builder
	for _, c := range clauses {
		s.WriteString(strings.Repeat("|", oneIf(c.or)) + strings.Repeat("!", oneIf(c.excluded)) + "[" + c.text + "]" + strings.Repeat("~", oneIf(c.prefix)))
	}
	return s.String()
}

func TestSearchBox(t *testing.T) {
	for text, want := range map[string]string{
		`"red shoes" -boots lea*`:    "[red shoes]![boots][lea*]~",
		`a OR b c AND d or e`:        "[a]|[b][c][d][or][e]",
		`OR a OR OR b OR`:            "[OR][a]|[OR][b]",
		`a -(b) AND`:                 "[a]![b]",
		`a "OR" b OR -c OR d`:        "[a][OR][b]![c][d]",
		`“window man”* -"x y" "open`: "[window man]~![x y][open]",
		`real-time - x --help 12"`:   `[real-time][x][--help][12"]`,
		`(a, b) * "" -"" - " `:       "[a][b]",
		"\xff\x00-\"":                "",
	} {
		if got := spell(parse(text)); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestASearchBoxKeepsToTheLimits(t *testing.T) {
	var text strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&text, "%s%d* ", strings.Repeat("a-", 100*(i%2)), i)
	}
	q, err := NewQuery([]Field{{"english", 1}}, text.String(), SearchBox)
	if err != nil {
		t.Fatal(err)
	}
	prefixes := slices.DeleteFunc(slices.Clone(q.keys), func(k key) bool { return k.prefix == "" })
	longest := slices.MaxFunc(q.patterns, func(a, b pattern) int { return len(a.steps) - len(b.steps) })
	if q.groups != 1<<limits.QueryClauses-1 || len(prefixes) > limits.QueryPrefixes || len(longest.steps) != limits.PhraseWords {
		t.Errorf("got the groups %x, %d prefixes, and a phrase of %d words", q.groups, len(prefixes), len(longest.steps))
	}
}

// Any text is a query, and the ranges of any query are whole characters, in order.
func FuzzQuery(f *testing.F) {
	f.Add(`"l'hôtel ﬁn"* OR 京都 -x`, "東京都 L’Hôtel Fin ½")
	f.Add("1 \xff\"", "½\xff1")
	f.Fuzz(func(t *testing.T, query, text string) {
		q, err := NewQuery([]Field{{"", 1}, {"french", 1}}, query, SearchBox)
		if err != nil {
			t.Fatal(err)
		}
		for field := range q.fields {
			end := -1
			for _, r := range q.Locator(field).Ranges(text) {
				if r.Start <= end || r.End <= r.Start || utf8.ValidString(text) && !utf8.ValidString(text[r.Start:r.End]) {
					t.Fatalf("%v follows a range that ends at %d", r, end)
				}
				end = r.End
			}
		}
	})
}
