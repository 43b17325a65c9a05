// Writes measures conditions, rows from maps, the replacement of groups and expiry,
// each beside the plain work that it adds to. docs/benchmarks.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// batchRows is the size of the batches that are timed.
const batchRows = 1000

// A bench is what a section works with. Each has a database of its own, with the default settings.
type bench struct {
	measure.Env
	measure.Comparisons
	db *freshet.DB
}

var sections = []struct {
	name string
	run  func(bench, context.Context) error
}{
	{"conditions", bench.conditions}, {"counter", bench.counter}, {"maps", bench.maps}, {"groups", bench.groups}, {"expiry", bench.expiry},
}

func main() {
	only := flag.String("run", "", "run only these `sections`: conditions,counter,maps,groups,expiry")
	measure.Main(func(ctx context.Context, env measure.Env) error {
		var names []string
		for _, s := range sections {
			names = append(names, s.name)
		}
		chosen, err := measure.Sections(*only, names...)
		if err != nil {
			return err
		}
		b := bench{Env: env, Comparisons: measure.NewComparisons()}
		for _, s := range sections {
			if !chosen[s.name] {
				continue
			}
			dir := filepath.Join(env.Dir, s.name)
			if b.db, err = freshet.Open(ctx, dir); err != nil {
				return err
			}
			if err := errors.Join(s.run(b, ctx), b.db.Close(), os.RemoveAll(dir)); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		b.Print()
		return nil
	})
}

// rest lets the background work on a load finish.
func (b bench) rest(ctx context.Context) error {
	if err := b.db.Flush(ctx); err != nil {
		return err
	}
	defer measure.Settle()
	return b.db.WaitForIndexes(ctx)
}

// expectCount returns an error unless so many rows pass a filter.
func expectCount(ctx context.Context, t *freshet.Table, want int, where string, args ...any) error {
	got, err := t.Count(ctx, freshet.Query{Where: where, Args: args})
	if err == nil && got != int64(want) {
		err = fmt.Errorf("%d rows pass %q, and in the model %d", got, where, want)
	}
	return err
}
