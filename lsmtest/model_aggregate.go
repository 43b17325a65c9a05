package lsmtest

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
)

const (
	sumDigits      = 38   // that a sum of decimals may have without overflowing
	floatTolerance = 1e-9 // of a sum of floats and of a mean, as a share of that of the absolute values
)

// A group is the right answer for some rows.
type group struct {
	row       Row
	slack     map[string]float64 // for the measures that may be rounded
	distinct  int                // the values that its counts of them have met
	overflows bool
}

// groupKey spells some values of a row, alike if a filter finds them equal.
func groupKey(r Row, columns ...string) string {
	return join(columns, " ", func(name string) string {
		if x, ok := r[name].(float64); ok && x == 0 {
			return formatValue(0.0)
		}
		return formatValue(r[name])
	})
}

// aggregate returns the groups by their groupKey.
func (m *Model) aggregate(s Summary) map[string]*group {
	members := map[string][]Row{}
	if len(s.By) == 0 {
		members[""] = nil
	}
	for _, r := range m.Scan(Query{Table: s.Table, Where: s.Where}) {
		k := groupKey(r, s.By...)
		members[k] = append(members[k], r)
	}
	t, groups := m.table(s.Table), make(map[string]*group, len(members))
	for k, rows := range members {
		g := &group{row: Row{}, slack: map[string]float64{}}
		for _, name := range s.By {
			g.row[name] = rows[0][name]
		}
		for _, of := range s.Of {
			c, _ := t.column(of.Column)
			g.row[of.Name()] = g.measure(of, c, rows)
		}
		groups[k] = g
	}
	return groups
}

func (g *group) measure(of Measure, c Column, rows []Row) any {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return of.Column != "" && r[of.Column] == nil })
	switch {
	case of.Func == FuncCount:
		return int64(len(rows))
	case of.Func == FuncDistinct:
		seen := map[string]bool{}
		for _, r := range rows {
			seen[groupKey(r, c.Name)] = true
		}
		g.distinct += len(seen)
		return int64(len(seen))
	case len(rows) == 0:
		return nil
	case of.Func == FuncMin || of.Func == FuncMax:
		return slices.MinFunc(rows, Order{Column: c.Name, Descending: of.Func == FuncMax}.compare)[c.Name]
	case of.Func == FuncSum && !c.Type.float():
		return g.exactSum(c, rows)
	}
	var sum, size float64
	for _, r := range rows {
		x, ok := r[c.Name].(float64)
		if !ok {
			x, _ = exactly(r[c.Name]).Float64()
		}
		sum, size = sum+x, size+math.Abs(x)
	}
	if of.Func == FuncAvg {
		sum, size = sum/float64(len(rows)), size/float64(len(rows))
	}
	g.slack[of.Name()] = floatTolerance*size + math.SmallestNonzeroFloat64
	return sum
}

func (g *group) exactSum(c Column, rows []Row) any {
	sum := new(big.Rat)
	for _, r := range rows {
		sum.Add(sum, exactly(r[c.Name]))
	}
	if c.Type.integer() && sum.Num().IsInt64() {
		return sum.Num().Int64()
	}
	g.overflows = g.overflows || c.Type.integer() || !Column{Type: Decimal, Precision: sumDigits, Scale: c.Scale}.accepts(sum)
	return sum
}

// exactly returns nil for what is neither an integer nor a decimal.
func exactly(v any) *big.Rat {
	if n, ok := v.(int64); ok {
		return big.NewRat(n, 1)
	}
	r, _ := v.(*big.Rat)
	return r
}

// allows reports whether a value is right for one of the group's measures.
func (g *group) allows(of Measure, got any) bool {
	want := g.row[of.Name()]
	if of.Func == FuncSum && exactly(want) != nil {
		got, want = exactly(got), exactly(want)
	}
	if direction, ok := compareValues(want, got); ok && direction == 0 || want == nil && got == nil {
		return true
	}
	slack, rounded := g.slack[of.Name()]
	x, isFloat := got.(float64)
	y, _ := want.(float64)
	return rounded && isFloat && math.Abs(x-y) <= min(slack, math.MaxFloat64)
}

func (of Measure) validate(t Table) error {
	c, ok := t.column(of.Column)
	switch of.Func {
	case FuncCount:
		ok = ok || of.Column == ""
	case FuncSum, FuncAvg:
		// An adapter may store other values for a single digit, which would have another sum.
		ok = c.Type.integer() || c.Type.float() || c.Type == Decimal && c.Precision > 1
	default:
		ok = ok && c.Type.ordered()
	}
	return require(ok, "table %s has no column that gives %s", t.Name, of.Name())
}

func (s Summary) validate(t Table) (err error) {
	names := slices.Clone(s.By)
	for _, name := range s.By {
		err = errors.Join(err, t.validateOrdered(name))
	}
	for _, of := range s.Of {
		names, err = append(names, of.Name()), errors.Join(err, of.validate(t))
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("a group would have %s twice", name)
		}
	}
	return err
}

func rowsOfGroups(groups map[string]*group) (rows []Row) {
	for _, k := range sortedKeys(groups) {
		rows = append(rows, groups[k].row)
	}
	return rows
}
