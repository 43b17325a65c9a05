package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/shard"
)

func shardCommand(a *app) *cobra.Command {
	return parent(&cobra.Command{
		Use:   "shard",
		Short: "Spread a table over several databases by key, as the Spark package does",
		Long: `Spread a table over several databases by key, as the Spark package does.

ROOT is a folder or s3://bucket/prefix with one ordinary database for each shard. A job writes to
them in three steps: begin, once; route, to split its rows; and load, for each shard, on any machine.`,
		Example: `  freshet shard begin data/big items items.parquet --shards 4 --key id
  freshet shard route data/big items items.parquet
  freshet shard list data/big`,
	}, shardListCommand(a), shardBeginCommand(a), shardRouteCommand(a), shardLoadCommand(a))
}

func shardLocation(root string, n int) string {
	if isURL(root) {
		return strings.TrimRight(root, "/") + "/" + shard.Name(n)
	}
	return filepath.Join(root, shard.Name(n))
}

func countShards(ctx context.Context, root string) (int, error) {
	st, err := openStore(ctx, root)
	if err != nil {
		return 0, err
	}
	n, err := shard.Count(ctx, st)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", root, err)
	}
	return n, nil
}

func shardListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list ROOT",
		Short:   "Print where each shard is, or nothing for a database that is not sharded",
		Example: "  freshet shard list data/big",
	}
	out := a.addOutputFlags(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		n, err := countShards(ctx, args[0])
		if errors.Is(err, freshet.ErrNotFound) {
			err = a.using(ctx, args[0], readOnly(), func(*freshet.DB) error { return nil })
		}
		if err != nil {
			return err
		}
		rows := make([]struct {
			Shard    int
			Location string
		}, n)
		for i := range rows {
			rows[i].Shard, rows[i].Location = i, shardLocation(args[0], i)
		}
		return out.structs(rows)
	})
}

// A job is one write to a table of every shard. Its id is even, and is stored in each shard as
// the offset of a source; the load that completes a shard adds one. Only a shard's writer moves
// the offset, so a load that opens the shard and finds the id there is the only one that may write.
type job struct {
	table string
	id    int64
}

func (j job) source() string { return "shard-job/" + j.table }

// mark stores id+done as the job's offset.
func (j job) mark(ctx context.Context, db *freshet.DB, done int64) error {
	var b freshet.Batch
	b.ResetOffset(j.source())
	b.Advance(j.source(), 0, j.id+done)
	_, err := db.Write(ctx, &b)
	return err
}

var errLoaded = errors.New("the job has loaded this shard already")

// check returns nil if the shard still waits for the job's rows.
func (j job) check(ctx context.Context, db *freshet.DB) error {
	offsets, err := db.Offsets(ctx)
	switch stored, ok := offsets[j.source()]; {
	case err != nil:
		return err
	case ok && stored == j.id:
		return nil
	case ok && stored == j.id+1:
		return errLoaded
	}
	return fmt.Errorf("job %d is not the last to have begun on table %q; nothing was written", j.id, j.table)
}

