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

// What this file takes for a term is part of the stored format.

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
	eachTerm(fold(nil, text), func(term []byte) { terms = append(terms, string(term)) })
	slices.Sort(terms)
	return slices.Compact(terms)
}
