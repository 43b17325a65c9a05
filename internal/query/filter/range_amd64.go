//go:build !purego

package filter

import "golang.org/x/sys/cpu"

var (
	rangeUint32  = accelerate(rangeUint32AVX2, rangeIntegers[uint32])
	rangeUint64  = accelerate(rangeUint64AVX2, rangeIntegers[uint64])
	rangeFloat32 = accelerate(rangeFloat32AVX2, rangeFloats[float32])
	rangeFloat64 = accelerate(rangeFloat64AVX2, rangeFloats[float64])
)

// accelerate gives the words that have all 64 values to the assembly. A lone
// word comes from an index, with a row or two: not worth eight cache lines.
func accelerate[T any](vector func(values *T, sel []uint64, low, high T, flip uint64), plain rangeFunc[T]) rangeFunc[T] {
	if !cpu.X86.HasAVX2 {
		return plain
	}
	return func(values []T, p pass[T], sel []uint64) {
		if whole := min(len(sel), len(values)/64); whole > 1 {
			vector(&values[0], sel[:whole], p.low, p.high, p.flip)
			values, sel = values[whole*64:], sel[whole:]
		}
		plain(values, p, sel)
	}
}

//go:noescape
func rangeUint32AVX2(values *uint32, sel []uint64, low, high uint32, flip uint64)

//go:noescape
func rangeUint64AVX2(values *uint64, sel []uint64, low, high, flip uint64)

//go:noescape
func rangeFloat32AVX2(values *float32, sel []uint64, low, high float32, flip uint64)

//go:noescape
func rangeFloat64AVX2(values *float64, sel []uint64, low, high float64, flip uint64)
