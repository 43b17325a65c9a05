package hnsw

import (
	"math/bits"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/sizes"
)

// A scanner is the part of a Walk that scores every eligible row instead.
type scanner struct {
	sizes     *sizes.Table
	sure      *pool // the k least of distance plus slack: no hit lies beyond its reach
	ownSure   pool  // is sure when there is no horizon
	promising pool
	nodes     []uint32
	bounds    []float32
	short     [sketchDim]int8
}

// scan replaces the pool's entries with the best of all the eligible rows.
func (w *Walk) scan() bool {
	w.entries, w.scanned, w.sure = w.entries[:0], true, &w.ownSure
	w.ownSure.reset(w.k)
	if w.horizon != nil {
		w.sure = &w.horizon.sure
	}
	for from := uint32(0); from < w.limit; {
		from = w.listEligible(from)
		if w.view.sketch.exists() {
			w.sift()
		} else {
			w.shortlist(w.nodes)
		}
		if w.swamped() {
			return false
		}
	}
	return true
}

// swamped reports whether too many rows are within the error of the k-th to be worth
// keeping in order. The caller then scans the source exactly.
func (w *Walk) swamped() bool { return len(w.entries)-w.k > w.sizes.Doubtful }

// listEligible fills w.nodes with the next few thousand allowed positions, and
// returns the position from which to go on.
func (w *Walk) listEligible(from uint32) uint32 {
	stretch, enough := uint32(w.sizes.CodeStretch), w.sizes.CodeList
	var buf [sizes.MaxCodeStretch / 64]uint64
	nodes := w.nodes[:0]
	for ; from < w.limit && len(nodes) < enough; from += stretch {
		n := min(stretch, w.limit-from)
		if w.allow == nil {
			for i := range n {
				nodes = append(nodes, from+i)
			}
			continue
		}
		for i, word := range w.allow.Words(buf[:], int(from), int(n)) {
			for ; word != 0; word &= word - 1 {
				nodes = append(nodes, from+uint32(i*64+bits.TrailingZeros64(word)))
			}
		}
	}
	w.nodes = nodes
	//mutant:code-scan-skips-stretch
	return from
}

// stream scores nodes some kilobytes at a time, while it loads the next.
func (w *Walk) stream(s *space, p *probe, nodes []uint32, each func(nodes []uint32, scores []float32) bool) {
	step := max(4, 2048/s.bytesPerRow()&^3)
	s.prefetch(nodes[:min(step, len(nodes))])
	for len(nodes) > 0 {
		now := nodes[:min(step, len(nodes))]
		nodes = nodes[len(now):]
		s.prefetch(nodes[:min(step, len(nodes))])
		w.scores = s.score(w.scores, p, now)
		if !each(now, w.scores) {
			return
		}
	}
}

// shortlist adds to the entries those of nodes that may be hits.
func (w *Walk) shortlist(nodes []uint32) {
	v, reach := w.view, w.sure.reach()
	w.stream(&v.space, &w.probe, nodes, func(nodes []uint32, scores []float32) bool {
		for i, d := range scores {
			if d > reach || atomic.LoadUint32(&v.twin[nodes[i]]) == absent {
				continue
			}
			w.entries, _ = insert(w.entries, entryOf(d, nodes[i]))
			w.sure.add(entryOf(d+v.slack(&w.probe, nodes[i], d), nodes[i]))
			reach = w.sure.reach()
			for n := len(w.entries); n > 0 && w.entries[n-1].distance() > reach; n-- {
				w.entries = w.entries[:n-1]
			}
		}
		return !w.swamped()
	})
}

// sift shortlists w.nodes by way of the sketch: first the most promising, which
// bring the reach down, and then the others whose lower bound is within it.
func (w *Walk) sift() {
	s := &w.view.sketch
	var p probe
	p.aimCode(w.probe.metric, w.short[:], s.encode(w.short[:], w.probe.Code, w.probe.term))

	w.bounds = w.bounds[:0]
	w.promising.reset(2 * w.k)
	reach := w.sure.reach()
	w.stream(&s.short, &p, w.nodes, func(_ []uint32, bounds []float32) bool {
		for i, b := range bounds {
			if b < reach {
				w.promising.add(entryOf(b, uint32(len(w.bounds)+i)))
				reach = min(reach, w.promising.reach())
			}
		}
		w.bounds = append(w.bounds, bounds...)
		return true
	})
	w.ahead = w.ahead[:0]
	for _, e := range w.promising.entries {
		w.ahead, w.bounds[e.node()] = append(w.ahead, w.nodes[e.node()]), infinity
	}
	w.shortlist(w.ahead)

	// Short codes are rounded too. An infinite bound marks a node that is done.
	reach = min(w.sure.reach(), 64*MaxNorm)
	reach += p.slack(p.term, sketchDim, reach) + p.term.Norm/1024
	n := 0
	for i, b := range w.bounds {
		w.nodes[n] = w.nodes[i]
		n += one(b <= reach)
	}
	w.shortlist(w.nodes[:n])
}
