package analysis

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/words"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// This file is the analysis of an index without a language, which format 1 fixes.

// foldText returns text in NFKC, case-folded, and with one kind of apostrophe.
func foldText(text string) string {
	if isASCII(text) {
		return strings.ToLower(text)
	}
	// Folding can undo normalisation, and normalising can uncover capitals.
	folded := cases.Fold().String(norm.NFKC.String(text))
	return norm.NFKC.String(strings.ReplaceAll(folded, "’", "'"))
}

// plainWords visits the segments of the folded text, by Unicode's rules for word breaks, that
// hold a letter or a digit. They are like w, and go on from its place. It returns the next place.
func plainWords(text string, w Word, visit func(Word)) uint32 {
	for segments := words.FromString(foldText(text)); segments.Next(); {
		if w.Text = segments.Value(); strings.ContainsFunc(w.Text, isWordy) {
			visit(w)
			w.Place++
		}
	}
	return w.Place
}

// locatePlainWords splits before it folds, since folding moves bytes.
func locatePlainWords(text string, visit func(Word)) {
	var place uint32
	for segments := words.FromString(text); segments.Next(); {
		place = plainWords(segments.Value(), Word{Start: segments.Start(), End: segments.End(), Place: place}, visit)
	}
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
	if isASCII(word) && !strings.Contains(word, "i") {
		return append(terms, word)
	}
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
