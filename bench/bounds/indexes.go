//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/store"
)

const (
	smallBudget = 64 << 20
	rowWords    = 25
)

var textRows = []row{
	memoryRow(smallBudget),
	{"Time until it is indexed", measure.Millis, bound{}},
	{"A search before that", measure.Millis, bound{}},
	{"A search after it", measure.Millis, bound{}},
}

var largeIndexes = []trial{
	{"text", "Writing and searching text of 25 unique hex words a row, 64 MiB budget", 300_000, nil, writeText, textRows},
	{"text-added", "A text index added to those rows, compacted; searches on a follower, a snapshot and the writer", 300_000, onDisk.load, onDisk.index, textRows},
	{"text-objects", "The same on an object store", 300_000, onObjects.load, onObjects.index, textRows},
	{"ordered-added", "An ordered index added to a compacted table, 64 MiB budget", 1_000_000, loadScattered, indexScattered, textRows[:2]},
}

var textSpec = freshet.TableSpec{Key: []string{"id"}, Schema: arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "text", Type: arrow.BinaryTypes.String},
}, nil)}

// scatter takes different numbers to different ones, in no order.
func scatter(n int) uint32 {
	x := uint32(n) * 0x9e3779b1
	return (x ^ x>>15) * 0x85ebca6b
}

// appendWord appends word i of a row, which no other row has, and a space.
func appendWord(text []byte, id, i int) []byte {
	for x, shift := scatter(id*rowWords+i), 28; shift >= 0; shift -= 4 {
		text = append(text, "0123456789abcdef"[x>>shift&15])
	}
	return append(text, ' ')
}

func upsertText(ctx context.Context, table *freshet.Table, from, to int) error {
	b := array.NewRecordBuilder(memory.DefaultAllocator, textSpec.Schema)
	var text []byte
	for id := from; id < to; id++ {
		text = text[:0]
		for i := range rowWords {
			text = appendWord(text, id, i)
		}
		b.Field(0).(*array.Int64Builder).Append(int64(id))
		b.Field(1).(*array.StringBuilder).BinaryBuilder.Append(text)
		if b.Field(0).Len() == 2000 || id == to-1 {
			if err := table.Upsert(ctx, b.NewRecordBatch()); err != nil {
				return err
			}
		}
	}
	return nil
}

// searchText times a search of n rows for a word of the first, the middle one and the last. Each
// is in one row, and all rows are as long, so the score is the word's weight.
func searchText(ctx context.Context, table *freshet.Table, n int) (float64, error) {
	want, score := []int64{0, int64(n / 2), int64(n - 1)}, math.Log(1+(float64(n)-0.5)/1.5)
	var words []byte
	for i, id := range want {
		words = appendWord(words, int(id), i)
	}
	return measure.Seconds("search", func() error {
		hits, err := table.SearchText(ctx, freshet.Match{Text: string(words), K: 10, Columns: []string{"id"}})
		if err != nil {
			return err
		}
		defer hits.Release()
		ids, scores := hits.Column(0).(*array.Int64).Int64Values(), hits.Column(1).(*array.Float64).Float64Values()
		if !slices.Equal(ids, want) || slices.ContainsFunc(scores, func(s float64) bool { return math.Abs(s-score) > 1e-9 }) {
			return fmt.Errorf("found %v with the scores %v, and not %v with %v", ids, scores, want, score)
		}
		return nil
	})
}

// searchAgain times the second of two searches. The first reads each index through, for its checksum.
func searchAgain(ctx context.Context, table *freshet.Table, n int) (float64, error) {
	if _, err := searchText(ctx, table, n); err != nil {
		return 0, err
	}
	return searchText(ctx, table, n)
}

func writeText(ctx context.Context, dir string, n int) ([]float64, error) {
	peak := measure.WatchMemory()
	db, err := freshet.Open(ctx, dir, freshet.WithMemoryBudget(smallBudget))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	spec := textSpec
	spec.Indexes = []freshet.Index{freshet.TextIndex("text")}
	table, err := db.EnsureTable(ctx, "texts", spec)
	if err != nil {
		return nil, err
	}
	var before float64
	seconds, err := measure.Seconds("write and index", func() (err error) {
		if err := upsertText(ctx, table, 0, n/2); err != nil {
			return err
		}
		before, err = searchText(ctx, table, n/2)
		return errors.Join(err, upsertText(ctx, table, n/2, n), db.WaitForIndexes(ctx), wantCovered(db))
	})
	after, searchErr := searchAgain(ctx, table, n)
	return []float64{peak(), seconds, before, after}, errors.Join(err, searchErr)
}

