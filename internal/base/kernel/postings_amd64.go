//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

func unpackRows(dst *[PostingRows]uint32, bits []byte, lows *byte, low, base uint32) bool {
	if !wide || !cpu.X86.HasAVX512VBMI2 {
		return false
	}
	unpackRowsAVX512(dst, bits, lows, low, base)
	return true
}

func sumPlanes(dst *[PostingRows]uint32, planes []byte) bool {
	if wide {
		sumPlanesAVX512(dst, planes)
	}
	return wide
}

//nolint:unused // by unpackRowsAVX512
var counting = func() (words [32]uint16) {
	for i := range words {
		words[i] = uint16(i)
	}
	return words
}()

//go:noescape
func unpackRowsAVX512(dst *[PostingRows]uint32, bits []byte, lows *byte, low, base uint32)

//go:noescape
func sumPlanesAVX512(dst *[PostingRows]uint32, planes []byte)
