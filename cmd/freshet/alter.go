package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/cell"
)

func alterCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter DB TABLE",
		Short: "Add, drop, rename and widen columns, and add and drop indexes",
		Long: `Add, drop, rename and widen columns, and add and drop indexes.

The flags may be repeated. They apply in the order given, all or none, and rewrite no data. The
command waits for new indexes.`,
		Example: `  freshet alter data/shop items --add colour=string --rename title=name
  freshet alter data/shop items --add-index price --drop-text name`,
	}
	var changes []freshet.Change
	cmd.Flags().SortFlags = false
	for _, flag := range alterations {
		cmd.Flags().Func(flag.name, flag.usage, func(arg string) error {
			change, err := flag.parse(arg)
			changes = append(changes, change)
			return err
		})
	}
	writer := addWriterFlags(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		if len(changes) == 0 {
			return usagef("name a change, such as --add COL=TYPE")
		}
		return a.usingTable(ctx, args[0], args[1], writer.options(), func(t table) error {
			if err := t.Alter(ctx, changes...); err != nil {
				return err
			}
			if err := t.db.WaitForIndexes(ctx); err != nil {
				return fmt.Errorf("the table is altered, but its indexes are not finished: %w", err)
			}
			return nil
		})
	})
}

// A changeParser reads the argument of a flag that stands for one change.
type changeParser func(arg string) (freshet.Change, error)

var alterations = []struct {
	name, usage string
	parse       changeParser
}{
	{"add", "add `COL=TYPE`, which is NULL in the stored rows", func(arg string) (freshet.Change, error) {
		f, err := cell.ParseField(arg)
		return freshet.AddColumn(f), err
	}},
	{"drop", "drop a `COLUMN` and its indexes", func(arg string) (freshet.Change, error) {
		return freshet.DropColumn(arg), nil
	}},
	{"rename", "rename a column: `OLD=NEW`", func(arg string) (freshet.Change, error) {
		from, to, err := parseRename(arg)
		return freshet.RenameColumn(from, to), err
	}},
	{"widen", "give a column a type that holds all its values: `COL=TYPE`", func(arg string) (freshet.Change, error) {
		f, err := cell.ParseField(arg)
		return freshet.WidenColumn(f.Name, f.Type), err
	}},
	{"add-vector", "index `COL[:METRIC]` for --near, by l2 (the default), cosine or dot", ofVector(freshet.AddIndex)},
	{"add-coder-vector", "index `COL[:METRIC]` with coder/hnsw instead of Freshet's own graph", ofVector(freshet.AddIndex, freshet.WithCoderGraph())},
	{"add-index", "index a `COLUMN` for filters by equality, range or IN", ofColumn(freshet.AddIndex, freshet.OrderedIndex)},
	{"add-text", "index a `COLUMN` for --match", ofColumn(freshet.AddIndex, freshet.TextIndex)},
	{"drop-vector", "drop the vector index of a `COLUMN`", ofVector(freshet.DropIndex)},
	{"drop-index", "drop the ordered index of a `COLUMN`", ofColumn(freshet.DropIndex, freshet.OrderedIndex)},
	{"drop-text", "drop the text index of a `COLUMN`", ofColumn(freshet.DropIndex, freshet.TextIndex)},
	{"compression", "write later generations with `zstd|none`", func(arg string) (freshet.Change, error) {
		if arg != "zstd" && arg != "none" {
			return freshet.Change{}, errors.New("choose from zstd, none")
		}
		return freshet.SetZstd(arg == "zstd"), nil
	}},
	{"keep-deletes", "let a delete hold off late rows for this `DURATION`", func(arg string) (freshet.Change, error) {
		var p period
		err := p.set(arg)
		return freshet.SetKeepDeletes(p.Duration), err
	}},
}

func ofVector(change func(freshet.Index) freshet.Change, opts ...freshet.IndexOption) changeParser {
	return func(arg string) (freshet.Change, error) {
		index, err := vectorIndex(arg, opts...)
		return change(index), err
	}
}

func ofColumn(change func(freshet.Index) freshet.Change, index func(string, ...freshet.IndexOption) freshet.Index) changeParser {
	return func(column string) (freshet.Change, error) { return change(index(column)), nil }
}

func dropCommand(a *app) *cobra.Command {
	return a.writerCommand(&cobra.Command{
		Use:     "drop DB TABLE",
		Short:   "Remove a table; tags keep it, and gc frees it",
		Example: "  freshet drop data/shop items",
	}, func(ctx context.Context, db *freshet.DB, args []string) error { return db.DropTable(ctx, args[1]) })
}
