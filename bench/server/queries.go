//go:build linux

package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

const (
	topK = 10
	// arguments is the number that a get or a search goes through.
	arguments = 1000
)

// A query is a prepared statement with one argument, or none.
type query struct {
	name, sql string
	argType   arrow.DataType
	args      []any
	rows      int // of every answer
	// check looks at a batch of the answer to an argument.
	check func(arg any, batch arrow.RecordBatch) error
	// direct is the call in process that does the same, for a get or a search. It returns the number of rows.
	direct func(ctx context.Context, t tables, arg any) (int, error)
}

// arg returns the i-th argument, counting round and round.
func (q query) arg(i int) any {
	if len(q.args) == 0 {
		return nil
	}
	return q.args[i%len(q.args)]
}

func (q query) wantRows(rows int, err error) error {
	if err == nil && rows != q.rows {
		return fmt.Errorf("%d rows came, and not %d", rows, q.rows)
	}
	return err
}

// count reads an answer, and checks only its number of rows.
func (q query) count(r array.RecordReader, err error) error {
	if err != nil {
		return err
	}
	return q.wantRows(drain(r, func(arrow.RecordBatch) error { return nil }))
}

func ids(batch arrow.RecordBatch) []int64 { return batch.Column(0).(*array.Int64).Int64Values() }

func rowsOf(batch arrow.RecordBatch, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	return int(batch.NumRows()), nil
}

func (d data) get() query {
	q := query{name: "Get", sql: "SELECT * FROM bench WHERE id = ?", argType: arrow.PrimitiveTypes.Int64, rows: 1}
	for i := range arguments {
		q.args = append(q.args, dataset.Distinct(int64(i*d.keys/arguments)))
	}
	q.check = func(key any, batch arrow.RecordBatch) error {
		var values []any
		for _, a := range batch.Columns() {
			values = append(values, govalue.Get(a, 0))
		}
		if row := dataset.FromValues(values); row.ID != key || row != d.stream().Row(row.TS) {
			return fmt.Errorf("key %d gave %+v", key, row)
		}
		return nil
	}
	q.direct = func(ctx context.Context, t tables, key any) (int, error) {
		if _, found, err := t.bench.Get(ctx, key); !found {
			return 0, err
		}
		return 1, nil
	}
	return q
}

var hitColumns = []string{"id", "title"}

func (data) vectorSearch() query {
	q := query{
		name: "Vector search", sql: fmt.Sprint("SELECT id, title, distance(embedding, ?) AS d FROM items ORDER BY d LIMIT ", topK),
		argType: arrow.ListOf(arrow.PrimitiveTypes.Float32), rows: topK,
	}
	for vector := range slices.Chunk(dataset.Clustered(arguments, 0), dataset.Dim) {
		q.args = append(q.args, vector)
	}
	q.check = func(_ any, batch arrow.RecordBatch) error {
		distinct := slices.Compact(slices.Sorted(slices.Values(ids(batch))))
		if len(distinct) < int(batch.NumRows()) || !slices.IsSorted(batch.Column(2).(*array.Float32).Float32Values()) {
			return fmt.Errorf("the hits %v repeat, or are out of order", ids(batch))
		}
		return nil
	}
	q.direct = func(ctx context.Context, t tables, vector any) (int, error) {
		return rowsOf(t.items.Search(ctx, freshet.Nearest{Vector: vector.([]float32), K: topK, Columns: hitColumns}))
	}
	return q
}

func (d data) textSearch() query {
	q := query{
		name: "Text search", sql: fmt.Sprint("SELECT id, title, score(title, ?, 'any') AS s FROM items ORDER BY s DESC LIMIT ", topK),
		argType: arrow.BinaryTypes.String, rows: topK,
	}
	for _, it := range d.itemBatch(0) {
		q.args = append(q.args, strings.Join(strings.Fields(it.Title)[:2], " "))
	}
	q.check = func(text any, batch arrow.RecordBatch) error {
		words := strings.Fields(text.(string))
		for i := range int(batch.NumRows()) {
			title := batch.Column(1).(*array.String).Value(i)
			if !slices.ContainsFunc(strings.Fields(title), func(word string) bool { return slices.Contains(words, word) }) {
				return fmt.Errorf("%q gave %q", text, title)
			}
		}
		return nil
	}
	q.direct = func(ctx context.Context, t tables, text any) (int, error) {
		return rowsOf(t.items.SearchText(ctx, freshet.Match{Text: text.(string), K: topK, Columns: hitColumns}))
	}
	return q
}

// filteredScan reads a hundredth of the keys, which are spread over every block.
func (d data) filteredScan() query {
	const limit int64 = math.MinInt64 + math.MaxUint64/100
	q := query{name: "Filtered scan", sql: "SELECT * FROM bench WHERE id < ?", argType: arrow.PrimitiveTypes.Int64, args: []any{limit}}
	for i := range int64(d.keys) {
		if dataset.Distinct(i) < limit {
			q.rows++
		}
	}
	q.check = func(_ any, batch arrow.RecordBatch) error {
		if key := slices.Max(ids(batch)); key >= limit {
			return fmt.Errorf("key %d does not pass the filter", key)
		}
		return nil
	}
	return q
}

func (d data) fullScan() query {
	stream := d.stream()
	return query{name: "Full scan", sql: "SELECT * FROM bench", rows: d.keys, check: func(_ any, batch arrow.RecordBatch) error {
		if !slices.EqualFunc(ids(batch), batch.Column(1).(*array.Int64).Int64Values(), func(key, ts int64) bool { return key == stream(ts) }) {
			return fmt.Errorf("a batch that starts with key %d has a row that was never written", ids(batch)[0])
		}
		return nil
	}}
}
