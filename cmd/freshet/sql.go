package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
)

func sqlCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sql DB SELECT",
		Short: "Run one SELECT over one table",
		Long: `Run one SELECT over one table, with WHERE, GROUP BY, HAVING, ORDER BY and LIMIT.

With a LIMIT, ORDER BY distance(column, ?) is a vector search, ORDER BY score(column, ?) DESC a
text search, and hybrid(score(...), distance(...)) DESC both. To delete rows, use freshet delete.
For joins and the rest of SQL, hand the rows to DuckDB with --format arrow.`,
		Example: `  freshet sql data/shop 'SELECT category, count(*) AS n FROM items WHERE price > ? GROUP BY category' --arg 10
  freshet sql data/shop "SELECT id, title FROM items WHERE meta->>'lang' = 'en' ORDER BY created DESC LIMIT 20"
  freshet sql data/shop 'SELECT id FROM items ORDER BY distance(embedding, ?) LIMIT 3' --arg '[0.9, 0.1, 0]'`,
	}
	var values []any
	addArgFlag(cmd, &values)
	addAtFlag(cmd)
	addMemoryFlag(cmd)
	explain := cmd.Flags().Bool("explain", false, "print the plan, and what each source read, instead of the rows")
	out := a.addOutputFlags(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		return a.reading(cmd, args[0], func(_ *freshet.DB, snap *freshet.Snapshot) error {
			switch rows, err := snap.Query(ctx, args[1], values...); {
			case err != nil:
				return err
			case *explain:
				return out.explain(rows)
			default:
				return out.stream(rows)
			}
		})
	})
}
