//go:build !purego

package ivfpq

import "golang.org/x/sys/cpu"

var (
	// These two go together: the assembly keeps tables in a form of its own.
	quantize = choose(quantizeAVX2, quantizeGo)
	lookUp   = choose(lookUpAVX2, lookUpGo)
)

func choose[F any](avx2, plain F) F {
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		return avx2
	}
	return plain
}

//go:noescape
func quantizeAVX2(table *[words]byte, values *[words]float32, base, scale, top float32)

//go:noescape
func lookUpAVX2(out []uint16, tables [][words]byte, codes []byte)