func wantCovered(db *freshet.DB) error {
	table := db.Stats().Tables[0]
	return wantRows("indexed", int(table.Indexes[0].Covered), int(table.Rows))
}

// A medium makes a store of a folder.
type medium func(dir string) store.Store

var (
	onDisk    medium = store.NewLocal
	onObjects medium = func(dir string) store.Store { return struct{ store.Store }{store.NewLocal(dir)} }
)

// load leaves a compacted table of texts, with an index that nobody has had time to build.
func (m medium) load(ctx context.Context, dir string, n int) error {
	db, err := freshet.OpenStore(ctx, m(dir), freshet.WithRetention(0))
	if err != nil {
		return err
	}
	table, err := db.EnsureTable(ctx, "texts", textSpec)
	if err == nil {
		err = errors.Join(upsertText(ctx, table, 0, n), db.Compact(ctx), table.Alter(ctx, freshet.AddIndex(freshet.TextIndex("text"))))
	}
	return errors.Join(err, db.Close())
}

// index searches on a follower, and then has a writer build the index beside a search of a snapshot.
func (m medium) index(ctx context.Context, dir string, n int) ([]float64, error) {
	peak := measure.WatchMemory()
	before, err := m.follow(ctx, dir, n)
	if err != nil {
		return nil, err
	}
	db, err := freshet.OpenStore(ctx, m(dir), freshet.WithMemoryBudget(smallBudget))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	snapshot, err := db.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	table, err := db.Table("texts")
	past, pastErr := snapshot.Table("texts")
	if err := errors.Join(err, pastErr); err != nil {
		return nil, err
	}
	seconds, err := measure.Seconds("index", func() error {
		_, err := searchText(ctx, past, n)
		return errors.Join(err, db.WaitForIndexes(ctx), wantCovered(db))
	})
	after, searchErr := searchAgain(ctx, table, n)
	return []float64{peak(), seconds, before, after}, errors.Join(err, searchErr)
}

func (m medium) follow(ctx context.Context, dir string, n int) (float64, error) {
	db, err := freshet.OpenStore(ctx, m(dir), freshet.WithMemoryBudget(smallBudget), freshet.WithReadOnly())
	if err != nil {
		return 0, err
	}
	defer db.Close()
	table, err := db.Table("texts")
	if err != nil {
		return 0, err
	}
	return searchText(ctx, table, n)
}

// loadScattered leaves a compacted table of pairs whose values are distinct.
func loadScattered(ctx context.Context, dir string, n int) error {
	db, err := freshet.Open(ctx, dir, freshet.WithRetention(0))
	if err != nil {
		return err
	}
	table, err := db.EnsureTable(ctx, "pairs", pairSpec)
	if err == nil {
		err = eachRun(0, n, func(rows *pairs) error {
			for i, id := range rows.ids {
				rows.values[i] = int64(scatter(int(id)))
			}
			return table.Upsert(ctx, rows.batch())
		})
	}
	return errors.Join(err, db.Compact(ctx), db.Close())
}

func indexScattered(ctx context.Context, dir string, n int) ([]float64, error) {
	peak := measure.WatchMemory()
	db, err := freshet.Open(ctx, dir, freshet.WithMemoryBudget(smallBudget))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	table, err := db.Table("pairs")
	if err != nil {
		return nil, err
	}
	seconds, err := measure.Seconds("index", func() error {
		return errors.Join(table.Alter(ctx, freshet.AddIndex(freshet.OrderedIndex("v"))), db.WaitForIndexes(ctx), wantCovered(db))
	})
	for id := 0; id < n && err == nil; id += 1 + n/100 {
		var found int64
		found, err = table.Count(ctx, freshet.Query{Where: "v = ? AND id >= ?", Args: []any{int64(scatter(id)), id}})
		err = errors.Join(err, wantRows("found", int(found), 1))
	}
	return []float64{peak(), seconds}, err
}
