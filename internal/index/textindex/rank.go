package textindex

import (
	"context"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/topk"
)

// A ranker finds the best rows by MaxScore. Once k rows are known, the commonest
// terms together cannot lift a row among them. Only the other terms, the
// essential ones, then propose rows, and the common ones are merely probed.
type ranker struct {
	best    topk.Best[float64] // by negated score; an ID is a part above a position
	floor   float64            // rows come in the order of their IDs, so a later one needs a score above this
	perWord float64            // k1·b / the average length
	cursors []cursor
}

// A cursor is what is left of a term's postings in one part.
type cursor struct {
	postings
	idf   float64
	bound float64 // on what this term and all later ones can add to a score
}

// A window sums the essential terms over a stretch of positions, one term at a
// time. It is all zeros between uses.
type window struct {
	scores  [windowSize]float64
	touched [windowSize / 64]uint64
}

const windowSize = sizes.MaxTextWindow

var windows = sync.Pool{New: func() any { return new(window) }}

// score is one term's share of a row's score. The conversion forbids a fused
// multiply-add, which would round differently.
func (r *ranker) score(idf float64, count uint16, length uint32) float64 {
	tf := float64(count)
	return idf * (saturation + 1) * tf / (tf + saturation*(1-lengthWeight) + float64(r.perWord*float64(length)))
}

// rank offers the eligible rows that a part's index covers to r.best, a window at a time.
func (r *ranker) rank(ctx context.Context, part int, s *survey, terms []term) error {
	r.open(s, terms)
	eligible, width := s.Eligible, sizes.Of(s.Carrier).TextWindow
	if len(r.cursors) == 0 || eligible.Count() == 0 {
		return nil
	}
	lengths, err := s.Index.lengths(ctx)
	if err != nil {
		return err
	}
	lengths = lengths[:s.indexed]
	w := windows.Get().(*window)
	defer windows.Put(w)
	for essential := len(r.cursors); ; {
		for essential > 0 && !r.reachable(0, essential-1) {
			essential--
		}
		base := uint32(math.MaxUint32)
		for _, c := range r.cursors[:essential] {
			if len(c.positions) > 0 {
				base = min(base, c.positions[0])
			}
		}
		if err := ctx.Err(); err != nil || int(base) >= len(lengths) {
			return err
		}
		stretch := lengths[base:min(int(base)+width, len(lengths))]
		for i := range essential {
			r.accumulate(w, &r.cursors[i], base, stretch)
		}
		for i := range w.touched {
			for set := w.touched[i]; set != 0; set &= set - 1 {
				at := uint32(64*i + bits.TrailingZeros64(set))
				score := w.scores[at]
				w.scores[at] = 0
				if r.reachable(score, essential) && eligible.Has(base+at) {
					r.complete(Hit{part, base + at, score}, stretch[at], essential)
				}
			}
			w.touched[i] = 0
		}
	}
}

func (r *ranker) open(s *survey, terms []term) {
	r.cursors = r.cursors[:0]
	for _, t := range terms {
		if p := s.sightings[t.word].postings; len(p.positions) > 0 {
			r.cursors = append(r.cursors, cursor{postings: p, idf: t.idf})
		}
	}
	bound := 0.0
	for i := len(r.cursors) - 1; i >= 0; i-- {
		c := &r.cursors[i]
		bound += r.score(c.idf, c.maxCount, c.minLength)
		c.bound = bound
	}
}

func (r *ranker) accumulate(w *window, c *cursor, base uint32, lengths []uint32) {
	n, counts := 0, c.counts[:len(c.positions)]
	for ; n < len(counts); n++ {
		at := c.positions[n] - base
		if int(at) >= len(lengths) {
			break
		}
		w.scores[at%windowSize] += r.score(c.idf, counts[n], lengths[at])
		w.touched[at%windowSize/64] |= 1 << (at % 64)
	}
	c.positions, c.counts = c.positions[n:], counts[n:]
}

// reachable reports whether the terms from next onward could lift a score
// among the best.
func (r *ranker) reachable(score float64, next int) bool {
	if next == len(r.cursors) {
		return score > r.floor
	}
	const slack = 1 + 1e-9 // a bound is summed in another order, and rounds otherwise
	return (score+r.cursors[next].bound)*slack > r.floor
}

// complete adds the terms from next onward to a hit, for as long as it has a
// chance.
func (r *ranker) complete(h Hit, length uint32, next int) {
	for next < len(r.cursors) {
		if c := &r.cursors[next]; c.seek(h.Position) {
			h.Score += r.score(c.idf, c.counts[0], length)
		}
		if next++; !r.reachable(h.Score, next) {
			return
		}
	}
	r.offer(h)
}

func (r *ranker) offer(h Hit) {
	r.best.Offer(-h.Score, uint64(h.Part)<<32|uint64(h.Position))
	r.floor = max(0, -r.best.Bound())
}

// seek drops the postings before a position, and reports whether it is next.
func (c *cursor) seek(position uint32) bool {
	reach := 1
	for reach < len(c.positions) && c.positions[reach-1] < position {
		reach *= 2
	}
	n, found := slices.BinarySearch(c.positions[reach/2:min(reach, len(c.positions))], position)
	c.positions, c.counts = c.positions[reach/2+n:], c.counts[reach/2+n:]
	return found
}
