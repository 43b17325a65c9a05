// Package partition is the vector index that all the sources of a table share the
// geometry of. A [Codebook] cuts the space into partitions. Each source keeps, by
// partition, a short code for each of its rows, which depends on no other row: so
// it is cheap to make, and a flush or a compaction only regroups it.
//
// A code is the signs of a row's rotated offset from its partition's centre, and
// two numbers that turn a product with those signs into an estimate of a distance,
// with a known error (RaBitQ; Gao and Long, SIGMOD 2024).
//
// The package knows rows by their positions and keeps none of their vectors. It
// proposes candidates, and leaves their exact distances to the caller.
package partition

import (
	"math"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/index/kmeans"
)

// MaxDim is the most dimensions that a codebook can have.
const MaxDim = kernel.MaxSigns

// A Codebook is the partitions of one vector column. It is immutable.
type Codebook struct {
	facts
	shape
	origin   []float32 // is taken from each vector before it is rotated
	rotation rotation
	centres  *kmeans.Centres
	spreads  []float32 // of each partition's rows: their median squared distance from its centre

	// A search ranks a partition by its distance, plus its bias, less a multiple of
	// its radius. Both are padded to whole tiles.
	biases, radii []float32
	// apart marks the partitions that are tight beside their distance from the origin.
	// Tables for a whole query would round away what tells their rows apart, so these
	// get tables of their own, for the query's offset from their centre.
	apart []bool
}

// facts are the numbers of a codebook, as they are stored.
type facts struct {
	Dim, Planes, Centres uint32
	// Dot is 1 if rows rank by their negated inner product, and 0 for their distance.
	Dot uint32
	// Rows is how many rows the table had at training, and Crowding how unevenly they
	// fell into partitions. A Census compares the present rows with both.
	Rows     uint64
	Crowding float32
	// Spill is the greatest loss at which a row gets a second partition. See second.
	Spill float32
	// Typical is the median squared length of a row, and Longest is one that very
	// few exceed. They matter under Dot alone.
	Typical, Longest float32
}

// A shape is the sizes that follow from a number of dimensions.
type shape struct {
	width  int   // of a rotated vector
	planes plane // each gives a sign for every dimension
}

// A plane set approximates a Gaussian value of unit variance by a sum of signed
// steps. Miss is the error that this leaves in a product with a unit vector, for
// each unit of a row's scale.
type plane struct {
	steps []float32
	miss  float32
}

var planes = []plane{
	1: {[]float32{1}, 0.603},
	2: {[]float32{0.9816, 0.5286}, 0.322},
	3: {[]float32{1.172, 0.586, 0.293}, 0.19},
	4: {[]float32{1.341, 0.6704, 0.3352, 0.1676}, 0.107},
}

// planesFor returns how many bits each dimension gets. The error of an estimate
// falls as the root of the dimensions, so few need more.
func planesFor(dim int) int {
	switch {
	case dim <= 64:
		return 4
	case dim <= 128:
		return 3
	case dim < 256:
		return 2
	}
	return 1
}

func shapeOf(dim, bits int) shape {
	width := roundUp(dim, 16)
	if width*bits%kernel.SignAlign != 0 {
		width += 16
	}
	return shape{width, planes[bits]}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func (s shape) signs() int { return s.width * len(s.planes.steps) }

// stride returns the bytes of one row.
func (s shape) stride() int { return kernel.BlockTerms + s.signs()/8 }

// BytesPerRow returns about the size of a row's codes.
func BytesPerRow(dim int) int {
	return int(float64(shapeOf(dim, planesFor(dim)).stride()) * (1 + spillShare))
}

// Dim returns the number of dimensions.
func (b *Codebook) Dim() int { return int(b.facts.Dim) }

// IsDot reports whether rows rank by their inner products.
func (b *Codebook) IsDot() bool { return b.Dot == 1 }

// Size returns about the bytes that the codebook holds.
func (b *Codebook) Size() int { return 5 * b.centres.Len() * b.width }

// partitions returns their number. After those of the centres comes one for rows
// that every search must see: under Dot, the few whose length alone can make them
// a hit. Its centre is the origin.
func (b *Codebook) partitions() int { return b.centres.Len() + 1 }

// complete works out what is not stored.
func (b *Codebook) complete() {
	padded := roundUp(b.centres.Len(), kernel.Tile)
	b.biases, b.radii, b.apart = make([]float32, padded), make([]float32, padded), make([]bool, b.partitions())
	zero := make([]float32, b.width) // the zero vector, as the centres see it
	b.rotation.apply(zero, make([]float32, b.width), zero, b.origin)
	for p, spread := range b.spreads {
		centre := b.centres.At(p)
		b.biases[p], b.radii[p] = spread, sqrt(spread)
		if b.IsDot() {
			b.biases[p] = -kernel.L2(centre, zero) // which leaves the product with the centre
		}
		b.apart[p] = tableError*tableError*kernel.Dot(centre, centre) > b.planes.miss*b.planes.miss*spread/2
	}
}

// tableError is about the error that rounding a unit vector into tables gives its
// product with a row's signed steps.
const tableError = 0.02

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }
