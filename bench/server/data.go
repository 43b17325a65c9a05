//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// data describes two tables: "bench" has the usual rows, and "items" a title and a vector in each.
// Once they are loaded, writes add no key and change no item, so every answer can be checked.
type data struct{ keys, items int }

// kinds is the number of words that a title can start with. Each starts at least topK.
const kinds = 100

func newData(env measure.Env) data {
	return data{env.Scaled(1_000_000), max(env.Scaled(100_000), kinds*topK)}
}

// upserts is the number that load makes of the stream.
func (d data) upserts() int64 { return 2 * int64(d.keys) }

// stream writes each key once, and then overwrites them at random.
func (d data) stream() dataset.Stream {
	again := dataset.Uniform(d.keys)
	return func(ts int64) int64 {
		if ts >= int64(d.keys) {
			ts = again(ts)
		}
		return dataset.Distinct(ts)
	}
}

type item struct {
	ID        int64                `arrow:"id"`
	Title     string               `arrow:"title"`
	Embedding [dataset.Dim]float32 `arrow:"embedding"`
}

const itemsInBatch = 1000

// itemBatch returns the batch of items that starts at an id.
func (d data) itemBatch(from int) []item {
	items := make([]item, min(d.items-from, itemsInBatch))
	vectors := dataset.Clustered(len(items), uint64(from)+1)
	words := rand.NewZipf(rand.New(rand.NewPCG(uint64(from), 0)), 1.1, 1, 50_000)
	for i := range items {
		var title strings.Builder
		fmt.Fprintf(&title, "kind%d", (from+i)%kinds)
		for range 11 {
			fmt.Fprintf(&title, " word%d", words.Uint64())
		}
		items[i] = item{int64(from + i), title.String(), [dataset.Dim]float32(vectors[i*dataset.Dim:])}
	}
	return items
}

type tables struct{ bench, items *freshet.Table }

func ensureTables(ctx context.Context, db *freshet.DB) (t tables, err error) {
	var items *arrow.Schema
	if items, err = freshet.SchemaOf[item](); err != nil {
		return t, err
	}
	if t.bench, err = db.EnsureTable(ctx, "bench", freshet.TableSpec{Schema: dataset.Schema, Key: []string{"id"}}); err != nil {
		return t, err
	}
	indexes := []freshet.Index{freshet.VectorIndex("embedding", freshet.L2), freshet.TextIndex("title")}
	t.items, err = db.EnsureTable(ctx, "items", freshet.TableSpec{Schema: items, Key: []string{"id"}, Indexes: indexes})
	return t, err
}

func (t tables) upsertItems(ctx context.Context, items []item) error {
	batch, err := freshet.FromStructs(t.items, items)
	if err != nil {
		return err
	}
	return t.items.Upsert(ctx, batch)
}

// load leaves the tables flushed and indexed, and compacted only as far as the engine chose.
func (d data) load(ctx context.Context, db *freshet.DB) error {
	t, err := ensureTables(ctx, db)
	var builder dataset.Builder
	for ts := int64(0); ts < d.upserts() && err == nil; ts += 10_000 {
		err = t.bench.Upsert(ctx, builder.Batch(d.stream(), ts, int(min(d.upserts()-ts, 10_000))))
	}
	for from := 0; from < d.items && err == nil; from += itemsInBatch {
		err = t.upsertItems(ctx, d.itemBatch(from))
	}
	if err != nil {
		return err
	}
	defer measure.Settle()
	return errors.Join(db.Flush(ctx), db.WaitForIndexes(ctx))
}

// ingest offers 50,000 rows and 1,000 items a second until stop is closed, and returns the number written.
func (d data) ingest(ctx context.Context, db *freshet.DB, stop <-chan struct{}) (written int, _ error) {
	const rowsInBatch, batchesInSecond = 10_000, 5
	t, err := ensureTables(ctx, db)
	var builder dataset.Builder
	for i, tick := 0, time.Tick(time.Second/batchesInSecond); err == nil; i++ {
		err = t.bench.Upsert(ctx, builder.Batch(d.stream(), d.upserts()+int64(i)*rowsInBatch, rowsInBatch))
		written += rowsInBatch
		if i%batchesInSecond == 0 && err == nil {
			items := d.itemBatch(i / batchesInSecond % (d.items / itemsInBatch) * itemsInBatch)
			err = t.upsertItems(ctx, items)
			written += len(items)
		}
		select {
		case <-stop:
			return written, err
		case <-tick:
		}
	}
	return written, err
}

// digest stands for the live rows of "bench" as they are loaded.
func (d data) digest() (sum dataset.Digest) {
	newest, stream := dataset.FirstKeys(d.keys), d.stream()
	for ts, again := int64(d.keys), dataset.Uniform(d.keys); ts < d.upserts(); ts++ {
		newest[again(ts)] = ts
	}
	for _, ts := range newest {
		sum.Add(stream.Row(ts))
	}
	return sum
}
