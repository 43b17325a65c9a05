package filter

import (
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/freshet-db/freshet/internal/types/column"
)

// A kernel clears the bits of sel whose values are not in its set. Bit i stands
// for row from+i, and the bits of NULLs are clear already.
type kernel func(d arrow.ArrayData, from int, sel []uint64)

// maxPasses is the most intervals for which a pass over the values for each
// beats looking every value up.
const maxPasses = 8

func kernelFor(d *domain, s set) kernel {
	switch {
	case s.isFull():
		return func(arrow.ArrayData, int, []uint64) {}
	case d.kind == kindBool:
		return boolKernel(d, s)
	case d.kind.isBytes():
		return bytesKernel(s)
	case d.float && d.width == 2:
		return searchKernel(s, func(a, b float16.Num) int { return compareFloats(column.Half(a.Uint16()), column.Half(b.Uint16())) })
	case d.float && d.width == 4:
		return floatKernel(s, rangeFloat32)
	case d.float:
		return floatKernel(s, rangeFloat64)
	}
	switch d.width {
	case 1:
		return integerKernel(s, d.unsigned, rangeIntegers[uint8])
	case 2:
		return integerKernel(s, d.unsigned, rangeIntegers[uint16])
	case 4:
		return integerKernel(s, d.unsigned, rangeUint32)
	case 8:
		return integerKernel(s, d.unsigned, rangeUint64)
	case 16:
		return searchKernel(s, decimal128.Num.Cmp)
	}
	return searchKernel(s, decimal256.Num.Cmp)
}

// valueOf reads a point of a fixed-width domain.
func valueOf[T any](p *point) (v T) {
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&v)), unsafe.Sizeof(v)), p.raw)
	return v
}

func boolKernel(d *domain, s set) kernel {
	has := func(value byte) bool {
		key := d.point([]byte{value}).key
		return s.judge(key, key) == All
	}
	hasFalse, hasTrue := has(0), has(1)
	return func(d arrow.ArrayData, from int, sel []uint64) {
		if hasFalse != hasTrue {
			keepBits(column.Buffer(d, 1), d.Offset()+from, sel, -bit(hasFalse))
		} else if !hasTrue {
			clear(sel)
		}
	}
}

func searchKernel[T any](s set, compare func(a, b T) int) kernel {
	return lookupKernel(searcher(s, valueOf[T], compare))
}

func lookupKernel[T any](has func(T) bool) kernel {
	return func(d arrow.ArrayData, from int, sel []uint64) {
		values := column.Values[T](d)
		keep(from, sel, func(row int) bool { return has(values[row]) })
	}
}

// searcher returns a test for membership by binary search.
func searcher[T any](s set, decode func(*point) T, compare func(a, b T) int) func(T) bool {
	// A value is in the set if it is past an odd number of edges.
	type edge struct {
		value T
		past  int // the least order to value that is past the edge
	}
	var edges []edge
	for _, v := range s {
		if v.low.point != nil {
			edges = append(edges, edge{decode(v.low.point), int(bit(v.low.open))})
		}
		if v.high.point != nil {
			edges = append(edges, edge{decode(v.high.point), int(bit(!v.high.open))})
		}
	}
	startsInside := len(s) > 0 && s[0].low.point == nil
	return func(x T) bool {
		i, j := 0, len(edges)
		for i < j {
			if m := (i + j) / 2; compare(x, edges[m].value) >= edges[m].past {
				i = m + 1
			} else {
				j = m
			}
		}
		return (i%2 == 1) != startsInside
	}
}

// pointsOf returns the values of a set that is just points, or all but points.
func pointsOf[T comparable](s set, decode func(*point) T) (points map[T]struct{}, inside, ok bool) {
	if inside = s.isPoints(); !inside {
		if s = s.complement(); !s.isPoints() {
			return nil, false, false
		}
	}
	points = make(map[T]struct{}, len(s))
	for _, v := range s {
		points[decode(v.low.point)] = struct{}{}
	}
	return points, inside, true
}
