package lsmtest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Parse reads a script. It checks the syntax and the tables; whether each step
// makes sense where it stands is checked when the script is played.
func Parse(text string) (Script, error) {
	var s Script
	p := parser{budget: maxTokens}
	started := false
	for i, text := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		switch p.start(text); {
		case p.done():
		case !started:
			s.seed, started = p.header(), true
		case len(s.steps) == 0 && p.accept("table"):
			s.tables = append(s.tables, p.table())
		case p.peek() == "for":
			p.loop(func() { s.steps = append(s.steps, p.step(false)) })
		default:
			s.steps = append(s.steps, p.step(true))
		}
		if !p.done() {
			p.expected("the end of the line")
		}
		if p.err != nil {
			return Script{}, fmt.Errorf("script line %d: %w", i+1, p.err)
		}
	}
	if len(s.tables) == 0 {
		return Script{}, errors.New("script defines no table")
	}
	if _, err := NewModel(s.tables...); err != nil {
		return Script{}, fmt.Errorf("script: %w", err)
	}
	return s, nil
}

func (p *parser) header() (seed uint64) {
	p.expect("lsmtest")
	if v := p.count(); v > scriptVersion {
		p.failf("version %d is newer than this kit, which reads up to %d", v, scriptVersion)
	}
	if p.accept("seed") {
		seed = convert(p, "a seed", func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 64) })
	}
	return seed
}

func (p *parser) table() Table {
	t := Table{Name: p.name()}
	t.Columns = commaList(p, p.column)
	p.expect("key")
	t.Key = commaList(p, p.name)
	if p.accept("order") {
		t.OrderBy = p.name()
	}
	for p.accept("index") {
		t.Indexes = append(t.Indexes, p.index())
	}
	return t
}

func (p *parser) column() Column {
	c := Column{Name: p.name(), Type: oneOf(p, Int64, Int32, String, Vector, List)}
	if c.Type == Vector {
		c.Dim = p.count()
	}
	return c
}

func (p *parser) index() Index {
	return Index{Kind: oneOf(p, IndexVector, IndexText, IndexOrdered), Column: p.name()}
}

func (p *parser) step(keepSource bool) step {
	var s step
	if kind := p.peek(); kind == "fail" || kind == "crash" && p.peekAt(1) == "at" {
		p.next()
		p.expect("at")
		s.fault = Fault{At: p.count(), Crash: kind == "crash"}
		p.expect("during")
	}
	if keepSource {
		s.source = p.rest()
	}
	s.verb = verb(p.peek())
	if _, ok := verbs[s.verb]; ok && s.verb != doWrite && s.verb != doSpan {
		p.next()
	} else {
		s.verb = doWrite
	}
	if s.verb.has(named) {
		s.name = p.name()
	}
	p.arguments(&s)
	if s.verb.has(reads) && p.accept("at") {
		s.at = p.name()
	}
	s.graph = s.verb == doSearch && p.accept("graph")
	if p.accept("=>") {
		s.want = p.answer(s.verb)
	}
	if s.fault.At > 0 && (!s.verb.has(faultable) || s.held) {
		p.failf("a fault cannot be injected into this step")
	}
	return s
}

func (p *parser) arguments(s *step) {
	switch s.verb {
	case doWrite, doStale:
		s.batch = p.batch()
	case doReset:
		s.name = p.text()
	case doAlter:
		s.alter = p.alteration()
	case doCompact:
		if p.done() {
			return
		}
		s.verb, s.table = doSpan, p.name()
		p.expect("last")
		s.n, s.skip, s.held = p.count(), p.option("skip"), p.accept("held")
	case doMerge:
		if p.accept("prefer") {
			s.prefer = oneOf(p, Source, Target)
		}
	case doTake, doChanges:
		s.table = p.name()
	case doGet:
		s.table, s.key = p.name(), p.row()
	case doCount:
		s.table, s.where = p.name(), p.where()
	case doScan:
		s.table, s.where, s.n = p.name(), p.where(), p.option("limit")
	case doSearch, doMatch:
		s.table, s.column = p.name(), p.name()
		if s.verb == doSearch {
			s.vector = p.vector()
		} else {
			s.text = p.text()
		}
		p.expect("top")
		s.n, s.where = p.count(), p.where()
	}
}

