package lsmtest

import (
	"math/rand/v2"
	"slices"
	"time"

	"pgregory.net/rapid"
)

const defaultSteps = 50

// Generate returns a random history for an engine with the given capabilities.
// The same arguments give the same history within one release.
func Generate(seed uint64, caps ...Capability) Script {
	return newGenerator(rand.New(rand.NewPCG(seed, 0)).IntN, setOf(caps)).history(defaultSteps)
}

// Histories generates what [Generate] does, for a property that rapid checks
// and shrinks.
func Histories(caps ...Capability) *rapid.Generator[Script] {
	return drawn(caps, func(g *generator) Script { return g.history(defaultSteps) })
}

// Batches generates writes to a few keys of t, which must be valid for
// [NewModel]. They use the kinds of Op that caps allow, and no offsets.
func Batches(t Table, caps ...Capability) *rapid.Generator[Batch] {
	return drawn(caps, func(g *generator) Batch { return Batch{Ops: g.ops([]modelTable{{Table: t}})} })
}

// Filters generates filters on t that split the rows of [Batches].
func Filters(t Table) *rapid.Generator[*Filter] {
	return drawn(nil, func(g *generator) *Filter { return g.filter(t, 2) })
}

func drawn[T any](caps []Capability, build func(*generator) T) *rapid.Generator[T] {
	return rapid.Custom(func(t *rapid.T) T {
		return build(newGenerator(func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "") }, setOf(caps)))
	})
}

// A generator makes every choice through intN, and 0 is the plainest choice.
// Values come from tiny sets, so that rows collide and cross filters often.
type generator struct {
	intN     func(n int) int
	caps     capSet
	keys     int   // distinct keys in a table
	width    int   // the most rows in an Op
	now      int64 // drifts upward, as the ordering values of a stream do
	runs     bool  // the rows of an Op have neighbouring keys
	sweeping bool  // leave out what a sweep does not need
	noNUL    bool
	tables   []Table // the user's, if any
	world    *world
	names    int
	altered  struct{ table, column string } // by the last alteration
}

func newGenerator(intN func(int) int, caps capSet) *generator {
	return &generator{intN: intN, caps: caps, keys: 6, width: 3}
}

func pick[T any](g *generator, choices ...T) T { return choices[g.intN(len(choices))] }

// oneIn is true one time in n.
func (g *generator) oneIn(n int) bool { return g.intN(n) == n-1 }

var keyShapes = [][]Type{{Int64}, {Int64}, {Int64}, {String}, {String, String}, {Int64, String}, {String, Int64}}

func (g *generator) table(name string) Table {
	t := Table{Name: name}
	add := func(name string, typ Type, index IndexKind) {
		t.Columns = append(t.Columns, g.column(name, typ))
		if index != "" {
			t.Indexes = append(t.Indexes, g.index(index, name))
		}
	}
	maybeOrdered := func() IndexKind {
		if g.caps[OrderedIndex] && g.oneIn(2) {
			return IndexOrdered
		}
		return ""
	}
	keyTypes := slices.DeleteFunc(g.declaredTypes(), Type.float)
	if g.caps[Alter] {
		keyTypes = append(keyTypes, Int32)
	}
	shapes := keyShapes
	if g.caps[Groups] && !g.oneIn(4) {
		shapes = slices.DeleteFunc(slices.Clone(shapes), func(key []Type) bool { return len(key) == 1 })
	}
	for i, typ := range pick(g, shapes...) {
		if g.caps[TypedKeys] && len(keyTypes) > 0 && !g.oneIn(3) {
			typ = pick(g, keyTypes...)
		}
		if g.caps[WideKeys] && typ == Int64 && !g.oneIn(3) {
			typ = Int32
		}
		t.Key = append(t.Key, []string{"id", "sub"}[i])
		add(t.Key[i], typ, "")
	}
	if g.caps[Ordering] && g.oneIn(2) {
		t.OrderBy = "ts"
		switch {
		case g.caps[Timestamps]:
			add("ts", Timestamp, "")
		case g.caps[TypedKeys] && g.caps[Alter]:
			add("ts", Int32, "")
		default:
			add("ts", Int64, "")
		}
	}
	if g.caps[Time] {
		t.KeepDeletes = pick(g, 0, 30*time.Minute, 3*time.Hour)
	}
	add("v", Int64, maybeOrdered())
	if g.oneIn(3) {
		add("s", String, maybeOrdered())
	}
	if g.caps[Alter] {
		add("n", Int32, maybeOrdered())
	}
	if typed := g.declaredTypes(); len(typed) > 0 {
		typ := pick(g, typed...)
		for _, name := range first([]string{"x", "y"}, g.intN(3)) {
			add(name, typ, maybeOrdered())
			typ = pick(g, typ, pick(g, typed...)) // two of a kind can be compared
		}
	}
	if g.caps[Search] {
		add("vec", Vector, IndexVector)
	}
	if g.caps[TextSearch] {
		add("body", String, IndexText)
	}
	if g.caps[Lists] && g.oneIn(2) {
		add("items", List, "")
	}
	g.constrain(&t)
	return t
}

