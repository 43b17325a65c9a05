package analysis

import (
	"slices"
	"testing"
	"unicode"
)

// ILIKE compares the lower case of each character.
func TestAQueryFindsEveryLetterOfTheSameLowerCase(t *testing.T) {
	for _, a := range []Analyzer{For(""), For(Neutral)} {
		for r := range unicode.MaxRune {
			lower := unicode.ToLower(r)
			if lower == r {
				continue
			}
			for _, pair := range [][2]rune{{r, lower}, {lower, r}} {
				var sought []string
				a.Words(string(pair[1]), func(w Word) { sought = a.Spellings(sought, w.Text) })
				a.Words(string(pair[0]), func(w Word) {
					if !slices.Contains(sought, a.Forms(w.Text).Term) {
						t.Errorf("%q: %c (%[2]U) does not find %c", a.language, pair[1], pair[0])
					}
				})
			}
		}
	}
}

func TestPlainTerms(t *testing.T) {
	checkTerms(t, "", map[string]string{
		"Real-time (C++) GAME, v3.14!": "real time c game v3.14",
		"Can’t can't":                  "can't can't",
		"STRASSE Straße":               "strasse strasse",
		"CAFE\u0301 café":              "café café",
		"ΟΔΟΣ οδος":                    "οδοσ οδοσ",
		"Ｆｕｌｌ ﬁt ℌ":                    "full fit h",
		"東京 -- 🙂":                      "東 京",
		" \n":                          "",
	})
}
