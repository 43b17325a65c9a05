package filter

import (
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// A token's value is its text, quotes included, so that nothing quoted can pass
// for a keyword. The exceptions are noted.
const (
	tokenSymbol lexer.TokenType = iota + 1 // an operator, or a keyword in upper case
	tokenName
	tokenQuoted
	tokenNumber // with its sign
	tokenString
	tokenHex
	tokenParam // the index of its argument
)

var symbols = []string{",", "(", ")", "<=", ">=", "<>", "!=", "==", "::", "=", "<", ">", ".", "->>", "->", "[", "]", "*", ";"}

// language is the lexer.Definition of filters.
type language struct{}

func (language) Symbols() map[string]lexer.TokenType {
	return map[string]lexer.TokenType{
		"EOF": lexer.EOF, "Name": tokenName, "Quoted": tokenQuoted, "Number": tokenNumber,
		"String": tokenString, "Hex": tokenHex, "Param": tokenParam,
	}
}

func (language) Lex(_ string, r io.Reader) (lexer.Lexer, error) {
	text, err := io.ReadAll(r)
	return &scanner{text: string(text)}, err
}

// A scanner cuts a filter into tokens. It also holds nesting to its limit, since
// all tokens are read before the parser starts to recurse.
type scanner struct {
	text   string
	at     int
	params []int // the offset of each
	depth  int   // of the innermost open parenthesis
	outer  []int // the depth outside each open parenthesis
	nots   int   // NOTs just read
}

func (s *scanner) Next() (lexer.Token, error) {
	s.at += prefixLen(s.text[s.at:], unicode.IsSpace)
	t := lexer.Token{Type: lexer.EOF, Pos: lexer.Position{Offset: s.at}}
	if s.at == len(s.text) {
		return t, nil
	}
	var err error
	if t.Type, t.Value, err = s.token(); err != nil {
		return t, err
	}
	return t, s.nest(t)
}

func (s *scanner) token() (lexer.TokenType, string, error) {
	rest := s.text[s.at:]
	r, size := utf8.DecodeRuneInString(rest)
	switch {
	case r == '\'':
		return s.quoted(tokenString, 0)
	case r == '"':
		return s.quoted(tokenQuoted, 0)
	case (r == 'x' || r == 'X') && strings.HasPrefix(rest[1:], "'"):
		return s.quoted(tokenHex, 1)
	case r == '?':
		s.params, s.at = append(s.params, s.at), s.at+1
		return tokenParam, strconv.Itoa(len(s.params) - 1), nil
	case derive.IsNameStart(r):
		name := s.take(prefixLen(rest, derive.IsNamePart))
		for _, k := range derive.Keywords {
			if len(k) == len(name) && strings.EqualFold(k, name) {
				return tokenSymbol, k, nil
			}
		}
		return tokenName, name, nil
	}
	if n := numberLen(rest); n > 0 {
		if extra := prefixLen(rest[n:], derive.IsNamePart); extra > 0 {
			return 0, "", faultAt(s.at, "%s is not a number", quote(rest[:n+extra]))
		}
		return tokenNumber, s.take(n), nil
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(rest, symbol) {
			return tokenSymbol, s.take(len(symbol)), nil
		}
	}
	return 0, "", unexpected(s.at, rest[:size])
}

func (s *scanner) take(n int) string {
	s.at += n
	return s.text[s.at-n : s.at]
}

// quoted reads a token whose opening quote follows a prefix of the given length.
func (s *scanner) quoted(kind lexer.TokenType, prefix int) (lexer.TokenType, string, error) {
	rest := s.text[s.at:]
	mark := rest[prefix]
	for end := prefix + 1; ; end++ {
		i := strings.IndexByte(rest[end:], mark)
		if i < 0 {
			return 0, "", faultAt(s.at, "the quote %c is never closed", mark)
		}
		if end += i + 1; end == len(rest) || rest[end] != mark {
			return kind, s.take(end), nil
		}
	}
}

func (s *scanner) nest(t lexer.Token) error {
	nots := 0
	switch t.Value {
	case "NOT":
		nots = s.nots + 1
	case "(", "[":
		s.outer = append(s.outer, s.depth)
		s.depth += s.nots + 1
	case ")", "]":
		if last := len(s.outer) - 1; last >= 0 {
			s.depth, s.outer = s.outer[last], s.outer[:last]
		}
	}
	s.nots = nots
	if s.depth+nots > limits.FilterDepth {
		return faultAt(t.Pos.Offset, "more than %d levels of parentheses and NOT", limits.FilterDepth)
	}
	return nil
}

// unquote returns the text within a token's quotes.
func unquote(token string) string {
	mark := token[:1]
	return strings.ReplaceAll(token[1:len(token)-1], mark+mark, mark)
}

// numberLen returns the length of the number that starts s, or 0.
func numberLen(s string) int {
	n := signLen(s)
	digits := prefixLen(s[n:], isDigit)
	n += digits
	if strings.HasPrefix(s[n:], ".") {
		fraction := prefixLen(s[n+1:], isDigit)
		n, digits = n+1+fraction, digits+fraction
	}
	if digits == 0 {
		return 0
	}
	if n < len(s) && (s[n] == 'e' || s[n] == 'E') {
		start := n + 1 + signLen(s[n+1:])
		if exponent := prefixLen(s[start:], isDigit); exponent > 0 {
			return start + exponent
		}
	}
	return n
}

func signLen(s string) int {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return 1
	}
	return 0
}

func prefixLen(s string, in func(rune) bool) int { return len(s) - len(strings.TrimLeftFunc(s, in)) }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }
