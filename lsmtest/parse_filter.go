package lsmtest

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
	case p.acceptNew(string(Like)):
		f.Op, f.Values = Like, []any{p.text()}
	case p.acceptNew(string(ILike)):
		f.Op, f.Values = ILike, []any{p.text()}
	case p.acceptNew(string(Contains)):
		f.Op, f.Values = Contains, []any{p.operand(f.Column)}
	case p.peek() == "not" || p.peek() == "in":
		f.Op, negated = In, p.accept("not")
		p.expect("in")
		f.Values = commaList(p, func() any { return p.operand(f.Column) })
	default:
		f.Op, f.Values = oneOf(p, Eq, Ne, Lt, Le, Gt, Ge), []any{p.operand(f.Column)}
	}
	if negated {
		return negate(f)
	}
	return f
}

func (p *parser) operand(column string) any {
	if !p.acceptNew("column") {
		return p.valueOf(column)
	}
	p.expect("(")
	defer p.expect(")")
	return Ref(p.name())
}
