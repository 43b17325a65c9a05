package textindex

import (
	"context"
	"iter"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

// This file searches the rows that an index does not cover. It indexes the words of the query in a
// chunk of them at a time, and otherwise holds a bit for each. No score is known until every row has
// been counted, so they are read twice: all of them for the statistics, and then those that matched.

// countRest adds the live rows past the indexes to the survey, and notes those that may be returned.
func (s *survey) countRest(ctx context.Context, q *Query) error {
	if s.indexed == s.Live.Len() {
		return nil
	}
	s.matched = roaring.New()
	rows := func(yield func(uint32) bool) {
		for position := uint32(s.indexed); int(position) < s.Live.Len(); position++ {
			if s.Live.Has(position) && !yield(position) {
				return
			}
		}
	}
	return s.eachChunk(ctx, q, rows, s.matched, func(chunk *survey) error {
		for field, t := range chunk.totals {
			s.totals[field].rows += t.rows
			s.totals[field].words += t.words
		}
		for i := range chunk.sightings {
			s.sightings[i].frequency += chunk.sightings[i].frequency
		}
		return nil
	})
}

// rankRest ranks the rows that countRest noted.
func (r *ranker) rankRest(part int, s *survey) error {
	if s.matched == nil {
		return nil
	}
	return s.eachChunk(r.ctx, r.query, roaring.Values(s.matched), nil, func(chunk *survey) error { return r.rank(part, chunk) })
}

// eachChunk surveys some rows, a few at a time, as parts of their own. It adds the eligible ones
// that hold a key to matched, unless that is nil.
func (s *survey) eachChunk(ctx context.Context, q *Query, rows iter.Seq[uint32], matched *roaring.Bitmap, visit func(*survey) error) error {
	table := sizes.Of(s.Carrier)
	readers, posters := make([]textReader, len(s.Columns)), make([]*poster, len(s.Columns))
	var origins []uint32
	finish := func() error {
		all := mask.Full(len(origins))
		chunk := &survey{Part: Part{Carrier: s.Carrier, Live: all, Eligible: all}, origins: origins}
		for field, p := range posters {
			chunk.Columns = append(chunk.Columns, Column{p.Builder, s.Columns[field].Texts})
		}
		origins = origins[:0]
		if err := chunk.askIndexes(ctx, q); err != nil {
			return err
		}
		return visit(chunk)
	}
	for position := range rows {
		var size int64
		for field := range posters {
			if len(origins) == 0 {
				posters[field] = q.chunkBuilder(field, table).poster()
			}
			block, row, err := readers[field].read(ctx, s.Columns[field].Texts, position)
			if err != nil {
				return err
			}
			if posters[field].add(block, row) && matched != nil && s.Eligible.Has(position) {
				matched.Add(position)
			}
			size += posters[field].Size()
		}
		if origins = append(origins, position); size >= table.TextChunk {
			if err := finish(); err != nil {
				return err
			}
		}
	}
	if len(origins) == 0 {
		return nil
	}
	return finish()
}

// chunkBuilder returns a Builder that keeps only the terms that the query looks up.
func (q *Query) chunkBuilder(field int, table *sizes.Table) *Builder {
	b, find, found := NewBuilder(q.fields[field].Language, table), q.finder(field), false
	note := func(int) { found = true }
	b.wanted = func(term string) bool {
		found = false
		find(term, note)
		return found
	}
	return b
}

// A textReader holds the last block that it has read of a column.
type textReader struct {
	block arrow.Array
	first int
}

func (t *textReader) read(ctx context.Context, texts Texts, position uint32) (block arrow.Array, row int, err error) {
	if row := int(position) - t.first; t.block == nil || row < 0 || row >= t.block.Len() {
		if err := ctx.Err(); err != nil {
			return nil, 0, err
		}
		if t.block, t.first, err = texts(ctx, position); err != nil {
			return nil, 0, err
		}
	}
	return t.block, int(position) - t.first, nil
}
