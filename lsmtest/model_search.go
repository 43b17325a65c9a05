package lsmtest

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// Search returns the K nearest eligible rows, by squared Euclidean distance.
func (m *Model) Search(q Nearest) []Hit {
	var hits []Hit
	for _, r := range m.Scan(Query{Table: q.Table, Where: q.Where}) {
		v, ok := r[q.Column].([]float32)
		if !ok || len(v) != len(q.Vector) {
			continue
		}
		var sum float64
		for i, x := range v {
			d := float64(x) - float64(q.Vector[i])
			sum += d * d
		}
		hits = append(hits, Hit{r, sum})
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return cmp.Compare(a.Score, b.Score) })
	return first(hits, q.K)
}

// SearchText returns the K best eligible rows by BM25. Words are split at
// spaces and compared in lower case. Each distinct word of q.Text adds
//
//	ln(1 + (N-df+0.5)/(df+0.5)) · tf·(k1+1) / (tf + k1·(1 - b + b·length/average))
//
// with k1 = 1.2 and b = 0.75. N, df and the average length cover the live rows
// whose text is not NULL, whether or not they pass q.Where.
func (m *Model) SearchText(q Match) []Hit {
	const k1, b = 1.2, 0.75
	type document struct {
		row    Row
		tf     map[string]float64
		length float64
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
		d := document{row: r, tf: map[string]float64{}}
		for _, w := range words(text) {
			if d.tf[w]++; d.tf[w] == 1 {
				df[w]++
			}
			d.length++
		}
		docs, total = append(docs, d), total+d.length
	}

	var hits []Hit
	n, terms := float64(len(docs)), words(q.Text)
	slices.Sort(terms)
	terms = slices.Compact(terms)
	for _, d := range docs {
		var score float64
		for _, w := range terms {
			if tf := d.tf[w]; tf > 0 {
				idf := math.Log(1 + (n-df[w]+0.5)/(df[w]+0.5))
				score += idf * tf * (k1 + 1) / (tf + k1*(1-b+b*d.length/(total/n)))
			}
		}
		if score > 0 && q.Where.Passes(d.row) {
			hits = append(hits, Hit{d.row, score})
		}
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return cmp.Compare(b.Score, a.Score) })
	return first(hits, q.K)
}

func words(text string) []string { return strings.Fields(strings.ToLower(text)) }

func first[T any](s []T, n int) []T { return s[:max(0, min(n, len(s)))] }
