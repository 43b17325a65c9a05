package partition

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/index/kmeans"
)

// A Plan says how to train a codebook.
type Plan struct {
	Dim  int
	Dot  bool
	Rows int // in the table

	Memory  int64 // for the sample
	Workers int
	// Tiny makes partitions of a few rows, for tests.
	Tiny bool
}

// centres returns how many suit the table: ranking them then takes a fair share
// of a search, but less than scanning the rows.
func (p Plan) centres() int {
	factor := 3.0
	if p.Dim >= 512 { // so many centres would not stay in the processor's cache
		factor = 2
	}
	n := int(factor * math.Sqrt(float64(p.Rows)))
	if n > kernel.Tile {
		n = roundUp(n, kernel.Tile)
	}
	return n
}

// A Sample is the rows that a codebook is trained on.
type Sample struct {
	Plan
	shape
	values []float32 // each row takes the width, so that it can be rotated in place
}

// NewSample returns an empty sample.
func NewSample(p Plan) *Sample {
	s := &Sample{Plan: p, shape: shapeOf(p.Dim, planesFor(p.Dim))}
	wanted, fit := max(40*p.centres(), 4096), max(int(p.Memory/int64(4*s.width)), 64)
	s.values = make([]float32, 0, min(p.Rows, wanted, fit)*s.width)
	return s
}

// Size returns the bytes that the sample holds.
func (s *Sample) Size() int { return 4 * cap(s.values) }

// Room returns how many more rows the sample takes.
func (s *Sample) Room() int { return (cap(s.values) - len(s.values)) / s.width }

// Add copies a row into the sample, which must have room.
func (s *Sample) Add(v []float32) {
	s.values = s.values[:len(s.values)+s.width]
	copy(s.row(s.len()-1), v)
}

func (s *Sample) len() int            { return len(s.values) / s.width }
func (s *Sample) row(i int) []float32 { return s.values[i*s.width:][:s.width] }

// Train returns the codebook, and uses the sample up.
func (s *Sample) Train(ctx context.Context) (*Codebook, error) {
	if s.len() == 0 {
		s.values = make([]float32, s.width)
	}
	spare := make([]float32, s.width)
	rand.New(rand.NewPCG(uint64(s.Rows), 0)).Shuffle(s.len(), func(i, j int) {
		copy(spare, s.row(i))
		copy(s.row(i), s.row(j))
		copy(s.row(j), spare)
		gate.Pace(i)
	})
	b := &Codebook{
		facts: facts{Dim: uint32(s.Dim), Planes: uint32(len(s.planes.steps)), Rows: uint64(s.Rows)},
		shape: s.shape, origin: kmeans.Median(s.values, s.width)[:s.Dim], rotation: newRotation(s.width),
	}
	if s.Dot {
		b.Dot = 1
		b.Typical, b.Longest = s.lengths()
	}
	for i := range s.len() {
		b.rotation.apply(s.row(i), spare, s.row(i), b.origin)
		gate.Pace(i)
	}

	// Rows that had no say in the centres show how later ones will fall among them.
	taught := s.len() - min(s.len()/8, 4096)
	fewest := 32 // rows for a centre; with fewer, it is placed so badly that searches lose more than they gain
	if s.Tiny {
		fewest = 2
	}
	o := kmeans.Options{Centres: max(1, min(s.centres(), taught/fewest)), Rounds: 6, Workers: s.Workers}
	centres, err := kmeans.Train(ctx, s.values[:taught*s.width], s.width, o)
	if err != nil {
		return nil, err
	}
	b.centres, b.Centres = arranged(centres, s.width), uint32(o.Centres)
	owners, err := b.centres.Assign(ctx, s.values, s.Workers)
	if err != nil {
		return nil, err
	}
	b.spreads = medians(o.Centres, owners, func(i int) float32 { return kernel.L2(s.row(i), b.centres.At(int(owners[i]))) })
	b.try(s.values[taught*s.width:])
	b.complete()
	return b, nil
}

