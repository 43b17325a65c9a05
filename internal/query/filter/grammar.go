package filter

import (
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
)

// One token always decides the grammar's next rule, so the parser never
// backtracks and takes linear time.

type disjunction struct {
	Terms []*conjunction `parser:"@@ ('OR' @@)*"`
}

type conjunction struct {
	Terms []*predicate `parser:"@@ ('AND' @@)*"`
}

type predicate struct {
	Nots    []string    `parser:"@'NOT'*"`
	Left    *term       `parser:"@@"`
	Compare *comparison `parser:"( @@"`
	Is      *isTest     `parser:"| 'IS' @@"`
	Match   *match      `parser:"| @@ )?"`
}

type comparison struct {
	Op    string `parser:"@('=' | '<' | '>' | '<=' | '>=' | '<>' | '!=' | '==')"`
	Right *term  `parser:"@@"`
}

type isTest struct {
	Not  bool   `parser:"@'NOT'?"`
	What string `parser:"@('NULL' | 'TRUE' | 'FALSE')"`
}

type match struct {
	Not     bool    `parser:"@'NOT'?"`
	In      []*term `parser:"( 'IN' ( '(' @@ (',' @@)* ')' | (?= Param) @@ )"`
	Low     *term   `parser:"| 'BETWEEN' @@"`
	High    *term   `parser:"  'AND' @@"`
	Like    string  `parser:"| @('LIKE' | 'ILIKE')"`
	Pattern *term   `parser:"  @@"`
	Escape  *term   `parser:"  ('ESCAPE' @@)? )"`
}

type term struct {
	Pos    lexer.Position
	Token  lexer.Token  `parser:"( @(Number | Param | String | Hex | 'NULL' | 'TRUE' | 'FALSE')"`
	Named  *named       `parser:"| @@"`
	List   []*term      `parser:"| '[' @@ (',' @@)* ']'"`
	Nested *parentheses `parser:"| @@ )"`
	Steps  []*step      `parser:"@@*"`
	EndPos lexer.Position
}

// A named term is a typed literal, a call or a column.
type named struct {
	Name    lexer.Token `parser:"@(Name | Quoted)"`
	Literal string      `parser:"( @String"`
	Call    *call       `parser:"| '(' @@ ')' )?"`
}

type call struct {
	Star     bool      `parser:"( @'*'"`
	Distinct bool      `parser:"| ( (?= 'DISTINCT' (Name | Quoted | '(')) @'DISTINCT' )?"`
	Args     []*term   `parser:"  @@ (',' @@)*"`
	As       *typeName `parser:"  ('AS' @@)? )"`
}

// A step leads from a value to one within it, or to another type.
type step struct {
	Field string      `parser:"  '.' @(Name | Quoted)"`
	Cast  *typeName   `parser:"| '::' @@"`
	Arrow string      `parser:"| ( @('->' | '->>')"`
	Key   lexer.Token `parser:"    @(Number | String | Param) )"`
	At    lexer.Token `parser:"| '[' @(Number | String | Param) ']'"`
}

type typeName struct {
	Name string `parser:"@Name (@'(' @Number (@',' @Number)? @')')?"`
}

type parentheses struct {
	Body *disjunction `parser:"'(' @@ ')'"`
}

// offset returns where in the filter a term starts.
func (t *term) offset() int { return t.Pos.Offset }

// bare strips the parentheses that hold nothing but a term.
func (t *term) bare() *term {
	for t.Steps == nil && t.Nested != nil && len(t.Nested.Body.Terms) == 1 && len(t.Nested.Body.Terms[0].Terms) == 1 {
		p := t.Nested.Body.Terms[0].Terms[0]
		if p.Nots != nil || p.Compare != nil || p.Is != nil || p.Match != nil {
			break
		}
		t = p.Left
	}
	return t
}

// isCondition reports whether a bare term is a condition rather than a value.
func (t *term) isCondition() bool {
	return t.Steps == nil && (t.Nested != nil || t.function() != "" && !slices.Contains(valueFunctions, t.function()))
}

// function returns the name, in lower case, of the function that a term calls, if any.
func (t *term) function() string {
	if t.Named == nil || t.Named.Call == nil {
		return ""
	}
	return strings.ToLower(t.Named.Name.Value)
}
