package filter

import "slices"

// A node is a bound condition.
type node interface {
	// prepare is called once, on the finished tree. It reports the columns read.
	prepare(reads func(col int))
	judge(b Block) Verdict
	// narrow clears the bits of sel whose rows the condition is not true for.
	// Bit i stands for row from+i.
	narrow(e *Evaluator, from int, sel []uint64) error
}

// truth is the same for every row. A condition that is always NULL is false here.
type truth bool

func (truth) prepare(func(int)) {}

func (t truth) judge(Block) Verdict { return All * Verdict(bit(bool(t))) }

func (t truth) narrow(_ *Evaluator, _ int, sel []uint64) error {
	if !t {
		clear(sel)
	}
	return nil
}

// A member is true where a value is not NULL and is in a set.
type member struct {
	ref    *reference
	set    set
	kernel kernel
}

func within(ref *reference, s set) node {
	if len(s) == 0 {
		return truth(false)
	}
	return &member{ref: ref, set: s}
}

func (m *member) prepare(reads func(int)) {
	reads(m.ref.Column)
	m.kernel = kernelFor(&m.ref.domain, m.set)
}

func (m *member) judge(b Block) Verdict {
	stats := b.Stats(m.ref.Column)
	switch {
	case stats == nil:
		return Unknown
	case stats.Nulls == b.Rows():
		return None
	case m.ref.Path != "":
		return Unknown
	case stats.Nulls > 0:
		return min(m.set.judge(stats.Min, stats.Max), Unknown)
	}
	return m.set.judge(stats.Min, stats.Max)
}

func (m *member) narrow(e *Evaluator, from int, sel []uint64) error {
	d, from, err := m.ref.load(e, from, sel)
	if err == nil {
		m.kernel(d, from, sel)
	}
	return err
}

// A complement is true where its node is false or NULL.
type complement struct{ node }

func complementOf(n node) node {
	if t, ok := n.(truth); ok {
		return !t
	}
	return complement{n}
}

func (c complement) judge(b Block) Verdict { return All - c.node.judge(b) }

func (c complement) narrow(e *Evaluator, from int, sel []uint64) error {
	passed := e.clone(sel)
	defer e.release(passed)
	err := c.node.narrow(e, from, passed)
	andNot(sel, passed)
	return err
}

type allOf []node

func (nodes allOf) prepare(reads func(int)) {
	for _, n := range nodes {
		n.prepare(reads)
	}
}

func (nodes allOf) judge(b Block) Verdict {
	v := All
	for i := 0; i < len(nodes) && v != None; i++ {
		v = min(v, nodes[i].judge(b))
	}
	return v
}

func (nodes allOf) narrow(e *Evaluator, from int, sel []uint64) error {
	for i := 0; i < len(nodes) && !isEmpty(sel); i++ {
		if err := nodes[i].narrow(e, from, sel); err != nil {
			return err
		}
	}
	return nil
}

// anyOf is true where not all of its terms fail.
type anyOf struct {
	complement
	terms []node
}

func newAnyOf(terms []node) anyOf {
	failures := make(allOf, len(terms))
	for i, term := range terms {
		failures[i] = complement{term}
	}
	return anyOf{complement{failures}, terms}
}

// join returns the AND or else the OR of nodes: flat, with one member for each
// column, and with the cheap nodes first.
func join(and bool, nodes ...node) node {
	if len(nodes) == 1 {
		return nodes[0]
	}
	var out []node
	var refs []*reference
	// An intersection is found as the complement of the union of complements.
	intervals := map[*reference][]interval{}
	for _, n := range flatten(and, nodes) {
		m, ok := n.(*member)
		if !ok {
			out = append(out, n)
			continue
		}
		if _, seen := intervals[m.ref]; !seen {
			refs = append(refs, m.ref)
		}
		intervals[m.ref] = append(intervals[m.ref], m.set.complementIf(and)...)
	}
	for _, ref := range refs {
		out = append(out, within(ref, union(intervals[ref]).complementIf(and)))
	}
	out = slices.DeleteFunc(out, func(n node) bool { return n == node(truth(and)) })
	slices.SortStableFunc(out, func(a, b node) int { return cost(a) - cost(b) })
	switch {
	case len(out) == 0:
		return truth(and)
	case len(out) == 1 || out[0] == node(truth(!and)):
		return out[0]
	case and:
		return allOf(out)
	}
	return newAnyOf(out)
}

func flatten(and bool, nodes []node) []node {
	flat := make([]node, 0, len(nodes))
	for _, n := range nodes {
		if all, ok := n.(allOf); ok && and {
			flat = append(flat, all...)
		} else if some, ok := n.(anyOf); ok && !and {
			flat = append(flat, some.terms...)
		} else {
			flat = append(flat, n)
		}
	}
	return flat
}

// cost ranks nodes by their time for one row.
func cost(n node) int {
	switch n := n.(type) {
	case truth:
		return 0
	case complement:
		return cost(n.node)
	case *member:
		if _, ok := n.ref.InPlace(); !ok {
			return 4
		}
		if n.set.isFull() || !n.ref.kind.isBytes() && n.ref.width <= 8 && len(n.set) <= maxPasses {
			return 1
		}
		return 2
	}
	return 3
}
