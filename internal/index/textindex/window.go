package textindex

import (
	"cmp"
	"math/bits"

	"github.com/freshet-db/freshet/internal/base/sizes"
)

// rankTogether is for many essential leaves, whose turns would each probe all the others.
func (r *ranker) rankTogether(part, essential int) (err error) {
	for from, end := uint32(0), uint32(r.indexed); from < end && err == nil; err = cmp.Or(r.err, r.ctx.Err()) {
		for essential > 0 && r.later(essential-1) <= r.need(0) {
			essential--
		}
		from = r.proposeWindow(r.leaves[:essential], from, end)
		r.complete(part, essential, nil)
	}
	return err
}

// proposeWindow finds candidates in the next stretch of positions, and returns its end.
func (r *ranker) proposeWindow(essential []leaf, from, end uint32) uint32 {
	base := end
	for i := range essential {
		base = min(base, essential[i].next(from))
	}
	base = max(base, from)
	end = base + min(end-base, uint32(sizes.Of(r.Carrier).TextWindow))
	all := r.later(len(essential))
	for i := range essential {
		if l := &essential[i]; l.next(base) < end {
			all += l.bound
		}
	}
	for i := range essential {
		l := &essential[i]
		if l.next(base) >= end {
			continue
		}
		l.require(r.need(all - l.bound))
		r.proposed = r.propose(l, base, end, r.proposed[:0])
		for _, row := range r.proposed {
			at := (row.position - base) % windowSize
			r.touched[at/64] |= 1 << (at % 64)
			sum := &r.window[at]
			*sum = candidate{row.position, sum.score + row.score, sum.groups | row.groups}
		}
	}
	r.found = r.found[:0]
	need := r.need(r.later(len(essential)))
	for i, set := range r.touched[:] {
		for ; set != 0; set &= set - 1 {
			sum := &r.window[64*i+bits.TrailingZeros64(set)]
			if sum.score > need {
				r.found = append(r.found, *sum)
			}
			*sum = candidate{}
		}
		r.touched[i] = 0
	}
	return end
}
