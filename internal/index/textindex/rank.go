package textindex

import (
	"cmp"
	"context"
	"math"
	"sync"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/topk"
)

// A ranker finds the best rows by MaxScore. Once k rows are known, the lightest leaves together
// cannot lift a row among them. Nor can any row match without one of the leaves up to the last of
// some group. Only those before both points, the essential ones, propose rows, and the others are
// merely probed.
type ranker struct {
	ctx      context.Context
	query    *Query
	patterns []weighed
	floor    float64 // the score of the kth best row so far
	locators []*Locator
	err      error // of reading a text

	*survey // the part that is being ranked
	readers []textReader

	*workspace
}

// A workspace is memory that one search leaves to the next.
type workspace struct {
	best             topk.Best[float64] // by negated score; an ID is a part above a position
	leaves, excluded []leaf
	cursors          []*cursor
	used             int // of the cursors
	found, proposed  []candidate
	starts, places   []uint32
	offsets          [3 * maxBlockRows]uint32
	picked           [maxBlockRows]uint8

	// A window sums several essential leaves over a stretch of positions. It is all zeros between uses.
	window  [windowSize]candidate
	touched [windowSize / 64]uint64
}

// A candidate is a row, with the score and the groups of the leaves that it is known to have.
type candidate struct {
	position uint32
	score    float64
	groups   uint64
}

const windowSize = sizes.MaxTextWindow

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func newRanker(ctx context.Context, q *Query, patterns []weighed, k int) *ranker {
	r := &ranker{ctx: ctx, query: q, patterns: patterns, workspace: workspaces.Get().(*workspace)}
	r.best.Reset(k)
	return r
}

// release keeps the workspace unless it is large, or a fault has left rows in its window.
func (r *ranker) release() {
	const usual = 1024
	r.closeLeaves()
	if max(len(r.cursors), len(r.best.Hits()), cap(r.starts), cap(r.places)) <= usual && r.touched == [len(r.touched)]uint64{} {
		workspaces.Put(r.workspace)
	}
}

func (w *workspace) newCursor(l list) *cursor {
	if w.used == len(w.cursors) {
		w.cursors = append(w.cursors, new(cursor))
	}
	c := w.cursors[w.used]
	w.used++
	c.start(l)
	return c
}

func (w *workspace) closeLeaves() {
	for _, c := range w.cursors[:w.used] {
		c.close()
	}
	clear(w.leaves)
	clear(w.excluded)
	w.leaves, w.excluded, w.used = w.leaves[:0], w.excluded[:0], 0
}

// openLeaves returns how many of the first leaves are essential: none if no row of the part can match.
func (r *ranker) openLeaves() (essential int, err error) {
	r.closeLeaves()
	for _, p := range r.patterns {
		l := leaf{weighed: p}
		if !r.openLeaf(&l) {
			continue
		}
		if l.lengths, err = r.Columns[p.field()].Index.lengths(r.ctx); err != nil {
			return 0, err
		}
		if average := saturation * lengthWeight / p.perWord; average > math.MaxUint8/2 {
			l.lengths.short = nil // too many are capped
		}
		if p.excluded {
			r.excluded = append(r.excluded, l)
		} else {
			r.leaves = append(r.leaves, l)
		}
	}
	var later float64
	var groups uint64
	for i := len(r.leaves) - 1; i >= 0; i-- {
		l := &r.leaves[i]
		l.after, l.nearAfter = later, later
		later += l.bound
		l.later, l.due, groups = later, r.query.groups&^groups, groups|l.groups
		if l.due&l.groups != 0 {
			essential = i + 1
		}
	}
	var earlier uint64
	for i := range r.leaves {
		l := &r.leaves[i]
		l.required, earlier = l.groups&l.due&^earlier != 0, earlier|l.groups
	}
	if groups != r.query.groups {
		return 0, nil
	}
	return essential, nil
}

