package textindex

import (
	"context"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
)

// This file searches the rows that an index does not cover, in no more memory than a bit for
// each. No score is known until every row has been counted, so they are read twice: all of
// them for the statistics, and then those that matched for their scores.

// countRest adds the live rows past the index to the survey, and notes those that may be returned.
func (s *survey) countRest(ctx context.Context, words []string) error {
	if s.indexed == s.Live.Len() {
		return nil
	}
	s.matched = roaring.New()
	t := newTally(s.Texts, words)
	for position := uint32(s.indexed); int(position) < s.Live.Len(); position++ {
		if !s.Live.Has(position) {
			continue
		}
		if err := t.read(ctx, position); err != nil {
			return err
		}
		s.add(t.length, 1)
		for _, word := range t.found {
			s.sightings[word].frequency++
		}
		if len(t.found) > 0 && s.Eligible.Has(position) {
			s.matched.Add(position)
		}
	}
	return nil
}

// rankRest offers the rows that countRest noted to r.best. It sums their scores in the
// order of the terms, as rank does, so that an index changes no bit of them.
func (r *ranker) rankRest(ctx context.Context, part int, s *survey, terms []term) error {
	if s.matched == nil {
		return nil
	}
	words := make([]string, len(terms))
	for i, t := range terms {
		words[i] = t.text
	}
	t := newTally(s.Texts, words)
	for rows := s.matched.Iterator(); rows.HasNext(); {
		h := Hit{Part: part, Position: rows.Next()}
		if err := t.read(ctx, h.Position); err != nil {
			return err
		}
		slices.Sort(t.found)
		for _, word := range t.found {
			h.Score += r.score(terms[word].idf, t.counts[word], t.length)
		}
		r.offer(h)
	}
	return nil
}

// A tally counts some words in one row at a time, as a Builder would.
type tally struct {
	length uint32   // of the last row read, or nullLength
	found  []int    // the numbers of the words that it has
	counts []uint16 // by number; zero for those not found

	numbers map[string]int
	texts   Texts
	block   arrow.Array
	first   int // the position of block
	folded  []byte
}

func newTally(texts Texts, words []string) *tally {
	t := &tally{texts: texts, numbers: make(map[string]int, len(words)), counts: make([]uint16, len(words))}
	for i, word := range words {
		t.numbers[word] = i
	}
	return t
}

// read counts a row, which comes after the last.
func (t *tally) read(ctx context.Context, position uint32) (err error) {
	if t.block == nil || int(position) >= t.first+t.block.Len() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if t.block, t.first, err = t.texts(ctx, position); err != nil {
			return err
		}
	}
	for _, word := range t.found {
		t.counts[word] = 0
	}
	t.length, t.found = nullLength, t.found[:0]
	if row := int(position) - t.first; !t.block.IsNull(row) {
		t.length, t.folded = 0, fold(t.folded[:0], t.block.(stringArray).Value(row))
		eachTerm(t.folded, t.count)
	}
	return nil
}

func (t *tally) count(term []byte) {
	t.length++
	word, ok := t.numbers[string(term)]
	if !ok || t.counts[word] == math.MaxUint16 {
		return
	}
	if t.counts[word] == 0 {
		t.found = append(t.found, word)
	}
	t.counts[word]++
}
