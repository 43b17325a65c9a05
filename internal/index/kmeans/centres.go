// Package kmeans finds the centres of some vectors, and ranks centres by their
// distance from a vector. Tables' partitions and the lake's index both use it.
// It is arithmetic alone, and knows nothing of rows, masks or stored formats.
package kmeans

import (
	"math"
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// Batch is the number of vectors that are best ranked at once.
const Batch = 4

// Centres are points that vectors are compared with. They are immutable.
type Centres struct {
	dim, count int
	rows       []float32

	// One of these makes the comparison fast.
	columns *kernel.Columns
	panel   *kernel.Panel
	origin  []float32 // what the panel's points are relative to
	lengths []float32 // of those points
}

// New returns the Centres of at least one row, which it keeps.
func New(rows []float32, dim int) *Centres {
	c := &Centres{dim: dim, count: len(rows) / dim, rows: rows}
	if dim < 32 || dim%4 != 0 {
		c.columns = kernel.NewColumns(rows, dim)
		return c
	}
	c.origin = Median(rows, dim)
	moved := make([]float32, len(rows))
	for i := range c.Len() {
		kernel.Subtract(moved[i*dim:][:dim], c.At(i), c.origin)
		c.lengths = append(c.lengths, sqrt(kernel.L2(c.At(i), c.origin)))
	}
	c.panel = kernel.NewPanel(moved, dim)
	return c
}

// Len returns the number of centres.
func (c *Centres) Len() int { return c.count }

// At returns one centre, which must not be changed.
func (c *Centres) At(i int) []float32 { return c.rows[i*c.dim:][:c.dim] }

// Rows returns them all, one after another.
func (c *Centres) Rows() []float32 { return c.rows }

// A Ranking is the squared distance from one vector to each centre.
type Ranking struct {
	// Scores are the distances less Offset. They are padded to whole tiles, with
	// values that are never the first of the least.
	Scores  []float32
	Offset  float32
	Nearest int

	step    float32 // to which the vector was rounded, or zero
	lengths []float32
	exact   float32 // distances below this have no error
}

// Distance returns the squared distance to a centre, and the standard deviation of its error.
func (r *Ranking) Distance(centre int) (distance, deviation float32) {
	distance = max(r.Scores[centre]+r.Offset, 0)
	if r.step > 0 && distance >= r.exact {
		// Each side's rounding, the centre's being twice as coarse, times the other's length.
		deviation = 1.3 * r.step * r.lengths[centre]
	}
	return distance, deviation
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

// A Ranker is the working memory of one goroutine. The zero Ranker is ready.
type Ranker struct {
	scores   []float32
	near     []uint32
	exact    []float32
	coded    [Batch]kernel.Coded
	rankings [Batch]Ranking
}

// Rank compares up to Batch vectors with the centres. The caller may change the
// result, which is valid until the next call.
func (r *Ranker) Rank(c *Centres, vectors []float32) []Ranking {
	rankings, padded := r.rankings[:len(vectors)/c.dim], (c.Len()+kernel.Tile-1)/kernel.Tile*kernel.Tile
	r.scores = slices.Grow(r.scores[:0], len(rankings)*padded)[:len(rankings)*padded]
	if c.panel != nil {
		for i := range rankings {
			r.coded[i].Set(vectors[i*c.dim:][:c.dim], c.origin)
		}
		c.panel.Compare(r.scores, r.coded[:len(rankings)])
	}
	for i := range rankings {
		v, out := vectors[i*c.dim:][:c.dim], Ranking{Scores: r.scores[i*padded:][:padded]}
		if c.panel == nil {
			c.columns.L2(out.Scores, v)
		} else {
			out.Offset, out.step, out.lengths = kernel.L2(v, c.origin), r.coded[i].Scale, c.lengths
		}
		out.Nearest = kernel.Least(out.Scores)

		// Bytes cannot tell apart the centres of a tight group that lies far out.
		// Distances that compete differ by about 1/√dim of themselves.
		if distance, deviation := out.Distance(out.Nearest); deviation*sqrt(float32(c.dim)) > distance/4 {
			r.refine(c, v, &out, 2*distance+12*deviation)
		}
		rankings[i] = out
	}
	return rankings
}

// refine makes the distances below a limit exact.
func (r *Ranker) refine(c *Centres, v []float32, out *Ranking, limit float32) {
	r.near = r.near[:0]
	for j := range c.Len() {
		if out.Scores[j] += out.Offset; out.Scores[j] < limit {
			r.near = append(r.near, uint32(j))
		}
	}
	r.exact = slices.Grow(r.exact[:0], len(r.near))[:len(r.near)]
	kernel.L2At(r.exact, v, c.rows, r.near)
	for i, j := range r.near {
		out.Scores[j] = r.exact[i]
	}
	out.Offset, out.exact, out.Nearest = 0, limit, kernel.Least(out.Scores)
}

// Median returns the median of each coordinate over a sample of rows, which must not be
// empty. Unlike the mean, it ignores outliers.
func Median(rows []float32, dim int) []float32 {
	const enough = 64
	n := len(rows) / dim
	median, values := make([]float32, dim), make([]float32, min(n, enough))
	for d := range median {
		for i := range values {
			values[i] = rows[i*n/len(values)*dim+d]
		}
		slices.Sort(values)
		median[d] = values[len(values)/2]
	}
	return median
}