func shardBeginCommand(a *app) *cobra.Command {
	g := &ingestion{app: a}
	cmd := &cobra.Command{
		Use:   "begin ROOT TABLE FILE",
		Short: "Create what is missing, and start a job that replaces any earlier one",
		Long: `Create the shards and their table if they are missing, and start a job that replaces any earlier
one on that table. FILE gives the columns, and needs no rows; none is written.`,
		Example: "  freshet shard begin data/big items items.parquet --shards 4 --key id",
	}
	var shards int
	f := cmd.Flags()
	f.SortFlags = false
	f.Var(atLeast(&shards, 1), "shards", "the number of shards, which never changes (default: the recorded one)")
	f.StringSliceVar(&g.spec.Key, "key", nil, "the `COLUMNS` of the primary key")
	f.StringVar(&g.spec.OrderBy, "order-by", "", "an integer or timestamp `COLUMN` by which late rows lose")
	f.StringArrayVar(&g.read.Types, "type", nil, "`COL=TYPE` in place of the inferred type (repeatable)")
	f.Var(expiryFlag(&g.spec.Expiry), "expire", expireUsage)
	f.BoolVar(&g.spec.Zstd, "zstd", false, "compress the table's generations")
	g.indexes = addIndexFlags(cmd)
	addInputFlags(cmd, &g.read)
	g.writer = addWriterFlags(cmd)
	out := a.addOutputFlags(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		root := args[0]
		g.name, g.files = args[1], args[2:]
		spec, err := planShards(ctx, g, root)
		if err != nil {
			return err
		}
		if shards, err = ensureShards(ctx, root, shards); err != nil {
			return err
		}
		j := job{table: g.name, id: 2 * rand.Int64N(1<<52)} // exact in any JSON reader
		const atOnce = 8
		err = parallel.Limit(ctx, atOnce, shards, func(n int) error {
			db, err := a.open(ctx, shardLocation(root, n), g.writer.options()...)
			if err == nil {
				if _, err = db.EnsureTable(ctx, g.name, spec); err == nil {
					err = j.mark(ctx, db, 0)
				}
				err = closing(db, err)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", shard.Name(n), err)
			}
			return nil
		})
		if err != nil {
			return err
		}
		return out.structs([]struct {
			Job    int64
			Shards int
			Key    []string
		}{{j.id, shards, spec.Key}})
	})
}

// ensureShards returns the number of shards. Zero asks for the recorded one.
func ensureShards(ctx context.Context, root string, shards int) (int, error) {
	if shards == 0 {
		n, err := countShards(ctx, root)
		if errors.Is(err, freshet.ErrNotFound) {
			err = usagef("%s is new, and needs a number of shards (--shards)", root)
		}
		return n, err
	}
	st, err := openStore(ctx, root)
	if err != nil {
		return 0, err
	}
	return shards, shard.Ensure(ctx, st, shards)
}

// planShards returns the table that every shard must have: that of the first, or else a new one.
func planShards(ctx context.Context, g *ingestion, root string) (freshet.TableSpec, error) {
	in, err := g.start()
	if err != nil {
		return g.spec, err
	}
	defer in.Close()
	stored, _, err := g.shardSpec(ctx, root, g.name)
	if errors.Is(err, freshet.ErrNotFound) && !errors.Is(err, freshet.ErrCorrupt) {
		if len(g.spec.Key) == 0 {
			return g.spec, usagef("table %q is new and needs a key (--key)", g.name)
		}
		if g.spec.Schema, err = in.Infer(ctx); err == nil {
			_, err = define(g.name, g.spec)
		}
		return g.spec, err
	} else if err != nil {
		return stored, err
	}
	if err := g.agreesWith(stored); err != nil {
		return stored, fmt.Errorf("table %q exists, and %w", g.name, err)
	}
	for _, want := range g.spec.Indexes {
		same := func(x freshet.Index) bool {
			return x.Column() == indexedName(stored, want) && x.Kind() == want.Kind() && x.Metric() == want.Metric() &&
				(want.Language() == "" || x.Language() == want.Language())
		}
		if !slices.ContainsFunc(stored.Indexes, same) {
			return stored, fmt.Errorf("table %q exists, without that %s index of %q (see freshet alter)", g.name, want.Kind(), want.Column())
		}
	}
	for _, err := range in.Batches(ctx, stored.Schema) {
		if err != nil {
			return stored, err
		}
	}
	return stored, nil
}

// shardSpec returns a table as the first shard has it, and the number of shards.
func (a *app) shardSpec(ctx context.Context, root, name string) (spec freshet.TableSpec, shards int, err error) {
	shards, err = countShards(ctx, root)
	if err != nil {
		return spec, 0, err
	}
	err = a.usingTable(ctx, shardLocation(root, 0), name, readOnly(), func(t table) error {
		spec = t.spec
		return nil
	})
	return spec, shards, err
}
