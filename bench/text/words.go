package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

const (
	batchRows = 10_000
	// audited is the number of queries of each kind whose every match is compared. A larger run has fewer.
	audited = 25
	// A turn repeats its queries for at least this long.
	turn = 200 * time.Millisecond
	allK = 1_000_000
)

type row struct {
	ID   int64
	Text string
}

type race struct {
	measure.Env
	measure.Comparisons
	texts []string
	peer  *tantivy // nil if Freshet runs alone

	db    *freshet.DB
	table *freshet.Table
}

func (r *race) words(ctx context.Context) error {
	defer r.close()
	if err := r.load(ctx); err != nil {
		return err
	}
	if err := r.queries(ctx, "Compacted", measure.Target{Must: 1, Aim: 2}); err != nil {
		return err
	}
	if err := r.rewrite(ctx); err != nil {
		return err
	}
	if err := r.queries(ctx, "Half rewritten", measure.Target{Must: 0.7, Aim: 1.5}); err != nil {
		return err
	}
	return r.afterWrites(ctx)
}

func (r *race) close() {
	if r.db != nil {
		r.db.Close()
	}
}

// create replaces the database by one with an empty table of T.
func create[T any](ctx context.Context, r *race, indexes ...freshet.Index) error {
	r.close()
	dir := filepath.Join(r.Dir, "freshet")
	schema, err := freshet.SchemaOf[T]()
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		return err
	}
	if r.db, err = freshet.Open(ctx, dir, freshet.WithParallelism(1)); err != nil {
		return err
	}
	indexes = append(indexes, freshet.TextIndex("text", freshet.WithLanguage("english")))
	r.table, err = r.db.EnsureTable(ctx, "texts", freshet.TableSpec{Schema: schema, Key: []string{"id"}, Indexes: indexes})
	return err
}

// upsert makes the batches of some rows, and returns the work of writing them.
func upsert[T any](ctx context.Context, t *freshet.Table, rows []T) func() error {
	var batches []arrow.RecordBatch
	var err error
	for some := range slices.Chunk(rows, batchRows) {
		batch, failed := freshet.FromStructs(t, some)
		batches, err = append(batches, batch), errors.Join(err, failed)
	}
	return func() error {
		for i := 0; i < len(batches) && err == nil; i++ {
			err = t.Upsert(ctx, batches[i])
		}
		return err
	}
}

// file writes lines for tantivy to read.
func file[T any](r *race, items []T, line func(T) string) (string, error) {
	var text strings.Builder
	for _, item := range items {
		text.WriteString(line(item) + "\n")
	}
	path := filepath.Join(r.Dir, "lines")
	return path, os.WriteFile(path, []byte(text.String()), 0o600)
}

func (x row) line() string { return fmt.Sprintf("%d\t%s", x.ID, x.Text) }

// ifPeer returns tantivy's side, if it runs.
func (r *race) ifPeer(side measure.Side) measure.Side {
	if r.peer == nil {
		return nil
	}
	return side
}

func (r *race) load(ctx context.Context) error {
	rows := make([]row, len(r.texts))
	for i, text := range r.texts {
		rows[i] = row{int64(i), text}
	}
	path, err := file(r, rows, row.line)
	if err != nil {
		return err
	}
	var theirBytes float64
	rates, err := measure.InTurn(r.Rounds, measure.OnCores(1, func() (float64, error) {
		if err := create[row](ctx, r); err != nil {
			return 0, err
		}
		write := upsert(ctx, r.table, rows)
		measure.Settle()
		return measure.Rate("indexing", len(rows), func() error { return errors.Join(write(), r.db.Flush(ctx), r.db.WaitForIndexes(ctx)) })
	}), r.ifPeer(func() (float64, error) {
		measure.Settle()
		dir := filepath.Join(r.Dir, "tantivy")
		if err := os.RemoveAll(dir); err != nil {
			return 0, err
		}
		answer, err := r.peer.ask(2, "index", dir, path)
		theirBytes = answer[1]
		return float64(len(rows)) / answer[0], err
	}))
	if err != nil {
		return err
	}
	r.Compare("Indexing, rows/s", rates[0], "tantivy", rates[1], measure.Target{Must: 0.7, Aim: 1.5})
	if err := errors.Join(r.db.Compact(ctx), r.db.WaitForIndexes(ctx)); err != nil {
		return err
	}
	ourBytes := float64(r.db.Stats().Tables[0].Indexes[0].Bytes)
	r.Compare("Index bytes", ourBytes, "tantivy", theirBytes, measure.Target{Must: 1.5, Aim: 1, Ceiling: true})
	return nil
}

// rewrite has half the rows exchange their texts.
func (r *race) rewrite(ctx context.Context) error {
	ids := rand.New(rand.NewPCG(3, 3)).Perm(len(r.texts))[:len(r.texts)/2]
	rows := make([]row, len(ids))
	for i, id := range ids {
		rows[i] = row{int64(id), r.texts[ids[(i+1)%len(ids)]]}
	}
	path, err := file(r, rows, row.line)
	if err := errors.Join(err, upsert(ctx, r.table, rows)(), r.db.WaitForIndexes(ctx)); err != nil || r.peer == nil {
		return err
	}
	segments, err := r.peer.ask(1, "rewrite", path, fmt.Sprint(len(rows)))
	stats := r.db.Stats().Tables[0]
	log.Printf("Freshet has %d generations and %d rows in memory; tantivy has %v segments", stats.Generations, stats.MemtableRows, segments[0])
	return err
}

