package filter

import (
	"bytes"
	"slices"
	"sort"
)

// A bound is one end of an interval. With no point, there is no end.
type bound struct {
	*point
	open bool
}

func (b bound) flipped() bound { return bound{b.point, !b.open} }

type interval struct{ low, high bound }

func (v interval) isPoint() bool {
	return v.low.point != nil && v.high.point != nil && bytes.Equal(v.low.key, v.high.key)
}

// startsAfter reports whether the whole interval lies above key.
func (v interval) startsAfter(key []byte) bool {
	return v.low.point != nil && beyond(bytes.Compare(v.low.key, key), v.low.open)
}

// endsBefore reports whether the whole interval lies below key.
func (v interval) endsBefore(key []byte) bool {
	return v.high.point != nil && beyond(bytes.Compare(key, v.high.key), v.high.open)
}

// beyond reports whether a value that compares so with a bound is outside it.
func beyond(order int, open bool) bool { return order > 0 || order == 0 && open }

// A set is values of one domain, as ascending intervals that do not touch.
type set []interval

// An operator is the orders of its two sides for which a comparison holds.
type operator uint8

const (
	less operator = 1 << iota
	equal
	greater
)

var operators = map[string]operator{
	"<": less, "<=": less | equal, "=": equal, "==": equal,
	">": greater, ">=": greater | equal, "<>": less | greater, "!=": less | greater,
}

func (op operator) negatedIf(not bool) operator {
	if not {
		return op ^ (less | equal | greater)
	}
	return op
}

// mirrored returns the operator for swapped sides.
func (op operator) mirrored() operator { return op&equal | op&less<<2 | op&greater>>2 }

// holds takes an order of -1, 0 or +1.
func (op operator) holds(order int) bool { return op>>uint(order+1)&1 != 0 }

// setOf returns the values x for which "x op c" holds, given where c is located.
func setOf(op operator, p *point, side int) set {
	end := bound{p, !op.holds(-side)}
	switch below, above := op&less != 0, op&greater != 0; {
	case below && above:
		return setOf(equal, p, side).complement()
	case below:
		return set{{high: end}}
	case above:
		return set{{low: end}}
	case side == 0:
		return set{{end, end}}
	}
	return nil
}

func (s set) complement() set {
	out := make(set, 0, len(s)+1)
	var low bound
	for _, v := range s {
		if v.low.point != nil {
			out = append(out, interval{low, v.low.flipped()})
		}
		if v.high.point == nil {
			return out
		}
		low = v.high.flipped()
	}
	return append(out, interval{low: low})
}

func (s set) complementIf(not bool) set {
	if not {
		return s.complement()
	}
	return s
}

// union makes a set of intervals in any order, reusing their memory.
func union(intervals []interval) set {
	slices.SortFunc(intervals, func(a, b interval) int { return compareBounds(a.low, b.low, -1) })
	out := intervals[:0]
	for _, v := range intervals {
		if last := len(out) - 1; last < 0 || apart(out[last].high, v.low) {
			out = append(out, v)
		} else if compareBounds(v.high, out[last].high, +1) > 0 {
			out[last].high = v.high
		}
	}
	return out
}

// compareBounds orders two low bounds (outward -1) or two high ones (+1).
func compareBounds(a, b bound, outward int) int {
	if a.point == nil || b.point == nil {
		return outward * (int(bit(a.point == nil)) - int(bit(b.point == nil)))
	}
	if order := bytes.Compare(a.key, b.key); order != 0 {
		return order
	}
	return outward * (int(bit(b.open)) - int(bit(a.open)))
}

// apart reports whether there is a gap from a high bound up to a low one.
func apart(high, low bound) bool {
	return high.point != nil && low.point != nil && beyond(bytes.Compare(low.key, high.key), high.open && low.open)
}

func (s set) isFull() bool { return len(s) == 1 && s[0].low.point == nil && s[0].high.point == nil }

func (s set) isPoints() bool {
	return !slices.ContainsFunc(s, func(v interval) bool { return !v.isPoint() })
}

// judge tells which of the keys from low to high are in the set. Nil is no bound.
func (s set) judge(low, high []byte) Verdict {
	i := 0
	if low != nil {
		i = sort.Search(len(s), func(i int) bool { return !s[i].endsBefore(low) })
	}
	if i == len(s) || high != nil && s[i].startsAfter(high) {
		return None
	}
	v := s[i]
	if (v.low.point == nil || low != nil && !v.startsAfter(low)) &&
		(v.high.point == nil || high != nil && !v.endsBefore(high)) {
		return All
	}
	return Unknown
}
