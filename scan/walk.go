package scan

import (
	"cmp"
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/index/ordindex"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A walk reads one source in the order of its index on a sort's first term, until it reaches the bar.
type walk struct {
	index      ordindex.Index
	covered    int
	first, end int          // the blocks that it stands in for
	left       column.Range // the values that it has yet to read
	credit     int          // how many more positions cost less than to scan those blocks
}

// newWalk returns nil if the source has no such index.
func (t *top) newWalk(ctx context.Context, src Source) (*walk, error) {
	h, ok := src.(hosted)
	if !ok || !h.HasOrderedIndex(t.order[0].Value) {
		return nil, nil
	}
	index, covered, err := h.OrderedIndex(ctx, t.order[0].Value)
	if err != nil || covered == 0 {
		return nil, err
	}
	w := &walk{index: index, covered: covered, credit: covered/rangeCost + 2*t.k + t.sizes.FewRows}
	if t.filter != nil {
		if ranges := t.filter.bound.Ranges(t.order[0].Value); ranges != nil {
			w.left = ranges[0]
			w.left.High, w.left.HighOpen = ranges[len(ranges)-1].High, ranges[len(ranges)-1].HighOpen
		}
	}
	return w, nil
}

// appendWalked appends a visit for each block that the part's walk stands in for.
func (p *part) appendWalked(visits []*visit, nullsOnly bool) []*visit {
	for block := p.walk.first; block < p.walk.end; block++ {
		visits = append(visits, &visit{step: step{target: p.target, block: block}, part: p, nullsOnly: nullsOnly})
	}
	return visits
}

// walkAll advances the walks in turn, each by its share of a stride that grows, so that none goes much past the final bar.
// It returns the visits that they leave: of their NULLs, and of all that a walk has given up on.
func (t *top) walkAll(ctx context.Context, parts []*part) (visits []*visit, err error) {
	walking := slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return p.walk == nil })
	var finished []*part
	s := newSelector(ctx)
	defer s.release()
	rows := 0
	for _, p := range walking {
		rows += p.walk.covered
	}
	for stride := 2 * t.k; len(walking) > 0; stride += stride / 2 {
		still := walking[:0]
		for _, p := range walking {
			switch more, ok, err := t.advance(s, p, 1+int(float64(stride)*float64(p.walk.covered)/float64(rows))); {
			case err != nil:
				return nil, err
			case !ok:
				visits, p.report.Index = p.appendWalked(visits, false), ""
			case more:
				still = append(still, p)
			default:
				finished = append(finished, p)
			}
		}
		walking = still
	}
	for i := 0; i < len(finished) && t.bar.Load().span.Nulls; i++ {
		visits = finished[i].appendWalked(visits, true)
	}
	return visits, nil
}

// advance offers about stride more rows of a walk. It reports whether there are more, unless the walk gives up.
func (t *top) advance(s *selector, p *part, stride int) (more, ok bool, err error) {
	w, span, descending := p.walk, t.bar.Load().span, t.order[0].descending
	if span.NoValues {
		return false, true, nil
	}
	positions, last, ok := w.index.Walk(ordindex.Walk{Range: w.left.And(span.Range), Descending: descending, Least: stride, Most: w.credit})
	if !ok {
		return false, false, nil
	}
	if w.credit -= len(positions); descending {
		w.left.High, w.left.HighOpen = last, true
	} else {
		w.left.Low, w.left.LowOpen = last, true
	}
	// The index may have grown since, and to leave out the dead rows now spares their blocks.
	positions = slices.DeleteFunc(positions, func(pos uint32) bool { return int(pos) >= w.covered || !p.live.Has(pos) })
	slices.Sort(positions)
	p.proven = t.filter == nil
	steps := t.steps[:0]
	for found := (candidates{positions: positions}); len(found.positions) > 0; {
		block := column.BlockOf(p.bounds, found.positions[0])
		steps = append(steps, step{p.target, block, found.cut(p.bounds[block+1])})
	}
	t.steps = steps
	for i, touched := 0, 0; i < len(steps) && err == nil; i++ {
		if i == touched {
			touched += touch(steps[i:], &query{filter: t.filter})
		}
		err = t.take(s, p, steps[i], t.filter)
	}
	return last != nil, true, cmp.Or(err, t.settle())
}
