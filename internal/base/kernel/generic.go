//go:build purego || !(amd64 || arm64)

package kernel

import "unsafe"

func l2(dst, q, rows []float32, at []uint32)  { l2Go(dst, q, rows, at) }
func dot(dst, q, rows []float32, at []uint32) { dotGo(dst, q, rows, at) }

func score(dst []float32, p *Probe, codes []int8, terms []Term, at []uint32) {
	scoreGo(dst, p, codes, terms, at)
}

func reach(v, centre []float32) float32 { return reachGo(v, centre) }

func quantise(code []int8, v, centre []float32, by float32) int32 {
	return quantiseGo(code, v, centre, by)
}

func prefetch(unsafe.Pointer, int, []uint32) {}

func estimate(dst []Estimates, t *Tables, blocks []Block, limit float32) {
	estimateGo(dst, t, blocks, limit)
}

func subtract(dst, a, b []float32)                     { subtractGo(dst, a, b) }
func takeSigns(signs []byte, v []float32, by float32)  { takeSignsGo(signs, v, by) }
func mix(dst, src, weights []float32)                  { mixGo(dst, src, weights) }
func widen(dst []float32, src []uint16)                { widenGo(dst, src) }
func compare(dst []float32, p *Panel, vectors []Coded) { compareGo(dst, p, vectors) }
func columnsL2(dst, x, columns []float32)              { columnsL2Go(dst, x, columns) }
func columnsDot(dst, x, columns []float32)             { columnsDotGo(dst, x, columns) }
func least(values []float32) int                       { return leastGo(values) }
