package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/alter"
)

func alterCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter DB TABLE",
		Short: "Change a table's columns, defaults, indexes, expiry or name",
		Long: `Change a table's columns, defaults, indexes, expiry or name.

The flags may be repeated. They apply in the order given, all or none, and rewrite no data. The
command waits for new indexes.`,
		Example: `  freshet alter data/shop items --add colour=string --default colour=black --rename title=name
  freshet alter data/shop items --add-index price --drop-text name
  freshet alter data/shop visits --expire seen:30d`,
	}
	var changes []alter.Change
	cmd.Flags().SortFlags = false
	for _, kind := range alter.Kinds {
		define := cmd.Flags().Func
		if kind.Switch {
			define = cmd.Flags().BoolFunc
		}
		define(kind.Name, kind.Usage, func(arg string) error {
			changes = append(changes, alter.Change{kind.Name: arg})
			return kind.Check(arg)
		})
	}
	cmd.Args = cobra.MatchAll(positional, func(*cobra.Command, []string) error {
		if len(changes) == 0 {
			return usagef("name a change, such as --add COL=TYPE")
		}
		return nil
	})
	request := func(args []string) alter.Request { return alter.Request{Table: args[1], Changes: changes} }
	a.writerCommand(cmd, func(ctx context.Context, db *freshet.DB, args []string) error { return request(args).Apply(ctx, db) })
	return orRemote(cmd, func(args []string) ([]byte, error) { return json.Marshal(request(args)) })
}

func dropCommand(a *app) *cobra.Command {
	return a.writerCommand(&cobra.Command{
		Use:     "drop DB TABLE",
		Short:   "Remove a table; tags keep it, and gc frees it",
		Example: "  freshet drop data/shop items",
	}, func(ctx context.Context, db *freshet.DB, args []string) error { return db.DropTable(ctx, args[1]) })
}
