// Package ivfpq is an inverted-file index with product quantisation. It knows
// vectors by their positions and keeps none of them, so it proposes candidates
// and leaves their exact distances to the caller.
//
// A vector is stored in three steps, each coding what the one before left over:
// the centroid of its list, one codeword for each sub-vector, and four bits for
// each coordinate. A search scans the first two and re-ranks by the third, so
// that little more than k vectors need to be read from wherever they live.
package ivfpq

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/freshet-db/freshet/internal/parallel"
)

// Shape holds the parameters of an index.
type Shape struct {
	Dim        int
	Lists      int
	SubVectors int  // at most Dim
	Dot        bool // rank by negated dot product, not by squared distance
}

// span returns the coordinates of a sub-vector.
func (s Shape) span(sub int) (from, to int) {
	return sub * s.Dim / s.SubVectors, (sub + 1) * s.Dim / s.SubVectors
}

func (s Shape) nibbleBytes() int { return (s.Dim + 1) / 2 }

// A Model is the trained part of an index.
type Model struct {
	Shape
	centroids *points
	codebooks []*points // one for each sub-vector
}

// trainingRows is how many vectors k-means gets for each centre.
const trainingRows = 64

// SampleRows returns how many vectors Train can use for an index of this shape.
func (s Shape) SampleRows() int { return 2 * trainingRows * max(s.Lists, words) }

// Train fits a model to a sample of at least one vector, in random order. The
// same sample gives the same model.
func Train(ctx context.Context, shape Shape, sample []float32) (*Model, error) {
	centroids, err := kmeans(ctx, sample, shape.Dim, shape.Lists)
	if err != nil {
		return nil, err
	}
	m := &Model{Shape: shape, centroids: centroids, codebooks: make([]*points, shape.SubVectors)}

	residuals := slices.Clone(sample[:min(len(sample), trainingRows*words*m.Dim)])
	scratch := make([]float32, centroids.padded)
	for v := range slices.Chunk(residuals, m.Dim) {
		subtract(v, v, centroids.at(centroids.nearest(v, scratch)))
	}
	return m, parallel.For(ctx, m.SubVectors, func(sub int) (err error) {
		from, to := m.span(sub)
		var parts []float32
		for v := range slices.Chunk(residuals, m.Dim) {
			parts = append(parts, v[from:to]...)
		}
		m.codebooks[sub], err = kmeans(ctx, parts, to-from, words)
		return err
	})
}

// points holds vectors both one after another and as the kernels want them.
type points struct {
	dim, count, padded int
	rows, columns      []float32
}

func newPoints(rows []float32, dim int) *points {
	count := len(rows) / dim
	p := &points{dim: dim, count: count, padded: roundUp(count, tile), rows: rows}
	p.columns = make([]float32, dim*p.padded)
	for j := range p.padded {
		// Padding repeats the last point, and so never comes first.
		for d, v := range p.at(min(j, count-1)) {
			p.columns[d*p.padded+j] = v
		}
	}
	return p
}

func (p *points) at(i int) []float32 { return p.rows[i*p.dim:][:p.dim] }

func (p *points) nearest(x, scratch []float32) int {
	squaredDistances(scratch[:p.padded], x[:p.dim], p.columns)
	return least(scratch[:p.padded])
}

// kmeans runs Lloyd's algorithm, starting from the first k vectors.
func kmeans(ctx context.Context, vectors []float32, dim, k int) (*points, error) {
	const rounds, stride = 10, 1024
	n := len(vectors) / dim
	rng := rand.New(rand.NewPCG(uint64(n), uint64(k)))
	centres := make([]float32, k*dim)
	for c := range k {
		copy(centres[c*dim:][:dim], vectors[c%n*dim:])
	}
	owners := make([]int, n)
	for range rounds {
		p := newPoints(centres, dim)
		err := parallel.For(ctx, (n+stride-1)/stride, func(part int) error {
			scratch := make([]float32, p.padded)
			for i := part * stride; i < min(n, (part+1)*stride); i++ {
				owners[i] = p.nearest(vectors[i*dim:], scratch)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		sums, sizes := make([]float64, k*dim), make([]int, k)
		for i, c := range owners {
			sizes[c]++
			sum := sums[c*dim:][:dim]
			for d, v := range vectors[i*dim:][:dim] {
				sum[d] += float64(v)
			}
		}
		for c, size := range sizes {
			if size == 0 {
				copy(p.at(c), vectors[rng.IntN(n)*dim:])
				continue
			}
			for d := range dim {
				centres[c*dim+d] = float32(sums[c*dim+d] / float64(size))
			}
		}
	}
	return newPoints(centres, dim), nil
}

// nibbleZero is the value of a nibble that stands for zero.
const nibbleZero = 7.5

// encode fills the codes and nibbles of a vector. It returns its list and the
// distance between two neighbouring values of a nibble. That step is the
// vector's own, so an outlier costs the others no precision.
func (m *Model) encode(v []float32, codes, nibbles []byte, scratch []float32) (list int, step float32) {
	rest, scratch := scratch[:m.Dim], scratch[m.Dim:]
	list = m.centroids.nearest(v, scratch)
	subtract(rest, v, m.centroids.at(list))
	for sub, book := range m.codebooks {
		from, to := m.span(sub)
		word := book.nearest(rest[from:to], scratch)
		codes[sub] = byte(word)
		subtract(rest[from:to], rest[from:to], book.at(word))
	}
	var widest uint32 // magnitudes order as their bits do
	for _, r := range rest {
		widest = max(widest, math.Float32bits(r)&math.MaxInt32)
	}
	step = math.Float32frombits(widest) / nibbleZero
	clear(nibbles)
	if scale := 1 / step; scale < math.MaxFloat32 {
		for d, r := range rest {
			nibbles[d/2] |= byte(int32(r*scale+nibbleZero+0.5)) & 15 << (d % 2 * 4)
		}
	}
	return list, step
}

func subtract(dst, a, b []float32) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = a[i] - b[i]
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
