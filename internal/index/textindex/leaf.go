package textindex

import "slices"

// A scorer gives one pattern's share of a row's score.
type scorer struct {
	weight  float64 // the field's, times idf·(k1+1)
	perWord float64 // k1·b / the average length
}

// The conversion forbids a fused multiply-add, which would round differently.
func (s scorer) score(count, length uint32) float64 {
	tf := float64(min(count, maxCount))
	return s.weight * tf / (tf + saturation*(1-lengthWeight) + float64(s.perWord*float64(length)))
}

// best returns a score that no row with some impacts exceeds.
func (s scorer) best(m impacts) (best float64) {
	if m.once > 0 {
		best = s.score(1, uint32(m.once))
	}
	if m.twice > 0 {
		if score := s.score(2, uint32(m.twice)); score > best {
			best = score
		}
	}
	if m.more > 0 {
		if score := s.score(uint32(m.most), uint32(m.more)); score > best {
			best = score
		}
	}
	return best
}

// A leaf is a pattern in one part.
type leaf struct {
	weighed
	lengths []uint32
	lead    *cursor // of its rarest word, which proposes rows
	words   []word  // of a phrase, rarest first
	bound   float64 // on its score
	// unplaced says that some word lacks places, so that a phrase is sought in the text.
	unplaced bool

	later float64 // bounds what it and all later leaves add to a score
	due   uint64  // the groups that no later leaf has
}

// A word is a step of a phrase.
type word struct {
	*cursor
	place uint32
}

// openLeaf readies a pattern for the part, and reports whether it has all its words.
func (r *ranker) openLeaf(l *leaf) bool {
	rarest, unplaced := l.steps[0].number, false
	for _, s := range l.steps {
		seen := &r.sightings[s.number]
		if seen.n == 0 {
			return false
		}
		if seen.n < r.sightings[rarest].n {
			rarest = s.number
		}
		unplaced = unplaced || s.prefix != "" || seen.positions != nil
	}
	l.lead = r.newCursor(r.sightings[rarest].list)
	l.bound, l.unplaced = l.best(l.lead.top), unplaced
	if len(l.steps) == 1 {
		return true
	}
	l.words = make([]word, len(l.steps))
	for i, s := range l.steps {
		l.words[i] = word{r.newCursor(r.sightings[s.number].list), s.place}
		l.bound = min(l.bound, l.best(l.words[i].top))
	}
	// The rarest has often proposed the row, so asking it would rule out nothing.
	slices.SortStableFunc(l.words, func(a, b word) int { return a.n - b.n })
	l.words[0], l.words[1] = l.words[1], l.words[0]
	return true
}

// phraseScore returns the score of a phrase in a row. That is zero if the row lacks it, and may be
// if it is not above need.
func (r *ranker) phraseScore(l *leaf, position uint32, need float64) float64 {
	for _, w := range l.words {
		if !w.find(position) {
			return 0
		}
	}
	most, length := uint32(maxCount), l.lengths[position]
	for _, w := range l.words {
		most = min(most, w.count())
	}
	switch {
	case l.score(most, length) <= need:
		return 0
	case l.unplaced:
		return l.score(min(most, r.countInText(l.pattern, position)), length)
	}
	first := l.words[0]
	r.starts = first.places(r.starts[:0])
	starts := r.starts
	for _, w := range l.words[1:] {
		r.places = w.places(r.places[:0])
		kept, places := starts[:0], r.places
		for _, start := range starts {
			wanted := int64(start) + int64(w.place) - int64(first.place)
			for len(places) > 0 && int64(places[0]) < wanted {
				places = places[1:]
			}
			if len(places) > 0 && int64(places[0]) == wanted {
				kept = append(kept, start)
			}
		}
		if starts = kept; len(starts) == 0 {
			return 0
		}
	}
	return l.score(uint32(len(starts)), length)
}

// countInText reads a row to count a phrase in it.
func (r *ranker) countInText(p *pattern, position uint32) uint32 {
	field := p.field()
	if r.locators == nil {
		r.locators = make([]*Locator, len(r.Columns))
	}
	if r.locators[field] == nil {
		r.locators[field] = r.query.Locator(field)
	}
	if r.readers == nil {
		r.readers = make([]textReader, len(r.Columns))
	}
	if r.err != nil {
		return 0
	}
	block, row, err := r.readers[field].read(r.ctx, r.Columns[field].Texts, r.origin(position))
	if r.err = err; err != nil {
		return 0
	}
	return r.locators[field].count(block.(stringArray).Value(row), p)
}

// propose appends the eligible rows in [from, to) that have a leaf with a score above need.
// It does not decode a block whose impacts rule that out.
func (r *ranker) propose(l *leaf, from, to uint32, need float64, found []candidate) []candidate {
	for c := l.lead; from < to; from = c.end {
		if c.reach(from); l.best(c.impacts()) <= need {
			continue
		}
		if c.form != decoded {
			c.decode()
		}
		i, rows, counts := c.i, c.rows, c.allCounts()
		for i < len(rows) && rows[i] < from {
			i++
		}
		first, s, lengths := len(found), l.scorer, l.lengths
		found = slices.Grow(found, len(rows)+1)[:first+len(rows)+1]
		n := first
		for ; i < len(rows) && rows[i] < to; i++ {
			score := s.score(counts[i], lengths[rows[i]])
			found[n] = candidate{rows[i], score, l.groups}
			n += oneIf(score > need)
		}
		c.i, found = i, found[:n]
		if r.Eligible.Count() < r.Eligible.Len() {
			n = first
			for _, row := range found[first:] {
				found[n] = row
				n += oneIf(r.Eligible.Has(row.position))
			}
			found = found[:n]
		}
		if l.words != nil {
			n = first
			for _, row := range found[first:] {
				row.score = r.phraseScore(l, row.position, need)
				found[n] = row
				n += oneIf(row.score > max(need, 0))
			}
			found = found[:n]
		}
	}
	return found
}

// oneIf compiles without a branch, which the loops above would mispredict.
func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// next returns a position from one onward before which a leaf has no row.
func (l *leaf) next(from uint32) uint32 {
	c := l.lead
	if c.reach(from); c.form != decoded {
		return from
	}
	for c.i < len(c.rows) && c.rows[c.i] < from {
		c.i++
	}
	if c.i == len(c.rows) {
		return c.end
	}
	return c.rows[c.i]
}
