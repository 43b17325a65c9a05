package kernel

import "math"

// Columns holds points by coordinate, which suits those of few dimensions: a
// step scores a Tile of them with no sums across lanes.
type Columns struct {
	dim    int
	values []float32 // point j has coordinate d at d*Len()+j
}

// NewColumns returns the Columns of at least one row. Padding repeats the last,
// and so is never the first of the nearest.
func NewColumns(rows []float32, dim int) *Columns {
	count := len(rows) / dim
	padded := (count + Tile - 1) / Tile * Tile
	c := &Columns{dim, make([]float32, dim*padded)}
	for j := range padded {
		for d, v := range rows[min(j, count-1)*dim:][:dim] {
			c.values[d*padded+j] = v
		}
	}
	return c
}

// Len returns the number of points, padded to whole tiles.
func (c *Columns) Len() int { return len(c.values) / c.dim }

// L2 sets dst[:c.Len()] to the squared distance from x to each point.
func (c *Columns) L2(dst, x []float32) { columnsL2(dst[:c.Len()], x[:c.dim], c.values) }

// NegatedDots is L2 for negated inner products.
func (c *Columns) NegatedDots(dst, x []float32) { columnsDot(dst[:c.Len()], x[:c.dim], c.values) }

func columnsL2Go(dst, x, columns []float32) {
	clear(dst)
	for d, v := range x {
		for j, c := range columns[d*len(dst):][:len(dst)] {
			dst[j] += (v - c) * (v - c)
		}
	}
}

func columnsDotGo(dst, x, columns []float32) {
	clear(dst)
	for d, v := range x {
		for j, c := range columns[d*len(dst):][:len(dst)] {
			dst[j] -= v * c
		}
	}
}

// Least returns the first index of the least value that is not NaN, or 0. The
// number of values is a multiple of Tile.
func Least(values []float32) int {
	if len(values) == 0 || len(values)%Tile != 0 {
		panic("kernel: bad number of values")
	}
	return least(values)
}

func leastGo(values []float32) int {
	at, least := -1, float32(math.Inf(1))
	for j, v := range values {
		if v < least || at < 0 && v == least {
			at, least = j, v
		}
	}
	return max(at, 0)
}
