package main

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
)

func deleteCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete DB TABLE [FILE]",
		Short: "Delete rows by key or by filter",
		Long: `Delete the rows whose keys are in FILE, or those that pass --where.

FILE has the key columns, and the ordering column if the table has one. Its other columns are ignored.`,
		Example: `  freshet delete data/shop items gone.csv
  freshet delete data/shop items --where 'stock = 0 AND seller = ?' --arg "$name"`,
	}
	l := &loader{add: plain((*freshet.Batch).Delete)}
	where := cmd.Flags().String("where", "", "delete the rows that pass this `FILTER`")
	var values []any
	addArgFlag(cmd, &values)
	cmd.Flags().Var(l.offset.flag(), "offset", offsetUsage)
	read, writer := addInputFlags(cmd, &fileio.Options{}), addWriterFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("where", "offset")
	return doing(cmd, func(ctx context.Context, args []string) error {
		if err := nonEmpty(cmd, "where"); err != nil {
			return err
		}
		if (len(args) == 3) == (*where != "") {
			return usagef("give either a FILE of keys or --where")
		}
		if *where == "" && values != nil {
			return usagef("--arg needs --where")
		}
		return a.usingTable(ctx, args[0], args[1], writer.options(), func(t table) error {
			if *where == "" {
				l.table = t
				return a.deleteKeys(ctx, l, args[2:], *read)
			}
			n, err := t.DeleteWhere(ctx, *where, values...)
			if err == nil {
				a.stderr.say("%s: deleted %s", t.Name(), plural(n, "row"))
			}
			return err
		})
	})
}

func (a *app) deleteKeys(ctx context.Context, l *loader, files []string, read fileio.Options) error {
	spec := l.table.spec
	fields := slices.DeleteFunc(spec.Schema.Fields(), func(f arrow.Field) bool {
		return f.Name != spec.OrderBy && !slices.Contains(spec.Key, f.Name)
	})
	read.IgnoreUnknown = true
	in, err := a.openInput(files, read)
	if err != nil {
		return err
	}
	defer in.Close()
	a.stderr.show("deleting")
	if err := l.load(ctx, in.Batches(ctx, arrow.NewSchema(fields, nil))); err != nil {
		return err
	}
	a.stderr.show("")
	a.stderr.say("%s", l.summary("deleted", "key"))
	return nil
}
