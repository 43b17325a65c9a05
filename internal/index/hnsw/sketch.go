package hnsw

import (
	"math"
	"math/bits"
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// A sketch gives each long code a short one, of a cache line: its coordinates
// along the data's principal axes, and the length of what those leave out. The
// distance between short codes is a lower bound of that between long ones, so a
// scan can pass over most rows without loading them.
//
// Poor axes weaken the bound but do not break it.
type sketch struct {
	axes  space // orthonormal
	short space
}

const (
	sketchDim  = 64
	sketchAxes = sketchDim - 1
)

var allAxes = func() (all [sketchAxes]uint32) {
	for i := range all {
		all[i] = uint32(i)
	}
	return all
}()

// worthSketching reports whether long codes are long enough to gain, and short
// enough that finding their axes takes little memory.
func (c Config) worthSketching() bool {
	return c.Metric != Dot && c.Dim >= 6*sketchDim && c.Dim <= 4096
}

func emptySketch(dim int) sketch {
	return sketch{
		axes:  space{dim: dim, coded: true, centre: make([]float32, dim)},
		short: space{dim: sketchDim, coded: true, centre: make([]float32, sketchDim)},
	}
}

func (s *sketch) exists() bool { return s.short.coded }

// encode writes the short code for a long one.
func (s *sketch) encode(short, long []int8, t kernel.Term) kernel.Term {
	var (
		p   probe
		buf [sketchAxes + kernel.ScoreSpare]float32
	)
	p.aimCode(Dot, long, t)
	along := s.axes.score(buf[:0], &p, allAxes[:])
	rest := float32(math.Sqrt(float64(max(t.Norm-kernel.Dot(along, along), 0))))
	return kernel.Encode(short, append(along, rest), s.short.centre)
}

// updateSketch sketches the positions from b.n to upTo. Each time that the rows
// have grown fourfold, from 2,048 on, it finds the axes anew.
func (b *builder) updateSketch(upTo int) {
	from := b.n
	if b.coded && b.worthSketching() && upTo >= 2048 && bits.Len(uint(upTo))/2 > bits.Len(uint(from))/2 {
		from, b.sketch = 0, sketch{}
		if axes := principalAxes(b.sample(upTo), b.dim); axes != nil {
			b.sketch = emptySketch(b.dim)
			b.sketch.axes.grow(sketchAxes)
			b.sketch.short.grow(len(b.twin))
			for _, i := range allAxes {
				b.sketch.axes.set(i, axes[int(i)*b.dim:][:b.dim])
			}
		}
	}
	if s := &b.sketch; s.exists() {
		for node := uint32(from); node < uint32(upTo); node++ {
			s.short.terms[node] = s.encode(s.short.code(node), b.code(node), b.terms[node])
		}
	}
}

// sample returns about a thousand of the first n codes, back to back and scaled
// to unit length, so that outliers have no more say than the rest.
func (b *builder) sample(n int) (rows []float32) {
	for node := uint32(0); node < uint32(n); node += uint32(n/1024 | 1) {
		if b.twin[node] != absent {
			for _, c := range b.code(node)[:b.dim] {
				rows = append(rows, float32(c))
			}
			normalise(rows[len(rows)-b.dim:])
		}
	}
	return rows
}

// principalAxes finds them for unit rows by subspace iteration. It returns nil
// if they hold too little of the rows' length for the bound to be of use.
func principalAxes(rows []float32, dim int) []float32 {
	n := len(rows) / dim
	if n < 4*sketchAxes {
		return nil
	}
	columns := make([]float32, len(rows))
	for i, x := range rows {
		columns[i%dim*n+i/dim] = x
	}
	axes, along := slices.Clone(rows[:sketchAxes*dim]), make([]float32, n)
	var held float32
	for range 3 {
		held = 0
		for i := range sketchAxes {
			axis := axes[i*dim:][:dim]
			kernel.DotRows(along, axis, rows)
			kernel.DotRows(axis, along, columns)
			held += kernel.Dot(along, along)
			orthonormalise(axis, axes[:i*dim])
		}
	}
	if held < float32(n)*2/3 {
		return nil
	}
	return axes
}

// orthonormalise makes v a unit vector at right angles to the given axes, or
// zero if it lies in their span.
func orthonormalise(v, axes []float32) {
	normalise(v)
	for range 2 { // the second pass removes the rounding error of the first
		for axis := range slices.Chunk(axes, len(v)) {
			along := kernel.Dot(v, axis)
			for i, x := range axis {
				v[i] -= along * x
			}
		}
	}
	if kernel.Dot(v, v) < 1e-10 {
		clear(v)
	}
	normalise(v)
}

func normalise(v []float32) {
	if norm := kernel.Dot(v, v); norm > 0 {
		by := float32(1 / math.Sqrt(float64(norm)))
		for i := range v {
			v[i] *= by
		}
	}
}
