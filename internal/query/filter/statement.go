package filter

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/query/group"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// A Statement is a SELECT as one call: a scan, an aggregate or a search. Its names are as that takes them.
type Statement struct {
	Where string
	Args  []any
	Sort  []Order
	Limit int // or -1
	// Outputs say how to make the result from that of the call.
	Outputs []Output

	// Columns are what a scan or a search reads.
	Columns []string
	Search  *Search

	Grouped    bool
	By         []string
	Of         []Measure
	Having     string
	HavingArgs []any
}

// An Output is a column of the result: a path from one of the call's.
type Output struct {
	Name, Column string
	Path         derive.Path
}

// An Order is as that of package scan.
type Order struct {
	By                     string
	Descending, NullsFirst bool
}

// A Measure is as that of package scan.
type Measure struct{ Func, Of, Name string }

// An expression is what a term of a SELECT means. Just one of its parts is set.
type expression struct {
	value   *derive.Value
	measure *Measure
	search  *Search
	offset  int
}

// A planner turns a Select into a Statement.
type planner struct {
	*Select
	binder binder
	out    Statement
	items  []expression
	names  []string // of the items
}

// Bind resolves the names of a SELECT. A * stands for the first stored columns of the schema.
func (s *Select) Bind(schema *arrow.Schema, stored int) (*Statement, error) {
	p := &planner{Select: s, binder: binder{schema: schema, args: s.args}}
	p.out.Where, p.out.Args = s.Where()
	for _, step := range []func() error{func() error { return p.list(stored) }, p.limit, p.groupBy, p.orderBy, p.having, p.outputs} {
		if err := step(); err != nil {
			return nil, locate(err, "query", s.text)
		}
	}
	return &p.out, nil
}

func (p *planner) list(stored int) error {
	for _, it := range p.root.Items {
		if most := stored + limits.ExtraItems; len(p.items) >= most {
			return faultAt(it.Pos.Offset, "a SELECT of this table may have %d items", most)
		}
		if it.Value == nil {
			p.items, p.names = slices.Grow(p.items, stored), slices.Grow(p.names, stored)
			for col := range stored {
				v, _ := derive.Bind(col, p.binder.schema.Field(col), "") // it has no step to fail
				p.items, p.names = append(p.items, expression{value: v, offset: it.Pos.Offset}), append(p.names, v.Field.Name)
			}
			continue
		}
		e, err := p.expression(it.Value)
		if err != nil {
			return err
		}
		name := e.name()
		if it.Alias != "" {
			name, _ = nameOf(it.Alias)
		}
		p.items, p.names = append(p.items, e), append(p.names, name)
		p.out.Grouped = p.out.Grouped || e.measure != nil
	}
	return nil
}

// name returns that of the expression's column in the result of a call.
func (e expression) name() string {
	switch {
	case e.measure != nil:
		return e.measure.Name
	case e.search != nil:
		return e.search.name()
	}
	return e.value.Field.Name
}

// source returns what a call takes for the expression. A path gets parentheses, since its bare
// text may be the name of another column, which would win.
func (e expression) source() string {
	if e.value != nil && e.value.Path != "" {
		return "(" + e.name() + ")"
	}
	return e.name()
}

var aggregates = []string{group.Count, group.Sum, group.Avg, group.Min, group.Max}

func (p *planner) expression(t *term) (e expression, err error) {
	t = t.bare()
	e.offset = t.offset()
	switch name := t.function(); {
	case name == "" || slices.Contains(valueFunctions, name):
		e.value, err = p.value(t)
	case searches[name] == "" && !slices.Contains(aggregates, name):
		err = refused(e.offset, "the function "+quote(name))
	case t.Steps != nil || t.Named.Call.As != nil:
		err = refused(e.offset, "a cast or a path on "+name)
	case searches[name] != "":
		e.search, err = p.search(t)
	default:
		e.measure, err = p.measure(t)
	}
	return e, err
}

func (p *planner) value(t *term) (*derive.Value, error) {
	o, err := p.binder.operand(t)
	switch {
	case err != nil:
		return nil, err
	case o.ref == nil:
		return nil, refused(o.offset, "a constant in place of a column")
	}
	return o.ref.Value, nil
}

func (p *planner) measure(t *term) (*Measure, error) {
	m, call := &Measure{Func: t.function()}, t.Named.Call
	switch {
	case len(call.Args) > 1:
		return nil, faultAt(t.offset(), "%s takes one value", m.Func)
	case call.Distinct && m.Func != group.Count:
		return nil, refused(t.offset(), m.Func+"(DISTINCT)")
	case call.Distinct:
		m.Func = group.CountDistinct
	case call.Star || m.Func == group.Count && call.Args[0].Token.Type == tokenNumber:
		m.Name = group.Spell(m.Func, nil)
		return m, nil
	}
	of, err := p.value(call.Args[0])
	if err == nil {
		m.Of, m.Name = expression{value: of}.source(), group.Spell(m.Func, of)
	}
	return m, err
}

func (p *planner) limit() error {
	if p.out.Limit = -1; p.root.Limit.Value == "" {
		return nil
	}
	if c, _ := p.binder.token(p.root.Limit); c.standsFor(arrow.PrimitiveTypes.Int64) {
		p.out.Limit = 0
		return nil
	}
	text, _, err := p.binder.key(p.root.Limit, "")
	n, notNumber := strconv.Atoi(text)
	if cmp.Or(err, notNumber) != nil || n < 0 {
		return faultAt(p.root.Limit.Pos.Offset, "LIMIT takes a whole number from 0 to %d", math.MaxInt)
	}
	p.out.Limit = n
	return nil
}
