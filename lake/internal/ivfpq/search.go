package ivfpq

import (
	"math"
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/topk"
)

// Effort says how far a search goes.
type Effort struct {
	Probes     int // lists to scan; more are scanned while candidates are short
	Candidates int // rows to re-rank by their nibbles
	Results    int // rows to return, at most Candidates
}

// Search returns the live positions that seem nearest to query, nearest first.
// It returns fewer than effort.Results only if no more are live.
func (ix *Index) Search(query []float32, live *mask.Mask, effort Effort) []uint32 {
	s, _ := ix.searchers.Get().(*searcher)
	if s == nil {
		s = ix.newSearcher()
	}
	defer ix.searchers.Put(s)
	s.query, s.live, s.scanned = query[:ix.Dim], live, s.scanned[:0]

	s.candidates.Reset(effort.Candidates)
	if ix.Dot {
		ix.centroids.columns.NegatedDots(s.toLists, s.query)
		s.tabulate(s.query, (*kernel.Columns).NegatedDots)
	} else {
		ix.centroids.columns.L2(s.toLists, s.query)
	}
	for _, list := range s.nearestLists(effort.Probes) {
		s.scan(int(list.ID))
	}
	if !s.candidates.Full() && effort.Probes < ix.Lists {
		for _, list := range s.nearestLists(ix.Lists)[effort.Probes:] {
			s.scan(int(list.ID))
			if s.candidates.Full() {
				break
			}
		}
	}

	for _, h := range s.candidates.Hits() {
		r, row := s.scanned[h.ID>>32], int(uint32(h.ID))
		kernel.Prefetch(r.nibbles[row*ix.nibbleBytes():][:ix.nibbleBytes()])
		kernel.Prefetch(r.steps[row:][:1])
	}
	s.results.Reset(effort.Results)
	for _, h := range s.candidates.Hits() {
		r, row := s.scanned[h.ID>>32], int(uint32(h.ID))
		s.results.Offer(s.rerank(r, row), uint64(r.positions[row]))
	}
	positions := make([]uint32, len(s.results.Hits()))
	for i, h := range s.results.Sorted() {
		positions[i] = uint32(h.ID)
	}
	return positions
}

// A searcher holds the memory of one search.
type searcher struct {
	*Index
	query []float32
	live  *mask.Mask

	toLists []float32 // from the query to each centroid
	vector  []float32
	floats  [][words]float32 // from each sub-vector of the query to its codewords
	floors  []float32        // the least of each of those
	tables  [][words]byte    // floats above floors, in units
	base    float32          // the sum of floors
	unit    float32
	sums    [32 * block]uint16

	scanned                    []scannedRun // a candidate's ID is its index here, then its row
	order, candidates, results topk.Best[float32]
}

type scannedRun struct {
	*run
	list int
}

func (ix *Index) newSearcher() *searcher {
	return &searcher{
		Index:   ix,
		toLists: make([]float32, ix.centroids.columns.Len()),
		vector:  make([]float32, 2*ix.nibbleBytes()),
		floats:  make([][words]float32, ix.SubVectors),
		floors:  make([]float32, ix.SubVectors),
		tables:  make([][words]byte, ix.SubVectors),
	}
}

func (s *searcher) nearestLists(n int) []topk.Hit[float32] {
	s.order.Reset(n)
	for list, d := range s.toLists[:s.Lists] {
		s.order.Offer(d, uint64(list))
	}
	return s.order.Sorted()
}

