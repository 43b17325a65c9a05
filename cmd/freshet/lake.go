package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/internal/alter"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/lake"
)

func lakeCommand(a *app) *cobra.Command {
	return parent(&cobra.Command{
		Use:   "lake",
		Short: "Scan, index and search Parquet files and Delta tables where they lie",
		Long: `Scan, index and search Parquet files and Delta tables where they lie.

SOURCE is a Parquet file, a folder of them or a Delta table, on disk or at s3://bucket/prefix.`,
		Example: `  freshet lake index items.parquet items-index --column embedding
  freshet lake join items-index wishes.jsonl -k 3`,
	}, lakeScanCommand(a), lakeIndexCommand(a), lakeJoinCommand(a))
}

// openLake opens a Parquet file, a folder of them or a Delta table.
func openLake(ctx context.Context, source string) (*lake.Table, error) {
	if !isURL(source) {
		return lake.Open(ctx, source)
	}
	origin := lake.Origin{Location: source}
	if cut := strings.LastIndexByte(source, '/'); strings.HasSuffix(source, ".parquet") && cut > len("s3://") {
		origin = lake.Origin{Location: source[:cut], File: source[cut+1:]}
	}
	return openOrigin(ctx, origin)
}

func openOrigin(ctx context.Context, origin lake.Origin) (*lake.Table, error) {
	st, err := openStore(ctx, origin.Location)
	if err != nil {
		return nil, err
	}
	return lake.OpenStore(ctx, st, origin)
}

// scanLake reads a SOURCE. The table closes once the reader has ended.
func scanLake(ctx context.Context, source string, q lake.Query) (array.RecordReader, error) {
	table, err := openLake(ctx, source)
	if err != nil {
		return nil, err
	}
	defer table.Close()
	return table.Scan(ctx, q)
}

func lakeScanCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "scan SOURCE",
		Short:   "Print the live rows that pass a filter",
		Example: "  freshet lake scan items.parquet --where 'price < 20' --columns id,title",
	}
	s, out := addSelectionFlags(cmd), a.addOutputFlags(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		q := lake.Query{Where: s.where, Args: s.args, Columns: s.columns, Limit: s.limit}
		if s.count && len(q.Columns) == 0 {
			q.Columns = []string{"_row"} // it takes no reading
		}
		r, err := scanLake(ctx, args[0], q)
		if err != nil {
			return err
		}
		return s.print(out, r)
	})
}

func lakeIndexCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "index SOURCE INDEX_DIR",
		Short: "Build a vector index that copies none of the rows",
		Long: `Build an IVF-PQ index of a vector column. If INDEX_DIR has one of the same files and flags, nothing is built.

Searches are right after SOURCE changes, but read its new files in full until the index is built again.`,
		Example: "  freshet lake index items.parquet items-index --column embedding --metric cosine",
	}
	spec, f := lake.IndexSpec{Metric: freshet.L2}, cmd.Flags()
	f.StringVar(&spec.Column, "column", "", "the `COLUMN` of vectors")
	choiceFlag(cmd, &spec.Metric, "metric", "l2, cosine or dot", alter.Metrics...)
	f.Var(atLeast(&spec.Lists, 1), "lists", "the number of clusters (default: a quarter of the square root of the rows)")
	f.Var(atLeast(&spec.SubVectors, 1), "sub-vectors", "the bytes of a row that a search scans (default: one for eight dimensions)")
	cmd.MarkFlagsOneRequired("column")
	return doing(cmd, func(ctx context.Context, args []string) error {
		source, dir := args[0], args[1]
		st, err := openStore(ctx, dir)
		if err != nil {
			return err
		}
		table, err := openLake(ctx, source)
		if err != nil {
			return err
		}
		defer table.Close()
		index, err := table.BuildIndex(ctx, st, spec)
		if err != nil {
			return err
		}
		defer index.Close()
		stats, err := index.Stats(ctx)
		if err != nil {
			return err
		}
		verb := "built"
		if stats.Reused {
			verb = "found"
		}
		a.stderr.say("%s: %s an index of %s in %s, %s", dir, verb, plural(stats.Vectors, "vector"), plural(stats.Spec.Lists, "list"), sizeText(stats.Bytes))
		return nil
	})
}

func lakeJoinCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join INDEX_DIR QUERIES",
		Short: "Print the rows nearest to each vector in a file",
		Long: `Print the rows nearest to each vector in the file QUERIES, numbered from 0 in a _query column.

The vectors are in the column named like the indexed one, or else in the file's only list of numbers.`,
		Example: "  freshet lake join items-index wishes.jsonl -k 3 --columns id,title",
	}
	n, f := lake.Nearest{K: 10}, cmd.Flags()
	addKFlag(cmd, &n.K)
	addColumnsFlag(cmd, &n.Columns)
	f.Var(atLeast(&n.Probes, 1), "probes", "the lists to scan: more is slower and finds better neighbours")
	f.BoolVar(&n.Exact, "exact", false, "compare with every row, and leave the index aside")
	source := f.String("source", "", "the table's `SOURCE`, if it has moved since the index was built")
	out, read := a.addOutputFlags(cmd), addInputFlags(cmd, &fileio.Options{})
	return doing(cmd, func(ctx context.Context, args []string) error {
		n.Columns = trimmed(n.Columns)
		return withLakeIndex(ctx, args[0], *source, func(index *lake.Index) error {
			return a.join(ctx, index, args[1], *read, n, out)
		})
	})
}