func (r *race) find(ctx context.Context, m freshet.Match) ([]int64, error) {
	hits, err := r.table.SearchText(ctx, m)
	if err != nil {
		return nil, err
	}
	if hits.NumRows() == 0 {
		return nil, fmt.Errorf("nothing matches %q, which is from a text", m.Text+m.Query)
	}
	return hits.Column(0).(*array.Int64).Int64Values(), nil
}

// theirRate returns tantivy's side for some queries.
func (r *race) theirRate(k kind, queries []string) measure.Side {
	return r.ifPeer(func() (float64, error) {
		path, err := file(r, queries, func(q string) string { return q })
		measure.Settle()
		passes, total := 0, 0.0
		for ; err == nil && total < turn.Seconds(); passes++ {
			var seconds []float64
			seconds, err = r.peer.ask(1, "time", k.mode, path)
			total += seconds[0]
		}
		return float64(passes*len(queries)) / total, err
	})
}

func (r *race) queries(ctx context.Context, state string, target measure.Target) error {
	var all, top share
	var seconds [2]float64 // for one query of each kind
	for _, k := range kinds {
		queries, err := k.draw(r.texts, max(audited, r.Capped(1000)))
		if err != nil {
			return err
		}
		rates, err := measure.InTurn(r.Rounds, measure.OnCores(1, func() (float64, error) {
			measure.Settle()
			return measure.Repeat(state+", "+k.String(), turn, func() (_ int, err error) {
				for i := 0; i < len(queries) && err == nil; i++ {
					_, err = r.find(ctx, k.match(queries[i], topK))
				}
				return len(queries), err
			})
		}), r.theirRate(k, queries))
		for i := 0; i < int(audited/math.Sqrt(max(r.Scale, 1))) && r.peer != nil && err == nil; i++ {
			err = errors.Join(r.compare(ctx, &all, k, queries[i], allK), r.compare(ctx, &top, k, queries[i], topK))
		}
		if err != nil {
			return err
		}
		r.Compare(fmt.Sprintf("%s: %s, queries/s", state, k), rates[0], "tantivy", rates[1], target)
		seconds[0], seconds[1] = seconds[0]+1/rates[0], seconds[1]+1/rates[1]
	}
	r.Compare(state+": an even mix of the kinds, queries/s", float64(len(kinds))/seconds[0], "tantivy", float64(len(kinds))/seconds[1], measure.Target{})
	if r.peer != nil {
		r.Targets.Add(append([]string{state + ": matches in common", fmt.Sprintf("%.2f%%", all.percent()), "tantivy", "", ""},
			measure.Target{Must: 99}.Judge(all.percent(), "%")...)...)
		r.Others.Add(state+": top 10 in common", fmt.Sprintf("%.1f%%", top.percent()), "tantivy")
	}
	return nil
}

// A share is the mean, over some queries, of the hits that both sides have among those that either has.
type share struct{ sum, queries float64 }

func (s share) percent() float64 { return 100 * s.sum / s.queries }

func (r *race) compare(ctx context.Context, s *share, k kind, words string, top int) error {
	ours, err := r.find(ctx, k.match(words, top))
	theirs, failed := r.peer.ask(0, "find", k.mode, fmt.Sprint(top), words)
	if len(ours) == allK { // there are more than a search returns
		return failed
	}
	either := slices.Clone(ours)
	for _, id := range theirs {
		either = append(either, int64(id))
	}
	slices.Sort(either)
	n := len(slices.Compact(either))
	s.sum, s.queries = s.sum+float64(len(ours)+len(theirs)-n)/float64(n), s.queries+1
	return errors.Join(err, failed)
}

// afterWrites replaces a row before each query, so that no query has the live rows of the last.
// Tantivy is left as it is.
func (r *race) afterWrites(ctx context.Context) error {
	k, rng := kind{"any", 3}, rand.New(rand.NewPCG(4, 4))
	queries, err := k.draw(r.texts, max(audited, r.Capped(1000)))
	if err != nil {
		return err
	}
	rates, err := measure.InTurn(r.Rounds, measure.OnCores(1, func() (float64, error) {
		total := 0.0
		for _, words := range queries {
			id := rng.IntN(len(r.texts))
			if err := freshet.UpsertStructs(ctx, r.table, []row{{int64(id), r.texts[id]}}); err != nil {
				return 0, err
			}
			seconds, err := measure.Seconds("after a write", func() error {
				_, err := r.table.SearchText(ctx, k.match(words, topK))
				return err
			})
			if total += seconds; err != nil {
				return 0, err
			}
		}
		return float64(len(queries)) / total, nil
	}), r.theirRate(k, queries))
	if err == nil {
		r.Compare(fmt.Sprintf("Half rewritten, and a write before each query: %s, queries/s", k), rates[0], "tantivy, with no writes", rates[1], measure.Target{})
	}
	return err
}
