package hnsw

import (
	"math"
	"math/bits"
	"sync/atomic"
)

// maxDoubtful is the number of rows within the slack of the k-th beyond which
// a scan of the codes gives up.
const maxDoubtful = 2048

// scan replaces the pool with the best of all the eligible rows.
func (w *Walk) scan() bool {
	w.pool, w.scanned = w.pool[:0], true
	cutoff := float32(math.Inf(1))
	for nodes := range w.eligibleNodes {
		if cutoff = w.shortlist(nodes, cutoff); len(w.pool)-w.k > maxDoubtful {
			return false
		}
	}
	return true
}

// eligibleNodes yields the allowed positions, some hundreds at a time.
func (w *Walk) eligibleNodes(yield func([]uint32) bool) {
	const stretch, enough = 1024, 256
	var buf [stretch / 64]uint64
	w.nodes = sized(w.nodes, stretch+enough)
	nodes := w.nodes[:0]
	for from := uint32(0); from < w.limit; from += stretch {
		n := min(stretch, w.limit-from)
		if w.allow == nil {
			for i := range n {
				nodes = append(nodes, from+i)
			}
		} else {
			for i, word := range w.allow.Words(buf[:], int(from), int(n)) {
				for ; word != 0; word &= word - 1 {
					nodes = append(nodes, from+uint32(i*64+bits.TrailingZeros64(word)))
				}
			}
		}
		if len(nodes) >= enough || from+n == w.limit {
			if !yield(nodes) {
				return
			}
			nodes = nodes[:0]
		}
	}
}

// shortlist pools the nodes that score up to cutoff, and returns the new
// cutoff: the k-th distance and its slack.
func (w *Walk) shortlist(nodes []uint32, cutoff float32) float32 {
	v := w.view
	step := max(4, 4096/v.bytesPerRow()&^3)
	v.prefetch(nodes[:min(step, len(nodes))])
	for len(nodes) > 0 {
		now := nodes[:min(step, len(nodes))]
		nodes = nodes[len(now):]
		v.prefetch(nodes[:min(step, len(nodes))])
		w.scores = v.score(w.scores, &w.probe, now)
		for i, d := range w.scores {
			if d > cutoff || atomic.LoadUint32(&v.twin[now[i]]) == absent {
				continue
			}
			if w.pool, _ = insert(w.pool, entryOf(d, now[i])); len(w.pool) < w.k {
				continue
			}
			kth := w.pool[w.k-1]
			cutoff = kth.distance() + v.slack(&w.probe, kth.node(), kth.distance())
			for len(w.pool) > w.k && w.pool[len(w.pool)-1].distance() > cutoff {
				w.pool = w.pool[:len(w.pool)-1]
			}
		}
	}
	return cutoff
}
