// Package analysis turns text into the terms that a text index stores and a search looks for.
// What it takes for a term is part of the stored format.
package analysis

import (
	"strings"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
)

// An Analyzer is the analysis of one language. The zero Analyzer is the plain one, of an index
// without a language.
type Analyzer struct {
	language string
	stem     func(*snowballstem.Env) bool
}

// For returns the Analyzer of a Known language, or of none.
func For(language string) Analyzer { return Analyzer{language, stemmers[language]} }

// Plain reports whether a has no language. The Text of each of its words is then its term.
func (a Analyzer) Plain() bool { return a.language == "" }

// A Word is a word of a text, or one character of a script that is written without spaces.
type Word struct {
	Text       string // it may share memory with the text
	Start, End int    // its bytes in the text
	// Place rises by one from a word to its neighbour in a phrase.
	Place uint32
	// Gram is zero for a whole word, and otherwise about how many such characters make one.
	Gram uint8
}

// Words visits the words of a text in order. Those of the plain Analyzer lack Start and End.
func (a Analyzer) Words(text string, visit func(Word)) {
	if a.Plain() {
		plainWords(text, Word{}, visit)
	} else {
		split(text, visit)
	}
}

// Locate is Words with Start and End, whatever they cost.
func (a Analyzer) Locate(text string, visit func(Word)) {
	if a.Plain() {
		locatePlainWords(text, visit)
	} else {
		split(text, visit)
	}
}

// Forms are what a word is stored under. They may share memory with it.
type Forms struct {
	// Term is its stem, without case or accents. It is never empty.
	Term string
	// Bare is the Term of the word as typed without accents, if that is another: a stemmer
	// knows its endings by their accents.
	Bare string
	// Whole is the word without case or accents, if a prefix needs that to find it:
	// "runni" is no prefix of "run".
	Whole string
}

// termBytes is the most of a word that counts.
const termBytes = 128

// Forms returns those of the Text of a Word.
func (a Analyzer) Forms(word string) (f Forms) {
	if a.Plain() {
		return Forms{Term: word}
	}
	folded := foldWord(word)
	whole := unaccent(folded)
	if a.stem == nil {
		return Forms{Term: whole}
	}
	f.Term = unaccent(a.stemOf(folded))
	if whole != folded {
		if bare := unaccent(a.stemOf(whole)); bare != f.Term {
			f.Bare = bare
		}
	}
	// A prefix that is all of the word finds it by its stem.
	_, last := utf8.DecodeLastRuneInString(whole)
	if most := whole[:len(whole)-last]; !strings.HasPrefix(f.Term, most) && !strings.HasPrefix(f.Bare, most) {
		f.Whole = whole
	}
	return f
}

func (a Analyzer) stemOf(word string) string {
	env := snowballstem.NewEnv(word)
	a.stem(env)
	if stem := env.Current(); stem != "" {
		return stem
	}
	return word
}

// Spellings appends the terms to look for, for the Text of a Word.
func (a Analyzer) Spellings(terms []string, word string) []string {
	if a.Plain() {
		return appendSpellings(terms, word)
	}
	f := a.Forms(word)
	if f.Bare != "" {
		terms = append(terms, f.Bare)
	}
	return append(terms, f.Term)
}

// Prefix takes the Text of a Word for the start of one. A word that starts so has a form that
// starts with prefix, or else has term as its Term or Bare.
func (a Analyzer) Prefix(word string) (prefix, term string) {
	if a.Plain() {
		return word, word
	}
	prefix = unaccent(foldWord(word))
	return prefix, a.Forms(prefix).Term
}
