package lsmtest

import (
	"math"
	"math/rand/v2"
	"slices"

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
	sweeping bool  // leave out what a sweep does not need
	world    *world
	names    int
}

func newGenerator(intN func(int) int, caps capSet) *generator {
	return &generator{intN: intN, caps: caps, keys: 6, width: 3}
}

func pick[T any](g *generator, choices ...T) T { return choices[g.intN(len(choices))] }

// oneIn is true one time in n.
func (g *generator) oneIn(n int) bool { return g.intN(n) == n-1 }

func (g *generator) table(name string) Table {
	t := Table{Name: name}
	add := func(name string, typ Type, index IndexKind) {
		t.Columns = append(t.Columns, column(name, typ))
		if index != "" {
			t.Indexes = append(t.Indexes, Index{index, name})
		}
	}
	maybeOrdered := func() IndexKind {
		if g.caps[OrderedIndex] && g.oneIn(2) {
			return IndexOrdered
		}
		return ""
	}
	for i, typ := range pick(g, []Type{Int64}, []Type{Int64}, []Type{String}, []Type{String, String}, []Type{Int64, String}) {
		t.Key = append(t.Key, []string{"id", "sub"}[i])
		add(t.Key[i], typ, "")
	}
	if g.caps[Ordering] && g.oneIn(2) {
		t.OrderBy = "ts"
		add("ts", Int64, "")
	}
	add("v", Int64, maybeOrdered())
	if g.oneIn(3) {
		add("s", String, maybeOrdered())
	}
	if g.caps[Alter] {
		add("n", Int32, maybeOrdered())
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
	return t
}

func column(name string, typ Type) Column {
	if typ == Vector {
		return Column{name, typ, 2}
	}
	return Column{Name: name, Type: typ}
}

var (
	intKeys = []int64{1, 2, 0, -1, 1 << 32, 1<<32 + 1, math.MinInt64, math.MaxInt64}
	// Neighbours here collide if a key is cut short, folded, or its parts joined.
	stringKeys = [][2]string{
		{"a", "bc"}, {"ab", "c"}, {"", "abc"}, {"a\x00", "b"}, {"a", "\x00b"}, {"A", "bc"}, {"é", ""},
		{"a long key, shared up to its last byte: 1", "x"}, {"a long key, shared up to its last byte: 2", "x"},
	}
	strs       = []string{"a", "b", "", "ab", "it's", "é", `%_\`}
	vocabulary = []string{"red", "shoe", "blue", "Red", "hat", "wool"}
)

func (g *generator) key(t Table) Row {
	n, key := g.intN(g.keys), make(Row, len(t.Columns))
	for i, name := range t.Key {
		switch c, _ := t.column(name); {
		case c.Type == String && n < len(stringKeys):
			key[name] = stringKeys[n][i%2]
		case c.Type == String:
			key[name] = "k" + formatValue(int64(n))
		case len(t.Key) > 1:
			key[name] = int64(n >> i % 2)
		case n < len(intKeys):
			key[name] = intKeys[n]
		default:
			key[name] = int64(n)
		}
	}
	return key
}

func (g *generator) value(t Table, c Column) any {
	if g.oneIn(5) {
		return nil
	}
	switch {
	case c.Type == Vector:
		return g.vector(c.Dim)
	case c.Type == List:
		return []int64{1, 2, 3}[g.intN(4):]
	case c.Type == String && (c.Name == "body" || t.indexOn(c.Name) == IndexText):
		return g.text(g.intN(5))
	case c.Type == String:
		return pick(g, strs...)
	case c.Type == Int64 && g.oneIn(12):
		return pick[int64](g, -1, 1<<40, math.MinInt64, math.MaxInt64)
	}
	return int64(g.intN(4))
}

// vector is now and then far away, so that an update leaves a top k.
func (g *generator) vector(dim int) []float32 {
	v := make([]float32, dim)
	for i := range v {
		v[i] = float32(g.intN(8))
	}
	if g.oneIn(4) {
		v[0] += 100
	}
	return v
}

func (g *generator) text(length int) string {
	return join(make([]struct{}, length), " ", func(struct{}) string { return pick(g, vocabulary...) })
}

func (g *generator) filter(t Table, depth int) *Filter {
	if depth > 0 && g.oneIn(3) {
		f := &Filter{Op: pick(g, Not, And, Or), Operands: []*Filter{g.filter(t, depth-1)}}
		if f.Op != Not {
			f.Operands = append(f.Operands, g.filter(t, depth-1))
		}
		return f
	}
	c := pick(g, t.Columns...)
	if t.required(c.Name) { // mostly filter on what an update can change
		c = pick(g, t.Columns...)
	}
	f := &Filter{Column: c.Name, Op: pick(g, Eq, Eq, Ne, Lt, Le, Gt, Ge, In, IsNull)}
	if c.Type == Vector || c.Type == List {
		f.Op = IsNull
	}
	for n := 0; f.Op != IsNull && (n == 0 || f.Op == In && n < 3 && g.oneIn(2)); n++ {
		v := g.value(t, c)
		if v == nil && f.Op != In {
			v = g.value(t, c)
		}
		f.Values = append(f.Values, v)
	}
	if (f.Op == IsNull || f.Op == In) && g.oneIn(2) {
		return negate(f)
	}
	return f
}

func (g *generator) ops(tables []modelTable) []Op {
	ops := make([]Op, pick(g, 1, 1, 1, 1, 2, 2, 3))
	for i := range ops {
		ops[i] = g.op(pick(g, tables...).Table)
	}
	return ops
}

func (g *generator) op(t Table) Op {
	op := Op{Kind: OpUpsert, Table: t.Name}
	switch n := g.intN(32); {
	case n == 31 && g.caps[Truncate]:
		return Op{Kind: OpTruncate, Table: t.Name}
	case n >= 29 && g.caps[DeleteWhere]:
		return Op{Kind: OpDeleteWhere, Table: t.Name, Where: g.filter(t, 1)}
	case n >= 24 && g.caps[Patch]:
		op.Kind = OpPatch
	case n >= 16 && n < 24:
		op.Kind = OpDelete
	}
	if g.oneIn(5) {
		op.Padding = 1 + g.intN(9)
	}
	columns := slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool {
		return t.required(c.Name) || op.Kind == OpDelete || op.Kind == OpPatch && g.oneIn(2)
	})
	g.now += int64(g.intN(2))
	op.Rows = make([]Row, 1+g.intN(g.width))
	for i := range op.Rows {
		r := g.key(t)
		if t.OrderBy != "" {
			r[t.OrderBy] = g.now - int64(g.intN(6))
		}
		for _, c := range columns {
			if v := g.value(t, c); v != nil || op.Kind == OpPatch {
				r[c.Name] = v
			}
		}
		op.Rows[i] = r
	}
	return op
}
