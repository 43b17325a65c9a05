package lsmtest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Limits on a script.
const (
	maxTokens = 1 << 22 // with loops unrolled
	maxSteps  = 1 << 18
	maxCount  = 1 << 20 // of a limit, k, dimension, padding or operation number
	maxDepth  = 64      // of a filter
)

const quotedToken = `"(?:[^"\\]|\\.)*"`

var (
	// tokenPatterns split a line, by version. The second adds terms in i, exponents,
	// -inf and durations.
	tokenPatterns = [...]*regexp.Regexp{
		1: regexp.MustCompile(quotedToken + `|-?\d+(?:\.\d+)?|\w+|\.\.|=>|[<>!]=|#.*|\S`),
		2: regexp.MustCompile(quotedToken + `|(?:-?\d+\*)?i(?:%\d+)?(?:[+-]\d+)?\b|\d+[hms]\b|-inf\b` +
			`|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?|\w+|\.\.|=>|[<>!]=|#.*|\S`),
	}
)

// splitsDifferently reports whether the versions disagree on the tokens of a line,
// as they do on [i-1].
func splitsDifferently(line string) bool {
	return !slices.Equal(tokenPatterns[1].FindAllString(line, -1), tokenPatterns[2].FindAllString(line, -1))
}

// A parser reads one line at a time. After an error it stays at the end of the
// line, so its callers need not check.
type parser struct {
	line    string
	tokens  [][]int
	pos     int
	version int
	looping bool
	i       int64              // the loop's variable
	terms   map[string]term    // those that have been read
	floats  map[[2]string]bool // by table and column: whether every column of that name has held floats
	current string             // the table of the step that is being read
	budget  int
	err     error
}

func newParser(version int) *parser {
	return &parser{version: version, budget: maxTokens, terms: map[string]term{}, floats: map[[2]string]bool{}}
}

func (p *parser) start(line string) {
	p.line, p.pos = line, 0
	p.tokens = tokenPatterns[p.version].FindAllStringIndex(line, maxTokens+1)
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

// needsVersion2 fails in a script of version 1.
func (p *parser) needsVersion2(what string) {
	if p.version < 2 {
		p.failf("%s needs a script that starts with \"lsmtest 2\"", what)
	}
}

// acceptNew is accept for a token that came with version 2.
func (p *parser) acceptNew(token string) bool {
	if !p.accept(token) {
		return false
	}
	p.needsVersion2(strconv.Quote(token))
	return true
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

// loop reads "for FROM..TO [by STEP]", and then what follows once for each value of i.
func (p *parser) loop(body func()) {
	p.expect("for")
	from := p.integer()
	p.expect("..")
	to, by := p.integer(), 1
	if p.acceptNew("by") {
		by = p.count()
	}
	if to < from {
		p.failf("the loop from %d to %d is empty", from, to)
	}
	start, looping, outer := p.pos, p.looping, p.i
	for i := from; p.err == nil; i += int64(by) {
		p.pos, p.looping, p.i = start, true, i
		if body(); uint64(to-i) < uint64(by) {
			break
		}
	}
	p.looping, p.i = looping, outer
}

func (p *parser) name() string {
	name := p.peek()
	if p.version > 1 && strings.HasPrefix(name, `"`) {
		return p.text()
	}
	if !isName(name) {
		p.expected("a name")
	}
	p.next()
	return name
}

// isName reports whether s is a letter, and then letters, digits and underscores.
func isName(s string) bool {
	for i, c := range []byte(s) {
		if letter := c|0x20 >= 'a' && c|0x20 <= 'z'; !letter && (i == 0 || c != '_' && (c < '0' || c > '9')) {
			return false
		}
	}
	return s != ""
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
