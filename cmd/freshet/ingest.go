package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/cell"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// ingestion is one run of ingest.
type ingestion struct {
	*app
	loader
	db             *freshet.DB // nil until it exists
	location, name string
	files          []string

	spec        freshet.TableSpec // as far as the flags give it
	indexes     *indexFlags
	keepDeletes period
	read        fileio.Options
	writer      *writerFlags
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
what was written before it.`,
		Example: `  freshet ingest data/shop items items.jsonl --key id --vector embedding:cosine --text title
  freshet ingest data/shop items prices.csv --patch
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
	f.BoolVar(&g.read.Patch, "patch", false, "update the files' columns in existing rows, and keep the others")
	f.BoolVar(&g.read.IgnoreUnknown, "ignore-unknown", false, "skip columns that the table lacks")
	f.Var(g.offset.flag(), "offset", offsetUsage)
	addInputFlags(cmd, &g.read)
	g.writer = addWriterFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("patch", "row-number")
	return doing(cmd, g.run)
}

func (g *ingestion) run(ctx context.Context, args []string) (err error) {
	g.location, g.name, g.files = args[0], args[1], args[2:]
	in, err := g.start()
	if err != nil {
		return err
	}
	defer in.Close()
	defer func() {
		if g.db != nil {
			err = closing(g.db, err)
		}
	}()
	if err := g.findTable(ctx); err != nil {
		return err
	}
	if g.table.Table == nil {
		err = g.planTable(ctx, in)
	} else {
		err = g.matchTable(ctx, in)
	}
	if err != nil {
		return g.failed(err)
	}
	verb := "wrote"
	g.add = (*freshet.Batch).Upsert
	if g.read.Patch {
		verb, g.add = "patched", (*freshet.Batch).Patch
	}
	g.stderr.show("writing")
	if err := g.load(ctx, in.Batches(ctx, g.spec.Schema)); err != nil {
		return err
	}
	g.stderr.show("")
	g.stderr.say("%s", g.summary(verb, "row"))
	return nil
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
	for _, index := range g.spec.Indexes {
		g.read.Names = append(g.read.Names, index.Column())
		if index.Metric() != "" {
			g.read.Vectors = append(g.read.Vectors, index.Column())
		}
	}
	if err := schema.CheckName("table", g.name); err != nil {
		return nil, err
	}
	return g.openInput(g.files, g.read)
}

// findTable opens the database and the table, as far as they exist.
func (g *ingestion) findTable(ctx context.Context) (err error) {
	g.db, err = g.open(ctx, g.location, append(g.writer.options(), freshet.WithMustExist())...)
	switch {
	case err == nil:
		g.table, err = openTable(g.db, g.db.Table, g.name)
	case g.branch != "" && g.branch != branch.MainName:
		return err
	}
	if errors.Is(err, freshet.ErrNotFound) && !errors.Is(err, freshet.ErrCorrupt) && !g.read.Patch {
		return nil
	}
	return err
}

// planTable finds the schema of a new table. Nothing is created until the first batch has proved good.
func (g *ingestion) planTable(ctx context.Context, in *fileio.Input) (err error) {
	if len(g.spec.Key) == 0 {
		if g.read.RowNumber == "" {
			return usagef("table %q is new and needs a key: name its columns with --key, or number the rows with --row-number COLUMN", g.name)
		}
		g.spec.Key = []string{g.read.RowNumber}
	}
	g.stderr.show("finding types")
	if g.spec.Schema, err = in.Infer(ctx); err != nil {
		return err
	}
	def, err := define(g.name, g.spec)
	if err != nil {
		return fmt.Errorf("%w%s", err, remedy(g.spec))
	}
	g.prepare = func(first *fileio.Batch) (err error) {
		if first != nil {
			if _, err := def.Bind(schema.Upsert, first.Rows); err != nil {
				return first.Locate(err)
			}
		}
		if g.db == nil {
			if g.db, err = g.open(ctx, g.location, g.writer.options()...); err != nil {
				return err
			}
		}
		created, err := g.db.EnsureTable(ctx, g.name, g.spec)
		g.table = table{created, g.db, g.spec}
		return err
	}
	return nil
}

