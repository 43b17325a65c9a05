package lsmtest

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// Search returns the K nearest eligible rows, by q.Metric.
func (m *Model) Search(q Nearest) []Hit {
	var hits []Hit
	// Once K are known, only a nearer row matters. That spares a large table its sort.
	bound := math.Inf(1)
	trim := func() {
		slices.SortStableFunc(hits, func(a, b Hit) int { return cmp.Compare(a.Score, b.Score) })
		if hits = first(hits, q.K); len(hits) == q.K && q.K > 0 {
			bound = hits[q.K-1].Score
		}
	}
	for _, e := range m.table(q.Table).sorted() {
		if d, ok := q.distance(e.row); ok && d <= bound && q.Where.Passes(e.row) {
			if hits = append(hits, Hit{q.Select.Of(e.row), d}); len(hits)/4 > q.K {
				trim()
			}
		}
	}
	trim()
	return hits
}

// distance reports false if r has no vector to be found by.
func (q Nearest) distance(r Row) (float64, bool) {
	v, ok := r[q.Column].([]float32)
	if !ok || len(v) != len(q.Vector) {
		return 0, false
	}
	var squared, dot, xx, yy float64
	for i := range v {
		x, y := float64(v[i]), float64(q.Vector[i])
		squared, dot, xx, yy = squared+(x-y)*(x-y), dot+x*y, xx+x*x, yy+y*y
	}
	switch {
	case q.Metric == MetricDot:
		return -dot, true
	case q.Metric != MetricCosine:
		return squared, true
	case xx == 0 || yy == 0:
		return 1, true
	}
	return 1 - dot/math.Sqrt(xx*yy), true
}

// SearchText returns the K best eligible rows by BM25. Words are split at
// spaces and compared in lower case. Each distinct word of q.Text adds
//
//	ln(1 + (N-df+0.5)/(df+0.5)) · tf·(k1+1) / (tf + k1·(1 - b + b·length/average))
//
// with k1 = 1.2 and b = 0.75. N, df and the average length cover the live rows
// whose text is not NULL, whether or not they pass q.Where.
func (m *Model) SearchText(q Match) []Hit {
	terms := words(q.Text)
	slices.Sort(terms)
	return m.rankPhrases(q, slices.Collect(slices.Chunk(slices.Compact(terms), 1)))
}

// SearchPhrase is [Model.SearchText] for the rows that have the words of q.Text side by side, in
// order. They score as one word, whose logarithm is the sum of theirs, and whose tf is the number
// of places where the phrase starts.
func (m *Model) SearchPhrase(q Match) []Hit { return m.rankPhrases(q, [][]string{words(q.Text)}) }

func (m *Model) rankPhrases(q Match, phrases [][]string) []Hit {
	const k1, b = 1.2, 0.75
	type document struct {
		row   Row
		words []string
	}
	var (
		docs  []document
		total float64
		df    = map[string]float64{}
	)
	for _, r := range m.Scan(Query{Table: q.Table}) {
		text, ok := r[q.Column].(string)
		if !ok {
			continue
		}
		d := document{r, words(text)}
		for _, w := range slices.Compact(slices.Sorted(slices.Values(d.words))) {
			df[w]++
		}
		docs, total = append(docs, d), total+float64(len(d.words))
	}

	var hits []Hit
	n := float64(len(docs))
	for _, d := range docs {
		var score float64
		for _, phrase := range phrases {
			var tf, idf float64
			for start := range d.words {
				if slices.Equal(first(d.words[start:], len(phrase)), phrase) {
					tf++
				}
			}
			if tf == 0 {
				continue
			}
			for _, w := range phrase {
				idf += math.Log(1 + (n-df[w]+0.5)/(df[w]+0.5))
			}
			score += idf * tf * (k1 + 1) / (tf + k1*(1-b+b*float64(len(d.words))/(total/n)))
		}
		if score > 0 && q.Where.Passes(d.row) {
			hits = append(hits, Hit{q.Select.Of(d.row), score})
		}
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return cmp.Compare(b.Score, a.Score) })
	return first(hits, q.K)
}

func words(text string) []string { return strings.Fields(strings.ToLower(text)) }

func first[T any](s []T, n int) []T { return s[:max(0, min(n, len(s)))] }
