package lsmtest

// This file reads and prints the steps that sort, page and aggregate.

func (p *parser) query(s *step) {
	switch s.verb {
	case doAggregate:
		s.table, s.measures = p.tableName(), commaList(p, p.measure)
		if p.accept("by") {
			s.by = commaList(p, p.name)
		}
		s.where = p.where()
		return
	case doNext:
		s.selected = p.projection()
	default:
		s.table = p.tableName()
		p.expect("by")
		s.order, s.selected, s.where = commaList(p, p.order), p.projection(), p.where()
	}
	if s.n = p.option("limit"); s.n == 0 && s.verb != doSort {
		p.expect("limit")
	}
}

func (p *parser) order() Order {
	o := Order{Column: p.name(), Descending: p.accept("desc"), NullsFirst: p.accept("nulls")}
	if o.NullsFirst {
		p.expect("first")
	}
	return o
}

var functions = []Function{FuncCount, FuncSum, FuncMin, FuncMax, FuncAvg, FuncDistinct}

func (p *parser) measure() Measure {
	m := Measure{Func: oneOf(p, functions...)}
	if p.expect("("); !p.accept("*") {
		m.Column = p.name()
	}
	p.expect(")")
	return m
}

func formatOrder(by []Order) string {
	return "(" + join(by, ", ", func(o Order) string {
		l := line{formatName(o.Column)}
		l.addIf(o.Descending, "desc")
		l.addIf(o.NullsFirst, "nulls first")
		return l.String()
	}) + ")"
}

func formatMeasures(measures []Measure) string {
	return "(" + join(measures, ", ", func(m Measure) string {
		if m.Column != "" {
			m.Column = formatName(m.Column)
		}
		return m.Name()
	}) + ")"
}