// need returns the score that a row must exceed, if other leaves may add so much to it.
func (r *ranker) need(others float64) float64 {
	if len(r.leaves) == 1 {
		return r.floor // its rows come in the order of their IDs, so a tie loses
	}
	const slack = 1e-9 // a bound is summed in another order, and rounds otherwise
	return r.floor - others - slack*r.leaves[0].later
}

// later bounds what the leaves from i onward add to a score.
func (r *ranker) later(i int) float64 {
	if i == len(r.leaves) {
		return 0
	}
	return r.leaves[i].later
}

// rank offers the eligible rows that a part's indexes cover to r.best.
func (r *ranker) rank(part int, s *survey) error {
	if s.Eligible.Count() == 0 {
		return nil
	}
	r.survey, r.readers = s, nil
	essential, err := r.openLeaves()
	if essential > sizes.Of(s.Carrier).TextTurns {
		return r.rankTogether(part, essential)
	}
	for i := 0; i < essential && err == nil && r.later(i) > r.need(0); i++ {
		err = r.rankTurn(part, i)
	}
	return err
}

// rankTurn ranks the rows whose first leaf is i. The best rows mostly have a rare word, so after
// its turn the common ones pass over most of their blocks.
func (r *ranker) rankTurn(part, i int) error {
	if i > 0 {
		for _, leaves := range [...][]leaf{r.leaves, r.excluded} {
			for j := range leaves {
				leaves[j].rewind()
			}
		}
	}
	l, end, floor := &r.leaves[i], uint32(r.indexed), -1.0
	var anywhere bar // under that floor, for any block
	for from, blocks := uint32(0), 1; from < end && r.err == nil; blocks++ {
		if blocks%32 == 0 && r.ctx.Err() != nil {
			break
		}
		if r.floor != floor {
			floor = r.floor
			l.require(r.need(l.after))
			anywhere = l.bar
		}
		l.lead.reach(from)
		l.lead.pass(&anywhere)
		first, to := max(from, l.lead.base), min(l.lead.end, end)
		from = max(to, from+1)
		if l.after > 0 {
			need := r.need(r.narrow(i+1, first, to))
			if l.best(l.lead.impacts()) <= need {
				continue
			}
			l.require(need)
		}
		r.found = r.propose(l, first, to, r.found[:0])
		r.complete(part, i+1, r.leaves[:i])
	}
	return cmp.Or(r.err, r.ctx.Err())
}

// narrow bounds the leaves from next onward by their blocks in [from, to), and returns the sum.
func (r *ranker) narrow(next int, from, to uint32) (sum float64) {
	for i := len(r.leaves) - 1; i >= next; i-- {
		l := &r.leaves[i]
		l.lead.reach(from)
		if m := l.lead.upTo(to); m != l.near {
			l.near, l.nearBound = m, min(l.bound, l.best(m))
		}
		l.nearAfter, sum = sum, sum+l.nearBound
	}
	return sum
}

// complete adds the leaves from next onward to the candidates, and offers them to r.best. It leaves
// out those that have one of some leaves that have had their turn.
func (r *ranker) complete(part, next int, done []leaf) {
	for ; next < len(r.leaves) && len(r.found) > 0; next++ {
		r.probe(next)
	}
	for _, row := range r.found {
		if row.score >= r.floor && row.groups == r.query.groups && !r.hasAny(done, row.position) && !r.hasAny(r.excluded, row.position) {
			r.best.Offer(-row.score, uint64(part)<<32|uint64(r.origin(row.position)))
			r.floor = max(0, -r.best.Bound())
		}
	}
}

func (r *ranker) hasAny(leaves []leaf, position uint32) bool {
	for i := range leaves {
		if r.has(&leaves[i], position) {
			return true
		}
	}
	return false
}

// origin returns the position that a row of the survey has in its source.
func (s *survey) origin(position uint32) uint32 {
	if s.origins != nil {
		return s.origins[position]
	}
	return position
}
