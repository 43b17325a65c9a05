package hnsw

import (
	"sync"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

// A Request describes a search.
type Request struct {
	Source   int32 // is given back in the candidates
	Vector   []float32
	Allow    *mask.Mask
	Limit    int      // only positions below this are wanted; at most Covered and Allow.Len
	Eligible int      // how many of those Allow holds; not zero
	K, Ef    int      // 1 ≤ K ≤ Ef
	Horizon  *Horizon // nil if this is the only graph searched
	sizes.Carrier
}

var walks = sync.Pool{New: func() any { return new(Walk) }}

// Search starts a walk. Call Step until it reports false, then Finish.
func (g *Graph) Search(r *Request) *Walk {
	w, v := walks.Get().(*Walk), g.view.Load()
	w.start(v, min(r.Ef, r.Eligible))
	w.source = r.Source
	w.limit, w.k, w.horizon, w.beam = uint32(r.Limit), r.K, r.Horizon, 2+w.ef/2
	if r.Eligible < r.Limit {
		w.allow = r.Allow
	}
	w.aim(r.Vector)
	w.outlying = w.nearFringe()
	w.sizes = sizes.Of(r.Carrier)
	if !w.sizes.AlwaysWalk {
		w.budget = w.affordable(r.Eligible)
	}
	if w.walked = v.height > 0 && w.budget > 0; w.walked {
		w.enter(0)
	}
	return w
}

// affordable returns how many nodes a walk may score before a scan of the
// eligible rows would have been cheaper, or 0 if that is likely from the start.
func (w *Walk) affordable(eligible int) int {
	v := w.view
	// Nanoseconds a node, roughly. Only the ratio matters.
	walk, scan := 20+v.bytesPerRow()/16, 2+v.bytesPerRow()/24
	if v.sketch.exists() {
		scan = 2 + v.sketch.short.bytesPerRow()/24 + scan/8
	}
	steps := w.ef * v.n / eligible
	if w.horizon != nil {
		steps = max(w.beam, w.ef*v.n/w.horizon.eligible)
	}
	budget := eligible * scan / walk
	if expected := 100 + steps*v.M/2 + steps*steps/shiftsPerScore; expected > budget {
		return 0
	}
	return budget
}

// Finish ends the search. If the walk cost too much, or ran out of links before
// it had enough, it scans the codes instead. It reports false if the codes
// cannot tell the nearest rows apart.
func (w *Walk) Finish() bool {
	for w.budget > 0 && !w.starved() {
		w.collect()
		if !w.flooded() {
			return true
		}
		w.widen()
	}
	if !w.scan() {
		return false
	}
	w.collect()
	return true
}

// starved reports whether the walk ran out of links before it had enough.
func (w *Walk) starved() bool {
	return w.accepted < w.ef && (w.horizon == nil || len(w.entries) < w.beam || w.horizon.nearest.reach() == infinity)
}

// flooded reports whether the pool has filled with rows that the codes cannot
// put in order, and that may be hits. So then may the rows that it turned away,
// unless they are in the fringe, which is scored whole.
func (w *Walk) flooded() bool {
	const telling = 24 // fewer entries than this can be that close by chance
	n, doubt := len(w.entries), w.selected.cutoff()
	if w.horizon != nil {
		// Entries beyond both the beam and the horizon are left from the way in.
		shared := w.horizon.nearest.reach()
		for n > w.beam && w.entries[n-1].distance() > shared {
			n--
		}
		if n > 0 && shared < infinity {
			doubt = min(doubt, w.candidate(w.entries[n-1].node(), shared).most())
		}
	}
	if n < telling {
		return false
	}
	middle, last := w.entries[n/2], w.entries[n-1]
	if w.outlying && w.view.fringe.has(last.node()) {
		return false
	}
	doubt = min(doubt, w.candidate(middle.node(), middle.distance()).most())
	return w.candidate(last.node(), last.distance()).least() < doubt
}

// widen walks on, alone, with a pool twice the size.
func (w *Walk) widen() {
	w.ef, w.horizon = 2*w.ef, nil
	w.forget()
	for _, e := range w.entries {
		w.seen[e.node()] = w.epoch
	}
	w.rewind()
	for w.Step() {
	}
}

// Route reports whether the search followed links, and whether it scanned.
func (w *Walk) Route() (walked, scanned bool) { return w.walked, w.scanned }

// Close ends the walk, which must not be used again.
func (w *Walk) Close() {
	w.view, w.allow, w.horizon, w.sure, w.probe = nil, nil, nil, nil, probe{}
	walks.Put(w)
}
