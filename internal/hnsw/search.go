package hnsw

import (
	"math"
	"sync"

	"github.com/freshet-db/freshet/internal/mask"
)

// Tuning carries test hooks through public structs. Its fields are unexported,
// so code outside the module can make only the zero value.
type Tuning struct{ alwaysWalk bool }

// AlwaysWalk sets the exact-scan threshold to zero: a graph is walked however
// few rows are eligible, and whatever it costs.
func AlwaysWalk() Tuning { return Tuning{alwaysWalk: true} }

// A Request describes a search.
type Request struct {
	Vector   []float32
	Allow    *mask.Mask
	Limit    int // only positions below this are wanted; at most Covered and Allow.Len
	Eligible int // how many of those Allow holds; not zero
	K, Ef    int // 1 ≤ K ≤ Ef
	Tuning   Tuning
}

// A Candidate is a row that may be among the nearest.
type Candidate struct {
	Position uint32
	Distance float32 // an estimate
	Slack    float32 // a row that seems this much farther may yet be nearer
}

var walks = sync.Pool{New: func() any { return new(Walk) }}

// approachBeam is the width at which a walk finds the query's neighbourhood.
const approachBeam = 4

// Search starts a walk and takes it as far as the query's neighbourhood.
func (g *Graph) Search(r *Request) *Walk {
	w, v := walks.Get().(*Walk), g.view.Load()
	w.reset(v, min(r.Ef, r.Eligible))
	w.limit, w.k, w.eligible = uint32(r.Limit), r.K, r.Eligible
	if r.Eligible < r.Limit {
		w.allow = r.Allow
	}
	w.aim(r.Vector)
	if r.Tuning != AlwaysWalk() {
		w.budget = v.walkBudget(r.Eligible, w.ef)
	}
	if v.height == 0 || w.budget == 0 {
		return w
	}
	w.walked = true
	w.descend(0)
	if v.Metric == Dot {
		var hubs [maxHubs]uint32
		n := 0
		for ; n < maxHubs && v.hubs[n].Norm > 0; n++ {
			hubs[n] = v.hubs[n].Node
		}
		w.visit(hubs[:n])
	}
	w.explore(0, approachBeam, 0)
	return w
}

// walkBudget returns how many nodes a walk may score before a scan of the
// eligible rows would have been cheaper, or 0 if that is likely from the start.
func (v *view) walkBudget(eligible, ef int) int {
	// Nanoseconds a node, roughly. Only the ratio matters.
	walk, scan := 20+v.bytesPerRow()/16, 2+v.bytesPerRow()/24
	budget := eligible * scan / walk
	if expected := 100 + v.M/2*ef*v.n/eligible; expected > budget {
		return 0
	}
	return budget
}

// Finish completes the search, for rows nearer than bound. If the walk costs
// too much, or runs out of links before it has enough, it scans the codes
// instead. It reports false if the codes cannot tell the nearest rows apart.
func (w *Walk) Finish(bound float32) bool {
	w.explore(0, approachBeam, entryOf(bound, MaxRows-1))
	if stuck := w.next == len(w.pool) && w.allowed < w.ef; stuck || w.budget <= 0 {
		return w.scan()
	}
	return true
}

// Route reports whether the search followed links, and whether it scanned.
func (w *Walk) Route() (walked, scanned bool) { return w.walked, w.scanned }

// Distances appends those of the eligible rows found so far, in order.
func (w *Walk) Distances(dst []float32) []float32 {
	for _, e := range w.pool {
		if e&rejected == 0 {
			dst = append(dst, e.distance())
		}
	}
	return dst
}

// Candidates appends the eligible rows that may be the K nearest, in order.
func (w *Walk) Candidates(dst []Candidate) []Candidate {
	v, full, cutoff := w.view, len(dst)+w.k, float32(math.Inf(1))
	for _, e := range w.pool {
		if e&rejected != 0 {
			continue
		}
		c := Candidate{Position: e.node(), Distance: e.distance()}
		if c.Distance > cutoff {
			break
		}
		c.Slack = v.slack(&w.probe, c.Position, c.Distance)
		before := len(dst)
		if w.allows(c.Position) {
			dst = append(dst, c)
		}
		if v.hasTwins && !w.scanned {
			for c.Position = range v.twinsOf(e.node()) {
				if w.allows(c.Position) {
					dst = append(dst, c)
				}
			}
		}
		if before < full && len(dst) >= full {
			cutoff = c.Distance + c.Slack
		}
	}
	return dst
}

// Close ends the walk, which must not be used again.
func (w *Walk) Close() {
	w.view, w.allow, w.probe = nil, nil, probe{}
	walks.Put(w)
}
