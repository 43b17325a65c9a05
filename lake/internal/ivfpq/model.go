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
	"runtime"
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/index/kmeans"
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
	centroids, err := trainPoints(ctx, sample, shape.Dim, shape.Lists)
	if err != nil {
		return nil, err
	}
	m := &Model{Shape: shape, centroids: centroids, codebooks: make([]*points, shape.SubVectors)}

	residuals := slices.Clone(sample[:min(len(sample), trainingRows*words*m.Dim)])
	var ranker kmeans.Ranker
	for v := range slices.Chunk(residuals, m.Dim) {
		centroids.removeNearest(v, v, &ranker)
	}
	return m, parallel.For(ctx, m.SubVectors, func(sub int) (err error) {
		from, to := m.span(sub)
		var parts []float32
		for v := range slices.Chunk(residuals, m.Dim) {
			parts = append(parts, v[from:to]...)
		}
		m.codebooks[sub], err = trainPoints(ctx, parts, to-from, words)
		return err
	})
}

// points are centres, and the same by coordinate, as a search compares them.
type points struct {
	*kmeans.Centres
	columns *kernel.Columns
}

func newPoints(rows []float32, dim int) *points {
	return &points{kmeans.New(rows, dim), kernel.NewColumns(rows, dim)}
}

func trainPoints(ctx context.Context, vectors []float32, dim, k int) (*points, error) {
	c, err := kmeans.Train(ctx, vectors, dim, kmeans.Options{Centres: k, Rounds: 10, Workers: runtime.GOMAXPROCS(0)})
	if err != nil {
		return nil, err
	}
	return &points{c, kernel.NewColumns(c.Rows(), dim)}, nil
}

// removeNearest sets rest to x less the nearest point, and returns its number.
func (p *points) removeNearest(rest, x []float32, r *kmeans.Ranker) int {
	nearest := r.Rank(p.Centres, x)[0].Nearest
	kernel.Subtract(rest, x, p.At(nearest))
	return nearest
}

// nibbleZero is the value of a nibble that stands for zero.
const nibbleZero = 7.5

// encode fills the codes and nibbles of a vector. It returns its list and the
// distance between two neighbouring values of a nibble. That step is the
// vector's own, so an outlier costs the others no precision.
func (m *Model) encode(v []float32, codes, nibbles []byte, rest []float32, r *kmeans.Ranker) (list int, step float32) {
	list = m.centroids.removeNearest(rest, v[:m.Dim], r)
	for sub, book := range m.codebooks {
		from, to := m.span(sub)
		codes[sub] = byte(book.removeNearest(rest[from:to], rest[from:to], r))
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

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
