// Package group computes aggregates. It numbers the groups of a few thousand rows at a time, and
// then runs one tight loop for each measure.
//
// It knows nothing of sources or liveness: the caller gives it the rows that count.
package group

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// maxStretch is the most rows that are taken at a time.
const maxStretch = sizes.MaxGroupStretch

// inOrder is the rows of an array that was made for one stretch.
var inOrder = column.Count(nil, 0, maxStretch)

// A Plan says what to compute. It is not changed once it has a Table.
type Plan struct {
	// Fields describe the result: what it is grouped by, then the measures.
	Fields []arrow.Field
	// Columns are those that it reads.
	Columns []int

	by       []*derive.Value
	measures []measure
}

// By adds a value to group by. They all come before the first measure.
func (p *Plan) By(v *derive.Value) error {
	if !column.Ordered(v.Field.Type) {
		return fmt.Errorf("%s, which cannot be grouped by", v)
	}
	p.by = append(p.by, v)
	return p.add(v.Field, v)
}

// Measure adds a function of a value, which is nil for a count of rows. An empty name means SQL for it.
func (p *Plan) Measure(function string, of *derive.Value, name string) error {
	m, err := measureOf(function, of)
	if err != nil {
		return err
	}
	if name != "" {
		m.field.Name = name
	}
	p.measures = append(p.measures, m)
	return p.add(m.field, of)
}

func (p *Plan) add(f arrow.Field, reads *derive.Value) error {
	if slices.ContainsFunc(p.Fields, func(other arrow.Field) bool { return other.Name == f.Name }) {
		return fmt.Errorf("the result would have two columns named %s", derive.Quote(f.Name))
	}
	if p.Fields = append(p.Fields, f); reads != nil && !slices.Contains(p.Columns, reads.Column) {
		p.Columns = append(p.Columns, reads.Column)
	}
	return nil
}

// A Table is the groups of the rows so far. It serves one goroutine.
type Table struct {
	plan   *Plan
	keys   grouper
	states []state // of each measure

	by         []vector
	groups     [maxStretch]uint32
	rows, tags [maxStretch]uint32 // the rows that are not NULL, and their groups
}

// NewTable returns a table without rows. With nothing to group by, it has its one group already.
func (p *Plan) NewTable(sizes *sizes.Table) *Table {
	t := &Table{plan: p, keys: grouper{sizes: sizes}, by: make([]vector, len(p.by))}
	for _, v := range p.by {
		t.keys.addColumn(v.Field.Type)
	}
	for _, m := range p.measures {
		t.states = append(t.states, m.start(&t.keys))
	}
	t.grow()
	return t
}

func (t *Table) grow() {
	for _, s := range t.states {
		s.grow(t.keys.len())
	}
}

// Len returns the number of groups.
func (t *Table) Len() int { return t.keys.len() }

// Size returns the bytes that grow with the groups.
func (t *Table) Size() int64 {
	size := t.keys.size()
	for _, s := range t.states {
		size += s.size()
	}
	return int64(size)
}

// A vector is some rows of an array.
type vector struct {
	data arrow.ArrayData
	rows []uint32
}

// OneGroup reports whether the statistics of a block put all its rows in one group.
func (p *Plan) OneGroup(stats func(col int) *column.Stats) bool {
	return !slices.ContainsFunc(p.by, func(v *derive.Value) bool { return !v.Constant(stats(v.Column)) })
}

// Add counts some rows of a block, which ascend. It has the array of each of the plan's Columns.
func (t *Table) Add(arrays []arrow.ArrayData, rows []uint32, oneGroup bool) {
	stretch := t.keys.sizes.GroupStretch
	for from := 0; from < len(rows); from += stretch {
		rows, groups := rows[from:min(from+stretch, len(rows))], t.groups[:min(stretch, len(rows)-from)]
		read := func(v *derive.Value, rows []uint32) vector {
			d := arrays[slices.Index(t.plan.Columns, v.Column)]
			if v.Path == "" {
				return vector{d, rows}
			}
			return vector{v.Take(d, rows), inOrder[:len(rows)]}
		}
		assign := func(n int) {
			for i, v := range t.plan.by {
				t.by[i] = read(v, rows[:n])
			}
			t.keys.assign(groups[:n], t.by)
			t.grow()
		}
		if !oneGroup {
			assign(len(rows))
		} else if from == 0 {
			assign(1)
			for i := range groups {
				groups[i] = groups[0]
			}
		}
		t.measure(input{groups: groups, single: oneGroup || isConstant(groups)}, func(v *derive.Value) vector { return read(v, rows) })
	}
}

// measure adds a stretch of rows, whose groups are known.
func (t *Table) measure(all input, read func(*derive.Value) vector) {
	var last *derive.Value // measures of one value share its input
	var in input
	var valid column.Validity // of those in it
	for i, m := range t.plan.measures {
		if m.of == nil {
			t.states[i].add(all)
			continue
		}
		if last == nil || !last.Same(m.of) {
			last, in = m.of, all
			in.vector = read(m.of)
			valid = column.ValidityOf(in.data)
		}
		if sums, ok := t.states[i].(*floatSums); ok && !valid.All() && in.data.DataType().ID() == arrow.FLOAT64 {
			sums.addSparse(in, valid)
			continue
		}
		if !valid.All() {
			in.rows, in.groups = valid.Keep(t.rows[:0], t.tags[:0], in.rows, in.groups)
			valid = column.Validity{}
		}
		if len(in.groups) > 0 {
			t.states[i].add(in)
		}
	}
}

func isConstant(groups []uint32) bool {
	for _, g := range groups {
		if g != groups[0] {
			return false
		}
	}
	return true
}

// Merge adds the rows of another table of the same plan, which it spoils.
func (t *Table) Merge(other *Table) {
	groups := make([]uint32, other.Len())
	t.keys.assignAll(groups, column.Data(other.keys.finish()))
	t.grow()
	for i, s := range t.states {
		s.merge(other.states[i], groups)
	}
}

// Finish returns the columns of the result, and spoils the table. It fails if a sum overflows.
func (t *Table) Finish() ([]arrow.Array, error) {
	n, arrays := t.Len(), t.keys.finish()
	for i, m := range t.plan.measures {
		b := column.NewBuilder(m.field.Type)
		b.Reserve(n)
		if err := t.states[i].finish(b); err != nil {
			return nil, fmt.Errorf("%s: %w", derive.Quote(m.field.Name), err)
		}
		arrays, t.states[i] = append(arrays, b.Finish()), nil
	}
	return arrays, nil
}
