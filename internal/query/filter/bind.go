package filter

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// A binder turns syntax into nodes. Given not, each method returns the node that
// is true where its condition is false, which leaves out where it is NULL.
type binder struct {
	schema     *arrow.Schema
	args       []any
	references []*reference
	used       []constant // the arguments, as they have been read
}

// An operand is a reference or else a constant.
type operand struct {
	ref *reference
	constant
	offset int
}

func (o operand) isNull() bool {
	if o.ref != nil {
		return o.ref.kind == kindNull
	}
	return o.kind == kindNull
}

// beside returns what an operand means where it is compared with another.
func (o operand) beside(other operand) operand {
	if other.ref != nil {
		o.constant = o.against(&other.ref.domain)
	}
	return o
}

func (b *binder) disjunction(d *disjunction, not bool) (node, error) {
	return joinEach(d.Terms, not, func(c *conjunction) (node, error) {
		return joinEach(c.Terms, !not, func(p *predicate) (node, error) { return b.predicate(p, not) })
	})
}

func joinEach[T any](terms []T, and bool, bind func(T) (node, error)) (node, error) {
	nodes := make([]node, len(terms))
	for i, t := range terms {
		var err error
		if nodes[i], err = bind(t); err != nil {
			return nil, err
		}
	}
	return join(and, nodes...), nil
}

func (b *binder) predicate(p *predicate, not bool) (node, error) {
	not = not != (len(p.Nots)%2 == 1)
	t := p.Left.bare()
	switch {
	case p.Compare == nil && p.Is == nil && p.Match == nil:
		return b.condition(t, not)
	case p.Is != nil && p.Is.What != "NULL":
		n, err := b.condition(t, p.Is.What == "FALSE")
		if err != nil || not == p.Is.Not {
			return n, err
		}
		return complementOf(n), nil
	case p.Compare != nil && t.isCondition():
		op, right := operators[p.Compare.Op], p.Compare.Right.Token.Value
		if p.Compare.Right.Steps == nil && (op == equal || op == less|greater) && (right == "TRUE" || right == "FALSE") {
			return b.condition(t, not != ((op == equal) != (right == "TRUE")))
		}
	}
	left, err := b.operand(t)
	switch {
	case err != nil:
		return nil, err
	case p.Is != nil:
		return isNull(left, not != p.Is.Not), nil
	case p.Compare != nil:
		return b.compare(left, operators[p.Compare.Op].negatedIf(not), p.Compare.Right)
	}
	return b.match(left, p.Match, not != p.Match.Not)
}

// condition binds a bare term that stands where a truth value is needed.
func (b *binder) condition(t *term, not bool) (node, error) {
	switch {
	case t.Nested != nil:
		return b.disjunction(t.Nested.Body, not)
	case t.isCondition():
		return b.call(t, not)
	}
	o, err := b.operand(t)
	switch {
	case err != nil:
		return nil, err
	case o.isNull():
		return truth(false), nil
	case o.ref != nil && o.ref.kind != kindBool:
		return nil, faultAt(o.offset, "%s, not a condition: compare it with something", o.ref)
	case o.ref == nil && o.kind != kindBool:
		return nil, faultAt(o.offset, "%s is not a condition", o.kind)
	}
	return compare(o, equal, operand{constant: boolConstant(!not)})
}

func (b *binder) match(left operand, m *match, not bool) (node, error) {
	switch {
	case m.In != nil:
		return b.in(left, m.In, not)
	case m.Pattern != nil:
		return b.like(left, m, not)
	}
	low, err := b.compare(left, (greater | equal).negatedIf(not), m.Low)
	if err != nil {
		return nil, err
	}
	high, err := b.compare(left, (less | equal).negatedIf(not), m.High)
	if err != nil {
		return nil, err
	}
	return join(!not, low, high), nil
}

func (b *binder) in(left operand, terms []*term, not bool) (node, error) {
	items := make([]operand, 0, len(terms))
	for _, t := range terms {
		o, err := b.operand(t)
		if err != nil {
			return nil, err
		}
		items = o.appendElements(items)
	}
	return among(left, items, not)
}

// appendElements appends the elements of a list, or else the operand itself.
func (o operand) appendElements(items []operand) []operand {
	if o.kind != kindList {
		return append(items, o)
	}
	items = slices.Grow(items, len(o.list))
	for _, c := range o.list {
		items = append(items, operand{constant: c, offset: o.offset})
	}
	return items
}

// among binds IN. It makes one set of all the constants, as there may be very many.
func among(left operand, items []operand, not bool) (node, error) {
	if len(items) == 0 {
		return join(true, truth(not), isNull(left, true)), nil
	}
	var nodes []node
	points, constants := make([]interval, 0, len(items)), false
	for _, item := range items {
		item = item.beside(left)
		if left.ref == nil || left.isNull() || item.ref != nil || item.isNull() {
			n, err := compare(left, equal.negatedIf(not), item)
			if err != nil {
				return nil, err
			}
			nodes = append(nodes, n)
			continue
		}
		p, side, err := left.ref.locateOperand(item)
		if err != nil {
			return nil, err
		}
		constants = true
		if side == 0 {
			points = append(points, interval{bound{point: p}, bound{point: p}})
		}
	}
	if constants {
		nodes = append(nodes, within(left.ref, union(points).complementIf(not)))
	}
	return join(not, nodes...), nil
}

func (r *reference) locateOperand(o operand) (*point, int, error) {
	p, side, err := r.locate(o.constant)
	if err != nil {
		return nil, 0, faultAt(o.offset, "%s: %v", r, err)
	}
	return p, side, nil
}

func (b *binder) compare(left operand, op operator, t *term) (node, error) {
	right, err := b.operand(t)
	if err != nil {
		return nil, err
	}
	return compare(left, op, right)
}

func compare(left operand, op operator, right operand) (node, error) {
	left, right = left.beside(right), right.beside(left)
	switch {
	case left.isNull() || right.isNull():
		return truth(false), nil
	case left.ref == nil && right.ref == nil:
		order, err := compareConstants(left.constant, right.constant)
		if err != nil {
			return nil, faultAt(right.offset, "%v", err)
		}
		return truth(op.holds(order)), nil
	case left.ref == nil:
		return compare(right, op.mirrored(), left)
	case right.ref == nil:
		p, side, err := left.ref.locateOperand(right)
		if err != nil {
			return nil, err
		}
		return within(left.ref, setOf(op, p, side)), nil
	case !left.ref.kind.comparesWith(right.ref.kind):
		return nil, faultAt(right.offset, "%s and %s: they cannot be compared", left.ref, right.ref)
	}
	return &pair{left.ref, right.ref, op}, nil
}

func isNull(o operand, not bool) node {
	if o.ref == nil || o.isNull() {
		return truth(o.isNull() != not)
	}
	notNull := within(o.ref, set{{}})
	if not {
		return notNull
	}
	return complementOf(notNull)
}

func (b *binder) call(t *term, not bool) (node, error) {
	args := t.Named.Call.Args
	if t.function() != "list_contains" {
		return nil, noFunction(t)
	}
	if len(args) != 2 || t.Named.Call.Distinct || t.Named.Call.As != nil {
		return nil, faultAt(t.offset(), "list_contains takes a list and a value")
	}
	list, err := b.operand(args[0])
	if err != nil {
		return nil, err
	}
	item, err := b.operand(args[1])
	if err != nil {
		return nil, err
	}
	return listContains(list, item, not)
}
