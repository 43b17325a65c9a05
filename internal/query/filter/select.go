package filter

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// This file reads a SELECT, or a DELETE. What it cannot take it refuses by name.

type selection struct {
	Delete bool        `parser:"( @'DELETE'"`
	Items  []*item     `parser:"| 'SELECT' (?! 'DISTINCT') @@ (',' @@)* )"`
	Table  string      `parser:"'FROM' @(Name | Quoted)"`
	Where  *clause     `parser:"('WHERE' @@)?"`
	Group  []*term     `parser:"('GROUP' 'BY' @@ (',' @@)*)?"`
	Having *clause     `parser:"('HAVING' @@)?"`
	Order  []*sortItem `parser:"('ORDER' 'BY' @@ (',' @@)*)?"`
	Limit  lexer.Token `parser:"('LIMIT' @(Number | Param))? ';'?"`
}

type item struct {
	Pos   lexer.Position
	Value *term  `parser:"'*' | (?! 'FROM') @@"`
	Alias string `parser:"('AS' @(Name | Quoted) | (?! 'FROM') @(Name | Quoted))?"`
}

type clause struct {
	Pos    lexer.Position
	Body   *disjunction `parser:"@@"`
	EndPos lexer.Position
}

type sortItem struct {
	Value      *term `parser:"@@"`
	Descending bool  `parser:"('ASC' | @'DESC')?"`
	NullsFirst bool  `parser:"('NULLS' (@'FIRST' | 'LAST'))?"`
}

type sortList struct {
	Items []*sortItem `parser:"@@ (',' @@)*"`
}

var sortLists = newReader[sortList]("sort")

// ParseSort reads what would follow ORDER BY. Each By is SQL, as it was written.
func ParseSort(text string) (orders []Order, _ error) {
	s, err := sortLists.read(text)
	if err != nil {
		return nil, locate(err, "sort", text)
	}
	for _, it := range s.root.Items {
		orders = append(orders, Order{strings.TrimSpace(text[it.Value.offset():it.Value.EndPos.Offset]), it.Descending, it.NullsFirst})
	}
	return orders, nil
}

var selections = newReader[selection]("query")

// A Select is a parsed SELECT or DELETE, with its arguments.
type Select struct {
	syntax[selection]
	text string
	args []any
}

// ParseSelect reads one SELECT or DELETE over one table.
func ParseSelect(text string, args []any) (*Select, error) {
	text = withoutComments(text)
	s, err := selections.read(text)
	switch at, ok := errors.AsType[*fault](err); {
	case ok:
		return nil, locate(cmp.Or(refusal(text, at), err), "query", text)
	case err != nil:
		return nil, err
	case len(s.params) != len(args):
		return nil, errs.Invalid("the query has %d ? but the number of arguments is %d", len(s.params), len(args))
	case s.root.Delete && s.root.Where == nil:
		return nil, errs.Invalid("a DELETE needs a WHERE; to delete every row, say WHERE true")
	case s.root.Delete && (s.root.Group != nil || s.root.Having != nil || s.root.Order != nil || s.root.Limit.Value != ""):
		return nil, locate(faultAt(s.root.Where.EndPos.Offset, "a DELETE ends with its WHERE"), "query", text)
	}
	return &Select{s, text, args}, nil
}

// Deletes reports whether it is a DELETE.
func (s *Select) Deletes() bool { return s.root.Delete }

// Where returns the filter. Spaces before it give its errors their position in the statement.
func (s *Select) Where() (filter string, args []any) {
	if s.root.Where == nil {
		return "", nil
	}
	from, to := s.root.Where.Pos.Offset, s.root.Where.EndPos.Offset
	return strings.Repeat(" ", utf8.RuneCountInString(s.text[:from])) + s.text[from:to], s.argsIn(from, to)
}

// Table returns the name of the table, and whether it has no quotes.
func (s *Select) Table() (name string, bare bool) { return nameOf(s.root.Table) }

// argsIn returns the arguments of a stretch of the text.
func (s *Select) argsIn(from, to int) []any {
	first, _ := slices.BinarySearch(s.params, from)
	end, _ := slices.BinarySearch(s.params, to)
	return s.args[first:end]
}

