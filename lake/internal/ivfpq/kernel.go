package ivfpq

const (
	// block is how many rows of a list have their codes interleaved.
	block = 32
	// words is the number of codewords of each sub-vector.
	words = 256
)

// The kernels are these plain ones, unless the processor has faster twins. The two go
// together: the assembly keeps tables in a form of its own.
var quantize, lookUp = quantizeGo, lookUpGo

// quantizeGo makes the table of one sub-vector: (values[j]-base)*scale, rounded
// and held to top, which NaN becomes too. No value is below base.
func quantizeGo(table *[words]byte, values *[words]float32, base, scale, top float32) {
	for j, v := range values {
		if v = float32((v - base) * scale); !(v < top) {
			v = top
		}
		table[j] = byte(v + 0.5)
	}
}

// lookUpGo sums, for each row, the entries that its codes choose from the
// sub-vectors' tables. len(out) is a multiple of block.
func lookUpGo(out []uint16, tables [][words]byte, codes []byte) {
	for ; len(out) > 0; out = out[block:] {
		sums := (*[block]uint16)(out)
		clear(sums[:])
		for m := range tables {
			table := &tables[m]
			for j, c := range (*[block]byte)(codes) {
				sums[j] += uint16(table[c])
			}
			codes = codes[block:]
		}
	}
}
