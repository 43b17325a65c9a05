package group

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// The functions that a measure may have.
const (
	Count         = "count"
	CountDistinct = "count distinct"
	Sum           = "sum"
	Avg           = "avg"
	Min           = "min"
	Max           = "max"
)

type measure struct {
	of    *derive.Value
	field arrow.Field
	start func(keys *grouper) state
}

// A state is what a measure knows of each group.
type state interface {
	grow(groups int)
	add(in input)
	// merge takes a state of the same type, and for each of its groups the number here.
	merge(other state, groups []uint32)
	finish(b *column.Builder) error
	size() int
}

// An input is some values, none NULL, and the group of each. A count of rows gets only the groups.
type input struct {
	vector
	groups []uint32
	single bool // they are all one
}

// Spell returns SQL for a function of a value, or of rows if that is nil.
func Spell(function string, of *derive.Value) string {
	switch {
	case of == nil:
		return function + "(*)"
	case function == CountDistinct:
		return "count(DISTINCT " + of.SQL() + ")"
	}
	return function + "(" + of.SQL() + ")"
}

func measureOf(function string, of *derive.Value) (measure, error) {
	m := measure{of: of, field: arrow.Field{Name: Spell(function, of), Type: arrow.PrimitiveTypes.Int64}}
	if function == Count {
		m.start = func(*grouper) state { return new(counts) }
		return m, nil
	}
	if of == nil {
		return m, fmt.Errorf("%s needs a column: only count takes *", derive.Quote(function))
	}
	dt := of.Field.Type
	switch m.field.Nullable = function != CountDistinct; {
	case function == Sum || function == Avg:
		if m.field.Type, m.start = sumOf(dt, function == Avg); m.start == nil {
			return m, fmt.Errorf("%s, and %s needs numbers", of, function)
		}
	case function != CountDistinct && function != Min && function != Max:
		return m, fmt.Errorf("no aggregate %s; there are count, count distinct, sum, avg, min and max", derive.Quote(function))
	case !column.Ordered(dt):
		return m, fmt.Errorf("%s, and %s needs values that compare", of, function)
	case function == CountDistinct:
		m.start = func(keys *grouper) state { return newDistinct(dt, keys) }
	default:
		m.field.Type, m.field.Metadata = dt, of.Field.Metadata
		m.start = func(*grouper) state { return newExtremes(dt, function == Max) }
	}
	return m, nil
}

type counts []int64

func (c *counts) grow(groups int) { *c = extend(*c, groups) }

func (c *counts) size() int { return 8 * cap(*c) }

func (c *counts) add(in input) {
	counts := *c
	if in.single {
		counts[in.groups[0]] += int64(len(in.groups))
		return
	}
	for _, g := range in.groups {
		*at(counts, g)++
	}
}

func (c *counts) merge(other state, groups []uint32) {
	for i, n := range *other.(*counts) {
		(*c)[groups[i]] += n
	}
}

func (c *counts) finish(b *column.Builder) error {
	b.Append(column.Numbers(b.Type(), *c).Data(), 0, len(*c))
	return nil
}

// distinct groups again, by the group and the value.
type distinct struct {
	counts
	seen    grouper
	grouped bool
	ids     [maxStretch]uint32
}

func newDistinct(dt arrow.DataType, keys *grouper) *distinct {
	d := &distinct{seen: grouper{sizes: keys.sizes}, grouped: len(keys.columns) > 0}
	if d.grouped {
		d.seen.addColumn(arrow.PrimitiveTypes.Uint32)
	}
	d.seen.addColumn(dt)
	return d
}

func (d *distinct) size() int { return d.counts.size() + d.seen.size() }

func (d *distinct) add(in input) {
	by := []vector{in.vector}
	if d.grouped {
		by = []vector{{column.Numbers(arrow.PrimitiveTypes.Uint32, in.groups).Data(), inOrder[:len(in.groups)]}, in.vector}
	}
	d.seen.assign(d.ids[:len(in.groups)], by)
}

func (d *distinct) merge(other state, groups []uint32) {
	pairs := column.Data(other.(*distinct).seen.finish())
	if d.grouped {
		theirs := column.Values[uint32](pairs[0])
		for i, g := range theirs {
			theirs[i] = groups[g]
		}
	}
	d.seen.assignAll(make([]uint32, pairs[0].Len()), pairs)
}

func (d *distinct) finish(b *column.Builder) error {
	if first := d.seen.finish()[0]; d.grouped {
		for _, g := range column.Values[uint32](first.Data()) {
			d.counts[g]++
		}
	} else {
		d.counts[0] = int64(first.Len())
	}
	return d.counts.finish(b)
}
