package hnsw

import "slices"

// A fringe lists the linked nodes that lie far outside the bulk of the data.
//
// Links do not lead to such nodes reliably. One is linked from the nodes that
// were nearest to it when it came, but a walk towards it ends among those that
// are nearest now; and these never link to it, for they have nearer neighbours
// of their own. A group of far rows so falls into islands. A search that may
// have hits in the fringe therefore scores all of it.
//
// The fringe is worked out from the graph's own vectors, and is not stored.
type fringe struct {
	nodes  []uint32 // ascending; views share it, so it is only appended to
	pivots []uint32 // nodes that stand for the large clusters
	edge   float32  // a node at a greater squared distance from every pivot is in the fringe
	fitted int      // positions covered when pivots and edge were chosen
}

func (f *fringe) has(node uint32) bool {
	_, found := slices.BinarySearch(f.nodes, node)
	return found
}

// nearFringe reports whether the query's hits may be in the fringe. Under Dot
// they always may: a far row can have the largest product with any query.
func (w *Walk) nearFringe() bool {
	v, f := w.view, &w.view.fringe
	if len(f.nodes) == 0 || v.Metric == Dot {
		return len(f.nodes) > 0
	}
	w.scores = v.score(w.scores, &w.probe, f.pivots)
	return slices.Min(w.scores) > v.Metric.weight()*f.edge*3/4
}

// updateFringe takes in the positions [from, v.n). Each time that they have
// grown by an eighth, it starts again.
func (v *view) updateFringe(from int) {
	f := &v.fringe
	refit := v.n > f.fitted+f.fitted/8 || f.pivots == nil && v.height > 0
	if refit {
		from = 0
	}
	nodes := make([]uint32, 0, v.n-from)
	for node := uint32(from); node < uint32(v.n); node++ {
		if v.isLinked(node) {
			nodes = append(nodes, node)
		}
	}
	if refit {
		*f = v.fitFringe(nodes)
	}
	var (
		p      probe
		scores []float32
	)
	for far := range slices.Chunk(nodes, 256) {
		for _, pivot := range f.pivots {
			v.aimAt(&p, L2, pivot)
			scores = v.score(scores, &p, far)
			n := 0
			for i, d := range scores {
				far[n] = far[i]
				n += one(d > f.edge)
			}
			far = far[:n]
		}
		f.nodes = append(f.nodes, far...)
	}
}

// fitFringe returns an empty fringe that suits a sample of nodes.
func (v *view) fitFringe(nodes []uint32) fringe {
	const maxSample, perPivot = 256, 16
	if len(nodes) == 0 {
		return fringe{fitted: v.n}
	}
	sample := make([]uint32, min(maxSample, len(nodes)))
	for i := range sample {
		// Steps of the golden ratio fall in with no period of the data.
		sample[i] = nodes[uint64(uint32(i)*0x9e3779b9)*uint64(len(nodes))>>32]
	}

	// A pivot must be the nearest for its share of the sample, which one that
	// fell in a small group is not.
	tried := sample[:1+(len(sample)-1)/perPivot]
	followers := make(map[uint32]int)
	for _, e := range v.nearestOf(tried, sample) {
		followers[e.node()]++
	}
	pivots := slices.DeleteFunc(slices.Clone(tried), func(node uint32) bool { return followers[node] < len(sample)/len(tried) })

	nearest := v.nearestOf(pivots, sample)
	slices.Sort(nearest)
	return fringe{pivots: pivots, edge: 2 * bulkOf(nearest), fitted: v.n}
}

// bulkOf returns the distance that holds seven in eight of some sorted entries,
// and some way into their tail if no gap parts it from them: links do lead along
// such a tail, and searches there need not pay for a fringe.
func bulkOf(sorted []entry) float32 {
	tail := sorted[len(sorted)*7/8:]
	bulk, limit := tail[0].distance(), 4*tail[0].distance()
	for _, e := range tail {
		if e.distance() > min(1.5*bulk, limit) {
			break
		}
		bulk = e.distance()
	}
	return bulk
}

// nearestOf returns the nearest of pivots to each of nodes.
func (v *view) nearestOf(pivots, nodes []uint32) []entry {
	var (
		p      probe
		scores []float32
	)
	nearest := slices.Repeat([]entry{farthest}, len(nodes))
	for _, pivot := range pivots {
		v.aimAt(&p, L2, pivot)
		scores = v.score(scores, &p, nodes)
		for i, d := range scores {
			nearest[i] = min(nearest[i], entryOf(d, pivot))
		}
	}
	return nearest
}
