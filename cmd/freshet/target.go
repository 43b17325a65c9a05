package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/internal/alter"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// This file finds the table of an ingest, and plans its creation or its changes.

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
		return fmt.Errorf("%w%s", err, languageHint(g.spec.Indexes, err))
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
		if g.atomic {
			g.table = table{g.pending.CreateTable(g.db, g.name, g.spec), g.db, g.spec}
			return g.pending.Err()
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
		if f.Name == spec.Expiry.Column && f.Type.ID() != arrow.TIMESTAMP {
			return fmt.Sprintf(" (try --type %s=timestamp)", f.Name)
		}
	}
	return ""
}

// define returns the definition that a table would have, without creating it.
func define(name string, spec freshet.TableSpec) (*schema.Table, error) {
	s := schema.Spec{Schema: spec.Schema, Key: spec.Key, OrderBy: spec.OrderBy, KeepDeletes: spec.KeepDeletes}
	s.Defaults, s.Expiry = spec.Defaults, schema.ExpirySpec(spec.Expiry)
	for _, x := range spec.Indexes {
		index := schema.Index{Kind: schema.IndexKind(x.Kind()), Metric: string(x.Metric()), Language: x.Language()}
		want := schema.IndexSpec{Column: x.Column(), Index: index}
		if index.Kind == schema.Ordered {
			want.Base, want.Path = filter.Path(x.Column())
		}
		s.Indexes = append(s.Indexes, want)
	}
	return schema.New(name, s)
}

// indexedName returns the name that a table would give to what an index is of, since a path has many spellings.
func indexedName(spec freshet.TableSpec, x freshet.Index) string {
	if v, err := filter.Value(spec.Schema, x.Column()); err == nil && v.Path != "" {
		return v.Field.Name
	}
	return x.Column()
}

// matchTable checks the flags against a table that exists, and plans the changes that they ask for.
func (g *ingestion) matchTable(ctx context.Context, in *fileio.Input) error {
	changes, err := g.evolution(ctx, in)
	if err != nil {
		return err
	}
	stored, err := alter.SpecAfter(g.table.Table, changes...)
	if err != nil {
		return err
	}
	if err := g.agreesWith(stored); err != nil {
		return fmt.Errorf("table %q exists, and %w", g.name, err)
	}
	for _, want := range g.spec.Indexes {
		at := slices.IndexFunc(stored.Indexes, func(x freshet.Index) bool { return x.Kind() == want.Kind() && x.Column() == indexedName(stored, want) })
		if at < 0 {
			changes = append(changes, freshet.AddIndex(want))
		} else if have := stored.Indexes[at].Metric(); have != want.Metric() && g.indexes.namesMetric(want.Column()) {
			return fmt.Errorf("table %q exists, and its index of %q has the metric %s (see freshet alter)", g.name, want.Column(), have)
		} else if want.Language() != "" && want.Language() != stored.Indexes[at].Language() {
			return fmt.Errorf("table %q exists, and its text index of %q is not %s (see freshet alter: --drop-text, then --add-text)", g.name, want.Column(), want.Language())
		}
	}
	if g.spec = stored; len(changes) > 0 {
		g.prepare = func(first *fileio.Batch) error { return g.alter(ctx, changes, first) }
	}
	if g.read.RowNumber == "" {
		return nil
	}
	last, err := greatest(ctx, g.table, g.read.RowNumber)
	in.NumberAfter(last)
	return err
}

// evolution returns the changes that --evolve makes, so that the table holds the input.
func (g *ingestion) evolution(ctx context.Context, in *fileio.Input) (changes []freshet.Change, _ error) {
	if !g.evolve {
		return nil, nil
	}
	g.stderr.show("finding types")
	stored := g.table.spec
	fields, err := in.Beyond(ctx, stored.Schema)
	if err != nil {
		return nil, err
	}
	for _, f := range fields {
		change, what := freshet.AddColumn(f), "added column %q as %s"
		if stored.Schema.HasField(f.Name) {
			change, what = freshet.WidenColumn(f.Name, f.Type), "widened column %q to %s"
			if _, err := alter.SpecAfter(g.table.Table, change); err != nil {
				continue // the values may yet convert, and otherwise the error is about the first that does not
			}
			if g.condition.given() && slices.Contains(stored.Key, f.Name) {
				return nil, fmt.Errorf("with a condition, --evolve cannot widen the key (first run freshet alter --widen '%s=%s')", f.Name, cell.TypeName(f))
			}
		}
		changes = append(changes, change)
		g.evolved = append(g.evolved, fmt.Sprintf(what, f.Name, cell.TypeName(f)))
	}
	return changes, nil
}

// alter makes changes as part of an atomic write, or else once the first batch has proved good under them.
func (g *ingestion) alter(ctx context.Context, changes []freshet.Change, first *fileio.Batch) error {
	if g.atomic {
		g.table.Table = g.pending.Alter(g.table.Table, changes...)
		return g.pending.Err()
	}
	var trial freshet.Batch
	if altered := trial.Alter(g.table.Table, changes...); altered != nil && first != nil {
		if err := g.add(&trial, altered, first); err != nil {
			return err
		}
	}
	if err := g.table.Alter(ctx, changes...); err != nil {
		return err
	}
	g.noteEvolution()
	return nil
}

// noteEvolution says, once, what --evolve has done.
func (g *ingestion) noteEvolution() {
	for _, what := range g.evolved {
		g.stderr.say("note: --evolve %s", what)
	}
	g.evolved = nil
}

func (g *ingestion) agreesWith(stored freshet.TableSpec) error {
	switch want := g.spec; {
	case len(want.Key) > 0 && !slices.Equal(want.Key, stored.Key):
		return fmt.Errorf("its key is %s, not %s", strings.Join(stored.Key, ","), strings.Join(want.Key, ","))
	case want.OrderBy != "" && want.OrderBy != stored.OrderBy:
		return fmt.Errorf("it was not created with --order-by %s", want.OrderBy)
	case want.Expiry.Column != "" && stored.Expiry.Column == "":
		return errors.New("it was not created with --expire")
	case want.Expiry.Column != "" && want.Expiry != stored.Expiry:
		return fmt.Errorf("its rows expire by %s:%v", stored.Expiry.Column, stored.Expiry.After)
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

// defaultsOf returns the default of each column that has one, as one row.
func defaultsOf(spec freshet.TableSpec) (map[string]arrow.Array, error) {
	defaults := map[string]arrow.Array{}
	for name, value := range spec.Defaults {
		a, err := govalue.Array(fieldOf(spec.Schema, name), value)
		if err != nil {
			return nil, err
		}
		defaults[name] = a
	}
	return defaults, nil
}

// fieldOf returns a column that a schema is known to have.
func fieldOf(s *arrow.Schema, name string) arrow.Field { return s.Field(s.FieldIndices(name)[0]) }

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
