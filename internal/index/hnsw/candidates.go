package hnsw

// A Candidate is a row that may be among the nearest.
type Candidate struct {
	Source   int32 // as in the Request
	Position uint32
	Distance float32 // an estimate
	Slack    float32 // the width of the range around Distance that holds the true one
}

func (c Candidate) least() float32 { return c.Distance - c.Slack/2 }
func (c Candidate) most() float32  { return c.Distance + c.Slack/2 }

// A selection keeps the rows that may be among the k nearest of those offered.
// Each is judged by its own error, for one code can be far coarser than another.
type selection struct {
	kept    []Candidate // may hold some that the cutoff has since passed
	nearest pool        // the k least of Candidate.most
}

func (s *selection) reset(k int) {
	s.kept = s.kept[:0]
	s.nearest.reset(k)
}

// cutoff returns a distance within which there are surely k rows.
func (s *selection) cutoff() float32 { return s.nearest.reach() }

func (s *selection) add(c Candidate) {
	s.kept = append(s.kept, c)
	if c.most() < s.cutoff() {
		s.nearest.add(entryOf(c.most(), c.Position))
	}
}

func (w *Walk) candidate(node uint32, d float32) Candidate {
	return Candidate{Source: w.source, Position: node, Distance: d, Slack: w.view.slack(&w.probe, node, d)}
}

// collect selects from the eligible rows of the pool, and of the fringe if hits
// may be there. From here on, a node is seen once it has been offered.
func (w *Walk) collect() {
	v := w.view
	w.selected.reset(w.k)
	w.forget()
	// The entries are in order, so after one is refused only a coarser one has a chance.
	refused := float32(-1)
	for _, e := range w.entries {
		blur := v.blur(e.node())
		if e&rejected != 0 || blur <= refused {
			continue
		}
		taken := w.propose(e.node(), e.distance(), !w.scanned) // a scan meets each twin by itself
		if !taken {
			refused = blur
		}
	}
	if !w.outlying {
		return
	}
	w.stream(&v.space, &w.probe, v.fringe.nodes, func(nodes []uint32, scores []float32) bool {
		for i, d := range scores {
			w.propose(nodes[i], d, true)
		}
		return true
	})
}

// propose offers a node at distance d, with or without its twins, and reports
// whether it was near enough.
func (w *Walk) propose(node uint32, d float32, twins bool) bool {
	c := w.candidate(node, d)
	if c.least() > w.selected.cutoff() {
		return false
	}
	w.offer(c)
	if twins && w.view.hasTwins {
		for c.Position = range w.view.twinsOf(node) {
			w.offer(c)
		}
	}
	return true
}

// offer selects a row if it is eligible and has not been offered before.
func (w *Walk) offer(c Candidate) {
	if w.allows(c.Position) && w.seen[c.Position] != w.epoch {
		w.seen[c.Position] = w.epoch
		w.selected.add(c)
	}
}

// Candidates appends the eligible rows that may be the K nearest, in no order.
func (w *Walk) Candidates(dst []Candidate) []Candidate {
	cutoff := w.selected.cutoff()
	for _, c := range w.selected.kept {
		if c.least() <= cutoff {
			dst = append(dst, c)
		}
	}
	return dst
}