// Coarse returns a codebook like b with a few large partitions, each of which stands
// for several of b's, and no second codes. Ranking its centres is one step of a kernel.
func (b *Codebook) Coarse(ctx context.Context) (*Codebook, error) {
	rows := slices.Collect(slices.Chunk(b.centres.Rows(), b.width))
	rand.New(rand.NewPCG(b.Rows, 0)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	o := kmeans.Options{Centres: min(kernel.Tile, (len(rows)+3)/4), Rounds: 4, Workers: 1}
	centres, err := kmeans.Train(ctx, slices.Concat(rows...), b.width, o)
	if err != nil {
		return nil, err
	}
	owners, err := centres.Assign(ctx, b.centres.Rows(), 1)
	if err != nil {
		return nil, err
	}
	coarse := &Codebook{facts: b.facts, shape: b.shape, origin: b.origin, rotation: b.rotation, centres: centres}
	coarse.Centres, coarse.Spill = uint32(o.Centres), 0
	coarse.spreads = medians(o.Centres, owners, func(p int) float32 {
		return b.spreads[p] + kernel.L2(b.centres.At(p), centres.At(int(owners[p])))
	})
	coarse.complete()
	return coarse, nil
}

// medians returns, for each of some centres, the median value of the items that it owns.
func medians(centres int, owners []int32, value func(item int) float32) []float32 {
	values := make([][]float32, centres)
	for item, p := range owners {
		values[p] = append(values[p], value(item))
	}
	medians := make([]float32, centres)
	for p, some := range values {
		slices.Sort(some)
		if len(some) > 0 {
			medians[p] = some[len(some)/2]
		}
	}
	return medians
}

// try sets Spill and Crowding by coding some rotated rows that had no say in the centres,
// as later rows will have had none.
func (b *Codebook) try(rows []float32) {
	type spill struct {
		partition int
		loss      float32
	}
	var spills []spill
	var ranker kmeans.Ranker
	sizes, offset := make([]float64, b.partitions()), make([]float32, b.width)
	for x := range slices.Chunk(rows, b.width) {
		ranking := &ranker.Rank(b.centres, x)[0]
		sizes[ranking.Nearest]++
		kernel.Subtract(offset, x, b.centres.At(ranking.Nearest))
		p, loss := b.second(x, offset, ranking)
		spills = append(spills, spill{p, loss})
		gate.Pace(len(spills)*8 - 1)
	}
	slices.SortFunc(spills, func(a, b spill) int { return cmp.Compare(a.loss, b.loss) })
	for _, s := range spills[:int(spillShare*float64(len(spills)))] {
		sizes[s.partition]++
		b.Spill = s.loss
	}
	b.Crowding = float32(crowding(sizes))
}

// lengths returns the facts Typical and Longest.
func (s *Sample) lengths() (typical, longest float32) {
	lengths := make([]float32, s.len())
	for i := range lengths {
		lengths[i] = kernel.Dot(s.row(i), s.row(i))
	}
	slices.Sort(lengths)
	return lengths[len(lengths)/2], 1.1 * lengths[len(lengths)*199/200]
}

// arranged numbers similar centres alike, so that the partitions of one search
// lie close together in a stored index.
func arranged(c *kmeans.Centres, width int) *kmeans.Centres {
	rows := slices.Collect(slices.Chunk(c.Rows(), width))
	kmeans.Arrange(rows, func(v []float32) []float32 { return v })
	return kmeans.New(slices.Concat(rows...), width)
}

// crowding returns how much more often two rows share a partition than they would
// if all were of one size. The cost of a search grows with it.
func crowding(sizes []float64) float64 {
	var rows, pairs float64
	for _, n := range sizes {
		rows, pairs = rows+n, pairs+n*n
	}
	if rows < 2 {
		return 1
	}
	return max(1, float64(len(sizes))*(pairs-rows)/(rows*(rows-1)))
}

// A Census counts the live rows of a table by partition.
type Census struct {
	book  *Codebook
	sizes []float64
}

// NewCensus returns a census of no rows.
func (b *Codebook) NewCensus() *Census { return &Census{b, make([]float64, b.partitions())} }

// Add counts codes of the census's codebook. Partitions that it would have to fetch
// are taken to be as live as the source as a whole. A sample of the others would not
// do: where few rows live, its noise looks like crowding.
func (c *Census) Add(codes *Codes, live *mask.Mask) {
	v := codes.view.Load()
	share := min(1, float64(live.Count())/float64(max(live.Len()-v.pruned, 1)))
	for _, seg := range v.segments {
		for p := range c.sizes {
			rows := seg.rows(p)
			if rows == 0 || live.Count() == live.Len() || seg.run(p) == nil {
				c.sizes[p] += share * float64(rows)
				continue
			}
			run, alive := seg.run(p), 0
			for i := range rows {
				if live.Has(seg.cell(run, rows, i).position()) {
					alive++
				}
			}
			c.sizes[p] += float64(alive)
		}
	}
}

// Growth is how many times the rows may grow under one codebook. Coding them all
// again after each such step adds at most half to the cost of coding.
const Growth = 3

// Outgrown reports whether the rows are now so many that they want more partitions,
// or so few that ranking the centres is most of a search.
func (c *Census) Outgrown() bool {
	var rows float64
	for _, n := range c.sizes {
		rows += n / (1 + spillShare)
	}
	return rows > Growth*float64(c.book.Rows) || 16*rows < float64(c.book.Rows)
}

// Drifted reports whether the rows crowd into fewer partitions than those that the
// codebook was trained on, by enough to pay for a new one.
func (c *Census) Drifted() bool { return crowding(c.sizes) > 1.3*float64(c.book.Crowding) }
