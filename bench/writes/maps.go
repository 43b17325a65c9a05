package main

import (
	"context"
	"errors"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// record is a row of dataset.Schema.
type record struct {
	ID, TS            int64
	Value             *float64
	Category, Payload string
}

// maps writes the same rows from maps and from structs, both of which are made beforehand.
func (b bench) maps(ctx context.Context) error {
	const passes = 3 // over the rows, in one turn
	n := b.Capped(200) * batchRows
	asMaps, asStructs := make([]map[string]any, n), make([]record, n)
	var want dataset.Digest
	for i := range n {
		r := dataset.Stream(dataset.Distinct).Row(int64(i))
		want.Add(r)
		asMaps[i] = map[string]any{"id": r.ID, "ts": r.TS, "value": nil, "category": r.Category, "payload": r.Payload}
		asStructs[i] = record{r.ID, r.TS, nil, r.Category, r.Payload}
		if !r.Null {
			asMaps[i]["value"], asStructs[i].Value = r.Value, new(r.Value)
		}
	}
	spec := freshet.TableSpec{Schema: dataset.Schema, Key: []string{"id"}}
	ofMaps, mapsErr := b.db.EnsureTable(ctx, "maps", spec)
	ofStructs, structsErr := b.db.EnsureTable(ctx, "structs", spec)
	if err := errors.Join(mapsErr, structsErr); err != nil {
		return err
	}
	rates, err := measure.InTurn(b.Rounds,
		overBatches("write maps", asMaps, passes, func(rows []map[string]any) error { return ofMaps.UpsertMaps(ctx, rows) }),
		overBatches("write structs", asStructs, passes, func(rows []record) error { return freshet.UpsertStructs(ctx, ofStructs, rows) }),
		overBatches("convert maps", asMaps, passes, func(rows []map[string]any) error {
			_, err := freshet.FromMaps(ofMaps, rows)
			return err
		}),
		overBatches("convert structs", asStructs, passes, func(rows []record) error {
			_, err := freshet.FromStructs(ofStructs, rows)
			return err
		}))
	if err != nil {
		return err
	}
	b.Compare("Batches of 1,000 maps, rows/s", rates[0], "Structs", rates[1], measure.Target{Must: 0.5})
	b.Compare("Converting maps alone, rows/s", rates[2], "Structs", rates[3], measure.Target{})
	return errors.Join(expectRows(ctx, ofMaps, want), expectRows(ctx, ofStructs, want))
}

// overBatches returns the side that gives each batch of some rows to work, several times over.
func overBatches[T any](name string, rows []T, passes int, work func([]T) error) measure.Side {
	return func() (float64, error) {
		measure.Settle()
		return measure.Rate(name, passes*len(rows), func() error {
			for range passes {
				for batch := range slices.Chunk(rows, batchRows) {
					if err := work(batch); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
}
