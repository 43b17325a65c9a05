package kernel

import (
	"encoding/binary"
	"math"
)

// Tile is how many points a Panel or Columns scores in one step.
const Tile = 64

// A Panel holds points in seven bits a value, laid out for comparing a few
// vectors with all of them. A tile has, for each four dimensions, those four bytes
// of each of its points; then the points' scales, and their squared lengths.
//
// Values are stored plus 64. So they are unsigned, as amd64 wants one side of a
// product to be, and a pair of products cannot overflow 16 bits.
type Panel struct {
	width, tiles int
	data         []byte
}

const panelZero = 64

// NewPanel returns the panel of some rows of a width that is a multiple of four.
func NewPanel(rows []float32, width int) *Panel {
	count := len(rows) / width
	p := &Panel{width: width, tiles: (count + Tile - 1) / Tile}
	p.data = make([]byte, p.tiles*p.tileSize())
	code, origin := make([]int8, width), make([]float32, width)
	for j := range p.Len() {
		tile, lane := p.data[j/Tile*p.tileSize():], j%Tile*4
		scale, norm := float32(0), float32(math.Inf(1))
		if j < count {
			point := rows[j*width:][:width]
			scale, norm = max(reach(point, origin)/(panelZero-1), 0x1p-120), Dot(point, point)
			quantise(code, point, origin, 1/scale)
			for d, c := range code {
				tile[d/4*4*Tile+lane+d%4] = byte(c + panelZero)
			}
		}
		binary.LittleEndian.PutUint32(tile[width*Tile+lane:], math.Float32bits(scale))
		binary.LittleEndian.PutUint32(tile[(width+4)*Tile+lane:], math.Float32bits(norm))
	}
	return p
}

func (p *Panel) tileSize() int { return (p.width + 8) * Tile }

// Len returns the number of points, padded to whole tiles.
func (p *Panel) Len() int { return p.tiles * Tile }

// A Coded is a vector prepared for a Panel.
type Coded struct {
	Term
	code   []int8
	bias   int32 // what panelZero adds to a product
	factor float32
}

// Set makes c stand for v, and reuses c's memory. Origin is at least as many zeros.
func (c *Coded) Set(v, origin []float32) {
	if cap(c.code) < len(v) {
		c.code = make([]int8, len(v))
	}
	c.code = c.code[:len(v)]
	c.Term = Encode(c.code, v, origin)
	var sum int32
	for code := c.code; len(code) >= 4; code = code[4:] {
		sum += (int32(code[0]) + int32(code[1])) + (int32(code[2]) + int32(code[3]))
	}
	c.bias, c.factor = panelZero*sum, -2*c.Scale
}

// Compare sets dst[i*p.Len()+j] to about the squared distance between vector i and
// point j, less the vector's squared length. For padding that is +Inf.
func (p *Panel) Compare(dst []float32, vectors []Coded) {
	for i := range vectors {
		if len(vectors[i].code) != p.width || len(dst) < (i+1)*p.Len() || p.tiles == 0 {
			panic("kernel: vector out of range")
		}
	}
	compare(dst, p, vectors)
}

func compareGo(dst []float32, p *Panel, vectors []Coded) {
	for i := range vectors {
		v := &vectors[i]
		for t := range p.tiles {
			tile := p.data[t*p.tileSize():]
			var sums [Tile]int32
			for d := 0; d < p.width; d += 4 {
				q, points := v.code[d:][:4], (*[4 * Tile]byte)(tile[d*Tile:])
				a, b, c, e := int32(q[0]), int32(q[1]), int32(q[2]), int32(q[3])
				for j := range sums {
					sums[j] += a*int32(points[4*j]) + b*int32(points[4*j+1]) + c*int32(points[4*j+2]) + e*int32(points[4*j+3])
				}
			}
			terms := Block{Data: tile[p.width*Tile:]}
			for j, sum := range sums {
				dst[i*p.Len()+t*Tile+j] = terms.float(Tile+j) + float32(float32(sum-v.bias)*terms.float(j)*v.factor)
			}
		}
	}
}