// remedy names the flag for the faults that files most often bring into a table's definition.
func remedy(spec freshet.TableSpec) string {
	for _, f := range spec.Schema.Fields() {
		if strings.HasPrefix(f.Name, "_") {
			return fmt.Sprintf(" (try --rename %s=%s)", f.Name, strings.TrimLeft(f.Name, "_"))
		}
	}
	for _, f := range spec.Schema.Fields() {
		if arrow.IsFloating(f.Type.ID()) && (slices.Contains(spec.Key, f.Name) || f.Name == spec.OrderBy) {
			return fmt.Sprintf(" (if its numbers are whole, try --type %s=int64)", f.Name)
		}
	}
	return ""
}

// define returns the definition that a table would have, without creating it.
func define(name string, spec freshet.TableSpec) (*schema.Table, error) {
	s := schema.Spec{Schema: spec.Schema, Key: spec.Key, OrderBy: spec.OrderBy, KeepDeletes: spec.KeepDeletes}
	for _, x := range spec.Indexes {
		index := schema.Index{Kind: schema.IndexKind(x.Kind()), Metric: string(x.Metric())}
		s.Indexes = append(s.Indexes, schema.IndexSpec{Column: x.Column(), Index: index})
	}
	return schema.New(name, s)
}

// matchTable checks the flags against a table that exists, and plans the indexes that it lacks.
func (g *ingestion) matchTable(ctx context.Context, in *fileio.Input) error {
	stored := g.table.spec
	if err := g.agreesWith(stored); err != nil {
		return fmt.Errorf("table %q exists, and %w", g.name, err)
	}
	g.spec.Schema = stored.Schema
	var changes []freshet.Change
	for _, want := range g.spec.Indexes {
		at := slices.IndexFunc(stored.Indexes, func(x freshet.Index) bool { return x.Kind() == want.Kind() && x.Column() == want.Column() })
		if at < 0 {
			changes = append(changes, freshet.AddIndex(want))
		} else if have := stored.Indexes[at].Metric(); have != want.Metric() && g.indexes.namesMetric(want.Column()) {
			return fmt.Errorf("table %q exists, and its index of %q has the metric %s (see freshet alter)", g.name, want.Column(), have)
		}
	}
	if len(changes) > 0 {
		g.prepare = func(*fileio.Batch) error { return g.table.Alter(ctx, changes...) }
	}
	if g.read.RowNumber == "" {
		return nil
	}
	last, err := greatest(ctx, g.table, g.read.RowNumber)
	in.NumberAfter(last)
	return err
}

func (g *ingestion) agreesWith(stored freshet.TableSpec) error {
	switch want := g.spec; {
	case len(want.Key) > 0 && !slices.Equal(want.Key, stored.Key):
		return fmt.Errorf("its key is %s, not %s", strings.Join(stored.Key, ","), strings.Join(want.Key, ","))
	case want.OrderBy != "" && want.OrderBy != stored.OrderBy:
		return fmt.Errorf("it was not created with --order-by %s", want.OrderBy)
	case want.Zstd && !stored.Zstd:
		return errors.New("it was not created with --zstd (see freshet alter --compression)")
	case want.KeepDeletes != 0 && want.KeepDeletes != stored.KeepDeletes:
		return fmt.Errorf("it keeps deletes for %v (see freshet alter --keep-deletes)", stored.KeepDeletes)
	}
	for _, spec := range g.read.Types {
		want, err := cell.ParseField(spec)
		if err != nil {
			return err
		}
		have, ok := stored.Schema.FieldsByName(want.Name)
		if !ok {
			return fmt.Errorf("it has no column %q (see freshet alter --add)", want.Name)
		}
		if cell.TypeName(have[0]) != cell.TypeName(want) {
			return fmt.Errorf("its column %q is %s (see freshet alter --widen)", want.Name, cell.TypeName(have[0]))
		}
	}
	return nil
}

// greatest returns the greatest value of an int64 column, or zero if that is more.
func greatest(ctx context.Context, t table, name string) (most int64, err error) {
	r, err := t.Scan(ctx, freshet.Query{Columns: []string{name}})
	if err != nil {
		return 0, err
	}
	defer r.Release()
	for r.Schema().Field(0).Type.ID() == arrow.INT64 && r.Next() {
		values := r.RecordBatch().Column(0)
		for i, n := range column.Values[int64](values.Data()) {
			if values.IsValid(i) {
				most = max(most, n)
			}
		}
	}
	return most, r.Err()
}
