package freshettest_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"github.com/blevesearch/snowballstem/french"

	"github.com/freshet-db/freshet"
)

// This file is docs/text.md as a naive program, for words of Latin letters. It reads every row for every search.

// textColumns have one index of each sort. They are in the order of their names, as highlights are sorted here.
var textColumns = [...]struct {
	name, language string
	stem           func(*snowballstem.Env) bool
}{{"body", "neutral", nil}, {"french", "french", french.Stem}, {"note", "", nil}, {"title", "english", english.Stem}}

// A lexeme is a word without its case, and its stems with and without accents.
type lexeme struct{ whole, stem, bare string }

// A spot is where a text has a word.
type spot struct {
	*lexeme
	start, end int32
}

// A textModel has the live rows in the order of their writes.
type textModel struct {
	rows    []*modelRow
	lexicon [len(textColumns)]map[string]*lexeme
}

type modelRow struct {
	id    int64
	spots [len(textColumns)][]spot // nil for NULL
}

var letters, unaccent = regexp.MustCompile(`[\pL\pN]+`), strings.NewReplacer("é", "e", "è", "e").Replace

func (m *textModel) split(column int, text string) []spot {
	spots := []spot{}
	for _, at := range letters.FindAllStringIndex(text, -1) {
		spots = append(spots, spot{m.lexeme(column, text[at[0]:at[1]]), int32(at[0]), int32(at[1])})
	}
	return spots
}

func (m *textModel) lexeme(column int, word string) *lexeme {
	if l := m.lexicon[column][word]; l != nil {
		return l
	}
	c, lower := textColumns[column], strings.ToLower(word)
	stem := func(word string) string {
		env := snowballstem.NewEnv(word)
		if c.stem != nil {
			c.stem(env)
		}
		return unaccent(env.Current())
	}
	l := &lexeme{lower, lower, lower}
	if c.language != "" {
		l = &lexeme{unaccent(lower), stem(lower), stem(unaccent(lower))}
	}
	m.lexicon[column][word] = l
	return l
}

// A clause is a word or a phrase of a search box.
type clause struct {
	words                []string
	prefix, excluded, or bool
}

// A sought is a clause in one column and one spelling.
type sought struct {
	column int
	stems  []string
	prefix string // of the last word

	share    float64
	groups   []int
	excluded bool
}

func (p *sought) fits(i int, t spot) bool {
	return t.stem == p.stems[i] || t.bare == p.stems[i] || p.prefix != "" && i == len(p.stems)-1 && strings.HasPrefix(t.whole, p.prefix)
}

func (p *sought) in(r *modelRow) (found []freshet.Highlight) {
	spots := r.spots[p.column]
	for first := range len(spots) - len(p.stems) + 1 {
		n := 0
		for n < len(p.stems) && p.fits(n, spots[first+n]) {
			n++
		}
		if n == len(p.stems) {
			found = append(found, freshet.Highlight{Column: textColumns[p.column].name, Start: spots[first].start, End: spots[first+n-1].end})
		}
	}
	return found
}

// seek returns the distinct things that some clauses ask for, and the number of groups of which a row needs one each.
func (m *textModel) seek(clauses []clause, in map[string]float64) (_ []*sought, groups int) {
	distinct := map[string]*sought{}
	for _, c := range clauses {
		if !c.or && !c.excluded {
			groups++
		}
		for column := range textColumns {
			if in[textColumns[column].name] == 0 {
				continue
			}
			var stems, bare []string
			var prefix string
			for i, word := range c.words {
				l := *m.lexeme(column, word)
				if c.prefix && i == len(c.words)-1 {
					prefix, l.stem = l.whole, l.bare
				}
				stems, bare = append(stems, l.stem), append(bare, l.bare)
			}
			spellings := slices.CompactFunc([][]string{stems, bare}, slices.Equal)
			for _, stems := range spellings {
				key := fmt.Sprint(column, stems, prefix)
				p := cmp.Or(distinct[key], &sought{column: column, stems: stems, prefix: prefix})
				p.share, p.excluded, p.groups = max(p.share, 1/float64(len(spellings))), p.excluded || c.excluded, append(p.groups, groups)
				distinct[key] = p
			}
		}
	}
	return slices.SortedFunc(maps.Values(distinct), func(a, b *sought) int {
		return cmp.Or(a.column-b.column, slices.Compare(a.stems, b.stems), cmp.Compare(a.prefix, b.prefix))
	}), groups
}

