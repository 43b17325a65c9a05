package textindex

import (
	"slices"
	"testing"
	"unicode"
)

// ILIKE compares the lower case of each character.
func TestAQueryFindsEveryLetterOfTheSameLowerCase(t *testing.T) {
	for r := range unicode.MaxRune {
		lower := unicode.ToLower(r)
		if lower == r {
			continue
		}
		for _, pair := range [][2]rune{{r, lower}, {lower, r}} {
			eachTerm(fold(nil, string(pair[0])), func(term []byte) {
				if !slices.Contains(termsOf(string(pair[1])), string(term)) {
					t.Errorf("%c (%[1]U) does not find %c", pair[1], pair[0])
				}
			})
		}
	}
}
