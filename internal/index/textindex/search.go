package textindex

import (
	"cmp"
	"context"
	"math"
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
	// Index may cover fewer positions than Live has, and then the rest are read from Texts.
	// It may also cover more, which do not exist yet.
	Index Index
	Texts Texts
	// Live rows make the statistics.
	Live *mask.Mask
	// Eligible rows are the live ones that may be returned. Nil means all.
	Eligible *mask.Mask
}

// Texts returns the block of a column that holds a position, and the position of its first row.
type Texts func(ctx context.Context, position uint32) (block arrow.Array, first int, err error)

// A Hit is a row that holds a word of the query.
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
	totals                    // of its live rows
	sightings []sighting      // for each word of the query
	indexed   int             // the positions that its index answers for
	matched   *roaring.Bitmap // the eligible rows past those that hold a word; nil if the index has all
}

type sighting struct {
	postings      // among the indexed positions
	frequency int // the live rows of the whole part that hold the word
}

// A term is a word of the query that some live row holds.
type term struct {
	text      string
	word      int // its number in the query
	frequency int
	idf       float64
}

// Search returns the k best eligible rows that hold any word of text, best
// first, with ties in the order of part and position. A repeated word counts
// once.
//
// The statistics are those of the live rows of all parts whose text is not NULL.
// So a row's score is the same, to the bit, however the rows are spread or indexed.
func Search(ctx context.Context, parts []Part, text string, k int) ([]Hit, error) {
	if k <= 0 || k > limits.K {
		return nil, errs.Invalid("k is %d, not between 1 and %d", k, limits.K)
	}
	if len(text) > limits.FilterBytes {
		return nil, errs.Invalid("the text to search for is over the limit of %d bytes", limits.FilterBytes)
	}
	words := termsOf(text)
	surveys, err := surveyAll(ctx, parts, words)
	if err != nil {
		return nil, err
	}
	terms, all := weigh(surveys, words)
	if len(terms) == 0 {
		return nil, nil
	}
	r := ranker{perWord: saturation * lengthWeight * float64(all.rows) / float64(all.words)}
	r.best.Reset(k)
	for i := range surveys {
		if err := r.rank(ctx, i, &surveys[i], terms); err != nil {
			return nil, err
		}
		if err := r.rankRest(ctx, i, &surveys[i], terms); err != nil {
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
func surveyAll(ctx context.Context, parts []Part, words []string) ([]survey, error) {
	surveys, remote := make([]survey, len(parts)), false
	for i, p := range parts {
		p.Eligible = cmp.Or(p.Eligible, p.Live)
		surveys[i].Part, remote = p, remote || p.Index.remote()
	}
	err := parallel.Cancelling(ctx, parallel.Width(remote), len(parts), func(ctx context.Context, i int) error {
		return surveys[i].askIndex(ctx, words)
	})
	for i := 0; i < len(surveys) && err == nil; i++ {
		err = surveys[i].countRest(ctx, words)
	}
	return surveys, cmp.Or(err, ctx.Err())
}

// askIndex starts a survey with the rows that the part's index covers.
func (s *survey) askIndex(ctx context.Context, words []string) error {
	c, err := censusOf(ctx, s.Index, s.Live)
	if err != nil {
		return err
	}
	s.totals, s.indexed, s.sightings = c.totals, c.span, make([]sighting, len(words))
	for i, word := range words {
		p, err := s.Index.postings(ctx, word)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if n := len(p.positions); n > 0 && int(p.positions[n-1]) >= s.indexed {
			n, _ = slices.BinarySearch(p.positions, uint32(s.indexed))
			p.positions = p.positions[:n]
		}
		s.sightings[i] = sighting{p, c.frequency(word, p.positions, sizes.Of(s.Carrier).LongPostings)}
	}
	return nil
}

// weigh returns the totals of all parts, and the terms, rarest first. Scores are summed in
// that order, which does not depend on the layout.
func weigh(surveys []survey, words []string) (terms []term, all totals) {
	for i := range surveys {
		all.rows, all.words = all.rows+surveys[i].rows, all.words+surveys[i].words
	}
	for word, text := range words {
		t := term{text: text, word: word}
		for i := range surveys {
			t.frequency += surveys[i].sightings[word].frequency
		}
		if df := float64(t.frequency); df > 0 {
			t.idf = math.Log(1 + (float64(all.rows)-df+0.5)/(df+0.5))
			terms = append(terms, t)
		}
	}
	slices.SortStableFunc(terms, func(x, y term) int { return x.frequency - y.frequency })
	return terms, all
}