func (p *parser) answer(v verb) *answer {
	switch v {
	case doWrite, doMerge:
		p.expect("conflict")
		return &answer{conflict: true}
	case doCount:
		return &answer{count: int(p.integer())}
	case doGet, doScan, doSearch, doMatch:
		if p.accept("none") {
			return &answer{}
		}
		return &answer{rows: p.rows()}
	}
	p.failf("%s has no answer to state", v)
	return nil
}

func (p *parser) batch() Batch {
	var b Batch
	for more := true; more; more = p.accept(";") {
		if p.accept("advance") {
			b.Advances = append(b.Advances, Advance{p.text(), p.integer(), p.integer()})
			continue
		}
		op := Op{Kind: OpKind(p.peek())}
		switch op.Kind {
		case OpUpsert, OpDelete, OpPatch:
			p.next()
			op.Table, op.Padding, op.Rows = p.name(), p.option("padded"), p.rows()
		case OpDeleteWhere:
			p.next()
			op.Table = p.name()
			p.expect("where")
			op.Where = p.filter(0)
		case OpTruncate:
			p.next()
			op.Table = p.name()
		default:
			p.expected("a step")
		}
		b.Ops = append(b.Ops, op)
	}
	return b
}

func (p *parser) alteration() Alteration {
	a := Alteration{Table: p.name(), Kind: oneOf(p, AddColumn, DropColumn, RenameColumn, WidenColumn, AddIndex, DropIndex)}
	switch a.Kind {
	case AddColumn:
		a.Column = p.column()
	case AddIndex, DropIndex:
		a.Index = p.index()
	case RenameColumn:
		a.Column.Name, a.NewName = p.name(), p.name()
	default:
		a.Column.Name = p.name()
	}
	return a
}

func (p *parser) rows() []Row {
	var rows []Row
	add := func() { rows = append(rows, p.row()) }
	for more := true; more; more = p.peek() == "{" || p.peek() == "for" {
		if p.peek() == "for" {
			p.loop(add)
		} else {
			add()
		}
	}
	return rows
}

func (p *parser) row() Row {
	r := Row{}
	for p.expect("{"); p.until("}"); {
		name := p.name()
		if _, ok := r[name]; ok {
			p.failf("a row names column %s twice", name)
		}
		p.expect("=")
		r[name] = p.value()
	}
	return r
}

func (p *parser) where() *Filter {
	if !p.accept("where") {
		return nil
	}
	return p.filter(0)
}

func (p *parser) filter(depth int) *Filter {
	return p.chain(Or, func() *Filter {
		return p.chain(And, func() *Filter { return p.condition(depth) })
	})
}

func (p *parser) chain(op Operator, operand func() *Filter) *Filter {
	operands := []*Filter{operand()}
	for p.accept(string(op)) {
		operands = append(operands, operand())
	}
	if len(operands) == 1 {
		return operands[0]
	}
	return &Filter{Op: op, Operands: operands}
}

func negate(f *Filter) *Filter { return &Filter{Op: Not, Operands: []*Filter{f}} }

func (p *parser) condition(depth int) *Filter {
	if depth > maxDepth {
		p.failf("a filter is nested more than %d deep", maxDepth)
	}
	if p.accept("not") {
		if p.peek() != "(" {
			depth++
		}
		return negate(p.condition(depth))
	}
	if p.accept("(") {
		defer p.expect(")")
		return p.filter(depth + 1)
	}
	f, negated := &Filter{Column: p.name()}, false
	switch {
	case p.accept("is"):
		f.Op, negated = IsNull, p.accept("not")
		p.expect("null")
	case p.peek() == "not" || p.peek() == "in":
		f.Op, negated = In, p.accept("not")
		p.expect("in")
		f.Values = commaList(p, p.value)
	default:
		f.Op, f.Values = oneOf(p, Eq, Ne, Lt, Le, Gt, Ge), []any{p.value()}
	}
	if negated {
		return negate(f)
	}
	return f
}
