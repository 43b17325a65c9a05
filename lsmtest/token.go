package lsmtest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Limits on a script.
const (
	maxTokens = 1 << 18 // with loops unrolled
	maxCount  = 1 << 20 // of a limit, k, dimension, padding or operation number
	maxDepth  = 64      // of a filter
)

var (
	tokenPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?|\w+|\.\.|=>|[<>!]=|#.*|\S`)
	namePattern  = regexp.MustCompile(`^[A-Za-z]\w*$`)
)

// A parser reads one line at a time. After an error it stays at the end of the
// line, so its callers need not check.
type parser struct {
	line     string
	tokens   [][]int
	pos      int
	variable string // the value of i, inside a loop
	budget   int
	err      error
}

func (p *parser) start(line string) {
	p.line, p.pos = line, 0
	p.tokens = tokenPattern.FindAllStringIndex(line, maxTokens+1)
	if n := len(p.tokens); n > 0 && line[p.tokens[n-1][0]] == '#' {
		p.tokens = p.tokens[:n-1]
	}
}

func (p *parser) failf(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

func (p *parser) expected(what string) {
	if p.done() {
		p.failf("expected %s at the end of the line", what)
	}
	p.failf("expected %s, found %.40q", what, p.peek())
}

func (p *parser) done() bool   { return p.peek() == "" }
func (p *parser) peek() string { return p.peekAt(0) }

func (p *parser) peekAt(ahead int) string {
	if p.err != nil || p.pos+ahead >= len(p.tokens) {
		return ""
	}
	t := p.tokens[p.pos+ahead]
	return p.line[t[0]:t[1]]
}

func (p *parser) rest() string {
	if p.done() {
		return ""
	}
	return p.line[p.tokens[p.pos][0]:p.tokens[len(p.tokens)-1][1]]
}

func (p *parser) next() {
	// A long token costs more, or a loop could multiply it without bound.
	if p.budget -= 1 + len(p.peek())/32; p.budget < 0 {
		p.failf("the script has more than %d tokens with its loops unrolled", maxTokens)
	}
	p.pos++
}

func (p *parser) accept(token string) bool {
	if p.peek() != token {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.expected(strconv.Quote(token))
	}
}

// until reports whether there is more to read before the closing token.
func (p *parser) until(closing string) bool {
	if p.done() {
		p.expect(closing)
		return false
	}
	return !p.accept(closing)
}

// convert reads a token that parse accepts.
func convert[T any](p *parser, what string, parse func(string) (T, error)) T {
	v, err := parse(p.peek())
	if err != nil {
		p.expected(what)
	}
	p.next()
	return v
}

func oneOf[T ~string](p *parser, choices ...T) T {
	choice := T(p.peek())
	if !slices.Contains(choices, choice) {
		p.expected(fmt.Sprintf("one of %q", choices))
	}
	p.next()
	return choice
}

func commaList[T any](p *parser, item func() T) []T {
	p.expect("(")
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	p.expect(")")
	return items
}

// loop reads "for FROM..TO", and then what follows once for each value of i.
func (p *parser) loop(body func()) {
	p.expect("for")
	from := p.integer()
	p.expect("..")
	to := p.integer()
	if to < from {
		p.failf("the loop from %d to %d is empty", from, to)
	}
	start, outer := p.pos, p.variable
	for i := from; p.err == nil; i++ {
		p.pos, p.variable = start, strconv.FormatInt(i, 10)
		if body(); i == to {
			break
		}
	}
	p.variable = outer
}

func (p *parser) name() string {
	name := p.peek()
	if !namePattern.MatchString(name) {
		p.expected("a name")
	}
	p.next()
	return name
}

func (p *parser) substitute(token string) string {
	if token == "i" {
		return p.variable
	}
	return token
}

func (p *parser) integer() int64 {
	return convert(p, "an integer", func(s string) (int64, error) { return strconv.ParseInt(p.substitute(s), 10, 64) })
}

func (p *parser) count() int {
	n := p.integer()
	if n < 1 || n > maxCount {
		p.failf("%d is not between 1 and %d", n, maxCount)
	}
	return int(n)
}

// option reads the keyword and a count, or returns 0 if the keyword is not next.
func (p *parser) option(keyword string) int {
	if !p.accept(keyword) {
		return 0
	}
	return p.count()
}

func (p *parser) text() string { return convert(p, "a quoted string", strconv.Unquote) }

func (p *parser) vector() []float32 {
	v := []float32{}
	for p.expect("["); p.until("]"); {
		v = append(v, float32(convert(p, "a number", func(s string) (float64, error) {
			if s = p.substitute(s); namePattern.MatchString(s) {
				return 0, errors.New("not finite")
			}
			return strconv.ParseFloat(s, 32)
		})))
	}
	return v
}

func (p *parser) value() any {
	switch {
	case p.accept("null"):
		return nil
	case strings.HasPrefix(p.peek(), `"`):
		return p.text()
	case p.peek() == "[":
		return p.vector()
	case p.accept("("):
		list := []int64{}
		for p.until(")") {
			list = append(list, p.integer())
		}
		return list
	}
	return p.integer()
}