// withoutComments puts spaces in their place, so that positions stay right.
func withoutComments(text string) string {
	if !strings.Contains(text, "--") && !strings.Contains(text, "/*") {
		return text
	}
	out := []byte(text)
	for s := (&scanner{text: text}); s.at < len(text); {
		s.at += prefixLen(text[s.at:], unicode.IsSpace)
		rest, n := text[s.at:], 0
		switch {
		case strings.HasPrefix(rest, "--"):
			n = prefixLen(rest, func(r rune) bool { return r != '\n' && r != '\r' })
		case strings.HasPrefix(rest, "/*"):
			if end := strings.Index(rest[2:], "*/"); end >= 0 {
				n = end + len("/**/")
			}
		}
		if n > 0 {
			s.at += copy(out[s.at:], strings.Repeat(" ", n))
		} else if _, err := s.Next(); err != nil {
			break // the parser will meet it too
		}
	}
	return string(out)
}

// unsupported names what a word of SQL starts, if that is left to other engines.
var unsupported = map[string]string{
	"JOIN": "a join", "SELECT": "a subquery", "WITH": "WITH", "UNION": "UNION", "INTERSECT": "INTERSECT", "EXCEPT": "EXCEPT",
	"OVER": "a window function", "WINDOW": "a window function", "QUALIFY": "QUALIFY", "FILTER": "FILTER on an aggregate",
	"CASE": "CASE", "EXISTS": "a subquery", "ROLLUP": "ROLLUP", "CUBE": "CUBE", "GROUPING": "GROUPING SETS", "COLLATE": "COLLATE",
}

func refused(offset int, what string) error {
	return faultAt(offset, "%s is not supported. Freshet takes one SELECT over one table; "+
		"for more, hand the rows to DuckDB, as docs/server.md shows", what)
}

// refusal names the part of SQL that a text uses and the grammar lacks, or returns nil.
func refusal(text string, stop *fault) error {
	var words []lexer.Token // up to the first that the scanner cannot read
	for s := (&scanner{text: text}); ; {
		t, err := s.Next()
		if err != nil || t.EOF() {
			break
		}
		t.Value = strings.ToUpper(t.Value)
		words = append(words, t)
	}
	has := func(word string) bool {
		return slices.ContainsFunc(words, func(t lexer.Token) bool { return t.Value == word })
	}
	for i, t := range words {
		switch at := t.Pos.Offset; {
		case i == 0 && (t.Value == "SELECT" || t.Value == "DELETE"):
		case i == 0 && t.Type == tokenName && t.Value != "WITH":
			return faultAt(at, "%s is not supported: a statement is a SELECT or a DELETE, and rows are written in batches", quote(t.Value))
		case i == 1 && t.Value == "DISTINCT":
			return faultAt(at, "SELECT DISTINCT is not supported: GROUP BY those columns instead")
		case t.Value == "OFFSET" && at == stop.offset:
			return faultAt(at, "OFFSET is not supported: filter past the last row of the page, or scan with a cursor")
		case t.Value == ";" && i+1 < len(words):
			return refused(words[i+1].Pos.Offset, "more than one statement")
		case t.Value == "," && i >= 2 && words[i-2].Value == "FROM" && at == stop.offset:
			return refused(at, "a join")
		case t.Type == tokenName && i >= 2 && words[i-2].Value == "FROM" && at == stop.offset && unsupported[t.Value] == "" && !has("JOIN"):
			return faultAt(at, "unexpected %s; a table takes no alias", quote(stop.token))
		case unsupported[t.Value] != "":
			return refused(at, unsupported[t.Value])
		}
	}
	switch {
	case stop.token != "" && strings.Contains("+-*/%|", stop.token[:1]) && !strings.HasPrefix(stop.token, "->"):
		return refused(stop.offset, "arithmetic")
	case stop.offset == len(text) && len(words) > 1 && has("SELECT") && !has("FROM"):
		return refused(stop.offset, "a SELECT without FROM")
	}
	return nil
}
