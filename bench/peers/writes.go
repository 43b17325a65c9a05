package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

const (
	batchRows = 1000
	// pace is the time from one batch to the next at 100,000 rows a second.
	pace = 10 * time.Millisecond
)

// A write makes rows that were prepared earlier durable.
type write func() error

// A rowStore is Freshet or Pebble.
type rowStore interface {
	// prepare puts some upserts of a stream in the store's own form.
	prepare(ctx context.Context, s dataset.Stream, ts int64, rows int) write
	flush(context.Context) error
	compact(context.Context) error
	get(ctx context.Context, keys []int64) (dataset.Digest, error)
	digest(context.Context) (dataset.Digest, error)
	discard() error
}

// A contender holds the store that one side made last.
type contender struct {
	rowStore
	name   string
	create func() (rowStore, error)
	p99s   []float64 // of the writes of each round, in milliseconds
}

func (b *bench) contenders(ctx context.Context) []*contender {
	both := []*contender{
		{name: "Freshet", create: func() (rowStore, error) { return b.createTable(ctx, dataset.Schema) }},
		{name: "Pebble", create: func() (rowStore, error) { return b.createPebble() }},
	}
	if b.alone {
		return both[:1]
	}
	return both
}

// renew replaces the store with an empty one.
func (c *contender) renew() error {
	if err := c.drop(); err != nil {
		return err
	}
	s, err := c.create()
	if err == nil {
		c.rowStore = s
	}
	return err
}

func (c *contender) drop() error {
	s := c.rowStore
	if c.rowStore = nil; s == nil {
		return nil
	}
	return s.discard()
}

func (c *contender) check(ctx context.Context, want dataset.Digest) error {
	got, err := c.digest(ctx)
	if err != nil {
		return err
	}
	return agree(c.name, got, want)
}

// duel returns the medians of Freshet and of Pebble.
func duel(rounds int, cs []*contender, run func(*contender) (float64, error)) (ours, theirs float64, err error) {
	sides := make([]measure.Side, 2)
	for i, c := range cs {
		sides[i] = func() (float64, error) { return run(c) }
	}
	medians, err := measure.InTurn(rounds, sides...)
	if err != nil {
		return 0, 0, err
	}
	return medians[0], medians[1], nil
}

func prepareAll(ctx context.Context, to rowStore, s dataset.Stream, ts int64, batches, rows int) []write {
	writes := make([]write, batches)
	for i := range writes {
		writes[i] = to.prepare(ctx, s, ts+int64(i*rows), rows)
	}
	return writes
}

// writeAll starts a write at each interval, or as soon after as it can, and
// returns the 99th percentile of their times in milliseconds.
func writeAll(writes []write, interval time.Duration) (p99 float64, err error) {
	times := make([]float64, len(writes))
	first := time.Now()
	for i, w := range writes {
		time.Sleep(time.Until(first.Add(time.Duration(i) * interval)))
		start := time.Now()
		if err := w(); err != nil {
			return 0, err
		}
		times[i] = 1000 * time.Since(start).Seconds()
	}
	return measure.Quantile(times, 0.99), nil
}

// keyValue runs the sections that share the loaded stores of Freshet and Pebble.
func (b *bench) keyValue(ctx context.Context) error {
	if !b.wants("upserts", "gets", "latency") {
		return nil
	}
	m, cs := b.newModel(), b.contenders(ctx)
	for _, c := range cs {
		defer c.drop() //nolint:errcheck // its answers have been checked by then
	}
	if err := b.upserts(ctx, m, cs); err != nil {
		return err
	}
	if b.wants("gets") {
		if err := b.gets(ctx, m, cs); err != nil {
			return err
		}
	}
	if b.wants("latency") {
		return b.latency(ctx, m, cs)
	}
	return nil
}

func (b *bench) upserts(ctx context.Context, m *model, cs []*contender) error {
	rounds, want := 1, m.digest()
	if b.wants("upserts") {
		rounds = b.longRounds
	}
	ours, theirs, err := duel(rounds, cs, func(c *contender) (float64, error) {
		if err := c.renew(); err != nil {
			return 0, err
		}
		writes := prepareAll(ctx, c, m.stream, 0, int(m.next)/batchRows, batchRows)
		measure.Settle()
		rate, err := measure.Rate(c.name+" upserts", int(m.next), func() error {
			p99, err := writeAll(writes, 0)
			if err != nil {
				return err
			}
			c.p99s = append(c.p99s, p99)
			return c.flush(ctx)
		})
		if err != nil {
			return 0, err
		}
		return rate, c.check(ctx, want)
	})
	if err != nil || !b.wants("upserts") {
		return err
	}
	b.Compare("Durable upserts, 1,000 a batch, flush included, rows/s", ours, "Pebble", theirs, b.rowTarget(3.5))
	var p99s [2]float64
	for i, c := range cs {
		p99s[i] = measure.Quantile(c.p99s, 0.5)
	}
	b.Compare("p99 of a batch at full speed, ms (lower is better)", p99s[0], "Pebble", p99s[1], measure.Target{})
	return nil
}

