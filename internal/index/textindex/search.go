package textindex

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

// A Part is one source of a table, as a snapshot sees it.
type Part struct {
	sizes.Carrier
	// Columns has one for each field of the query.
	Columns []Column
	// Live rows make the statistics.
	Live *mask.Mask
	// Eligible rows are the live ones that may be returned. Nil means all.
	Eligible *mask.Mask
}

// A Column is one column of a Part.
type Column struct {
	// Index may cover fewer positions than Live has, and then the rest are read from Texts.
	// It may also cover more, which do not exist yet.
	Index Index
	Texts Texts
}

// Texts returns the block of a column that holds a position, and the position of its first row.
type Texts func(ctx context.Context, position uint32) (block arrow.Array, first int, err error)

// A Hit is a row that matches a query.
type Hit struct {
	Part     int
	Position uint32
	Score    float64
}

// The parameters of BM25.
const (
	saturation   = 1.2  // k1
	lengthWeight = 0.75 // b
)

// A survey is what a search has found in one part, before it can score any row.
type survey struct {
	Part
	totals    []totals        // of its live rows, for each field
	sightings []sighting      // for each key of the query
	indexed   int             // the positions that all its indexes answer for
	matched   *roaring.Bitmap // the eligible rows past those that hold a key; nil if there are no such rows
	origins   []uint32        // if it is of a chunk of those rows, their positions
}

type sighting struct {
	list          // among the indexed positions, and maybe later ones
	frequency int // the live rows of the whole part that hold the key
}

// A weighed pattern is one whose every word some live row holds.
type weighed struct {
	*pattern
	scorer
}

// Search returns the k best eligible rows that match, best first, with ties in the order of
// part and position.
//
// The statistics are those of the live rows of all parts whose text is not NULL.
// So a row's score is the same, to the bit, however the rows are spread or indexed.
func (q *Query) Search(ctx context.Context, parts []Part, k int) ([]Hit, error) {
	if k <= 0 || k > limits.K {
		return nil, errs.Invalid("k is %d, not between 1 and %d", k, limits.K)
	}
	if q.groups == 0 {
		return nil, ctx.Err()
	}
	surveys, err := q.surveyAll(ctx, parts)
	if err != nil {
		return nil, err
	}
	r := newRanker(ctx, q, q.weigh(surveys), k)
	defer r.release()
	for i := range surveys {
		if err := r.rank(i, &surveys[i]); err != nil {
			return nil, err
		}
		if err := r.rankRest(i, &surveys[i]); err != nil {
			return nil, err
		}
	}
	hits := slices.Grow([]Hit(nil), len(r.best.Hits()))
	for _, h := range r.best.Sorted() {
		hits = append(hits, Hit{int(h.ID >> 32), uint32(h.ID), -h.Distance})
	}
	return hits, nil
}

// surveyAll asks remote indexes all at once. It reads the rest one part after another, since
// each holds a block.
func (q *Query) surveyAll(ctx context.Context, parts []Part) ([]survey, error) {
	surveys, remote := make([]survey, len(parts)), false
	for i, p := range parts {
		p.Eligible = cmp.Or(p.Eligible, p.Live)
		surveys[i].Part = p
		remote = remote || slices.ContainsFunc(p.Columns, func(c Column) bool { return c.Index.remote() })
	}
	err := parallel.Cancelling(ctx, parallel.Width(remote), len(parts), func(ctx context.Context, i int) error {
		return surveys[i].askIndexes(ctx, q)
	})
	for i := 0; i < len(surveys) && err == nil; i++ {
		err = surveys[i].countRest(ctx, q)
	}
	return surveys, cmp.Or(err, ctx.Err())
}

// askIndexes starts a survey with the rows that the part's indexes cover.
func (s *survey) askIndexes(ctx context.Context, q *Query) error {
	if s.Live.Count() == 0 {
		s.indexed = s.Live.Len()
		return nil
	}
	s.indexed, s.totals, s.sightings = s.Live.Len(), make([]totals, len(s.Columns)), make([]sighting, len(q.keys))
	for _, c := range s.Columns {
		s.indexed = min(s.indexed, c.Index.Covered())
	}
	i := 0
	for field, column := range s.Columns {
		x := column.Index
		c, err := censusOf(ctx, x, s.Live, s.indexed)
		if err != nil {
			return err
		}
		for s.totals[field] = c.totals; i < len(q.keys) && q.keys[i].field == field; i++ {
			seen, k := &s.sightings[i], q.keys[i]
			if k.prefix != "" {
				seen.list, err = s.unite(ctx, q, k)
				seen.frequency = seen.n
			} else if seen.list, err = x.postings(ctx, k.term); err == nil {
				seen.frequency = c.frequency(k.term, seen.list, x.Covered(), sizes.Of(s.Carrier).LongPostings)
			}
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
		}
	}
	return nil
}

// unite makes one list of the live rows that have a prefix, as if each had it once. However many
// terms that stands for, it holds one at a time, and a bit for each row.
func (s *survey) unite(ctx context.Context, q *Query, k key) (list, error) {
	x, found := s.Columns[k.field].Index, make([]uint64, (s.indexed+63)/64)
	var c cursor
	note := func() {
		for _, position := range c.rows {
			if int(position) < s.indexed {
				found[position/64] |= 1 << (position % 64)
			}
		}
	}
	add := func(l list) { c.walk(l, note) }
	own, err := x.postings(ctx, k.term)
	add(own)
	err = cmp.Or(err, x.prefixed(ctx, k.prefix, add))
	if !q.analyzer(k.field).Plain() {
		err = cmp.Or(err, x.prefixed(ctx, wholeMark+k.prefix, add))
	}
	lengths, lengthsErr := x.lengths(ctx)
	if err := cmp.Or(err, lengthsErr); err != nil {
		return list{}, err
	}
	var d draft
	p, once := packer{blockRows: sizes.Of(s.Carrier).PostingBlock}, []uint32{0}
	for i, live := range s.Live.Words(nil, 0, s.indexed) {
		for w := found[i] & live; w != 0; w &= w - 1 {
			position := uint32(64*i + bits.TrailingZeros64(w))
			p.add(&d, position, lengths.of(position), once)
		}
	}
	return d.list(p.blockRows), nil
}

// weigh returns the patterns that a live row may have, weightiest first. Scores are summed in
// that order, which does not depend on the layout. A phrase weighs as much as its words together.
func (q *Query) weigh(surveys []survey) []weighed {
	patterns := make([]weighed, 0, len(q.patterns))
next:
	for i := range q.patterns {
		p := &q.patterns[i]
		var all totals
		var idf float64
		for _, step := range p.steps {
			all = totals{}
			frequency := 0
			for j := range surveys {
				if s := &surveys[j]; s.totals != nil {
					all.rows, all.words = all.rows+s.totals[step.field].rows, all.words+s.totals[step.field].words
					frequency += s.sightings[step.number].frequency
				}
			}
			if frequency == 0 {
				continue next
			}
			idf += math.Log(1 + (float64(all.rows)-float64(frequency)+0.5)/(float64(frequency)+0.5))
		}
		weight := idf * q.fields[p.field()].Weight * (saturation + 1)
		if p.halved {
			weight /= 2
		}
		patterns = append(patterns, weighed{p, scorer{weight, saturation * lengthWeight * float64(all.rows) / float64(all.words)}})
	}
	slices.SortStableFunc(patterns, func(x, y weighed) int { return cmp.Compare(y.weight, x.weight) })
	return patterns
}
