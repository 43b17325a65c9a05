package lsmtest

import (
	"math"
	"math/big"
	"slices"
	"time"
)

// neighbours returns values of a column that lie next to v. An engine turns an open bound
// into a closed one, or a range into a prefix, and is wrong only for such values.
func neighbours(c Column, v any) []any {
	var near []any
	switch v := v.(type) {
	case int64:
		near = []any{v + 1, v - 1}
	case bool:
		near = []any{!v}
	case Day:
		near = []any{v + 1, v - 1}
	case time.Time:
		near = []any{v.Add(c.unit()), v.Add(-c.unit())}
	case *big.Rat:
		unit := new(big.Rat).SetFrac(big.NewInt(1), powerOfTen(c.Scale))
		near = []any{new(big.Rat).Add(v, unit), new(big.Rat).Sub(v, unit)}
	case float64:
		for _, towards := range []float64{math.Inf(1), math.Inf(-1)} {
			next := math.Nextafter(v, towards)
			if c.Type == Float32 {
				next = float64(math.Nextafter32(float32(v), float32(towards)))
			}
			near = append(near, next)
		}
	case [16]byte:
		v[len(v)-1] ^= 1
		near = []any{v}
	case []byte:
		for _, b := range bytesBeside(v, 0) {
			near = append(near, b)
		}
	case string:
		for _, b := range bytesBeside([]byte(v), 1) { // SQL has no way to spell a NUL
			near = append(near, string(b))
		}
	}
	return slices.DeleteFunc(near, func(v any) bool { return !c.accepts(v) })
}

// bytesBeside returns the first bytes past all that start with b, then b made longer by
// least, and b made shorter.
func bytesBeside(b []byte, least byte) (near [][]byte) {
	for i, last := range slices.Backward(b) {
		if last != math.MaxUint8 {
			near = append(near, append(slices.Clone(b[:i]), last+1))
			break
		}
	}
	return append(near, append(slices.Clone(b), least), b[:max(len(b)-1, 0)])
}

// ranges returns the four filters for what lies between two values: with each end open and closed.
func ranges(column string, low, high any) (all []*Filter) {
	if order, _ := compareValues(low, high); order > 0 {
		low, high = high, low
	}
	for _, above := range []Operator{Ge, Gt} {
		for _, below := range []Operator{Le, Lt} {
			all = append(all, &Filter{Op: And, Operands: []*Filter{
				{Op: above, Column: column, Values: []any{low}},
				{Op: below, Column: column, Values: []any{high}},
			}})
		}
	}
	return all
}

// narrowRange returns a range from v to itself or to a neighbour, or all that is outside one.
func (g *generator) narrowRange(c Column, v any) *Filter {
	f := pick(g, ranges(c.Name, v, pick(g, append(neighbours(c, v), v)...))...)
	if g.oneIn(3) {
		return negate(f)
	}
	return f
}
