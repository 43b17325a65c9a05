package textindex

import (
	"math"
	"math/bits"
	"slices"
)

// A leaf is a pattern in one part.
type leaf struct {
	weighed
	lengths lengths
	lead    *cursor // of its rarest word, which proposes rows
	words   []word  // of a phrase, rarest first
	bound   float64 // on its score
	// unplaced says that some word lacks places, so that a phrase is sought in the text.
	unplaced bool

	bar                  bar     // for the last need that it proposed under
	later                float64 // bounds what it and all later leaves add to a score
	after                float64 // the same without its own
	near                 impacts // of its blocks among the candidates; they give it nearBound, and the later leaves nearAfter
	nearBound, nearAfter float64
	required             bool   // it is the only one of some group
	due                  uint64 // the groups that no later leaf has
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
	l.bound, l.unplaced, l.bar.need = l.best(l.lead.top), unplaced, math.NaN()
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
	most, length := uint32(maxCount), l.lengths.of(position)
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

// require sets the score that the rows which a leaf proposes must exceed.
func (l *leaf) require(need float64) {
	if need = max(need, 0); need != l.bar.need {
		l.bar = l.scorer.bar(need)
	}
}

// rewind puts a leaf back before the first row.
func (l *leaf) rewind() {
	l.lead.start(l.lead.list)
	for _, w := range l.words {
		w.start(w.list)
	}
}

// propose appends the eligible rows in [from, to) that have a leaf, with a score above its bar.
// It does not decode a block whose impacts rule that out.
func (r *ranker) propose(l *leaf, from, to uint32, found []candidate) []candidate {
	for c := l.lead; from < to; from = c.end {
		if c.reach(from); !l.bar.admits(c.impacts()) {
			continue
		}
		c.decode()
		rows, counts, among := c.rows, c.allCounts(), c.within(from, to)
		if !l.bar.admits(c.impacts() & onceOnly) {
			repeated := c.repeated()
			among[0], among[1] = among[0]&repeated[0], among[1]&repeated[1]
		}
		var n int
		if short := l.lengths.short; short != nil {
			n = pick(&r.picked, among, rows, counts, short[:to], &l.bar.longest)
		} else {
			n = pick(&r.picked, among, rows, counts, l.lengths.exact[:to], &l.bar.longest)
		}
		picked, first := r.picked[:n], len(found)
		if r.Eligible.Count() < r.Eligible.Len() {
			n = 0
			for _, i := range picked {
				picked[n] = i
				n += oneIf(r.Eligible.Has(rows[i]))
			}
			picked = picked[:n]
		}
		for _, i := range picked {
			if score := l.score(counts[i], l.lengths.of(rows[i])); score > l.bar.need {
				found = append(found, candidate{rows[i], score, l.groups})
			}
		}
		if l.words != nil {
			found = found[:first+r.keepPhrases(l, found[first:])]
		}
	}
	return found
}

// keepPhrases moves the rows whose phrase scores above its bar to the front, and returns their number.
func (r *ranker) keepPhrases(l *leaf, rows []candidate) (n int) {
	l.words[0].warm(rows, &r.offsets)
	for _, row := range rows {
		row.score = r.phraseScore(l, row.position, l.bar.need)
		rows[n] = row
		n += oneIf(row.score > l.bar.need)
	}
	return n
}

// pick notes which of some rows of a block are short enough for their count, and returns their number.
func pick[T uint8 | uint32](picked *[maxBlockRows]uint8, among rowSet, rows, counts []uint32, lengths []T, longest *[8]uint32) (n int) {
	counts = counts[:len(rows)]
	for half, set := range among {
		for ; set != 0; set &= set - 1 {
			i := 64*half + bits.TrailingZeros64(set)
			if position := rows[i]; int(position) < len(lengths) {
				picked[uint(n)%maxBlockRows] = uint8(i)
				n += oneIf(uint32(lengths[position]) <= longest[min(counts[i], 7)])
			}
		}
	}
	return n
}

// has reports whether a row has a leaf.
func (r *ranker) has(l *leaf, position uint32) bool {
	if l.words == nil {
		return l.lead.find(position)
	}
	return r.phraseScore(l, position, 0) > 0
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
