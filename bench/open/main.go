//go:build linux

// Open measures how the time to open a table and read from it grows with its
// size, and the same for the row-id index. docs/benchmarks.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"

	"github.com/freshet-db/freshet/bench/internal/measure"
)

func main() {
	only := flag.String("run", "", "run only these `sections`: open,rowid")
	measure.Main(func(ctx context.Context, env measure.Env) error {
		chosen, err := measure.Sections(*only, "open", "rowid")
		if err == nil && chosen["open"] {
			err = opens(ctx, env)
		}
		if err == nil && chosen["rowid"] {
			err = rowIDIndex(env)
		}
		return err
	})
}

func opens(ctx context.Context, env measure.Env) error {
	small := &table{dir: filepath.Join(env.Dir, "small"), rows: int64(env.Scaled(2000)) * batchRows}
	large := &table{dir: filepath.Join(env.Dir, "large"), rows: 10 * small.rows}
	figures := measure.NewTable("Table", "Rows", "Generations", "Stored", "Open and first reads", "Bytes read or mapped in",
		"Time with a cold page cache", "Bytes from disk then")
	targets := measure.NewTable("Table", "Measure", "Figure", "Target", "Result")
	for _, state := range []struct {
		name  string
		reach func(*table, context.Context) error
	}{{"Flushed", (*table).load}, {"Compacted, with holes", (*table).makeHoles}} {
		for _, t := range []*table{small, large} {
			if err := state.reach(t, ctx); err != nil {
				return err
			}
		}
		seconds, err := measure.InTurn(env.Rounds, small.timer(ctx), large.timer(ctx))
		if err != nil {
			return err
		}
		var share float64
		for i, t := range []*table{small, large} {
			warm, cold, err := t.warmAndCold(ctx)
			if err != nil {
				return err
			}
			share = float64(warm.touched) / float64(t.stats.Bytes)
			figures.Add(state.name, measure.Number(float64(t.rows)), fmt.Sprint(t.stats.Generations), measure.MiB(t.stats.Bytes),
				measure.Millis(seconds[i]), measure.Percent(share),
				measure.Millis(cold.seconds), measure.Percent(float64(cold.fromDisk)/float64(t.stats.Bytes)))
		}
		growth := seconds[1] / seconds[0]
		targets.Add(state.name, "Time for the larger", measure.Millis(seconds[1]), "at most 50 ms", measure.Verdict(seconds[1] <= 0.05))
		targets.Add(state.name, "Against the smaller", measure.Times(growth), "at most 2×", measure.Verdict(growth <= 2))
		targets.Add(state.name, "Share of the larger read", measure.Percent(share), "under 5%", measure.Verdict(share < 0.05))
	}
	figures.Print()
	targets.Print()
	return nil
}
