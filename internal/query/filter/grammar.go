package filter

import (
	"errors"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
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
	Token  lexer.Token  `parser:"( @(Number | Param | String | Hex | 'NULL' | 'TRUE' | 'FALSE')"`
	Cast   string       `parser:"  ('::' @Name)?"`
	Named  *named       `parser:"| @@"`
	Nested *parentheses `parser:"| @@ )"`
}

// A named term is a typed literal, a call or a column.
type named struct {
	Name    lexer.Token `parser:"@(Name | Quoted)"`
	Literal string      `parser:"( @String"`
	Args    []*term     `parser:"| '(' @@ (',' @@)* ')'"`
	Fields  []string    `parser:"| ('.' @(Name | Quoted))+ )?"`
}

type parentheses struct {
	Open lexer.Token  `parser:"@'('"`
	Body *disjunction `parser:"@@ ')'"`
}

// offset returns where in the filter a term starts.
func (t *term) offset() int {
	switch {
	case t.Named != nil:
		return t.Named.Name.Pos.Offset
	case t.Nested != nil:
		return t.Nested.Open.Pos.Offset
	}
	return t.Token.Pos.Offset
}

// bare strips the parentheses that hold nothing but a term.
func (t *term) bare() *term {
	for t.Nested != nil && len(t.Nested.Body.Terms) == 1 && len(t.Nested.Body.Terms[0].Terms) == 1 {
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
	return t.Nested != nil || t.Named != nil && t.Named.Args != nil
}

var parser = sync.OnceValue(func() *participle.Parser[disjunction] {
	return participle.MustBuild[disjunction](participle.Lexer(language{}), participle.UseLookahead(0))
})

// A syntax is a parsed filter. It is immutable, and free of schema and arguments.
type syntax struct {
	root   *disjunction
	params int
}

func parse(text string) (*syntax, error) {
	s := &scanner{text: text}
	tokens, err := lexer.Upgrade(s)
	if err != nil {
		return nil, err
	}
	root, err := parser().ParseFromLexer(tokens)
	if err == nil {
		return &syntax{root, s.params}, nil
	}
	// The parser's own messages are about its rules, which users never see.
	at := tokens.Peek().Pos.Offset
	if unexpected, ok := errors.AsType[*participle.UnexpectedTokenError](err); ok {
		at = max(at, unexpected.Unexpected.Pos.Offset)
	}
	if at == len(text) {
		return nil, faultAt(at, "the filter ends too early")
	}
	culprit := &scanner{text: text, at: at}
	if _, err := culprit.Next(); err != nil {
		return nil, err
	}
	return nil, faultAt(at, "unexpected %s", quote(text[at:culprit.at]))
}

const (
	cachedFilters = 256
	cachedBytes   = 2 << 10 // the longest text that is cached
)

var cache = struct {
	sync.RWMutex
	parsed map[string]*syntax
}{parsed: map[string]*syntax{}}

// parseCached spares the parse to programs that repeat a few filters with
// changing arguments.
func parseCached(text string) (*syntax, error) {
	if len(text) > cachedBytes {
		return parse(text)
	}
	cache.RLock()
	s := cache.parsed[text]
	cache.RUnlock()
	if s != nil {
		return s, nil
	}
	text = strings.Clone(text) // it may be a small part of something large
	s, err := parse(text)
	if err != nil {
		return nil, err
	}
	cache.Lock()
	defer cache.Unlock()
	for victim := range cache.parsed {
		if len(cache.parsed) < cachedFilters {
			break
		}
		delete(cache.parsed, victim)
	}
	cache.parsed[text] = s
	return s, nil
}
