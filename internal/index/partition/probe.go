package partition

import (
	"math"
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/index/kmeans"
)

var infinity = float32(math.Inf(1))

// A probe is a query as a codebook sees it: its tables, and the partitions in the
// order in which to scan them.
type probe struct {
	book *Codebook
	// whole is the tables for all the partitions that do not lie apart, and blur is
	// the variance that their rounding gives a product.
	whole kernel.Tables
	blur  float32
	// own is the tables of the partition ownOf.
	own   kernel.Tables
	ownOf int32
	// An estimate e stands for the distance (e - zero) / unit.
	zero, unit float32
	length     float32 // of the rotated query, squared

	ranker  kmeans.Ranker
	ranking kmeans.Ranking
	// A search seldom needs many partitions, so they are put in order on demand,
	// by a tournament among the best of each tile.
	order   []int32
	keys    []float32 // of the centres; NaN once in order
	leaders []float32 // the least key of each tile
	places  []int32   // of those

	vector, spare []float32 // the first is the query, rotated
}

// aim readies p for a query: it rotates it, makes its tables and ranks the centres.
func (p *probe) aim(b *Codebook, query []float32) {
	p.book, p.zero, p.unit = b, 0, 1
	p.vector, p.spare = sized(p.vector, b.width), sized(p.spare, b.signs())
	q := p.vector
	if length := kernel.Dot(query, query); b.IsDot() {
		// Scaling changes no rank, and estimates are best for a query like the rows.
		by := float32(1)
		if length > 0 && b.Typical > 0 {
			by = sqrt(b.Typical) / sqrt(length)
		}
		for i, x := range query {
			q[i] = x * by
		}
		query = q[:len(query)]
		p.zero, p.unit = kernel.Dot(query, query), 2*by
	}
	b.rotation.apply(q, p.spare[:b.width], query, b.origin)
	p.length, p.ranking = kernel.Dot(q, q), p.ranker.Rank(b.centres, q)[0]

	copy(p.spare, q)
	rounding := p.tabulate(&p.whole)
	p.blur, p.ownOf = rounding*rounding*float32(b.signs())/12, -1
	p.rank()
}

// tabulate sets tables for the vector in p.spare, and returns their rounding.
func (p *probe) tabulate(tables *kernel.Tables) float32 {
	v := p.spare[:p.book.width]
	for i, step := range slices.Backward(p.book.planes.steps) {
		plane := p.spare[i*len(v):][:len(v)]
		for j, x := range v {
			plane[j] = x * step
		}
	}
	return tables.Set(p.spare)
}

// anchor returns a number that the partitions with the same tables share.
func (p *probe) anchor(partition int32) int32 {
	if p.book.apart[partition] {
		return partition
	}
	return -1
}

// tables returns those for an anchor. A partition's own last until another's are asked for.
func (p *probe) tables(anchor int32) *kernel.Tables {
	if anchor < 0 {
		return &p.whole
	}
	if p.ownOf != anchor {
		kernel.Subtract(p.spare[:p.book.width], p.vector, p.book.centres.At(int(anchor)))
		p.tabulate(&p.own)
		p.ownOf = anchor
	}
	return &p.own
}

// rank starts the order with the partition that every search sees, and the one that
// the query itself would be put in.
//
// A row at a radius r from a centre at a distance d is at d² + r² - 2dr·cos from the
// query. So the rest go by that, with a cosine that the nearest rows tend to have.
func (p *probe) rank() {
	b, nearest := p.book, p.ranking.Nearest
	distance, _ := p.ranking.Distance(nearest)
	reach := 2 * 0.45 * sqrt(distance)
	if b.IsDot() {
		reach = 2 * 0.3 * sqrt(p.zero)
	}
	p.keys, p.leaders = sized(p.keys, len(b.biases)), sized(p.leaders, roundUp(len(b.biases)/kernel.Tile, kernel.Tile))
	p.places = sized(p.places, len(p.leaders))
	keys, biases, radii := p.keys, b.biases[:len(p.keys)], b.radii[:len(p.keys)]
	for i, score := range p.ranking.Scores[:len(keys)] {
		keys[i] = score + biases[i] - reach*radii[i]
	}
	p.order, keys[nearest] = append(p.order[:0], int32(b.centres.Len()), int32(nearest)), taken
	fill(keys[b.centres.Len():], taken)
	fill(p.leaders, taken)
	for tile := range len(p.keys) / kernel.Tile {
		p.lead(tile)
	}
}

var taken = float32(math.NaN())

// lead finds the best partition of a tile that is not in the order yet.
func (p *probe) lead(tile int) {
	at := tile*kernel.Tile + kernel.Least(p.keys[tile*kernel.Tile:][:kernel.Tile])
	p.leaders[tile], p.places[tile] = p.keys[at], int32(at)
}

// nearest returns the first n partitions, or all if they are fewer.
func (p *probe) nearest(n int) []int32 {
	for n = min(n, p.book.partitions()); len(p.order) < n; {
		tile := kernel.Least(p.leaders)
		at := p.places[tile]
		p.order, p.keys[at] = append(p.order, at), taken
		p.lead(tile)
	}
	return p.order[:n]
}

// terms returns the Base and the Shift of a partition's blocks. They lower each estimate
// by z deviations of its error, which makes it a likely lower bound. For a row of a
// given scale, that margin is slack - shift·scale.
func (p *probe) terms(partition int32, z float32) (base, shift, slack float32) {
	distance, deviation := p.length, float32(0)
	if int(partition) < p.book.centres.Len() {
		distance, deviation = p.ranking.Distance(int(partition))
	}
	const floatError = 1e-6
	miss, blur := p.book.planes.miss, p.blur
	if p.book.apart[partition] {
		blur = tableError * tableError * distance
	}
	slack = z*deviation + floatError*(distance+p.zero)
	return distance - slack, -2 * z * sqrt(miss*miss*distance+blur), slack
}

func fill(s []float32, x float32) {
	for i := range s {
		s[i] = x
	}
}

func sized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
