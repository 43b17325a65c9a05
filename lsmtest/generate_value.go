package lsmtest

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

var (
	intKeys = []int64{1, 2, 0, -1, 1 << 32, 1<<32 + 1, math.MinInt64, math.MaxInt64}
	// Neighbours here collide if a key is cut short, folded, or its parts joined.
	stringKeys = [][2]string{
		{"a", "bc"}, {"ab", "c"}, {"", "abc"}, {"a\x00", "b"}, {"a", "\x00b"}, {"A", "bc"}, {"é", ""},
		{"a long key, shared up to its last byte: 1", "x"}, {"a long key, shared up to its last byte: 2", "x"},
	}
	strs = []string{"a", "b", "", "ab", "it's", "é", `%_\`}
	// These differ only past the 8 or 32 bytes that an index or a statistic may keep.
	longStrs   = []string{"Émile, a", "Émile, ab", longPrefix, longPrefix + "a", longPrefix + "b"}
	vocabulary = []string{"red", "shoe", "blue", "Red", "hat", "wool", "reds", "shoemakers", "shoemaker"}
)

const longPrefix = "https://example.com/a/long/shared/path/"

// edges returns distinct values of a column where its order or encoding is most
// likely to go wrong, the plainest first.
func edges(c Column) []any {
	switch c.Type {
	case Int64:
		return []any{int64(1), int64(0), int64(-1), int64(1 << 32), int64(1<<53 + 1), int64(math.MinInt64), int64(math.MaxInt64)}
	case String:
		return []any{"a", "", "ab", "é", "Émile, a", "Émile, ab", longPrefix, longPrefix + "a", longPrefix + "b"}
	case Int32:
		return []any{int64(1), int64(2), int64(0), int64(-1), int64(math.MinInt32), int64(math.MaxInt32)}
	case Float64:
		return []any{1.5, 0.0, math.Copysign(0, -1), math.NaN(), -1.5, 0.1, math.Inf(1), math.Inf(-1), 1e300, 5e-324}
	case Float32:
		return []any{1.5, 0.0, math.Copysign(0, -1), math.NaN(), -1.5, float64(float32(0.1)), math.Inf(1), math.Inf(-1)}
	case Bool:
		return []any{true, false}
	case Decimal:
		most := new(big.Int).Sub(powerOfTen(c.Precision), big.NewInt(1))
		var values []any
		for _, units := range []*big.Int{big.NewInt(1), big.NewInt(0), big.NewInt(-1), big.NewInt(5), most, new(big.Int).Neg(most)} {
			values = append(values, new(big.Rat).SetFrac(units, powerOfTen(c.Scale)))
		}
		return values
	case Date:
		return []any{Day(1), Day(0), Day(-1), Day(19_782), Day(-25_567), Day(-719_162), Day(2_932_896)}
	case Timestamp:
		epoch, first, last := time.Unix(0, 0).UTC(), firstInstant, lastInstant.Truncate(c.unit())
		if c.Unit == time.Nanosecond {
			first, last = firstNano.Add(time.Second).UTC(), lastNano.UTC()
		}
		return []any{epoch.Add(c.unit()), epoch, epoch.Add(-c.unit()), epoch.AddDate(70, 1, 28), epoch.AddDate(-70, 0, 0), first, last}
	case UUID:
		return []any{[16]byte{15: 1}, [16]byte{}, [16]byte{0: 0x80}, [16]byte{0: 0x7f, 15: 0xff}, [16]byte{8: 0x80}, [16]byte{0: 0xff, 15: 0xff}}
	case Binary:
		return []any{
			[]byte("a"), []byte{}, []byte{0}, []byte{0, 0}, []byte{0xff}, []byte("a\x00"), []byte{0x80, '\''},
			bytes.Repeat([]byte{0xff}, 40), append([]byte{1}, bytes.Repeat([]byte{0xff}, 40)...),
		}
	}
	return nil
}

// keyValue returns the n-th value of part i of a key.
func (g *generator) keyValue(c Column, i, n int) any {
	switch {
	case c.Type == String && n < len(stringKeys):
		if g.noNUL {
			return strings.ReplaceAll(stringKeys[n][i%2], "\x00", "\x01")
		}
		return stringKeys[n][i%2]
	case c.Type == String:
		return "k" + strconv.Itoa(n)
	case c.Type == Int64 && n < len(intKeys):
		return intKeys[n]
	}
	values := edges(c)
	if v := numbered(c.Type, int64(n)); n >= len(values) && c.accepts(v) {
		return v
	}
	return values[n%len(values)]
}

// key draws one of g.keys keys. Those of several columns often share the first.
func (g *generator) key(t Table) Row { return g.nthKey(t, g.intN(g.keys)) }

func (g *generator) nthKey(t Table, n int) Row {
	key := make(Row, len(t.Columns))
	for i, name := range t.Key {
		switch c, _ := t.column(name); {
		case c.Type == String || len(t.Key) == 1:
			key[name] = g.keyValue(c, i, n)
		case i < len(t.Key)-1:
			key[name] = g.keyValue(c, i, n>>i%2)
		default:
			key[name] = g.keyValue(c, i, n>>i)
		}
	}
	return key
}

// order returns the value of an ordering column for the n-th moment. The first few
// are before 1970.
func order(c Column, n int64) any {
	if c.Type == Timestamp {
		return time.Unix(0, 0).UTC().Add(time.Duration(n) * c.unit())
	}
	return n
}

func (g *generator) value(t Table, c Column) any {
	if !c.NotNull && g.oneIn(5) {
		return nil
	}
	switch {
	case ages(t, c):
		return g.birth(t, c)
	case c.Type == Vector:
		return g.vector(c.Dim, t.indexOn(c.Name).Metric)
	case c.Type == List:
		return []int64{1, 2, 0, 3}[g.intN(3) : 2+g.intN(3)]
	case c.Type == String && (c.Name == "body" || t.indexOn(c.Name).Kind == IndexText):
		return g.text(g.intN(5))
	case c.Type == String && g.oneIn(4):
		return pick(g, longStrs...)
	case c.Type == String:
		return pick(g, strs...)
	case c.Type == Int64 && g.oneIn(12):
		return pick[int64](g, -1, 1<<40, math.MinInt64, math.MaxInt64)
	case c.Type == Int64, c.Type == Int32 && !g.oneIn(12):
		return int64(g.intN(4))
	}
	values := edges(c)
	if g.oneIn(2) {
		return pick(g, values...)
	}
	return pick(g, first(values, 4)...)
}

// vector is now and then far away, so that an update leaves a top k.
func (g *generator) vector(dim int, metric Metric) []float32 {
	v := make([]float32, dim)
	for i := range v {
		v[i] = float32(g.intN(8))
		if metric != MetricL2 {
			v[i] = 2*v[i] - 7 // in every direction, and never zero
		}
	}
	if g.oneIn(4) {
		v[0] += 100
	}
	return v
}

func (g *generator) text(length int) string {
	return join(make([]struct{}, length), " ", func(struct{}) string { return pick(g, vocabulary...) })
}
