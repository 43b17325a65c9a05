package hnsw

import (
	"sync"

	"github.com/freshet-db/freshet/internal/mask"
)

// Tuning holds test hooks. It has no exported member, so a public struct can
// embed it, for [Tuned] alone to set.
type Tuning struct{ alwaysWalk bool }

func (t *Tuning) set(to Tuning) { *t = to }

// Tuned returns a copy of a struct that embeds a Tuning, with that replaced.
func Tuned[T any, P interface {
	*T
	set(Tuning)
}](v T, t Tuning) T {
	P(&v).set(t)
	return v
}

// AlwaysWalk sets the exact-scan threshold to zero: a graph is walked however
// few rows are eligible, and whatever it costs.
func AlwaysWalk() Tuning { return Tuning{alwaysWalk: true} }

// A Request describes a search.
type Request struct {
	Vector   []float32
	Allow    *mask.Mask
	Limit    int      // only positions below this are wanted; at most Covered and Allow.Len
	Eligible int      // how many of those Allow holds; not zero
	K, Ef    int      // 1 ≤ K ≤ Ef
	Horizon  *Horizon // nil if this is the only graph searched
	Tuning   Tuning
}

// A Candidate is a row that may be among the nearest.
type Candidate struct {
	Position uint32
	Distance float32 // an estimate
	Slack    float32 // a row that seems this much farther may yet be nearer
}

var walks = sync.Pool{New: func() any { return new(Walk) }}

// Search starts a walk. Call Step until it reports false, then Finish.
func (g *Graph) Search(r *Request) *Walk {
	w, v := walks.Get().(*Walk), g.view.Load()
	w.start(v, min(r.Ef, r.Eligible))
	w.limit, w.k, w.horizon, w.beam = uint32(r.Limit), r.K, r.Horizon, 2+w.ef/2
	if r.Eligible < r.Limit {
		w.allow = r.Allow
	}
	w.aim(r.Vector)
	if r.Tuning != AlwaysWalk() {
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
	short := w.accepted < w.ef
	if w.horizon != nil {
		short = short && (len(w.entries) < w.beam || w.horizon.nearest.reach() == infinity)
	}
	if short || w.budget <= 0 {
		return w.scan()
	}
	return true
}

// Route reports whether the search followed links, and whether it scanned.
func (w *Walk) Route() (walked, scanned bool) { return w.walked, w.scanned }

// Candidates appends the eligible rows that may be the K nearest, in order.
func (w *Walk) Candidates(dst []Candidate) []Candidate {
	v, full, cutoff := w.view, len(dst)+w.k, infinity
	for _, e := range w.entries {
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
	w.view, w.allow, w.horizon, w.sure, w.probe = nil, nil, nil, nil, probe{}
	walks.Put(w)
}
