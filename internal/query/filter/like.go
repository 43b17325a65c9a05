package filter

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/freshet-db/freshet/internal/types/column"
)

func (b *binder) like(left operand, m *match, not bool) (node, error) {
	escape := operand{constant: constant{kind: kindText}}
	if m.Escape != nil {
		var err error
		if escape, err = b.text(m.Escape, "ESCAPE"); err != nil {
			return nil, err
		}
	}
	if utf8.RuneCountInString(escape.bytes) > 1 {
		return nil, faultAt(escape.offset, "ESCAPE takes one character, not %s", quote(escape.bytes))
	}
	text, err := b.text(m.Pattern, m.Like)
	switch {
	case err != nil:
		return nil, err
	case left.isNull() || text.isNull() || escape.isNull():
		return truth(false), nil
	case left.ref != nil && left.ref.kind != kindText:
		return nil, faultAt(left.offset, "%s, and %s needs text", left.ref, m.Like)
	case left.ref == nil && left.kind != kindText:
		return nil, faultAt(left.offset, "%s needs text, not %s", m.Like, left.kind)
	}
	p, err := parsePattern(text.bytes, escape.bytes, m.Like == "ILIKE")
	if err != nil {
		return nil, faultAt(text.offset, "%v", err)
	}
	if left.ref == nil {
		return truth(p.matches(left.bytes) != not), nil
	}
	bounds, exact := p.bounds(&left.ref.domain)
	bounds = bounds.complementIf(not)
	if exact {
		return within(left.ref, bounds), nil
	}
	return join(!not, within(left.ref, bounds), &like{left.ref, p, not}), nil
}

// text binds a term that must be constant text, or NULL.
func (b *binder) text(t *term, after string) (operand, error) {
	o, err := b.operand(t)
	if err == nil && (o.ref != nil || o.kind != kindText && o.kind != kindNull) {
		err = faultAt(o.offset, "%s takes text in single quotes, or a string argument", after)
	}
	return o, err
}

type like struct {
	ref     *reference
	pattern *pattern
	not     bool
}

func (l *like) prepare(reads func(int)) { reads(l.ref.Column) }

func (*like) judge(Block) Verdict { return Unknown }

func (l *like) narrow(e *Evaluator, from int, sel []uint64) error {
	d, from, err := l.ref.load(e, from, sel)
	if err != nil {
		return err
	}
	values := column.StringsOf(d)
	if inner, ok := l.pattern.substring(); ok {
		keep(from, sel, func(row int) bool { return strings.Contains(values.At(row), inner) != l.not })
		return nil
	}
	keep(from, sel, func(row int) bool { return l.pattern.matches(values.At(row)) != l.not })
	return nil
}

// A pattern is the segments between the % signs of a LIKE pattern.
type pattern struct {
	segments []segment
	fold     bool
}

// A segment is literal pieces of text, with an empty one for each _ sign.
type segment []string

func parsePattern(text, escape string, fold bool) (*pattern, error) {
	p := &pattern{fold: fold}
	var current segment
	var literal strings.Builder
	endLiteral := func() {
		if literal.Len() > 0 {
			current = append(current, p.folded(literal.String()))
			literal.Reset()
		}
	}
	for escaped := false; text != ""; {
		_, size := utf8.DecodeRuneInString(text)
		c := text[:size]
		text = text[size:]
		switch {
		case escaped || c != escape && c != "_" && c != "%":
			literal.WriteString(c)
			escaped = false
		case c == escape && text == "":
			return nil, errors.New("the pattern ends with its escape character")
		case c == escape:
			escaped = true
		case c == "_":
			endLiteral()
			current = append(current, "")
		default:
			endLiteral()
			if len(current) > 0 || len(p.segments) == 0 {
				p.segments, current = append(p.segments, current), nil
			}
		}
	}
	endLiteral()
	p.segments = append(p.segments, current)
	return p, nil
}

func (p *pattern) folded(s string) string {
	if p.fold {
		return strings.ToLower(s)
	}
	return s
}

// bounds returns a set that holds every match, and whether it holds only matches.
func (p *pattern) bounds(d *domain) (s set, exact bool) {
	first := p.segments[0]
	if p.fold || len(first) == 0 || first[0] == "" {
		return set{{}}, false
	}
	low := bound{point: d.point([]byte(first[0]))}
	if len(first) == 1 && len(p.segments) == 1 {
		return set{{low, low}}, true
	}
	var high bound
	if next := column.Successor(low.raw); next != nil {
		high = bound{d.point(next), true}
	}
	//mutant:pattern-taken-for-prefix
	return set{{low, high}}, len(first) == 1 && len(p.segments) == 2 && len(p.segments[1]) == 0
}

// substring recognises the common pattern %text%.
func (p *pattern) substring() (string, bool) {
	if g := p.segments; !p.fold && len(g) == 3 && len(g[0]) == 0 && len(g[1]) == 1 && len(g[2]) == 0 {
		return g[1][0], g[1][0] != ""
	}
	return "", false
}

// matches takes each inner segment at its leftmost place, which never needs undoing.
func (p *pattern) matches(s string) bool {
	s, ok := p.segments[0].cutPrefix(p.folded(s))
	last := len(p.segments) - 1
	if !ok || last == 0 {
		return ok && s == ""
	}
	s, ok = p.segments[last].cutSuffix(s)
	for i := 1; ok && i < last; i++ {
		s, ok = p.segments[i].cutThrough(s)
	}
	return ok
}

func (g segment) cutPrefix(s string) (rest string, ok bool) {
	for _, piece := range g {
		size := len(piece)
		if size == 0 {
			_, size = utf8.DecodeRuneInString(s)
		}
		if s == "" || !strings.HasPrefix(s, piece) {
			return "", false
		}
		s = s[size:]
	}
	return s, true
}

func (g segment) cutSuffix(s string) (rest string, ok bool) {
	for i := len(g) - 1; i >= 0; i-- {
		size := len(g[i])
		if size == 0 {
			_, size = utf8.DecodeLastRuneInString(s)
		}
		if s == "" || !strings.HasSuffix(s, g[i]) {
			return "", false
		}
		s = s[:len(s)-size]
	}
	return s, true
}

// cutThrough returns what follows the first match of a segment that is not empty.
func (g segment) cutThrough(s string) (rest string, ok bool) {
	for s != "" {
		i := strings.Index(s, g[0])
		if i < 0 {
			break
		}
		if rest, ok := g.cutPrefix(s[i:]); ok {
			return rest, true
		}
		_, size := utf8.DecodeRuneInString(s[i:])
		s = s[i+size:]
	}
	return "", false
}
