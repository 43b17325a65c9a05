package lsmtest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Parse reads a script. It checks the syntax and the tables; whether each step
// makes sense where it stands is checked when the script is played.
func Parse(text string) (Script, error) {
	var s Script
	p := newParser(1)
	started := false
	for i, text := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		switch p.start(text); {
		case p.done():
		case !started:
			s.seed, started = p.header(), true
		case len(s.steps) == 0 && p.accept("table"):
			s.tables = append(s.tables, p.table())
		case p.peek() == "for":
			p.loop(func() { s.steps = p.appendStep(s.steps, false) })
		default:
			// A step may be printed under a later version than it was written in.
			s.steps = p.appendStep(s.steps, p.version == scriptVersion || !splitsDifferently(text))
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
	if p.version = p.count(); p.version > scriptVersion {
		p.failf("version %d is newer than this kit, which reads up to %d", p.version, scriptVersion)
	}
	if p.accept("seed") {
		seed = convert(p, "a seed", func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 64) })
	}
	return seed
}

func (p *parser) table() Table {
	t := Table{Name: p.tableName()}
	t.Columns = commaList(p, p.column)
	p.expect("key")
	t.Key = commaList(p, p.name)
	if p.accept("order") {
		t.OrderBy = p.name()
	}
	if p.acceptNew("keep") {
		t.KeepDeletes = p.duration()
	}
	if p.acceptNew("expire") {
		t.Lifetime = p.lifetime()
	}
	for p.accept("index") {
		t.Indexes = append(t.Indexes, p.index())
	}
	return t
}

func (p *parser) lifetime() Lifetime {
	if p.peekAt(1) != "after" {
		p.expect("never")
		return Lifetime{}
	}
	column := p.name()
	p.next()
	return Lifetime{column, p.duration()}
}

func (p *parser) tableName() string {
	p.current = p.name()
	return p.current
}

func (p *parser) column() Column {
	c := Column{Name: p.name(), Type: oneOf(p, types...)}
	if slices.Index(types, c.Type) > slices.Index(types, List) {
		p.needsVersion2("the type " + string(c.Type))
	}
	switch c.Type {
	case Vector:
		c.Dim = p.count()
	case Decimal:
		if digits := commaList(p, p.integer); len(digits) == 2 {
			c.Precision, c.Scale = int(digits[0]), int(digits[1])
		}
	case Timestamp:
		for unit, name := range unitNames {
			if p.peek() == name {
				c.Unit = unit
			}
		}
		if c.Unit != 0 {
			p.next()
		}
	}
	if c.NotNull = p.acceptNew("not"); c.NotNull {
		p.expect("null")
	}
	p.declare(c.Name, c.Type.float())
	if p.acceptNew("default") {
		c.Default = p.valueOf(c.Name)
	}
	return c
}

func (p *parser) index() Index {
	ix := Index{Kind: oneOf(p, IndexVector, IndexText, IndexOrdered), Column: p.name()}
	if metric := Metric(p.peek()); metricNeeds[metric] != base && p.acceptNew(string(metric)) {
		ix.Metric = metric
	}
	return ix
}

func (p *parser) appendStep(steps []step, keepSource bool) []step {
	if len(steps) == maxSteps {
		p.failf("the script has more than %d steps with its loops unrolled", maxSteps)
	}
	return append(steps, p.step(keepSource))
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
	s.follower = verb(p.peekAt(1)).has(reads) && p.acceptNew(string(doCatchUp))
	s.verb = verb(p.peek())
	if needs := verbs[s.verb].needs; needs != base && !slices.Contains(AllCapabilities(), needs) {
		p.needsVersion2(strconv.Quote(p.peek()))
	}
	if _, ok := verbs[s.verb]; ok && s.verb != doWrite && s.verb != doSpan {
		p.next()
	} else {
		s.verb = doWrite
	}
	if s.verb.has(named) {
		s.name = p.name()
	}
	p.arguments(&s)
	if s.verb.has(reads) && !s.follower && p.accept("at") {
		s.at = p.name()
	}
	s.graph = s.verb == doSearch && !s.follower && p.accept("graph")
	if s.verb == doSearch && p.acceptNew("finds") {
		s.finds = p.count()
	}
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
	case doContend:
		p.expect("at")
		s.n, s.batch = p.count(), p.batch()
	case doReset:
		s.name = p.text()
	case doWait:
		s.wait = p.duration()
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
		if r := reach(p.peek()); reachNeeds[r] != base && p.acceptNew(string(r)) {
			s.reach = r
		}
		if p.accept("prefer") {
			s.prefer = oneOf(p, Source, Target)
		}
	case doCreate:
		s.def = p.table()
	case doTake, doChanges, doDrop:
		s.table = p.name()
	case doGet:
		s.table, s.key = p.tableName(), p.row()
	case doCount:
		s.table, s.where = p.tableName(), p.where()
	case doScan:
		s.table, s.selected, s.where, s.n = p.tableName(), p.projection(), p.where(), p.option("limit")
	case doSort, doPage, doNext, doAggregate:
		p.query(s)
	case doSearch, doMatch, doPhrase, doHybrid:
		s.table, s.column = p.tableName(), p.name()
		if s.verb == doSearch {
			s.vector = p.vector()
		} else {
			s.text = p.text()
		}
		if s.verb == doHybrid {
			s.beside, s.vector = p.name(), p.vector()
		}
		p.expect("top")
		s.n, s.selected, s.where = p.count(), p.projection(), p.where()
	}
}

func (p *parser) answer(v verb) *answer {
	switch v {
	case doWrite, doMerge:
		p.expect("conflict")
		return &answer{conflict: true}
	case doCount:
		return &answer{count: int(p.integer())}
	case doGet, doScan, doSearch, doMatch, doPhrase, doHybrid, doSort, doPage, doNext, doAggregate:
		if p.accept("none") {
			return &answer{}
		}
		return &answer{rows: p.rows()}
	}
	p.failf("%s has no answer to state", v)
	return nil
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
		r[name] = p.valueOf(name)
	}
	return r
}

func (p *parser) projection() *Projection {
	if !p.acceptNew("select") {
		return nil
	}
	return new(Projection(commaList(p, p.name)))
}
