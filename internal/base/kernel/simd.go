//go:build !purego && (amd64 || arm64)

package kernel

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// Every arm64 processor has NEON.
var simd = runtime.GOARCH == "arm64" || cpu.X86.HasAVX2 && cpu.X86.HasFMA

func l2(dst, q, rows []float32, at []uint32) {
	if simd {
		l2SIMD(dst, q, rows, at)
	} else {
		l2Go(dst, q, rows, at)
	}
}

func dot(dst, q, rows []float32, at []uint32) {
	if simd {
		dotSIMD(dst, q, rows, at)
	} else {
		dotGo(dst, q, rows, at)
	}
}

func score(dst []float32, p *Probe, codes []int8, terms []Term, at []uint32) {
	if simd {
		scoreSIMD(&dst[0], p, &codes[0], &terms[0], &at[0], len(at))
	} else {
		scoreGo(dst, p, codes, terms, at)
	}
}

// whole returns how many of n values the assembly takes, eight at a time.
func whole(n int) int {
	if simd {
		return n &^ 7
	}
	return 0
}

func reach(v, centre []float32) float32 {
	n := whole(len(v))
	top := reachGo(v[n:], centre[n:])
	if n > 0 {
		top = max(top, reachSIMD(&v[0], &centre[0], n))
	}
	return top
}

func quantise(code []int8, v, centre []float32, by float32) int32 {
	n := whole(len(v))
	squares := quantiseGo(code[n:], v[n:], centre[n:], by)
	if n > 0 {
		squares += quantiseSIMD(&code[0], &v[0], &centre[0], n, by)
	}
	return squares
}

func subtract(dst, a, b []float32) {
	n := whole(len(dst))
	subtractGo(dst[n:], a[n:], b[n:])
	if n > 0 {
		subtractSIMD(&dst[0], &a[0], &b[0], n)
	}
}

func takeSigns(signs []byte, values []float32, step float32) {
	if simd {
		takeSignsSIMD(&signs[0], &values[0], len(values)/8, step)
	} else {
		takeSignsGo(signs, values, step)
	}
}

func mix(dst, src, weights []float32) {
	if simd {
		mixSIMD(&dst[0], &src[0], &weights[0], len(weights))
	} else {
		mixGo(dst, src, weights)
	}
}

// Every processor with AVX2 converts float16 too.
func widen(dst []float32, src []uint16) {
	n := whole(len(src))
	widenGo(dst[n:], src[n:])
	if n > 0 {
		widenSIMD(&dst[0], &src[0], n)
	}
}

//go:noescape
func subtractSIMD(dst, a, b *float32, n int)

//go:noescape
func takeSignsSIMD(signs *byte, values *float32, n int, step float32)

//go:noescape
func mixSIMD(dst, src, weights *float32, n int)

//go:noescape
func widenSIMD(dst *float32, src *uint16, n int)

// Of the blocks, n are estimated and the rest only loaded.
//
//go:noescape
func estimateSIMD(dst *Estimates, n int, t *Tables, blocks []Block, limit float32)

//go:noescape
func compareSIMD(dst *float32, p *Panel, v *Coded)

//go:noescape
func l2SIMD(dst, q, rows []float32, at []uint32)

//go:noescape
func dotSIMD(dst, q, rows []float32, at []uint32)

//go:noescape
func scoreSIMD(dst *float32, p *Probe, codes *int8, terms *Term, at *uint32, n int)

//go:noescape
func reachSIMD(v, centre *float32, n int) float32

//go:noescape
func quantiseSIMD(code *int8, v, centre *float32, n int, by float32) int32

//go:noescape
func prefetch(rows unsafe.Pointer, size int, at []uint32)