// rowTarget is that of upserts and gets, which is higher for a large table.
func (b *bench) rowTarget(aim float64) measure.Target {
	if b.Scale > 1 {
		return measure.Target{Must: 3, Aim: 4}
	}
	return measure.Target{Must: 2, Aim: aim}
}

func (b *bench) gets(ctx context.Context, m *model, cs []*contender) error {
	var want dataset.Digest
	keys := make([]int64, b.Capped(300_000))
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range keys {
		keys[i] = m.stream(rng.Int64N(m.next))
		want.Add(m.stream.Row(m.newest[keys[i]]))
	}
	run := func(c *contender) (float64, error) {
		measure.Settle()
		return measure.Rate(c.name+" gets", len(keys), func() error {
			got, err := c.get(ctx, keys)
			if err != nil {
				return err
			}
			return agree(c.name, got, want)
		})
	}
	for _, c := range cs {
		if err := c.compact(ctx); err != nil {
			return err
		}
		if _, err := c.get(ctx, keys); err != nil { // to fill the caches
			return err
		}
	}
	ours, theirs, err := duel(b.Rounds, cs, run)
	if err == nil {
		b.Compare("Point gets, compacted, per second", ours, "Pebble", theirs, b.rowTarget(4))
	}
	return err
}

// latency times a steady writer while its table is flushed and compacted without a pause.
func (b *bench) latency(ctx context.Context, m *model, cs []*contender) error {
	batches := b.Capped(200)
	next := map[*contender]int64{}
	ours, theirs, err := duel(b.Rounds, cs, func(c *contender) (p99 float64, err error) {
		writes := prepareAll(ctx, c, m.stream, m.next+next[c], batches, batchRows)
		next[c] += int64(batches * batchRows)
		measure.Settle()
		writing, done := context.WithCancel(ctx)
		var g errgroup.Group
		g.Go(func() (err error) {
			defer done()
			p99, err = writeAll(writes, pace)
			return err
		})
		g.Go(func() (err error) {
			for err == nil && writing.Err() == nil {
				if err = c.flush(ctx); err == nil {
					err = c.compact(ctx)
				}
			}
			return err
		})
		err = g.Wait()
		return p99, err
	})
	if err != nil {
		return err
	}
	m.apply(b.Rounds * batches * batchRows)
	want := m.digest()
	for _, c := range cs {
		if err := c.check(ctx, want); err != nil {
			return err
		}
	}
	b.Compare("p99 of a batch at 100,000 rows/s, during flush and compaction, ms (lower is better)", ours, "Pebble", theirs, measure.Target{})
	return nil
}

func (b *bench) singleRows(ctx context.Context) error {
	if !b.wants("single") {
		return nil
	}
	if err := b.concurrentWriters(ctx, "1 writer", 1, b.Scaled(4000)); err != nil {
		return err
	}
	return b.concurrentWriters(ctx, "64 writers", 64, b.Scaled(1000))
}

// concurrentWriters times writers that each make some rows durable, one by one.
func (b *bench) concurrentWriters(ctx context.Context, name string, writers, each int) error {
	// With distinct keys the result does not depend on the order of the writers.
	stream := dataset.Stream(dataset.Distinct)
	var want dataset.Digest
	for ts := range int64(writers * each) {
		want.Add(stream.Row(ts))
	}
	ours, theirs, err := duel(b.longRounds, b.contenders(ctx), func(c *contender) (float64, error) {
		if err := c.renew(); err != nil {
			return 0, err
		}
		defer c.drop() //nolint:errcheck // its answers have been checked by then
		writes := prepareAll(ctx, c, stream, 0, writers*each, 1)
		measure.Settle()
		rate, err := measure.Rate(c.name+" "+name, len(writes), func() error {
			var g errgroup.Group
			for w := range writers {
				g.Go(func() (err error) {
					for i := w; i < len(writes) && err == nil; i += writers {
						err = writes[i]()
					}
					return err
				})
			}
			return g.Wait()
		})
		if err != nil {
			return 0, err
		}
		return rate, c.check(ctx, want)
	})
	if err == nil {
		b.Compare(fmt.Sprintf("Durable single rows, %s, rows/s", name), ours, "Pebble", theirs, measure.Target{Must: 1, Aim: 1.5})
	}
	return err
}