// withLakeIndex runs fn on the index in dir, over the table at source or else where the index remembers it.
func withLakeIndex(ctx context.Context, dir, source string, fn func(*lake.Index) error) error {
	st, err := openStore(ctx, dir)
	if err != nil {
		return err
	}
	origin, err := lake.IndexOrigin(ctx, st)
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	var table *lake.Table
	if source == "" {
		table, err = openOrigin(ctx, origin)
	} else {
		table, err = openLake(ctx, source)
	}
	if err != nil {
		return fmt.Errorf("the indexed table, at %s: %w (see --source)", cmp.Or(source, origin.Location), err)
	}
	defer table.Close()
	index, err := table.OpenIndex(ctx, st)
	if err != nil {
		return err
	}
	defer index.Close()
	return fn(index)
}

func (a *app) join(ctx context.Context, index *lake.Index, path string, read fileio.Options, n lake.Nearest, out *output) error {
	stats, err := index.Stats(ctx)
	if err != nil {
		return err
	}
	if stats.UnindexedFiles > 0 {
		a.stderr.say("note: the index lacks %s, which will be searched in full (run freshet lake index again)", plural(stats.UnindexedFiles, "file"))
	}
	vector := arrow.FixedSizeListOf(int32(stats.Dimension), arrow.PrimitiveTypes.Float32)
	in, schema, err := a.openQueries(ctx, path, read, arrow.Field{Name: stats.Spec.Column, Type: vector, Nullable: true}, n.K)
	if err != nil {
		return err
	}
	defer in.Close()
	queries := array.ReaderFromIter(schema, func(yield func(arrow.RecordBatch, error) bool) {
		for batch, err := range in.Batches(ctx, schema) {
			if err != nil {
				yield(nil, err)
				return
			}
			rows := batch.Rows
			if rows.NumCols() == 0 { // JSON rows without the field
				rows = array.NewRecordBatch(schema, []arrow.Array{column.Nulls(vector, int(rows.NumRows()))}, rows.NumRows())
			}
			if !yield(rows, nil) {
				return
			}
		}
	})
	defer queries.Release()
	hits, err := index.Join(ctx, queries, n)
	if err != nil {
		return err
	}
	return out.stream(hits)
}

func publishCommand(a *app) *cobra.Command {
	var opts lake.PublishOptions
	var retention period
	cmd := &cobra.Command{
		Use:   "publish DB TABLE DELTA_DIR",
		Short: "Mirror a table to a Delta table, writing only what has changed",
		Long: `Mirror a table to a Delta table, writing only what has changed.

DELTA_DIR is a folder or s3://bucket/prefix: empty, or the mirror of this table. Replaced and deleted
rows become deletion vectors. polars reads those exactly, but deltalake 1.5.0's QueryBuilder silently
returns wrong rows. For that, and for readers that refuse them, give --rewrite every time, from the
first publish on: Delta never takes a feature out of a table's protocol.`,
		Example: `  freshet publish data/shop items lake/items
  freshet publish data/shop items s3://lake/items --rewrite`,
	}
	cmd.Flags().BoolVar(&opts.Rewrite, "rewrite", false, "write files again instead of giving them deletion vectors")
	cmd.Flags().BoolVar(&opts.RawNanos, "raw-nanos", false, "publish nanosecond timestamps as integers, since Delta's stop at microseconds")
	cmd.Flags().Var(retention.flag(), "retention", "keep the files of older Delta versions for this long (default: the mirror's own period, or 7 days)")
	addAtFlag(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		if retention.given {
			opts.Retention = max(retention.Duration, 1) // zero would mean the default
		}
		dst, err := openStore(ctx, args[2])
		if err != nil {
			return err
		}
		publish := func(t table) error {
			r, err := lake.Publish(ctx, t.Table, dst, opts)
			if r.Committed {
				a.stderr.say("%s: published version %d, with %s: wrote %s and %s, removed %s", args[2], r.Version, plural(r.Rows, "row"),
					plural(r.FilesWritten, "file"), plural(r.DeletionVectors, "deletion vector"), plural(r.FilesRemoved, "file"))
			} else if err == nil {
				a.stderr.say("%s: version %d is up to date, with %s", args[2], r.Version, plural(r.Rows, "row"))
			}
			return err
		}
		if cmd.Flag("at").Changed {
			return a.readingTable(cmd, args, publish)
		}
		// A snapshot could not catch up with a rival publisher.
		return a.usingTable(ctx, args[0], args[1], readOnly(), publish)
	})
}
