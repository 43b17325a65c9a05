package filter

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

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
	Near    *Near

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

// An Order and a Measure are as those of package scan.
type (
	Order struct {
		By                     string
		Descending, NullsFirst bool
	}
	Measure struct{ Func, Of, Name string }
)

// Near is the distance that a search goes by.
type Near struct {
	Column, Metric string
	Vector         []float32
}

// Distance is the column in which a search gives that.
const Distance = "_distance"

// An expression is what a term of a SELECT means. Just one of its parts is set.
type expression struct {
	value   *derive.Value
	measure *Measure
	near    *Near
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
	if where := s.root.Where; where != nil {
		from, to := where.Pos.Offset, where.EndPos.Offset
		// The spaces give the filter's errors their position in the query.
		p.out.Where, p.out.Args = strings.Repeat(" ", utf8.RuneCountInString(s.text[:from]))+s.text[from:to], s.argsIn(from, to)
	}
	for _, step := range []func() error{func() error { return p.list(stored) }, p.limit, p.groupBy, p.orderBy, p.having, p.outputs} {
		if err := step(); err != nil {
			return nil, locate(err, "query", s.text)
		}
	}
	return &p.out, nil
}

func (p *planner) list(stored int) error {
	for _, it := range p.root.Items {
		if it.Value == nil {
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
	case e.near != nil:
		return Distance
	}
	return e.value.Field.Name
}

var aggregates = []string{group.Count, group.Sum, group.Avg, group.Min, group.Max}

func (p *planner) expression(t *term) (e expression, err error) {
	t = t.bare()
	e.offset = t.offset()
	switch name := t.function(); {
	case name == "" || slices.Contains(valueFunctions, name):
		e.value, err = p.value(t)
	case name != "distance" && !slices.Contains(aggregates, name):
		err = refused(e.offset, "the function "+quote(name))
	case t.Steps != nil || t.Named.Call.As != nil:
		err = refused(e.offset, "a cast or a path on "+name)
	case name == "distance":
		e.near, err = p.distance(t)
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
		m.Of, m.Name = of.Field.Name, group.Spell(m.Func, of)
	}
	return m, err
}

func (p *planner) distance(t *term) (*Near, error) {
	args := t.Named.Call.Args
	if len(args) < 2 || len(args) > 3 {
		return nil, faultAt(t.offset(), "distance takes a column and a vector, and may take a metric")
	}
	v, err := p.value(args[0])
	if err != nil {
		return nil, err
	}
	near := &Near{Column: v.Field.Name}
	if len(args) == 3 {
		metric, err := p.binder.text(args[2], "a metric")
		if near.Metric = strings.ToLower(metric.bytes); err != nil {
			return nil, err
		}
	}
	o, err := p.binder.operand(args[1])
	if err != nil {
		return nil, err
	}
	if near.Vector = o.vector(); near.Vector == nil {
		return nil, faultAt(o.offset, "a vector is a list of numbers, such as [0.5, -1]")
	}
	return near, nil
}

// vector returns the numbers of a list, or of text that spells one, or else nil.
func (c constant) vector() (v []float32) {
	if c.kind == kindText {
		var numbers []*float32 // since a null would be left as zero
		if json.Unmarshal([]byte(c.bytes), &numbers) != nil || slices.Contains(numbers, nil) {
			return nil
		}
		for _, x := range numbers {
			v = append(v, *x)
		}
	}
	for _, x := range c.list {
		if x.kind != kindNumber {
			return nil
		}
		v = append(v, float32(x.asFloat(32)))
	}
	return v
}

func (p *planner) limit() error {
	if p.out.Limit = -1; p.root.Limit.Value == "" {
		return nil
	}
	text, _, err := p.binder.key(p.root.Limit)
	n, notNumber := strconv.Atoi(text)
	if cmp.Or(err, notNumber) != nil || n < 0 {
		return faultAt(p.root.Limit.Pos.Offset, "LIMIT takes a whole number from 0 to %d", math.MaxInt)
	}
	p.out.Limit = n
	return nil
}
