package textindex

// probe adds leaf i to the candidates, and keeps those that still have a chance.
func (r *ranker) probe(i int) {
	l := &r.leaves[i]
	need, found, n := r.need(l.nearAfter), r.found, 0
	switch {
	case l.words != nil:
		for j := range found {
			row := &found[j]
			if score := r.phraseScore(l, row.position, need-row.score); score > 0 {
				row.score, row.groups = row.score+score, row.groups|l.groups
			}
		}
	case l.required:
		found = found[:r.addWord(l, true)]
	default:
		r.addWord(l, false)
	}
	for _, row := range found {
		found[n] = row
		n += oneIf(row.score > need) & oneIf(row.groups&l.due == l.due)
	}
	r.found = found[:n]
}

// addWord adds a word to the candidates that have it, and returns their number. If told to, it moves
// them to the front, over the others.
func (r *ranker) addWord(l *leaf, gather bool) (n int) {
	c, found := l.lead, r.found
	add := func(j int) {
		row := found[j]
		row.score, row.groups = row.score+l.score(c.count(), l.lengths.of(row.position)), row.groups|l.groups
		if gather {
			j = n
		}
		found[j] = row
		n++
	}
	// If the candidates are close together, the processor foresees the reads by itself.
	if spread := found[len(found)-1].position - found[0].position; int(spread)/4 > r.indexed/(c.full+1) {
		c.warm(found, &r.offsets)
	}
	for j := 0; j < len(found); {
		if c.openAt(found[j].position); c.form != dense {
			if c.findOpen(found[j].position) {
				add(j)
			}
			j++
			continue
		}
		seen, hits := c.sift(found[j:], &r.picked)
		for _, i := range r.picked[:hits] {
			c.rankOf(uint(found[j+int(i)].position - c.base))
			add(j + int(i))
		}
		j += seen
	}
	return n
}
