package textindex

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/freshet-db/freshet/internal/base/limits"
)

// A clause is a word or a phrase of a query, before any analysis.
type clause struct {
	text     string
	prefix   bool // its last word is one
	excluded bool
	or       bool // it is an alternative to the clause before it
}

func isQuote(r rune) bool { return strings.ContainsRune(`"“”„«»`, r) }

// isBreak is true of what parts words that need not be neighbours. Other punctuation, as in
// error:timeout, makes a phrase of them.
func isBreak(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;()、。，；", r) }

func hasWord(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) })
}

// cutAt returns text before and from the first character that ends something.
func cutAt(text string, ends func(rune) bool) (before, rest string) {
	if i := strings.IndexFunc(text, ends); i >= 0 {
		return text[:i], text[i:]
	}
	return text, ""
}

// clausesOf returns up to n clauses of a text that has no syntax.
func clausesOf(text string, n int) (clauses []clause) {
	for word := range strings.FieldsFuncSeq(text, isBreak) {
		if len(clauses) == n {
			break
		}
		if hasWord(word) {
			clauses = append(clauses, clause{text: word})
		}
	}
	return clauses
}

// parse reads what was typed in a search box. Any text means something: what is not an operator
// where it stands is a word or punctuation, and what is beyond a limit is left out.
func parse(text string) (clauses []clause) {
	text = text[:min(len(text), limits.QueryBytes)]
	operator, prefixes := "", 0
	for text != "" && len(clauses) < limits.QueryClauses {
		var c clause
		var quoted bool
		if c, quoted, text = nextClause(text); !hasWord(c.text) {
			continue
		}
		if (c.text == "OR" || c.text == "AND") && !quoted && !c.excluded && operator == "" && len(clauses) > 0 {
			operator = c.text
			continue
		}
		c.or, operator = operator == "OR" && !c.excluded && !clauses[len(clauses)-1].excluded, ""
		if c.prefix {
			prefixes++
			c.prefix = prefixes <= limits.QueryPrefixes
		}
		clauses = append(clauses, c)
	}
	return clauses
}

func nextClause(text string) (c clause, quoted bool, rest string) {
	text = strings.TrimLeftFunc(text, isBreak)
	if !strings.HasPrefix(text, "--") { // as in --help
		text, c.excluded = strings.CutPrefix(text, "-")
		text = strings.TrimLeft(text, "(")
	}
	first, size := utf8.DecodeRuneInString(text)
	if quoted = isQuote(first); quoted {
		c.text, rest = cutAt(text[size:], isQuote)
		_, size = utf8.DecodeRuneInString(rest)
		rest, c.prefix = strings.CutPrefix(rest[size:], "*")
	} else {
		// A quote within a word, as in 12", opens nothing.
		c.text, rest = cutAt(text, isBreak)
	}
	c.prefix = c.prefix || strings.HasSuffix(c.text, "*")
	return c, quoted, rest
}
