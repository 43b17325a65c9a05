package textindex

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/words"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// What fold and eachTerm take for a term is part of the stored format.

// fold appends text in the form that is compared: NFKC, case-folded, and with
// one kind of apostrophe.
func fold(dst []byte, text string) []byte {
	start := len(dst)
	dst = append(dst, text...)
	for i, c := range dst[start:] {
		if c >= utf8.RuneSelf {
			// Folding can undo normalisation, and normalising can uncover capitals.
			folded := cases.Fold().String(norm.NFKC.String(text))
			return norm.NFKC.AppendString(dst[:start], strings.ReplaceAll(folded, "’", "'"))
		}
		if 'A' <= c && c <= 'Z' {
			dst[start+i] += 'a' - 'A'
		}
	}
	return dst
}

// eachTerm visits the segments of folded text, by Unicode's rules for word
// breaks, that hold a letter or a digit.
func eachTerm(folded []byte, visit func(term []byte)) {
	for segments := words.FromBytes(folded); segments.Next(); {
		if s := segments.Value(); bytes.ContainsFunc(s, isWordy) {
			visit(s)
		}
	}
}

func isWordy(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

// termsOf returns the distinct terms of a query, sorted.
func termsOf(text string) []string {
	var terms []string
	eachTerm(fold(nil, text), func(term []byte) { terms = appendSpellings(terms, string(term)) })
	slices.Sort(terms)
	return slices.Compact(terms)
}

// appendSpellings appends the terms under which a word may be stored, so that a
// search finds whatever ILIKE takes for the same word.
//
// To ILIKE, İ is a capital i. But it folds to an i and a dot, and is stored so.
// Hence each i is looked for with and without the dot: the first few in every
// combination, and any others like the last of those.
//
// Folding swaps the two cases of Cherokee where it should merge them, so a word of
// it is looked for as it is stored in capitals, in small letters and as a title.
func appendSpellings(terms []string, word string) []string {
	const dotted, combined = "i\u0307", 4
	parts := strings.SplitN(strings.ReplaceAll(word, dotted, "i"), "i", combined+1)
	terms = append(terms, word)
	if first, size := utf8.DecodeRuneInString(word); unicode.Is(unicode.Cherokee, first) {
		terms = append(terms, strings.ToLower(word), strings.ToUpper(word), strings.ToLower(word[:size])+strings.ToUpper(word[size:]))
	}
	for dots := range 1 << (len(parts) - 1) {
		spelling := parts[0]
		for n, part := range parts[1:] {
			dot := []string{"i", dotted}[dots>>n&1]
			spelling += dot + strings.ReplaceAll(part, "i", dot)
		}
		terms = append(terms, spelling)
	}
	return terms
}
