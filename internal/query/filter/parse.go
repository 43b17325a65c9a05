package filter

import (
	"errors"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
)

// A syntax is a parsed text. It is immutable, and free of schema and arguments.
type syntax[Rule any] struct {
	root   *Rule
	params []int // the offset of each
}

// A reader parses texts of one kind. It spares the parse to programs that repeat a few
// of them with changing arguments.
type reader[Rule any] struct {
	what   string
	parser func() *participle.Parser[Rule]

	mu     sync.RWMutex
	parsed map[string]syntax[Rule]
}

func newReader[Rule any](what string) *reader[Rule] {
	return &reader[Rule]{what: what, parsed: map[string]syntax[Rule]{}, parser: sync.OnceValue(func() *participle.Parser[Rule] {
		// Only the words of conditions are reserved. The grammar takes the others, such as AS, from among the names.
		return participle.MustBuild[Rule](participle.Lexer(language{}), participle.UseLookahead(0), participle.CaseInsensitive("Name"))
	})}
}

var (
	filters    = newReader[disjunction]("filter")
	valueTexts = newReader[term]("value")
)

const (
	cachedTexts = 256
	cachedBytes = 2 << 10 // the longest text that is cached
)

func (r *reader[Rule]) read(text string) (syntax[Rule], error) {
	if len(text) > cachedBytes {
		return r.parse(text)
	}
	r.mu.RLock()
	s, ok := r.parsed[text]
	r.mu.RUnlock()
	if ok {
		return s, nil
	}
	text = strings.Clone(text) // it may be a small part of something large
	s, err := r.parse(text)
	if err != nil {
		return s, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for victim := range r.parsed {
		if len(r.parsed) < cachedTexts {
			break
		}
		delete(r.parsed, victim)
	}
	r.parsed[text] = s
	return s, nil
}

func (r *reader[Rule]) parse(text string) (none syntax[Rule], _ error) {
	if len(text) > limits.FilterBytes {
		return none, errs.Invalid("the %s has %d bytes and the limit is %d; pass long lists as an argument to IN ?", r.what, len(text), limits.FilterBytes)
	}
	s := &scanner{text: text}
	tokens, err := lexer.Upgrade(s)
	if err != nil {
		return none, err
	}
	root, err := r.parser().ParseFromLexer(tokens)
	if err == nil {
		return syntax[Rule]{root, s.params}, nil
	}
	// The parser's own messages are about its rules, which users never see.
	at := tokens.Peek().Pos.Offset
	if wrong, ok := errors.AsType[*participle.UnexpectedTokenError](err); ok {
		at = max(at, wrong.Unexpected.Pos.Offset)
	}
	if at == len(text) {
		return none, faultAt(at, "the %s ends too early", r.what)
	}
	culprit := &scanner{text: text, at: at}
	if _, err := culprit.Next(); err != nil {
		return none, err
	}
	return none, unexpected(at, text[at:culprit.at])
}
