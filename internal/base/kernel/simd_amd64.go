//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

// wide selects AVX-512, as Ice Lake and Zen 4 first had it.
var wide = simd && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VBMI && cpu.X86.HasAVX512VNNI

// spreads has, for each number of rows, the byte permutation that gives each of
// four columns of a Block a lane of its own.
//
//nolint:unused // by estimateAVX512
var spreads = func() (s [BlockRows + 1][64]byte) {
	for rows := range s {
		for i := range s[rows] {
			s[rows][i] = byte(i/16*rows + i%16)
		}
	}
	return s
}()

func estimate(dst []Estimates, t *Tables, blocks []Block, limit float32) {
	switch {
	case wide:
		estimateAVX512(&dst[0], len(dst), t, blocks, limit)
	case simd:
		estimateSIMD(&dst[0], len(dst), t, blocks, limit)
	default:
		estimateGo(dst, t, blocks, limit)
	}
}

func compare(dst []float32, p *Panel, vectors []Coded) {
	for len(vectors) > 0 {
		done := 1
		switch {
		case wide && len(vectors) >= 4:
			compareFourAVX512(&dst[0], p, &vectors[0])
			done = 4
		case wide:
			compareAVX512(&dst[0], p, &vectors[0])
		case simd:
			compareSIMD(&dst[0], p, &vectors[0])
		default:
			compareGo(dst, p, vectors[:1])
		}
		dst, vectors = dst[done*p.Len():], vectors[done:]
	}
}

func columnsL2(dst, x, columns []float32) {
	if simd {
		columnsL2AVX2(dst, x, columns)
	} else {
		columnsL2Go(dst, x, columns)
	}
}

func columnsDot(dst, x, columns []float32) {
	if simd {
		columnsDotAVX2(dst, x, columns)
	} else {
		columnsDotGo(dst, x, columns)
	}
}

func least(values []float32) int {
	if simd {
		return leastAVX2(values)
	}
	return leastGo(values)
}

//go:noescape
func estimateAVX512(dst *Estimates, n int, t *Tables, blocks []Block, limit float32)

//go:noescape
func compareAVX512(dst *float32, p *Panel, v *Coded)

//go:noescape
func compareFourAVX512(dst *float32, p *Panel, v *Coded)

//go:noescape
func columnsL2AVX2(dst, x, columns []float32)

//go:noescape
func columnsDotAVX2(dst, x, columns []float32)

//go:noescape
func leastAVX2(values []float32) int
