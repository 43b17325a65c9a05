//go:build !purego

package ivfpq

import "golang.org/x/sys/cpu"

func init() {
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		quantize, lookUp = quantizeAVX2, lookUpAVX2
	}
}

//go:noescape
func quantizeAVX2(table *[words]byte, values *[words]float32, base, scale, top float32)

//go:noescape
func lookUpAVX2(out []uint16, tables [][words]byte, codes []byte)
