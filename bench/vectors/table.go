package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

// A table is a database of one indexed table, with default settings.
type table struct {
	*freshet.Table
	db   *freshet.DB
	dir  string
	rows dataset.Vectors
}

// newTable returns a table of some of a quiz's rows, once they are indexed.
func (b *bench) newTable(ctx context.Context, q *quiz.Quiz, keys []int64) (_ *table, err error) {
	t := &table{rows: q.Rows}
	if t.dir, err = os.MkdirTemp(b.Dir, ""); err != nil {
		return nil, err
	}
	if t.db, err = freshet.Open(ctx, t.dir); err != nil {
		return nil, err
	}
	metric := freshet.L2
	if q.Cosine {
		metric = freshet.Cosine
	}
	t.Table, err = t.db.EnsureTable(ctx, "bench", freshet.TableSpec{
		Schema:  quiz.Schema(q.Rows.Dim),
		Key:     []string{"id"},
		Indexes: []freshet.Index{freshet.VectorIndex("vector", metric)},
	})
	if err == nil {
		err = t.load(ctx, keys)
	}
	if err != nil {
		return nil, errors.Join(err, t.db.Close())
	}
	return t, nil
}

// put gives each key the vector at that place.
func (t *table) put(ctx context.Context, keys []int64) error {
	return quiz.Write(ctx, t.Upsert, keys, t.rows, keys)
}

// load is put, and waits for the index.
func (t *table) load(ctx context.Context, keys []int64) error {
	if err := t.put(ctx, keys); err != nil {
		return err
	}
	return t.db.WaitForIndexes(ctx)
}

func (t *table) remove(ctx context.Context, keys []int64) error {
	return quiz.Write(ctx, t.Delete, keys, t.rows, keys)
}

// discard closes and removes the database, if there is one. Its answers have been checked by then.
func (t *table) discard() {
	if t == nil {
		return
	}
	if err := errors.Join(t.db.Close(), os.RemoveAll(t.dir)); err != nil {
		log.Print(err)
	}
}

func (t *table) logLayout(state string) {
	s := t.db.Stats().Tables[0]
	log.Printf("%s: %d stored rows, %d of them in memtables; generations: %d", state, s.Rows, s.MemtableRows, s.Generations)
}

// climb returns the table's curve, not yet timed.
func (t *table) climb(ctx context.Context, q *quiz.Quiz) (*quiz.Curve, error) {
	c := &quiz.Curve{Name: "Freshet", Search: quiz.Search(ctx, t.Table)}
	return c, c.Climb(q, quiz.Efs, recalls[len(recalls)-1])
}

// efsFor returns the ef at which a curve has each of the recalls.
func efsFor(c *quiz.Curve) ([]int, error) {
	efs := make([]int, len(recalls))
	for i, recall := range recalls {
		if efs[i] = c.EfAt(recall); efs[i] == 0 {
			return nil, fmt.Errorf("no ef gives a recall of %g: %v", recall, c.Points)
		}
	}
	return efs, nil
}

// A sample is the searches at one ef, each timed by itself.
type sample struct {
	quiz.Point
	seconds []float64
}

// probe times single searches of a table that may be busy, in whole passes over a
// quiz, for at least some time. The efs take turns query by query, so all meet the
// same conditions, and each is at another query, so none warms the cache for the next.
func (t *table) probe(ctx context.Context, q *quiz.Quiz, efs []int, d time.Duration) ([]sample, error) {
	n, search := q.Queries.Len(), quiz.Search(ctx, t.Table)
	samples, totals := make([]sample, len(efs)), make([]float64, len(efs))
	passes := make([][]quiz.Hits, len(efs))
	for start := time.Now(); len(passes[0]) == 0 || time.Since(start) < d; {
		for e := range efs {
			passes[e] = append(passes[e], quiz.NewHits(n))
		}
		for step := range n {
			for e, ef := range efs {
				i := (step + e*n/len(efs)) % n
				one, into := q.Slice(i, i+1), passes[e][len(passes[e])-1].Slice(i, i+1)
				began := time.Now()
				if err := search(one, ef, into); err != nil {
					return nil, err
				}
				seconds := time.Since(began).Seconds()
				samples[e].seconds, totals[e] = append(samples[e].seconds, seconds), totals[e]+seconds
			}
		}
	}
	for e, ef := range efs {
		s := &samples[e]
		s.Ef, s.Rate = ef, float64(len(s.seconds))/totals[e]
		for _, hits := range passes[e] {
			recall, err := q.Grade(hits)
			if err != nil {
				return nil, err
			}
			s.Recall += recall / float64(len(passes[e]))
		}
	}
	return samples, nil
}