// statistics returns how rare p is, and the mean length of its column.
func (m *textModel) statistics(p *sought) (idf, mean float64) {
	var rows, words float64
	having := make([]float64, len(p.stems))
	for _, r := range m.rows {
		if spots := r.spots[p.column]; spots != nil {
			rows, words = rows+1, words+float64(len(spots))
			for i := range having {
				if slices.ContainsFunc(spots, func(t spot) bool { return p.fits(i, t) }) {
					having[i]++
				}
			}
		}
	}
	for _, n := range having {
		idf += math.Log(1 + (rows-n+0.5)/(n+0.5))
	}
	return idf, words / rows
}

type modelHit struct {
	hit
	parts []float64 // of the score; rows tie for certain if these are equal
}

// search returns all the rows that match, best first. Their highlights are not yet joined.
func (m *textModel) search(clauses []clause, in map[string]float64, passes func(id int64) bool) (hits []*modelHit) {
	const k1, b = 1.2, 0.75
	patterns, groups := m.seek(clauses, in)
	idfs, means := make([]float64, len(patterns)), make([]float64, len(patterns))
	for i, p := range patterns {
		idfs[i], means[i] = m.statistics(p)
	}
	for _, r := range m.rows {
		h, met, banned := modelHit{hit: hit{ID: r.id}}, uint64(0), !passes(r.id)
		for i, p := range patterns {
			found := p.in(r)
			if banned = banned || p.excluded && found != nil; banned || found == nil {
				continue
			}
			count := float64(len(found))
			if p.prefix != "" {
				count = 1
			}
			part := in[textColumns[p.column].name] * p.share * idfs[i] * count * (k1 + 1) / (count + k1*(1-b+b*float64(len(r.spots[p.column]))/means[i]))
			h.Score, h.parts, h.Highlights = h.Score+part, append(h.parts, float64(i), part), append(h.Highlights, found...)
			for _, group := range p.groups {
				met |= 1 << (group - 1)
			}
		}
		if !banned && groups > 0 && met == 1<<groups-1 {
			hits = append(hits, new(h))
		}
	}
	slices.SortStableFunc(hits, func(x, y *modelHit) int { return cmp.Compare(y.Score, x.Score) })
	return hits
}

func byPlace(a, b freshet.Highlight) int {
	return cmp.Or(cmp.Compare(a.Column, b.Column), cmp.Compare(a.Start, b.Start))
}

// joinHighlights makes one of those that overlap.
func joinHighlights(all []freshet.Highlight) (joined []freshet.Highlight) {
	for _, h := range slices.SortedFunc(slices.Values(all), byPlace) {
		if n := len(joined) - 1; n >= 0 && joined[n].Column == h.Column && h.Start <= joined[n].End {
			joined[n].End = max(joined[n].End, h.End)
		} else {
			joined = append(joined, h)
		}
	}
	return joined
}

// fuse returns what a hybrid search makes of its two sides.
func (m *textModel) fuse(q freshet.Hybrid, byText, byVector []hit) (fused []hit) {
	sides := map[int64]hit{}
	for i, h := range byText {
		sides[h.ID] = hit{ID: h.ID, TextScore: &h.Score, Score: cmp.Or(q.TextWeight, 1) / float64(61+i)}
	}
	for i, h := range byVector {
		h.TextScore, h.Score = sides[h.ID].TextScore, sides[h.ID].Score+cmp.Or(q.VectorWeight, 1)/float64(61+i)
		sides[h.ID] = h
	}
	for _, r := range m.rows {
		if h, ok := sides[r.id]; ok {
			fused = append(fused, h)
		}
	}
	slices.SortStableFunc(fused, func(x, y hit) int { return cmp.Compare(y.Score, x.Score) })
	return fused[:min(len(fused), q.K)]
}
