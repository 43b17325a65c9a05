package lsmtest

import (
	"slices"
	"strings"
)

func (g *generator) filter(t Table, depth int) *Filter {
	if depth > 0 && g.oneIn(3) {
		f := &Filter{Op: pick(g, Not, And, Or), Operands: []*Filter{g.filter(t, depth-1)}}
		if f.Op != Not {
			f.Operands = append(f.Operands, g.filter(t, depth-1))
		}
		return f
	}
	if depth > 0 && g.oneIn(12) {
		return g.keyFilter(t)
	}
	c := pick(g, t.Columns...)
	if t.required(c.Name) { // mostly filter on what an update can change
		c = pick(g, t.Columns...)
	}
	if ix := g.pickIndex(t, IndexOrdered); ix.Column != "" && g.oneIn(3) {
		c, _ = t.column(ix.Column)
	}
	if altered, ok := t.column(g.altered.column); ok && t.Name == g.altered.table && g.oneIn(2) {
		c = altered
	}
	if !c.Type.ordered() || !g.oneIn(3) {
		return g.condition(t, c)
	}
	if v := g.operand(t, c); v != nil && g.oneIn(3) {
		return g.narrowRange(c, v)
	}
	// Engines merge the conditions on one column into ranges.
	if g.oneIn(2) {
		return &Filter{Op: pick(g, And, Or), Operands: []*Filter{g.condition(t, c), g.condition(t, c)}}
	}
	return &Filter{Op: And, Operands: []*Filter{g.comparison(t, c, pick(g, Ge, Ge, Gt)), g.comparison(t, c, pick(g, Le, Le, Lt))}}
}

// keyFilter holds each key column to a few values, which a key index can serve.
func (g *generator) keyFilter(t Table) *Filter {
	keys, all := []Row{g.key(t), g.key(t), g.key(t)}, &Filter{Op: And}
	for _, name := range t.Key {
		f := &Filter{Op: In, Column: name}
		for _, key := range keys[:1+g.intN(len(keys))] {
			f.Values = append(f.Values, spellable(key[name]))
		}
		all.Operands = append(all.Operands, f)
	}
	if len(all.Operands) == 1 {
		return all.Operands[0]
	}
	return all
}

// spellable returns nil for a string with a NUL, which SQL has no way to spell.
func spellable(v any) any {
	if text, ok := v.(string); ok && strings.Contains(text, "\x00") {
		return nil
	}
	return v
}

func (g *generator) condition(t Table, c Column) *Filter {
	switch {
	case c.Type == String && g.caps[Predicates] && g.oneIn(6):
		recase := pick(g, strings.ToUpper, strings.ToLower)
		return &Filter{Op: ILike, Column: c.Name, Values: []any{recase(g.pattern(t, c))}}
	case c.Type == String && g.caps[Patterns] && g.oneIn(3):
		return &Filter{Op: Like, Column: c.Name, Values: []any{g.pattern(t, c)}}
	case c.Type == List && g.caps[Predicates] && !g.oneIn(4):
		return g.comparison(t, Column{Name: c.Name, Type: Int64}, Contains)
	}
	op := pick(g, Eq, Eq, Ne, Lt, Le, Gt, Ge, In, IsNull)
	f := &Filter{Column: c.Name, Op: IsNull}
	if c.Type.ordered() && op != IsNull {
		f = g.comparison(t, c, op)
	}
	if (f.Op == IsNull || f.Op == In) && g.oneIn(2) {
		return negate(f)
	}
	return f
}

func (g *generator) comparison(t Table, c Column, op Operator) *Filter {
	f := &Filter{Column: c.Name, Op: op}
	for n := 0; n == 0 || op == In && n < 3 && g.oneIn(2); n++ {
		v := g.operand(t, c)
		if v == nil && op != In {
			v = g.operand(t, c)
		}
		if other := pick(g, t.Columns...); g.caps[Predicates] && other.Name != c.Name && c.Type.alike(other.Type) && g.oneIn(2) {
			v = Ref(other.Name)
		}
		f.Values = append(f.Values, v)
	}
	if op == In && g.oneIn(3) {
		// Engines test a long list in another way than a short one, and a dense one in a third.
		stride := pick[int64](g, 3, 2, 1000)
		for n := range pick[int64](g, 12, 12, 40) {
			if v := numbered(c.Type, stride*(n-3)+2); c.accepts(v) {
				f.Values = append(f.Values, v)
			}
		}
	}
	return f
}

// operand returns a value to compare a column with, which rows are likely to have.
func (g *generator) operand(t Table, c Column) any {
	switch {
	case c.Name == t.OrderBy && g.oneIn(2):
		return order(c, g.now-int64(g.intN(6)))
	case c.Name != t.OrderBy && t.required(c.Name) && g.oneIn(2):
		if v := spellable(g.key(t)[c.Name]); v != nil {
			return v
		}
	}
	c.NotNull = false
	return g.value(t, c)
}

// pattern returns a string that rows are likely to have, with some of it left open.
func (g *generator) pattern(t Table, c Column) string {
	text, _ := g.operand(t, c).(string)
	pattern := []rune(text)
	for range 1 + g.intN(3) {
		from := g.intN(len(pattern) + 1)
		to := pick(g, min(from+1, len(pattern)), from, len(pattern))
		pattern = slices.Replace(pattern, from, to, pick(g, '%', '_'))
	}
	return string(pattern)
}