// tabulate fills the tables for x. Their range is a multiple of a median entry
// and not the greatest, which a single outlier among the codewords would set.
func (s *searcher) tabulate(x []float32, distances func(c *kernel.Columns, out, x []float32)) {
	const medians = 8
	var typical float32
	s.base = 0
	for sub, book := range s.codebooks {
		from, to := s.span(sub)
		f := &s.floats[sub]
		distances(book.columns, f[:], x[from:to])
		s.floors[sub] = f[kernel.Least(f[:])]
		s.base += s.floors[sub]
		typical += median(f[0], f[51], f[102], f[153], f[204]) - s.floors[sub]
	}
	reach := medians * typical / float32(s.SubVectors)
	if reach == 0 {
		for sub := range s.floats {
			reach = max(reach, slices.Max(s.floats[sub][:])-s.floors[sub])
		}
	}
	top := float32(min(math.MaxUint8, math.MaxUint16/s.SubVectors))
	s.unit = max(reach/top, 0x1p-126)
	for sub := range s.tables {
		quantize(&s.tables[sub], &s.floats[sub], s.floors[sub], 1/s.unit, top)
	}
}

func median(a, b, c, d, e float32) float32 {
	low, high := max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
	return max(min(low, high), min(max(low, high), e))
}

// scan offers the live rows of a list as candidates.
func (s *searcher) scan(list int) {
	runs := s.lists[list]
	if len(runs) == 0 {
		return
	}
	var base float32
	if s.Dot {
		base = s.base + s.toLists[list]
	} else {
		kernel.Subtract(s.vector[:s.Dim], s.query, s.centroids.At(list))
		s.tabulate(s.vector, (*kernel.Columns).L2)
		base = s.base
	}
	bound := s.bound(base)
	for i := range runs {
		r, id := &runs[i], uint64(len(s.scanned))<<32
		s.scanned = append(s.scanned, scannedRun{r, list})
		for from := 0; from < len(r.positions) && bound >= 0; from += len(s.sums) {
			rows := min(len(s.sums), len(r.positions)-from)
			lookUp(s.sums[:roundUp(rows, block)], s.tables, r.codes[from*s.SubVectors:])
			for j := firstWithin(s.sums[:rows], 0, bound); j < rows; j = firstWithin(s.sums[:rows], j+1, bound) {
				if s.live.Has(r.positions[from+j]) {
					s.candidates.Offer(base+s.unit*float32(s.sums[j]), id|uint64(from+j))
					bound = s.bound(base)
				}
			}
		}
	}
}

// bound returns the greatest sum that can still be a candidate, or -1.
func (s *searcher) bound(base float32) int {
	switch units := (s.candidates.Bound() - base) / s.unit; {
	case !s.candidates.Full() || !(units < math.MaxUint16):
		return math.MaxUint16
	case units < 0:
		return -1
	default:
		return int(units)
	}
}

// firstWithin stays out of line so that its loop has the registers to itself.
//
//go:noinline
func firstWithin(sums []uint16, from, bound int) int {
	for ; from+4 <= len(sums); from += 4 {
		if four := sums[from:][:4]; (int(four[0])-bound-1)|(int(four[1])-bound-1)|(int(four[2])-bound-1)|(int(four[3])-bound-1) < 0 {
			break
		}
	}
	for from < len(sums) && int(sums[from]) > bound {
		from++
	}
	return from
}

// rerank returns the distance to all that the index knows of a row.
func (s *searcher) rerank(r scannedRun, row int) float32 {
	var levels [16]float32
	for i := range levels {
		levels[i] = (float32(i) - nibbleZero) * r.steps[row]
	}
	v := s.vector
	for i, pair := range r.nibbles[row*s.nibbleBytes():][:s.nibbleBytes()] {
		v[2*i], v[2*i+1] = levels[pair&15], levels[pair>>4]
	}
	codes := r.codes[row/block*block*s.SubVectors+row%block:]
	query, centroid := s.query, s.centroids.At(r.list)
	var sum float32
	for sub, book := range s.codebooks {
		word := book.At(int(codes[sub*block]))
		n, part := len(word), float32(0)
		q, c, rest := query[:n], centroid[:n], v[:n]
		if s.Dot {
			for d, w := range word {
				part -= q[d] * (c[d] + w + rest[d])
			}
		} else {
			for d, w := range word {
				gap := q[d] - c[d] - w - rest[d]
				part += gap * gap
			}
		}
		sum += part
		query, centroid, v = query[n:], centroid[n:], v[n:]
	}
	return sum
}
