package main

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// ingestion is one run of ingest.
type ingestion struct {
	*app
	loader
	db             *freshet.DB // nil until it exists
	location, name string
	files          []string

	spec        freshet.TableSpec // as far as the flags give it, until the table is found or planned
	indexes     *indexFlags
	keepDeletes period
	read        fileio.Options
	writer      *writerFlags

	condition condition
	replaceBy []string
	moveFrom  mover
	evolve    bool
	evolved   []string // what that changes, for a note
}

func ingestCommand(a *app) *cobra.Command {
	g := &ingestion{app: a}
	cmd := &cobra.Command{
		Use:   "ingest DB TABLE FILE...",
		Short: "Write the rows of files, each in place of the row with its key",
		Long: `Write the rows of files, each in place of the row with its key.

The database, the table and the indexes are created if they are missing. A new table needs --key or
--row-number, and takes its types from the files. A FILE may also be a Delta table or a folder of
Parquet files. Rows are written in durable batches; if one is bad, the error says where it is and
what was written before it. With --atomic, --if, --if-absent or --replace-by, all of the input is
written or none, whatever its size.`,
		Example: `  freshet ingest data/shop items items.jsonl --key id --vector embedding:cosine --text title:english
  freshet ingest data/shop items prices.csv --patch
  freshet ingest data/shop items edits.jsonl --if 'version = 6'
  freshet ingest data/shop chunks chunks.jsonl --key doc,n --replace-by doc
  tail -f events.jsonl | freshet ingest data/shop events - --key id --order-by time`,
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringSliceVar(&g.spec.Key, "key", nil, "the `COLUMNS` of the primary key")
	f.StringVar(&g.read.RowNumber, "row-number", "", "add a `COLUMN` that numbers the rows, and is the key unless --key is given")
	f.StringVar(&g.spec.OrderBy, "order-by", "", "an integer or timestamp `COLUMN` by which late rows lose")
	f.StringArrayVar(&g.read.Types, "type", nil, "`COL=TYPE` in place of the inferred type, such as price=float64 (repeatable)")
	g.indexes = addIndexFlags(cmd)
	f.BoolVar(&g.spec.Zstd, "zstd", false, "compress the table's generations")
	f.Var(g.keepDeletes.flag(), "keep-deletes", "how long a delete holds off late rows (default 7d)")
	f.Var(expiryFlag(&g.spec.Expiry), "expire", expireUsage)
	f.BoolVar(&g.read.Patch, "patch", false, "update the files' columns in existing rows, and keep the others")
	f.Func("move-from", "patch, and move each row from the key that has column OLD's value for `KEY=OLD` (repeatable)", g.moveFrom.set)
	f.StringSliceVar(&g.replaceBy, "replace-by", nil, "replace whole groups: all rows that share these leading `COLUMNS` of the key")
	f.StringVar(&g.condition.filter, "if", "", "write nothing unless each key has a row that passes this `FILTER`")
	addArgFlag(cmd, &g.condition.args)
	f.BoolVar(&g.condition.absent, "if-absent", false, "write nothing if any key has a row")
	f.BoolVar(&g.atomic, "atomic", false, "write all the input or none")
	f.BoolVar(&g.evolve, "evolve", false, "add the columns that the table lacks, and widen those that are too narrow")
	f.BoolVar(&g.read.IgnoreUnknown, "ignore-unknown", false, "skip columns that the table lacks")
	f.Var(g.offset.flag(), "offset", offsetUsage)
	addInputFlags(cmd, &g.read)
	g.writer = addWriterFlags(cmd)
	for _, pair := range [][]string{
		{"patch", "row-number"}, {"patch", "replace-by"}, {"if", "if-absent"}, {"evolve", "ignore-unknown"},
		{"move-from", "row-number"}, {"move-from", "replace-by"}, {"move-from", "if"}, {"move-from", "evolve"},
	} {
		cmd.MarkFlagsMutuallyExclusive(pair...)
	}
	return doing(cmd, func(ctx context.Context, args []string) error {
		if err := nonEmpty(cmd, "if"); err != nil {
			return err
		}
		if f.Changed("arg") && !f.Changed("if") {
			return usagef("--arg needs --if")
		}
		if f.Changed("replace-by") && len(g.replaceBy) == 0 {
			return usagef("--replace-by is empty")
		}
		return g.run(ctx, args)
	})
}

func (g *ingestion) run(ctx context.Context, args []string) (err error) {
	g.location, g.name, g.files = args[0], args[1], args[2:]
	g.atomic = g.atomic || g.condition.given() || len(g.replaceBy) > 0
	g.read.Patch, g.read.CanEvolve = g.read.Patch || g.moveFrom.given(), true
	in, err := g.start()
	if err != nil {
		return err
	}
	defer in.Close()
	defer func() {
		if g.bulk != nil {
			_ = g.bulk.Close() // it never fails
		}
		if g.db != nil {
			err = closing(g.db, err)
		}
	}()
	if err := g.findTable(ctx); err != nil {
		return err
	}
	columns, err := g.plan(ctx, in)
	if err != nil {
		return g.failed(err)
	}
	g.stderr.show("writing")
	if err := g.load(ctx, in.Batches(ctx, columns)); err != nil {
		return err
	}
	g.stderr.show("")
	if !g.result.Duplicate {
		g.noteEvolution()
	}
	verb := "wrote"
	if g.read.Patch {
		verb = "patched"
	}
	g.stderr.say("%s", g.summary(verb, "row"))
	return nil
}

// plan sets up the loader, and returns the columns to read. It writes nothing.
func (g *ingestion) plan(ctx context.Context, in *fileio.Input) (_ *arrow.Schema, err error) {
	if g.atomic && g.db != nil { // an old format is refused before the input is read
		if g.bulk, err = g.db.Bulk(ctx); err != nil {
			return nil, err
		}
	}
	if g.table.Table == nil {
		err = g.planTable(ctx, in)
	} else {
		err = g.matchTable(ctx, in)
	}
	if err == nil && g.condition.given() {
		err = g.planCondition(ctx)
	}
	if err != nil {
		return nil, err
	}
	switch {
	case g.moveFrom.given():
		g.add = g.moveFrom.add
		return g.moveFrom.plan(g.spec)
	case g.read.Patch:
		g.add = plain((*freshet.Batch).Patch)
		return g.spec.Schema, nil
	case len(g.replaceBy) > 0:
		r, err := newReplacer(g.name, g.spec, trimmed(g.replaceBy))
		if err != nil {
			return nil, err
		}
		g.add, g.finish = r.add, r.endRun
	default:
		g.add = plain((*freshet.Batch).Upsert)
	}
	defaults, err := defaultsOf(g.spec)
	in.UseDefaults(defaults)
	return g.spec.Schema, err
}

// start completes the spec from the flags, and opens the files.
func (g *ingestion) start() (_ *fileio.Input, err error) {
	if g.spec.Indexes, err = g.indexes.list(); err != nil {
		return nil, err
	}
	g.spec.Key, g.spec.KeepDeletes = trimmed(g.spec.Key), g.keepDeletes.Duration
	g.read.Key, g.read.Names = g.spec.Key, nil
	if g.spec.OrderBy != "" {
		g.read.Names = append(g.read.Names, g.spec.OrderBy)
	}
	if g.spec.Expiry.Column != "" {
		g.read.Names = append(g.read.Names, g.spec.Expiry.Column)
	}
	for _, index := range g.spec.Indexes {
		if base, _ := filter.Path(index.Column()); base == "" || index.Kind() != string(schema.Ordered) { // the table's definition resolves a path
			g.read.Names = append(g.read.Names, index.Column())
		}
		if index.Metric() != "" {
			g.read.Vectors = append(g.read.Vectors, index.Column())
		}
	}
	if err := schema.CheckName("table", g.name); err != nil {
		return nil, err
	}
	return g.openInput(g.files, g.read)
}
