package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
)

func init() { register(groupWrite, alterCommand, dropCommand) }

func alterCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter DB TABLE",
		Short: "Add, drop, rename and widen columns, and add and drop indexes",
		Long: `Add, drop, rename and widen columns, and add and drop indexes.

The flags may be repeated. They apply in the order given, all or none, and rewrite no data. The
command waits for new indexes.`,
		Example: `  freshet alter data/shop items --add colour=string --rename title=name
  freshet alter data/shop items --add-index price --drop-text name`,
		Args: positional,
	}
	var changes []freshet.Change
	cmd.Flags().SortFlags = false
	step := func(name, usage string, parse func(string) (freshet.Change, error)) {
		cmd.Flags().Func(name, usage, func(arg string) error {
			change, err := parse(arg)
			changes = append(changes, change)
			return err
		})
	}
	addColumnSteps(step)
	addIndexSteps(step)
	addSettingSteps(step)
	writer := addWriterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(changes) == 0 {
			return usagef("name a change, such as --add COL=TYPE")
		}
		return a.writingTable(cmd.Context(), args, writer, func(db *freshet.DB, table *freshet.Table) error {
			if err := table.Alter(cmd.Context(), changes...); err != nil {
				return err
			}
			if err := db.WaitForIndexes(cmd.Context()); err != nil {
				return fmt.Errorf("the table is altered, but its indexes are not finished: %w", err)
			}
			return nil
		})
	}
	return cmd
}

// addStep adds a flag that stands for one change.
type addStep func(name, usage string, parse func(arg string) (freshet.Change, error))

func addColumnSteps(step addStep) {
	step("add", "add `COL=TYPE`, which is NULL in the stored rows", func(arg string) (freshet.Change, error) {
		f, err := fileio.ParseField(arg)
		return freshet.AddColumn(f), err
	})
	step("drop", "drop a `COLUMN` and its indexes", func(arg string) (freshet.Change, error) {
		return freshet.DropColumn(arg), nil
	})
	step("rename", "rename a column: `OLD=NEW`", func(arg string) (freshet.Change, error) {
		from, to, err := parseRename(arg)
		return freshet.RenameColumn(from, to), err
	})
	step("widen", "give a column a type that holds all its values: `COL=TYPE`", func(arg string) (freshet.Change, error) {
		f, err := fileio.ParseField(arg)
		return freshet.WidenColumn(f.Name, f.Type), err
	})
}

func addIndexSteps(step addStep) {
	ordered := func(column string) (freshet.Index, error) { return freshet.OrderedIndex(column), nil }
	text := func(column string) (freshet.Index, error) { return freshet.TextIndex(column), nil }
	vector := func(arg string) (freshet.Index, error) { return vectorIndex(arg) }
	coder := func(arg string) (freshet.Index, error) { return vectorIndex(arg, freshet.WithCoderGraph()) }
	for _, s := range []struct {
		name, usage string
		change      func(freshet.Index) freshet.Change
		index       func(string) (freshet.Index, error)
	}{
		{"add-vector", "index `COL[:METRIC]` for --near, by l2 (the default), cosine or dot", freshet.AddIndex, vector},
		{"add-coder-vector", "index `COL[:METRIC]` with coder/hnsw instead of Freshet's own graph", freshet.AddIndex, coder},
		{"add-index", "index a `COLUMN` for filters by equality, range or IN", freshet.AddIndex, ordered},
		{"add-text", "index a `COLUMN` for --match", freshet.AddIndex, text},
		{"drop-vector", "drop the vector index of a `COLUMN`", freshet.DropIndex, vector},
		{"drop-index", "drop the ordered index of a `COLUMN`", freshet.DropIndex, ordered},
		{"drop-text", "drop the text index of a `COLUMN`", freshet.DropIndex, text},
	} {
		step(s.name, s.usage, func(arg string) (freshet.Change, error) {
			index, err := s.index(arg)
			return s.change(index), err
		})
	}
}

func addSettingSteps(step addStep) {
	step("compression", "write later generations with `zstd|none`", func(arg string) (freshet.Change, error) {
		if arg != "zstd" && arg != "none" {
			return freshet.Change{}, errors.New("choose from zstd, none")
		}
		return freshet.SetZstd(arg == "zstd"), nil
	})
	step("keep-deletes", "let a delete hold off late rows for this `DURATION`", func(arg string) (freshet.Change, error) {
		var p period
		err := p.Set(arg)
		return freshet.SetKeepDeletes(p.Duration), err
	})
}

func dropCommand(a *app) *cobra.Command {
	return a.writerCommand(&cobra.Command{
		Use:     "drop DB TABLE",
		Short:   "Remove a table; tags keep it, and gc frees it",
		Example: "  freshet drop data/shop items",
	}, func(ctx context.Context, db *freshet.DB, args []string) error { return db.DropTable(ctx, args[0]) })
}
