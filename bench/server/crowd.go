//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/bench/internal/measure"
)

// A group is some clients that repeat one query, with no pause between.
type group struct {
	query
	clients int
	// stall is how long each stops reading after the first batch of an answer. They start one after another
	// over that time, so that they hold different snapshots.
	stall time.Duration

	mu       sync.Mutex
	seconds  []float64 // of each answer
	failures []error
}

// crowd has 200 clients ask a server that is also ingesting, for a minute. With stalls, twenty of them stop reading.
func crowd(ctx context.Context, env measure.Env, d data, dir string, budget int64, stalls bool) error {
	span := env.Turn(time.Minute)
	groups := []*group{
		{query: d.get(), clients: 100},
		{query: d.vectorSearch(), clients: 30},
		{query: d.textSearch(), clients: 20},
		{query: d.filteredScan(), clients: 20},
		{query: d.fullScan(), clients: 30},
	}
	if stalls {
		stalled := &group{query: d.fullScan(), clients: 20, stall: span * 3 / 4}
		stalled.name = "Full scan that stops reading"
		groups[len(groups)-1].clients -= stalled.clients
		groups = append(groups, stalled)
	}
	s, err := writer.start(ctx, env, dir)
	if err != nil {
		return err
	}
	if err := errors.Join(runGroups(ctx, s.address, groups, span), s.stop()); err != nil {
		return err
	}
	seen, err := readReport(dir)
	if err != nil {
		return err
	}
	return printCrowd(groups, seen, budget)
}

// runGroups connects every client before any starts, and lets each finish its last answer.
func runGroups(ctx context.Context, address string, groups []*group, span time.Duration) error {
	var runs []func(end time.Time)
	for _, g := range groups {
		for n := range g.clients {
			c, err := connect(ctx, address, g.query)
			if err != nil {
				return err
			}
			defer c.Close()
			runs = append(runs, func(end time.Time) { g.run(ctx, c, n, end) })
		}
	}
	var all sync.WaitGroup
	end := time.Now().Add(span)
	for _, run := range runs {
		all.Go(func() { run(end) })
	}
	all.Wait()
	return ctx.Err()
}

// run is the life of the group's n-th client.
func (g *group) run(ctx context.Context, c *client, n int, end time.Time) {
	time.Sleep(g.stall * time.Duration(n) / time.Duration(g.clients))
	for i := n * arguments / g.clients; time.Now().Before(end) && ctx.Err() == nil; i++ {
		start, stall := time.Now(), g.stall
		err := c.read(ctx, i, func(batch arrow.RecordBatch) error {
			time.Sleep(min(stall, time.Until(end)))
			stall = 0
			return g.check(g.arg(i), batch)
		})
		g.record(time.Since(start), err)
	}
}

func (g *group) record(took time.Duration, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil {
		g.failures = append(g.failures, err)
	} else {
		g.seconds = append(g.seconds, took.Seconds())
	}
}

// printCrowd returns the first failure of each group.
func printCrowd(groups []*group, seen report, budget int64) (err error) {
	failures, answers := 0, measure.NewTable("Query", "Clients", "Answers", "Errors", "Median", "p99")
	for _, g := range groups {
		answers.Add(g.name, fmt.Sprint(g.clients), fmt.Sprint(len(g.seconds)), fmt.Sprint(len(g.failures)),
			measure.Millis(measure.Quantile(g.seconds, 0.5)), measure.Millis(measure.Quantile(g.seconds, 0.99)))
		if failures += len(g.failures); len(g.failures) > 0 {
			err = errors.Join(err, fmt.Errorf("%s: %w", g.name, g.failures[0]))
		}
	}
	share, bounds := seen.PeakBytes/float64(budget), measure.NewTable("Measure", "Figure", "Bound", "Result")
	bounds.Add("Errors", fmt.Sprint(failures), "none", measure.Verdict(failures == 0))
	bounds.Add("The server's peak memory", measure.MiB(int64(seen.PeakBytes))+", "+measure.Times(share)+" the budget", "under 2×", measure.Verdict(share < 2))
	bounds.Add("Rows ingested a second", measure.Number(seen.RowsInSecond))
	answers.Print()
	bounds.Print()
	return err
}
