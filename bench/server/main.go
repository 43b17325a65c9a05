//go:build linux

// Server measures the Flight SQL server on loopback, beside a bare Flight server that answers from
// memory, and then under a crowd of clients. docs/benchmarks.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"path/filepath"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

func main() {
	only := flag.String("run", "", "run only these `sections`: calls, scan, crowd, stalls")
	budget := flag.Int64("budget", 1024, "give the crowd's server a memory budget of this many `MiB`")
	child := flag.String("child", "", "serve in this `role`, for the process that started this one")
	in := flag.String("in", "", "the database's `folder`, for -child")
	measure.Main(func(ctx context.Context, env measure.Env) error {
		if *child != "" {
			return role(*child).play(ctx, env, *in, *budget<<20)
		}
		chosen, err := measure.Sections(*only, "calls", "scan", "crowd", "stalls")
		if err != nil {
			return err
		}
		ctx = withToken(ctx)
		data, dir := newData(env), filepath.Join(env.Dir, "db")
		db, err := freshet.Open(ctx, dir)
		if err != nil {
			return err
		}
		if err = data.load(ctx, db); err == nil {
			err = race{env, data, db}.run(ctx, dir, chosen)
		}
		if err = errors.Join(err, db.Close()); err == nil && chosen["crowd"] {
			err = crowd(ctx, env, data, dir, *budget<<20, false)
		}
		if err == nil && chosen["stalls"] {
			err = crowd(ctx, env, data, dir, *budget<<20, true)
		}
		return err
	})
}
