package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

const groupRows = 10

type chunk struct {
	Doc, N, Version int64
	Text            string
}

// appendGroup appends a version of a document, whose chunks are numbered from first.
func appendGroup(rows []chunk, doc, first, version int64) []chunk {
	for n := range int64(groupRows) {
		rows = append(rows, chunk{doc, first + n, version, "a chunk of some thirty-two bytes"})
	}
	return rows
}

// groups rewrites one random document at a time, by Replace and by Upsert. The documents
// were loaded in random order, so no block's statistics rule one out.
func (b bench) groups(ctx context.Context) error {
	schema, err := freshet.SchemaOf[chunk]()
	if err != nil {
		return err
	}
	t, err := b.db.EnsureTable(ctx, "chunks", freshet.TableSpec{Schema: schema, Key: []string{"doc", "n"}, OrderBy: "version"})
	if err != nil {
		return err
	}
	rng, docs := rand.New(rand.NewPCG(1, 2)), b.Scaled(1_000_000)
	var rows []chunk
	for some := range slices.Chunk(rng.Perm(docs), batchRows) {
		rows = rows[:0]
		for _, doc := range some {
			rows = appendGroup(rows, int64(doc), 0, 0)
		}
		if err := freshet.UpsertStructs(ctx, t, rows); err != nil {
			return err
		}
	}
	if err := b.rest(ctx); err != nil {
		return err
	}

	first := make([]int64, docs) // the number of each document's first chunk
	var version int64
	rewrite := func(replace bool) (int, error) {
		doc, want := rng.IntN(docs), freshet.Result{}
		if version++; replace { // one chunk goes, and another comes
			first[doc]++
			want.Deleted = 1
		}
		rows = appendGroup(rows[:0], int64(doc), first[doc], version)
		group, err := freshet.FromStructs(t, rows)
		if err != nil {
			return 0, err
		}
		var batch freshet.Batch
		if replace {
			batch.Replace(t, map[string]any{"doc": doc}, group)
		} else {
			batch.Upsert(t, group)
		}
		got, err := b.db.Write(ctx, &batch)
		if err == nil && got != want {
			err = fmt.Errorf("document %d gave %+v, and the model %+v", doc, got, want)
		}
		return 1, err
	}
	side := func(name string, replace bool) measure.Side {
		return func() (float64, error) {
			measure.Settle()
			rate, err := measure.Repeat(name, b.Turn(time.Second), func() (int, error) { return rewrite(replace) })
			return 1e6 / rate, err
		}
	}
	micros, err := measure.InTurn(b.Rounds, side("replace", true), side("upsert", false))
	if err != nil {
		return err
	}
	work := fmt.Sprintf("Replacing a group of %d among %s rows, µs", groupRows, measure.Number(float64(docs*groupRows)))
	b.Compare(work, micros[0], "An upsert of its rows", micros[1], measure.Target{Must: 3, Ceiling: true})
	return expectCount(ctx, t, docs*groupRows, "")
}
