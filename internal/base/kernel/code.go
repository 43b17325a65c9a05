package kernel

import (
	"math"
	"unsafe"
)

const (
	// CodeAlign divides the length of every code. Zeros pad it.
	CodeAlign = 32

	// MaxCode is the longest code whose inner products fit 32 bits.
	MaxCode = 1 << 17

	// ScoreSpare is the number of elements past its results that Score may
	// overwrite, which lets it work on four rows at a time to the end.
	ScoreSpare = 3
)

// A Term completes an 8-bit code, whose values lie in [-127, 127].
type Term struct {
	Scale float32 // the code times Scale is the vector
	Norm  float32 // that vector's squared length
}

// A Probe is a query against codes. It gives a row the score
//
//	Offset + Weight·Norm + Factor·Scale·(Code · the row's code)
//
// which is a squared distance or an inner product, as the constants are chosen.
type Probe struct {
	Code                   []int8
	Offset, Weight, Factor float32
}

// Score sets dst[i] to the score of row at[i]. The rows of codes are as long as
// p.Code, and len(dst) is at least len(at)+ScoreSpare.
func Score(dst []float32, p *Probe, codes []int8, terms []Term, at []uint32) {
	if len(at) == 0 {
		return
	}
	n, width := span(at), len(p.Code)
	if width == 0 || width%CodeAlign != 0 || len(dst) < len(at)+ScoreSpare || n > len(terms) || n*width > len(codes) {
		panic("kernel: code out of range")
	}
	score(dst, p, codes, terms, at)
}

func scoreGo(dst []float32, p *Probe, codes []int8, terms []Term, at []uint32) {
	for i, r := range at {
		a, b := p.Code, codes[int(r)*len(p.Code):]
		var s0, s1 int32
		for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
			s0 += int32(a[0])*int32(b[0]) + int32(a[1])*int32(b[1])
			s1 += int32(a[2])*int32(b[2]) + int32(a[3])*int32(b[3])
		}
		// The conversions forbid fused operations, which the assembly avoids
		// too, so that scores are the same on every processor.
		t := terms[r]
		dst[i] = (p.Offset + float32(p.Weight*t.Norm)) + float32(p.Factor*t.Scale*float32(s0+s1))
	}
}

// Encode writes the code of v - centre to the front of code, and returns its
// term. Each vector has a scale of its own, so an outlier spoils no other code.
func Encode(code []int8, v, centre []float32) Term {
	code, centre = code[:len(v):len(code)], centre[:len(v):len(centre)]
	// Rounding the scale up to six bits gives vectors that differ by mere noise
	// the same term. The limits keep it and its inverse finite.
	const low = 1<<18 - 1
	scale := min(max(reach(v, centre)/127, 0x1p-120), 0x1p120)
	scale = math.Float32frombits((math.Float32bits(scale) + low) &^ low)
	squares := quantise(code, v, centre, 1/scale)
	return Term{scale, scale * scale * float32(squares)}
}

// reachGo returns the largest magnitude in v - centre.
func reachGo(v, centre []float32) float32 {
	var top uint32
	for i, x := range v {
		top = max(top, math.Float32bits(x-centre[i])&^(1<<31))
	}
	return math.Float32frombits(top)
}

// Adding shifter leaves the nearest integer in the low bits of a float32.
const shifter = 3 << 22

// quantiseGo rounds (v - centre)·by into code, and returns the sum of its squares.
func quantiseGo(code []int8, v, centre []float32, by float32) int32 {
	var squares int32
	for i, x := range v {
		c := int8(math.Float32bits(float32((x-centre[i])*by) + shifter))
		code[i] = c
		squares += int32(c) * int32(c)
	}
	return squares
}

// Prefetch starts to load s into the cache.
func Prefetch[T any](s []T) {
	var first [1]uint32
	PrefetchRows(s, len(s), first[:])
}

// PrefetchRows starts to load the given rows of width elements into the cache.
// A prefetch cannot fault, so nothing is checked.
func PrefetchRows[T any](rows []T, width int, at []uint32) {
	var elem T
	prefetch(unsafe.Pointer(unsafe.SliceData(rows)), width*int(unsafe.Sizeof(elem)), at)
}
