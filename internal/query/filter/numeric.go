package filter

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

type (
	unsigned interface {
		uint8 | uint16 | uint32 | uint64
	}
	float interface{ float32 | float64 }
)

// A pass keeps the values from low to high, or with flip all ones the others.
// Integers are taken as unsigned and may wrap around from low to high, which
// lets one loop serve both signs.
type pass[T any] struct {
	low, high T
	flip      uint64
}

// A rangeFunc applies a pass. Bit i of sel stands for values[i].
type rangeFunc[T any] func(values []T, p pass[T], sel []uint64)

// passKernel keeps a set's only interval, or drops each of its gaps.
func passKernel[T any](s set, toPass func(interval) pass[T], apply rangeFunc[T]) kernel {
	var flip uint64
	if len(s) > 1 {
		s, flip = s.complement(), math.MaxUint64
	}
	passes := make([]pass[T], len(s))
	for i, v := range s {
		passes[i] = toPass(v)
		passes[i].flip ^= flip
	}
	return func(d arrow.ArrayData, from int, sel []uint64) {
		values := column.Values[T](d)[from:]
		for _, p := range passes {
			apply(values, p, sel)
		}
	}
}

func integerKernel[U unsigned](s set, isUnsigned bool, apply rangeFunc[U]) kernel {
	var least U
	if !isUnsigned {
		least = ^(^least >> 1)
	}
	if len(s) > maxPasses {
		points, inside, ok := pointsOf(s, valueOf[U])
		if !ok {
			return searchKernel(s, func(a, b U) int { return cmp.Compare(a-least, b-least) })
		}
		return lookupKernel(func(x U) bool {
			_, found := points[x]
			return found == inside
		})
	}
	greatest := least - 1
	return passKernel(s, func(v interval) pass[U] {
		low, high := least, greatest
		if v.low.point != nil {
			low = valueOf[U](v.low.point)
		}
		if v.high.point != nil {
			high = valueOf[U](v.high.point)
		}
		up, down := U(bit(v.low.open)), U(bit(v.high.open))
		if high-low < up+down {
			return pass[U]{least, greatest, math.MaxUint64} // no integer lies within
		}
		return pass[U]{low: low + up, high: high - down}
	}, apply)
}

func floatKernel[F float](s set, apply rangeFunc[F]) kernel {
	if len(s) > maxPasses {
		return searchKernel(s, compareFloats[F])
	}
	return passKernel(s, floatPass[F], apply)
}

// floatPass bridges two orders: in SQL's, NaN is the greatest value, and in the
// machine's it is outside every range, as is everything if a bound is NaN.
func floatPass[F float](v interval) pass[F] {
	isNaN := func(b bound) bool { return b.point != nil && math.IsNaN(float64(valueOf[F](b.point))) }
	p := pass[F]{low: F(math.Inf(-1)), high: F(math.Inf(1))}
	endsWithNaN := v.high.point == nil || isNaN(v.high) && !v.high.open
	if startsPastNaN := isNaN(v.low) && v.low.open; endsWithNaN && !startsPastNaN {
		if v.low.point == nil {
			return pass[F]{p.high, p.low, math.MaxUint64}
		}
		v, p.flip = interval{high: v.low.flipped()}, math.MaxUint64
	}
	if v.low.point != nil {
		p.low = closeBound(v.low, F(math.Inf(1)))
	}
	if v.high.point != nil && !isNaN(v.high) {
		p.high = closeBound(v.high, F(math.Inf(-1)))
	}
	return p
}

// closeBound returns the outermost value within a bound, or NaN if there is none.
func closeBound[F float](b bound, inward F) F {
	f := valueOf[F](b.point)
	switch {
	case !b.open:
		return f
	case f == inward:
		return F(math.NaN())
	case len(b.raw) == 4:
		return F(math.Nextafter32(float32(f), float32(inward)))
	}
	return F(math.Nextafter(float64(f), float64(inward)))
}

// sparse is the most selected rows in a word for which testing just those beats
// testing all 64.
const sparse = 24

// rangeIntegers is a rangeFunc. One unsigned comparison of the distance from low tests both ends.
func rangeIntegers[U unsigned](values []U, p pass[U], sel []uint64) {
	low, span := p.low, p.high-p.low
	for i, w := range sel {
		var in uint64
		if rest := values[i*64:]; len(rest) >= 64 && bits.OnesCount64(w) > sparse {
			for rest = rest[:64]; len(rest) >= 8; rest = rest[8:] {
				v := rest[:8]
				in = in>>8 | pack(v[0]-low <= span, v[1]-low <= span, v[2]-low <= span, v[3]-low <= span)<<56 |
					pack(v[4]-low <= span, v[5]-low <= span, v[6]-low <= span, v[7]-low <= span)<<60
			}
		} else {
			for left := w; left != 0; left &= left - 1 {
				in |= left & -left & -bit(rest[bits.TrailingZeros64(left)]-low <= span)
			}
		}
		sel[i] = w & (in ^ p.flip)
	}
}

func rangeFloats[F float](values []F, p pass[F], sel []uint64) {
	low, high := p.low, p.high
	for i, w := range sel {
		var in uint64
		if rest := values[i*64:]; len(rest) >= 64 && bits.OnesCount64(w) > sparse {
			for rest = rest[:64]; len(rest) >= 4; rest = rest[4:] {
				v := rest[:4]
				in = in>>4 | pack(v[0] >= low, v[1] >= low, v[2] >= low, v[3] >= low)&
					pack(v[0] <= high, v[1] <= high, v[2] <= high, v[3] <= high)<<60
			}
		} else {
			for left := w; left != 0; left &= left - 1 {
				v := rest[bits.TrailingZeros64(left)]
				in |= left & -left & -(bit(v >= low) & bit(v <= high))
			}
		}
		sel[i] = w & (in ^ p.flip)
	}
}

func pack(a, b, c, d bool) uint64 { return bit(a) + bit(b)*2 + (bit(c)+bit(d)*2)*4 }
