package analysis

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

// checkTerms spells a place without a word as _.
func checkTerms(t *testing.T, language string, cases map[string]string) {
	t.Helper()
	a := For(language)
	for text, want := range cases {
		for _, each := range []func(string, func(Word)){a.Words, a.Locate} {
			var terms []string
			each(text, func(w Word) {
				for len(terms) < int(w.Place) {
					terms = append(terms, "_")
				}
				terms = append(terms, a.Forms(w.Text).Term)
			})
			if got := strings.Join(terms, " "); got != want {
				t.Errorf("%q: got %q, want %q", text, got, want)
			}
		}
	}
}

func TestNeutralTerms(t *testing.T) {
	checkTerms(t, Neutral, map[string]string{
		"Bokmål BOKMA\u030aL Øre Łódź İz":        "bokmal bokmal ore lodz iz",
		"baker's BAKER’S o'shea l'hôtel":         "baker baker o shea l hotel",
		"report_2024_final.pdf error:timeout":    "report 2024 final pdf error timeout",
		"C, C++11 (c#) g++ a#b 1++ notepad++ c+": "c c++ 11 c# g++ a b 1 notepad c",
		"Straße ΟΔΌΣ Ｆｕｌｌ ﬁt hy\u00adphen":       "strasse οδοσ full fit hyphen",
		"ёлка мой हिन्दी كِتَاب":                 "елка мой हिन्दी كتاب",
		"vimエディタ ﾃﾞｰﾀ":                           "vim エ デ ィ タ _ デ ー タ",
		"東、京\n都 2024年":                           "東 _ 京 都 2024 年",
		"한국 \u1112\u1161\u11ab":                  "한 국 _ 한",
		"\u0301 -- 🙂 \xff":                       "",
		strings.Repeat("X", 500):                 strings.Repeat("x", termBytes),
	})
}

func TestStems(t *testing.T) {
	checkTerms(t, "english", map[string]string{"Editors running libraries, C++": "editor run librari c++"})
	checkTerms(t, "french", map[string]string{"hôtels aimées": "hotel aim"})
	checkTerms(t, "german", map[string]string{"Häuser Haus": "haus haus"})
	checkTerms(t, "russian", map[string]string{"Книги книга": "книг книг"})
	if got, want := For("spanish").Forms("Publicación"), (Forms{Term: "public", Bare: "publicacion"}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// In any language, each prefix of a word finds it, as does the word without its accents.
func TestAnyWordIsFoundAsItIsTyped(t *testing.T) {
	pieces := strings.Fields("a e i y s n r t ing ed ies ation ción ées ä ß ı İ ого ая ы ال ون கள் ம ' ’ ﷺ ½ \u0301 \u200d \xff 京 ﾞ + #")
	r := rand.New(rand.NewPCG(1, 2))
	for _, language := range Languages() {
		a := For(language)
		for range 1500 {
			text := ""
			for range 1 + r.IntN(6) {
				text += pieces[r.IntN(len(pieces))]
			}
			a.Words(text, func(w Word) {
				f, whole := a.Forms(w.Text), unaccent(foldWord(w.Text))
				if f.Term == "" || w.Text != text[w.Start:w.End] || !utf8.ValidString(f.Term) {
					t.Fatalf("%s: %q has %+v with %q", language, text, w, f)
				}
				if _, term := a.Prefix(w.Text); term != cmp.Or(f.Bare, f.Term) {
					t.Errorf("%s: %q is stored as %q, and sought as %q", language, w.Text, f, term)
				}
				for end := range whole {
					if p := whole[:end]; !strings.HasPrefix(f.Term, p) && !strings.HasPrefix(f.Bare, p) && !strings.HasPrefix(f.Whole, p) {
						t.Errorf("%s: %q is stored as %q, which %q misses", language, w.Text, f, p)
					}
				}
			})
		}
	}
}
