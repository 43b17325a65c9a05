package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/hnswlib"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

// A life is one table, from its load to its churn.
type life struct {
	*set
	table *table
	peak  int64 // bytes of anonymous memory, while no peer was in the process
}

func (s *set) loadAndChurn(ctx context.Context) error {
	l := &life{set: s}
	defer func() { l.table.discard() }()
	if err := l.timeLoads(ctx); err != nil {
		return err
	}
	l.table.logLayout(s.name + ", as loaded")
	if s.wants("load") {
		l.reportSize()
	}
	if s.wants("search") {
		if err := l.race(ctx, asLoaded, s.loaded, quiz.Search(ctx, l.table.Table)); err != nil {
			return err
		}
	}
	if s.wants("churn") {
		if err := l.churn(ctx); err != nil {
			return err
		}
	}
	share := float64(l.peak) / float64(l.table.db.Stats().MemoryBudget)
	s.judge("Peak anonymous memory, "+s.name, measure.MiB(l.peak)+", "+measure.Times(share)+" the budget", share, "×", s.memory)
	return nil
}

// watch samples the memory while Freshet does some work.
func (l *life) watch(work func() error) error {
	debug.FreeOSMemory()
	done := make(chan struct{})
	var g errgroup.Group
	g.Go(func() error {
		defer close(done)
		return work()
	})
	g.Go(func() error {
		for tick := time.Tick(25 * time.Millisecond); ; {
			bytes, err := measure.Counter("status", "RssAnon")
			if err != nil {
				return err
			}
			l.peak = max(l.peak, bytes)
			select {
			case <-done:
				return nil
			case <-tick:
			}
		}
	})
	return g.Wait()
}

// rate is measure.Rate for work of Freshet's that starts from rest.
func (l *life) rate(name string, n int, work func() error) (rate float64, err error) {
	measure.Settle()
	err = l.watch(func() (err error) {
		rate, err = measure.Rate(name, n, work)
		return err
	})
	return rate, err
}

// timeLoads leaves the table of the last round.
func (l *life) timeLoads(ctx context.Context) error {
	sides := []measure.Side{func() (_ float64, err error) {
		l.table.discard()
		if l.table, err = l.newTable(ctx, l.loaded, nil); err != nil {
			return 0, err
		}
		keys := dataset.FirstKeys(l.rows())
		return l.rate("Freshet load", len(keys), func() error { return l.table.load(ctx, keys) })
	}, nil}
	rounds, prefix := 1, min(l.rows(), l.Capped(250_000))
	if l.wants("load") && l.load.Must > 0 {
		rounds = l.Rounds
		if l.peers["hnswlib"] {
			sides[1] = func() (float64, error) { return l.graphInserts(prefix) }
		}
	}
	rates, err := measure.InTurn(rounds, sides...)
	if err != nil || !l.wants("load") {
		return err
	}
	against := fmt.Sprintf("hnswlib, its first %s", measure.Number(float64(prefix)))
	l.Compare("Durable, indexed rows/s, "+l.name, rates[0], against, rates[1], l.load)
	return nil
}

func (s *set) graphInserts(n int) (float64, error) {
	g, err := hnswlib.New(s.dim, s.graphMetric(), n)
	if err != nil {
		return 0, err
	}
	defer g.Close()
	measure.Settle()
	return measure.Rate("hnswlib inserts", n, func() error { return g.PutOnAllCores(dataset.FirstKeys(n), s.loaded.Rows.Values) })
}

// reportSize compares the stored index with the vectors that are stored beside it.
func (l *life) reportSize() {
	stats := l.table.db.Stats().Tables[0]
	flushed := stats.Rows - stats.MemtableRows
	if flushed == 0 {
		return
	}
	bytes := stats.Indexes[0].Bytes
	share := float64(bytes) / float64(flushed*int64(4*l.dim))
	l.judge("Index bytes against the float32 vectors, "+l.name, measure.MiB(bytes)+", "+measure.Percent(share), 100*share, "%", l.size)
}

func (l *life) churn(ctx context.Context) error {
	t, places := l.table, l.placesOf(l.changed)
	rate, err := l.rate("Freshet churn", len(l.changed)+len(l.deleted), func() error {
		if err := quiz.Write(ctx, t.Upsert, l.changed, t.rows, places); err != nil {
			return err
		}
		if err := t.remove(ctx, l.deleted); err != nil {
			return err
		}
		return t.db.WaitForIndexes(ctx)
	})
	if err != nil {
		return err
	}
	l.Compare("Durable, indexed changes/s in the churn, "+l.name, rate, "", 0, measure.Target{})
	t.logLayout(l.name + ", after churn")
	search := quiz.Search(ctx, t.Table)
	return l.race(ctx, afterChurn, l.churned, func(q *quiz.Quiz, ef int, into quiz.Hits) error {
		err := search(q, ef, into)
		// A stale hit has the distance of another place than this, and fails.
		for i, key := range into.Keys {
			if key >= 0 {
				into.Keys[i] = l.places[key]
			}
		}
		return err
	})
}
