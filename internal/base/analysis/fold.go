package analysis

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// foldWord returns a word in NFKC, with no case and nothing invisible.
func foldWord(word string) string {
	if isASCII(word) {
		return strings.ToLower(word[:min(len(word), termBytes)])
	}
	// Folding swaps the two cases of Cherokee, so lowering follows it.
	word = norm.NFKC.String(strings.Map(func(r rune) rune {
		if isInvisible(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, cases.Fold().String(norm.NFKC.String(word))))
	return strings.ToValidUTF8(word[:min(len(word), termBytes)], "")
}

// Unicode does not decompose these, but people type them so.
var respell = strings.NewReplacer("ø", "o", "æ", "ae", "œ", "oe", "đ", "d", "ð", "d", "þ", "th", "ł", "l", "ħ", "h", "ı", "i")

// unaccent removes the marks that people leave out when they type. In other scripts a mark is
// a vowel, or makes another letter, as in й.
func unaccent(folded string) string {
	if isASCII(folded) {
		return folded
	}
	var base rune
	return norm.NFC.String(respell.Replace(strings.Map(func(r rune) rune {
		if !unicode.Is(unicode.Mn, r) {
			base = r
		} else if unicode.In(base, unicode.Latin, unicode.Greek, unicode.Arabic, unicode.Hebrew) || base == 'е' || base != 0 && r == '\u0301' {
			return -1
		}
		return r
	}, norm.NFD.String(folded))))
}
