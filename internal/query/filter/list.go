package filter

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

// listContains differs from IN in that a NULL element is merely no match.
func listContains(list, item operand, not bool) (node, error) {
	switch {
	case list.isNull() || item.isNull() && (list.ref == nil || list.ref.kind != kindList): // a Placeholder has yet to meet the elements
		return truth(false), nil
	case list.ref == nil && list.kind == kindList:
		return among(item, slices.DeleteFunc(list.appendElements(nil), operand.isNull), not)
	case list.ref == nil:
		return nil, faultAt(list.offset, "list_contains needs a list, not %s", list.kind)
	case list.ref.kind != kindList:
		return nil, faultAt(list.offset, "%s, and list_contains needs a list", list.ref)
	}
	c := &contains{list: list.ref, item: item.ref, not: not}
	c.element = domainOf(list.ref.dt.(arrow.ListLikeType).ElemField())
	item.constant = item.against(&c.element)
	switch {
	case item.isNull():
		return truth(false), nil
	case c.element.kind == kindNull:
		return join(true, truth(not), isNull(list, true), isNull(item, true)), nil
	case item.ref == nil:
		p, side, err := c.element.locate(item.constant)
		if err != nil {
			return nil, faultAt(item.offset, "%s; of an element: %v", list.ref, err)
		}
		if side != 0 {
			return join(true, truth(not), isNull(list, true)), nil
		}
		c.set = setOf(equal, p, 0)
		c.kernel = kernelFor(&c.element, c.set)
	case !c.element.kind.comparesWith(item.ref.kind):
		return nil, faultAt(item.offset, "%s and %s, which its elements cannot be compared with", list.ref, item.ref)
	}
	return c, nil
}

// contains looks in each list for a constant, with a kernel, or for the value of
// another column.
type contains struct {
	list    *reference
	element domain
	set     set // of the constant
	kernel  kernel
	item    *reference
	not     bool
}

func (c *contains) prepare(reads func(int)) {
	reads(c.list.Column)
	if c.item != nil {
		reads(c.item.Column)
	}
}

func (*contains) judge(Block) Verdict { return Unknown }

func (c *contains) narrow(e *Evaluator, from int, sel []uint64) error {
	lists, first, err := c.list.load(e, from, sel)
	if err != nil {
		return err
	}
	elements := lists.Children()[0]
	// match narrows the elements from start onward to those equal to item k.
	match := func(_, start int, found []uint64) { c.kernel(elements, start, found) }
	if c.item != nil {
		items, j, err := c.item.load(e, from, sel)
		if err != nil {
			return err
		}
		order := comparer(typed{&c.element, elements}, typed{&c.item.domain, items})
		match = func(k, start int, found []uint64) {
			keep(start, found, func(i int) bool { return order(i, j+k) == 0 })
		}
	}
	rows, found := column.ExtentsOf(lists), e.clone(nil)
	keep(0, sel, func(k int) bool {
		start := rows.Start(first + k)
		if found = ones(found[:0], rows.Start(first+k+1)-start); len(found) > 0 {
			keepValid(elements, start, found)
			match(k, start, found)
		}
		return isEmpty(found) == c.not
	})
	e.release(found)
	return nil
}

// ones appends n set bits.
func ones(dst []uint64, n int) []uint64 {
	for ; n > 0; n -= 64 {
		dst = append(dst, math.MaxUint64>>max(64-n, 0))
	}
	return dst
}
