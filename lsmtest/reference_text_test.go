package lsmtest_test

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/lsmtest"
)

const (
	phraseInAnyOrder  bug = "a phrase matches its words in any order"
	ranksFromZero     bug = "fusion counts ranks from zero"
	filterAfterFusion bug = "hybrid search filters after it fuses"
	textHitsOnly      bug = "hybrid search keeps only the hits of the text"
)

func (t tree) SearchPhrase(_ context.Context, q lsmtest.Match) (hits []lsmtest.Hit, _ error) {
	split := func(text any) []string { s, _ := text.(string); return strings.Fields(strings.ToLower(s)) }
	corpus := slices.DeleteFunc(t.live(q.Table, nil), func(v version) bool { return v.row[q.Column] == nil })
	phrase, n, total, idf := split(q.Text), float64(len(corpus)), 0.0, 0.0
	for _, v := range corpus {
		total += float64(len(split(v.row[q.Column])))
	}
	for _, w := range phrase {
		holders := slices.DeleteFunc(slices.Clone(corpus), func(v version) bool { return !slices.Contains(split(v.row[q.Column]), w) })
		idf += math.Log((n + 1) / (float64(len(holders)) + 0.5))
	}
	spell := func(words []string) string {
		if t.bug == phraseInAnyOrder {
			words = slices.Sorted(slices.Values(words))
		}
		return strings.Join(words, " ")
	}
	for _, v := range t.live(q.Table, q.Where) {
		words, tf := split(v.row[q.Column]), 0.0
		for end := len(phrase); 0 < end && end <= len(words); end++ {
			if spell(words[end-len(phrase):end]) == spell(phrase) {
				tf++
			}
		}
		if tf > 0 {
			hits = append(hits, lsmtest.Hit{Row: t.project(v.row, q.Select), Score: idf * 2.2 * tf / (tf + 0.3 + 0.9*float64(len(words))*n/total)})
		}
	}
	slices.SortFunc(hits, func(a, b lsmtest.Hit) int { return cmp.Compare(b.Score, a.Score) })
	return hits[:min(q.K, len(hits))], nil
}

func (t tree) SearchHybrid(ctx context.Context, q lsmtest.Hybrid) (hits []lsmtest.HybridHit, _ error) {
	where, offset := q.Where, 61.0
	switch t.bug {
	case filterAfterFusion:
		where = nil
	case ranksFromZero:
		offset--
	}
	byText, _ := t.SearchText(ctx, lsmtest.Match{Table: q.Table, Column: q.TextColumn, Text: q.Text, K: q.K, Where: where})
	byVector, _ := t.Search(ctx, lsmtest.Nearest{Table: q.Table, Column: q.VectorColumn, Vector: q.Vector, K: q.K, Where: where, Metric: q.Metric})
	for _, v := range t.live(q.Table, q.Where) {
		h, whole := lsmtest.HybridHit{Hit: lsmtest.Hit{Row: t.project(v.row, q.Select)}}, t.project(v.row, nil)
		side := func(found []lsmtest.Hit) *float64 {
			at := slices.IndexFunc(found, func(f lsmtest.Hit) bool { return f.Row.Equal(whole) })
			if at < 0 {
				return nil
			}
			h.Score += 1 / (offset + float64(at))
			return &found[at].Score
		}
		if h.TextScore, h.Distance = side(byText), side(byVector); h.Score > 0 && (t.bug != textHitsOnly || h.TextScore != nil) {
			hits = append(hits, h)
		}
	}
	slices.SortFunc(hits, func(a, b lsmtest.HybridHit) int { return cmp.Compare(b.Score, a.Score) })
	return hits[:min(q.K, len(hits))], nil
}
