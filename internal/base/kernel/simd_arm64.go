//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

// wide selects the byte dot product, which processors have had since Armv8.2.
var wide = cpu.ARM64.HasASIMDDP

func estimate(dst []Estimates, t *Tables, blocks []Block, limit float32) {
	estimateSIMD(&dst[0], len(dst), t, blocks, limit)
}

func compare(dst []float32, p *Panel, vectors []Coded) {
	if !wide {
		compareGo(dst, p, vectors)
		return
	}
	for i := range vectors {
		compareSIMD(&dst[i*p.Len()], p, &vectors[i])
	}
}

func columnsL2(dst, x, columns []float32)  { columnsL2Go(dst, x, columns) }
func columnsDot(dst, x, columns []float32) { columnsDotGo(dst, x, columns) }
func least(values []float32) int           { return leastGo(values) }
