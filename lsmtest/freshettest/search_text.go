package freshettest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

var textScoreField = arrow.Field{Name: "_text_score", Type: numbers.Float64}

// wordPattern splits a text as Freshet does, if it leaves only spaces.
var wordPattern = regexp.MustCompile(`[a-zA-Z0-9]+`)

// index gives most text indexes a language, in the scripts that search in the newer ways. The
// others may hold text that only the analysis without one splits as the kit does.
func (a *adapter) index(index lsmtest.Index) freshet.Index {
	newer := slices.Contains(a.needs, lsmtest.Phrases) || slices.Contains(a.needs, lsmtest.HybridSearch)
	if index.Kind == lsmtest.IndexText && newer && !a.startsOld() && !diceFor(a.seed, "language").oneIn(4) {
		return freshet.TextIndex(index.Column, freshet.WithLanguage("neutral"))
	}
	return a.opts.index(index)
}

func (r reader) SearchText(ctx context.Context, q lsmtest.Match) ([]lsmtest.Hit, error) {
	d := diceFor(r.seed, fmt.Sprint(q.Text, q.K))
	return attempt(ctx, r, q.Table, d, func(ctx context.Context, t *freshet.Table) ([]lsmtest.Hit, error) {
		schema := t.Schema()
		query := freshet.Match{Column: searched(t, q.Column, d), Text: spellWords(d, q.Text), K: q.K, Columns: storedNames(schema, q.Select)}
		query.Where, query.Args = spell(r.seed, schema, q.Where)
		query.Highlight = d.oneIn(3) && q.Select == nil
		batch, err := t.SearchText(ctx, query)
		if err != nil {
			return nil, err
		} else if query.Highlight {
			return highlightedHits(batch, t, q)
		}
		return hitsOf(batch, t, query.Columns, scoreField)
	})
}

// highlightedHits requires that a hit has a highlight for each of its words that was sought, and no other.
func highlightedHits(batch arrow.RecordBatch, t *freshet.Table, q lsmtest.Match) ([]lsmtest.Hit, error) {
	defer batch.Release()
	marks, err := freshet.ToStructs[struct {
		Got []freshet.Highlight `freshet:"_highlights"`
	}](batch)
	if err != nil {
		return nil, err
	}
	at := int(batch.NumCols()) - 2
	fields, columns := slices.Delete(batch.Schema().Fields(), at, at+1), slices.Delete(slices.Clone(batch.Columns()), at, at+1)
	hits, err := hitsOf(array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, batch.NumRows()), t, nil, scoreField)
	sought := strings.Fields(strings.ToLower(q.Text))
	for i, h := range hits {
		text, _ := h.Row[q.Column].(string)
		var want []freshet.Highlight
		for _, word := range wordPattern.FindAllStringIndex(text, -1) {
			if slices.Contains(sought, strings.ToLower(text[word[0]:word[1]])) {
				want = append(want, freshet.Highlight{Column: q.Column, Start: int32(word[0]), End: int32(word[1])})
			}
		}
		if !slices.Equal(marks[i].Got, want) && strings.TrimSpace(wordPattern.ReplaceAllString(text+q.Text, "")) == "" {
			return nil, fmt.Errorf("a search for %q gave %q the highlights %v, want %v", q.Text, text, marks[i].Got, want)
		}
	}
	return hits, err
}

func (r reader) SearchPhrase(ctx context.Context, q lsmtest.Match) ([]lsmtest.Hit, error) {
	d := diceFor(r.seed, fmt.Sprint(q.Text, q.K))
	return attempt(ctx, r, q.Table, d, func(ctx context.Context, t *freshet.Table) ([]lsmtest.Hit, error) {
		schema := t.Schema()
		query := freshet.Match{Column: searched(t, q.Column, d), K: q.K, Columns: storedNames(schema, q.Select)}
		query.Where, query.Args = spell(r.seed, schema, q.Where)
		// No row has the word "nowhere".
		query.Query = fmt.Sprintf(pick(d, `"%s"`, `“%s`, `"%s" -nowhere`, `nowhere* OR "%s"`, `"%[1]s" AND "%[1]s"`), q.Text)
		if d.oneIn(6) {
			query.Query, query.Text, query.All = "", strings.Join(strings.Fields(q.Text), "-"), true
		}
		batch, err := t.SearchText(ctx, query)
		if err != nil {
			return nil, err
		}
		return hitsOf(batch, t, query.Columns, scoreField)
	})
}

func (r reader) SearchHybrid(ctx context.Context, q lsmtest.Hybrid) ([]lsmtest.HybridHit, error) {
	d := diceFor(r.seed, fmt.Sprint(q.Text, q.Vector, q.K))
	return attempt(ctx, r, q.Table, d, func(ctx context.Context, t *freshet.Table) (fused []lsmtest.HybridHit, _ error) {
		schema, weight := t.Schema(), pick(d, 1.0, 1, 4)
		query := freshet.Hybrid{
			Text: spellWords(d, q.Text), K: q.K, Columns: storedNames(schema, q.Select), TextWeight: weight, VectorWeight: weight,
			VectorColumn: searched(t, q.VectorColumn, d), Vector: stretchOf(fieldNamed(schema, q.VectorColumn)).apply(q.Vector),
			Exact: r.exact && len(q.Vector) > wide,
		}
		if column := searched(t, q.TextColumn, d); column != "" {
			query.In = map[string]float64{column: 1}
		}
		if d.oneIn(4) {
			query.Text, query.Query = "", strings.Join(strings.Fields(q.Text), " OR ")
		}
		query.Where, query.Args = spell(r.seed, schema, q.Where)
		batch, err := t.SearchHybrid(ctx, query)
		if err != nil {
			return nil, err
		}
		hits, err := hitsOf(batch, t, query.Columns, distanceField, textScoreField, scoreField)
		for _, h := range hits {
			h.Score /= weight
			fused = append(fused, fusedHit(h))
		}
		return fused, err
	})
}

// fusedHit takes the score of each side out of a hit's row.
func fusedHit(h lsmtest.Hit) lsmtest.HybridHit {
	side := func(f arrow.Field) *float64 {
		if score, ok := cut(h.Row, f.Name).(float64); ok {
			return &score
		}
		return nil
	}
	return lsmtest.HybridHit{Hit: h, TextScore: side(textScoreField), Distance: side(distanceField)}
}
