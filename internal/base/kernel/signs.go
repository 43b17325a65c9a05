package kernel

import (
	"encoding/binary"
	"math"
)

const (
	// BlockRows is the most rows in a Block.
	BlockRows = 16

	// BlockTerms is the bytes that a row of a Block has besides its signs.
	BlockTerms = 12

	// BlockSpare is how far past its end a Block may be read. What lies there
	// does not matter.
	BlockSpare = 64

	// SignAlign divides the number of signs in a row.
	SignAlign = 32

	// MaxSigns is the most signs in a row. Sums over them must fit 16 bits.
	MaxSigns = 1 << 14

	// Ahead is how many blocks in advance Estimate starts to load one.
	Ahead = 6
)

// A Block is up to BlockRows rows of sign codes, stored by column and with no
// padding, so that a short block costs no more memory traffic than its rows:
//
//	Rows × float32   offsets
//	Rows × float32   scales
//	Rows × uint32    the caller's own
//	Rows × byte      for each byte of a code; bit i is sign i, set for plus
//
// With s the product of a row's signs and the query, its estimate is
//
//	Base + offset + scale·(Shift - 2s)
type Block struct {
	Data        []byte // with a capacity of BlockSpare more
	Rows        int
	Tag         int // the caller's own
	Base, Shift float32
}

// Estimates are those of one Block.
type Estimates struct {
	Values [BlockRows]float32
	Within uint32 // bit i is set if row i exists, and its estimate is at most the limit
}

// Tables hold a query as its products with each pattern of four signs, in seven
// bits, so that a byte shuffle looks up sixteen rows at once.
type Tables struct {
	// low and high are for the two halves of each byte of a code. A row whose
	// entries add up to n has -2s = slope·n + origin.
	low, high     [][16]byte
	slope, origin float32
}

// Set makes the tables for q, whose length is a multiple of SignAlign. It returns
// the unit to which the values of q were rounded.
func (t *Tables) Set(q []float32) (unit float32) {
	if len(q) == 0 || len(q)%SignAlign != 0 || len(q) > MaxSigns {
		panic("kernel: bad number of signs")
	}
	var widest, total float32
	for v := q; len(v) >= 4; v = v[4:] {
		sum := (abs(v[0]) + abs(v[1])) + (abs(v[2]) + abs(v[3]))
		if total += sum; sum > widest {
			widest = sum
		}
	}
	// Rounding adds up to a half for each value, which these limits leave room for.
	unit = max(widest/125, total/float32(math.MaxUint16-1-len(q)/2), 0x1p-120)

	columns := len(q) / 8
	if cap(t.low) < columns {
		both := make([][16]byte, 2*columns)
		t.low, t.high = both[:columns:columns], both[columns:]
	}
	t.low, t.high = t.low[:columns], t.high[:columns]
	var magnitudes int64
	for c := range columns {
		magnitudes += tabulate(&t.low[c], q[8*c:], 1/unit)
		magnitudes += tabulate(&t.high[c], q[8*c+4:], 1/unit)
	}
	t.slope, t.origin = -4*unit, 2*unit*float32(magnitudes)
	return unit
}

// tabulate rounds four values, and sets each entry to the sum of the magnitudes of
// those whose sign the entry's number has right. It returns the sum of all four.
func tabulate(table *[16]byte, v []float32, by float32) int64 {
	a, b, c, d := nearest(v[0]*by), nearest(v[1]*by), nearest(v[2]*by), nearest(v[3]*by)
	negative := -(min(a, 0) + min(b, 0) + min(c, 0) + min(d, 0))
	// Each product fills eight entries. None overflows, so borrows cancel.
	const every = 0x0101010101010101
	eight := negative*every + a*0x0100010001000100 + b*0x0101000001010000 + c*0x0101010100000000
	binary.LittleEndian.PutUint64(table[:8], uint64(eight))
	binary.LittleEndian.PutUint64(table[8:], uint64(eight+d*every))
	return a + b + c + d + 2*negative
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

// nearest rounds a small number.
func nearest(x float32) int64 { return int64(int16(math.Float32bits(x + shifter))) }

// Estimate fills dst from the first len(dst) blocks, and starts to load those
// that follow.
func Estimate(dst []Estimates, t *Tables, blocks []Block, limit float32) {
	for i := range dst {
		if b := &blocks[i]; uint(b.Rows-1) >= BlockRows || cap(b.Data) < b.Rows*(BlockTerms+len(t.low))+BlockSpare {
			panic("kernel: block out of range")
		}
	}
	if len(dst) > 0 && len(t.low) > 0 {
		estimate(dst, t, blocks, limit)
	}
}

func estimateGo(dst []Estimates, t *Tables, blocks []Block, limit float32) {
	for i := range dst {
		b, out := &blocks[i], &dst[i]
		var sums [BlockRows]uint16
		codes := b.Data[b.Rows*BlockTerms:]
		for c := range t.low {
			low, high := &t.low[c], &t.high[c]
			for row, code := range codes[c*b.Rows:][:b.Rows] {
				sums[row] += uint16(low[code&15] + high[code>>4])
			}
		}
		out.Within = 0
		for row, sum := range sums[:b.Rows] {
			// As in scoreGo, the conversions keep the result that of the assembly.
			product := float32(t.slope*float32(sum)) + (t.origin + b.Shift)
			out.Values[row] = (b.Base + b.float(row)) + float32(b.Scale(row)*product)
			if out.Values[row] <= limit {
				out.Within |= 1 << row
			}
		}
	}
}

func (b *Block) word(i int) uint32   { return binary.LittleEndian.Uint32(b.Data[4*i:]) }
func (b *Block) float(i int) float32 { return math.Float32frombits(b.word(i)) }

// Scale returns that of a row.
func (b *Block) Scale(row int) float32 { return b.float(b.Rows + row) }

// Own returns the caller's own number for a row.
func (b *Block) Own(row int) uint32 { return b.word(2*b.Rows + row) }

// TakeSigns sets a bit for each value that is positive, and moves each a step towards
// zero, or past it. The number of values is a multiple of eight.
func TakeSigns(signs []byte, values []float32, step float32) {
	if len(values) == 0 || len(values)%8 != 0 || len(signs) < len(values)/8 {
		panic("kernel: signs out of range")
	}
	takeSigns(signs, values, abs(step))
}

func takeSignsGo(signs []byte, values []float32, step float32) {
	const minus = 1 << 31
	magnitude := math.Float32bits(step)
	for i := range len(values) / 8 {
		var negative uint32
		eight := (*[8]float32)(values[8*i:])
		for j, v := range eight {
			sign := math.Float32bits(v) & minus
			eight[j], negative = v-math.Float32frombits(magnitude|sign), negative>>1|sign
		}
		signs[i] = ^byte(negative >> 24)
	}
}

// Mix is one layer of a fast rotation. With a and b the halves of src, it sets
// dst[2i] and dst[2i+1] to weights[i]·a[i] ± √½·b[i], which keeps all distances if
// each weight is ±√½. The length of weights is a multiple of eight.
func Mix(dst, src, weights []float32) {
	if n := len(weights); n == 0 || n%8 != 0 || len(dst) < 2*n || len(src) < 2*n {
		panic("kernel: layer out of range")
	}
	mix(dst, src, weights)
}

func mixGo(dst, src, weights []float32) {
	for i, w := range weights {
		a, b := float32(w*src[i]), float32(math.Sqrt2/2*src[len(weights)+i])
		dst[2*i], dst[2*i+1] = a+b, a-b
	}
}
