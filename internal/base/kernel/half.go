package kernel

import "math"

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