// declaredTypes returns the types with an order that the engine has declared.
func (g *generator) declaredTypes() []Type {
	return slices.DeleteFunc(slices.Clone(types), func(t Type) bool {
		return !t.ordered() || !slices.Contains(declarable, typeNeeds[t]) || !g.caps[typeNeeds[t]]
	})
}

func (g *generator) metrics() []Metric {
	return slices.DeleteFunc([]Metric{MetricL2, MetricCosine, MetricDot}, func(m Metric) bool { return !g.caps[metricNeeds[m]] })
}

// decimals are one that fits 32 bits, one that needs 128, and a single digit, whose few
// values an adapter can map to those of a type that the kit lacks.
var decimals = []Column{{Type: Decimal, Precision: 9, Scale: 2}, {Type: Decimal, Precision: 38, Scale: 10}, {Type: Decimal, Precision: 1}}

func (g *generator) column(name string, typ Type) Column {
	c := Column{Name: name, Type: typ}
	switch typ {
	case Vector:
		c.Dim = 2
	case Decimal:
		c = pick(g, decimals...)
		c.Name = name
	}
	return c
}

func (g *generator) index(kind IndexKind, column string) Index {
	ix := Index{Kind: kind, Column: column}
	if kind == IndexVector {
		ix.Metric = pick(g, g.metrics()...)
	}
	return ix
}

func (g *generator) ops(tables []modelTable) []Op {
	ops := make([]Op, pick(g, 1, 1, 1, 1, 2, 2, 3))
	for i := range ops {
		ops[i] = g.anyOp(pick(g, tables...))
	}
	return ops
}

func (g *generator) op(t Table) Op {
	switch n := g.intN(32); {
	case n == 31 && g.caps[Truncate]:
		return Op{Kind: OpTruncate, Table: t.Name}
	case n >= 29 && g.caps[DeleteWhere]:
		return Op{Kind: OpDeleteWhere, Table: t.Name, Where: g.filter(t, 1)}
	case n >= 24 && g.caps[Patch]:
		return g.keyedOp(t, OpPatch)
	case n >= 16 && n < 24:
		return g.keyedOp(t, OpDelete)
	}
	return g.keyedOp(t, OpUpsert)
}

// keyedOp returns an upsert, a patch or a delete.
func (g *generator) keyedOp(t Table, kind OpKind) Op {
	op := Op{Kind: kind, Table: t.Name}
	if g.oneIn(5) {
		op.Padding = 1 + g.intN(9)
	}
	columns := slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool {
		return t.required(c.Name) || op.Kind == OpDelete || op.Kind == OpPatch && g.oneIn(2)
	})
	g.now += int64(g.intN(2))
	op.Rows = make([]Row, 1+g.intN(g.width))
	if g.runs && g.oneIn(2) {
		op.Rows = first(op.Rows, 3)
	}
	start := g.intN(g.keys)
	for i := range op.Rows {
		r := g.key(t)
		if g.runs {
			r = g.nthKey(t, (start+i)%g.keys)
		}
		if c, ok := t.column(t.OrderBy); ok {
			r[c.Name] = order(c, g.now-int64(g.intN(6)))
		}
		// Some upserts change one column or none, as real ones do.
		var live Row
		if g.world != nil && op.Kind == OpUpsert && g.oneIn(4) {
			live = g.world.model.Get(t.Name, r)
		}
		changed := g.intN(len(columns) + 1)
		for at, c := range columns {
			v := live[c.Name]
			if live == nil || at == changed {
				v = g.value(t, c)
			}
			if c.Default != nil && op.Kind == OpUpsert && g.oneIn(3) {
				continue
			}
			if v != nil || op.Kind == OpPatch || c.Default != nil {
				r[c.Name] = v
			}
		}
		op.Rows[i] = r
	}
	return op
}
