// Package kernel holds the inner loops of vector search: AVX2 on amd64, NEON on
// arm64, and plain Go twins for other processors and the purego build tag.
//
// On one machine, the pair, Rows and At forms of a float32 kernel add in the
// same order, so they agree to the bit. Assembly and Go agree up to rounding.
//
// Every function checks its bounds before it enters assembly, and panics as an
// index expression would. Assembly is not preempted, so give one call no more
// than a few megabytes.
package kernel

import "math"

// L2 returns the squared Euclidean distance between a and b[:len(a)].
func L2(a, b []float32) float32 {
	var d [1]float32
	L2Rows(d[:], a, b)
	return d[0]
}

// Dot returns the inner product of a and b[:len(a)].
func Dot(a, b []float32) float32 {
	var d [1]float32
	DotRows(d[:], a, b)
	return d[0]
}

// L2Rows sets each dst[i] to the squared distance between q and row i of rows,
// which holds at least len(dst) rows of len(q) values, back to back.
func L2Rows(dst, q, rows []float32) {
	checkRows(len(dst), len(q), len(rows))
	l2(dst, q, rows, nil)
}

// DotRows is L2Rows for inner products.
func DotRows(dst, q, rows []float32) {
	checkRows(len(dst), len(q), len(rows))
	dot(dst, q, rows, nil)
}

// L2At sets dst[i] to the squared distance between q and row at[i] of rows.
func L2At(dst, q, rows []float32, at []uint32) {
	checkRows(span(at), len(q), len(rows))
	l2(dst[:len(at):len(dst)], q, rows, at)
}

// DotAt is L2At for inner products.
func DotAt(dst, q, rows []float32, at []uint32) {
	checkRows(span(at), len(q), len(rows))
	dot(dst[:len(at):len(dst)], q, rows, at)
}

// Subtract sets dst to a - b. It may be either of them.
func Subtract(dst, a, b []float32) { subtract(dst, a[:len(dst)], b[:len(dst)]) }

func subtractGo(dst, a, b []float32) {
	for i := range dst {
		dst[i] = a[i] - b[i]
	}
}

// span returns the number of rows that at needs.
func span(at []uint32) int {
	n := 0
	for _, i := range at {
		n = max(n, int(i)+1)
	}
	return n
}

func checkRows(n, width, have int) {
	if n*width > have {
		panic("kernel: row out of range")
	}
}

// row returns the i-th row that a kernel is asked for. A nil at means all rows.
func row(rows []float32, dim int, at []uint32, i int) []float32 {
	if at != nil {
		i = int(at[i])
	}
	return rows[i*dim:][:dim]
}

func l2Go(dst, q, rows []float32, at []uint32) {
	for i := range dst {
		a, b := q, row(rows, len(q), at, i)
		var s0, s1, s2, s3 float32
		for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
			d0, d1, d2, d3 := a[0]-b[0], a[1]-b[1], a[2]-b[2], a[3]-b[3]
			s0, s1, s2, s3 = s0+d0*d0, s1+d1*d1, s2+d2*d2, s3+d3*d3
		}
		for j, v := range a {
			s0 += (v - b[j]) * (v - b[j])
		}
		dst[i] = (s0 + s1) + (s2 + s3)
	}
}

func dotGo(dst, q, rows []float32, at []uint32) {
	for i := range dst {
		a, b := q, row(rows, len(q), at, i)
		var s0, s1, s2, s3 float32
		for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
			s0, s1, s2, s3 = s0+a[0]*b[0], s1+a[1]*b[1], s2+a[2]*b[2], s3+a[3]*b[3]
		}
		for j, v := range a {
			s0 += v * b[j]
		}
		dst[i] = (s0 + s1) + (s2 + s3)
	}
}

// Widen converts float16 values, given by their bits, to float32.
func Widen(dst []float32, src []uint16) { widen(dst[:len(src)], src) }

func widenGo(dst []float32, src []uint16) {
	for i, h := range src {
		dst[i] = Half(h)
	}
}

// Half is Widen for one value.
func Half(h uint16) float32 {
	// Moved into place, the bits are those of the value over 2¹¹², subnormals too.
	bits := math.Float32bits(math.Float32frombits(uint32(h&0x7fff)<<13) * 0x1p112)
	if h&0x7c00 == 0x7c00 {
		bits |= 0x7f800000
	}
	return math.Float32frombits(bits | uint32(h&0x8000)<<16)
}
