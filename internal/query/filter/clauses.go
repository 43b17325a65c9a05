package filter

import (
	"slices"
	"strconv"
	"strings"

	"github.com/freshet-db/freshet/internal/types/derive"
)

// This file plans the clauses that may refer to the items of a SELECT, by number or by name.

// item returns the item that a term names, if it does.
func (p *planner) item(t *term) (e expression, ok bool) {
	if t.Named == nil || t.Named.Call != nil || t.Named.Literal != "" || t.Steps != nil {
		return e, false
	}
	name, bare := nameOf(t.Named.Name.Value)
	i := slices.Index(p.names, name)
	if i < 0 && bare {
		i = slices.IndexFunc(p.names, func(other string) bool { return strings.EqualFold(other, name) })
	}
	if i < 0 {
		return e, false
	}
	e = p.items[i]
	e.offset = t.offset()
	return e, true
}

// resolve reads a term of GROUP BY or ORDER BY. They differ in whether an item hides a column of its name.
func (p *planner) resolve(t *term, itemsFirst bool) (expression, error) {
	if t.Token.Type == tokenNumber && t.Steps == nil {
		n, err := strconv.Atoi(t.Token.Value)
		if err != nil || n < 1 || n > len(p.items) {
			return expression{}, faultAt(t.offset(), "the items of the SELECT are numbered from 1 to %d", len(p.items))
		}
		return p.items[n-1], nil
	}
	e, err := p.expression(t)
	if named, ok := p.item(t); ok && (itemsFirst || err != nil) {
		return named, nil
	}
	return e, err
}

func (p *planner) groupBy() error {
	p.out.Grouped = p.out.Grouped || p.root.Group != nil || p.root.Having != nil
	var by []expression
	for _, t := range p.root.Group {
		e, err := p.resolve(t, false)
		switch {
		case err != nil && len(p.root.Group) == 1 && strings.EqualFold(strings.TrimSpace(p.text[t.offset():t.EndPos.Offset]), "ALL"):
			by = slices.DeleteFunc(slices.Clone(p.items), func(e expression) bool { return e.measure != nil })
		case err != nil:
			return err
		default:
			by = append(by, e)
		}
	}
	for _, e := range by {
		if e.value == nil {
			return faultAt(e.offset, "GROUP BY takes columns, not %s", e.name())
		}
		if !slices.Contains(p.out.By, e.source()) {
			p.out.By = append(p.out.By, e.source())
		}
	}
	return nil
}

// provide makes sure that the call's result has an expression, or its sort can go by it.
func (p *planner) provide(e expression) error {
	switch {
	case e.search != nil:
		if _, ok := p.out.Search.columnOf(e.search); !ok {
			return e.search.unranked(e.offset)
		}
	case e.measure != nil && !p.out.Grouped:
		return faultAt(e.offset, "%s needs a GROUP BY, or a SELECT of aggregates", e.name())
	case e.measure != nil:
		if !slices.Contains(p.out.Of, *e.measure) {
			p.out.Of = append(p.out.Of, *e.measure)
		}
	case p.out.Grouped && !slices.Contains(p.out.By, e.source()):
		return faultAt(e.offset, "%s must be in GROUP BY, or within an aggregate", quote(e.name()))
	}
	return nil
}

func (p *planner) orderBy() error {
	for _, it := range p.root.Order {
		e, err := p.resolve(it.Value, true)
		if err != nil {
			return err
		}
		if s := e.search; s != nil && len(p.root.Order) == 1 && it.Descending == (s.Words != nil) && !it.NullsFirst && !p.out.Grouped && p.out.Limit >= 0 {
			p.out.Search = s
		}
		if err := p.provide(e); err != nil {
			return err
		}
		by := e.source()
		if p.out.Grouped { // then it sorts the call's result
			by = e.name()
		}
		p.out.Sort = append(p.out.Sort, Order{by, it.Descending, it.NullsFirst})
	}
	return nil
}

// having rewrites the condition as a filter of the aggregate's result, with a column's name for each of its values.
func (p *planner) having() error {
	if p.root.Having == nil {
		return nil
	}
	var text strings.Builder
	done := p.root.Having.Pos.Offset
	keep := func(to int) {
		text.WriteString(p.text[done:to])
		p.out.HavingArgs = append(p.out.HavingArgs, p.argsIn(done, to)...)
	}
	for _, t := range p.root.Having.Body.appendOperands(nil) {
		if c, err := p.binder.chain(t); err == nil && !c.isColumn() {
			continue
		}
		e, err := p.expression(t)
		if named, ok := p.item(t); ok && (err != nil || !slices.Contains(p.out.By, e.source())) {
			e, err = named, nil
		}
		if err == nil {
			err = p.provide(e)
		}
		if err != nil {
			return err
		}
		keep(t.offset())
		text.WriteString(" " + derive.SpellName(e.name()) + " ")
		done = t.EndPos.Offset
	}
	keep(p.root.Having.EndPos.Offset)
	p.out.Having = text.String()
	return nil
}

// appendOperands appends the terms of a condition that are values, in the order of the text.
func (d *disjunction) appendOperands(operands []*term) []*term {
	for _, c := range d.Terms {
		for _, p := range c.Terms {
			terms := []*term{p.Left}
			if p.Compare != nil {
				terms = append(terms, p.Compare.Right)
			}
			if m := p.Match; m != nil {
				terms = append(append(terms, m.In...), m.Low, m.High, m.Pattern, m.Escape)
			}
			for i := 0; i < len(terms); i++ {
				switch t := terms[i]; {
				case t == nil:
				case t.function() == "list_contains" && t.Steps == nil:
					terms = slices.Insert(terms, i+1, t.Named.Call.Args...)
				case t.Nested != nil && t.Steps == nil:
					operands = t.Nested.Body.appendOperands(operands)
				default:
					operands = append(operands, t)
				}
			}
		}
	}
	return operands
}

func (p *planner) outputs() error {
	p.out.Outputs = make([]Output, 0, len(p.items))
	for i, e := range p.items {
		if err := p.provide(e); err != nil {
			return err
		}
		out := Output{Name: p.names[i], Column: e.name()}
		if e.search != nil {
			if out.Column, _ = p.out.Search.columnOf(e.search); out.Name == e.name() {
				out.Name = out.Column
			}
		}
		if !p.out.Grouped && e.value != nil {
			out.Column, out.Path = p.binder.schema.Field(e.value.Column).Name, e.value.Path
			if !slices.Contains(p.out.Columns, out.Column) {
				p.out.Columns = append(p.out.Columns, out.Column)
			}
		}
		p.out.Outputs = append(p.out.Outputs, out)
	}
	return nil
}
