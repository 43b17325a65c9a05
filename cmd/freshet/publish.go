package main

import (
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lake"
)

func init() { register(groupRead, publishCommand) }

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
		Args: positional,
	}
	cmd.Flags().BoolVar(&opts.Rewrite, "rewrite", false, "write files again instead of giving them deletion vectors")
	cmd.Flags().BoolVar(&opts.RawNanos, "raw-nanos", false, "publish nanosecond timestamps as integers, since Delta's stop at microseconds")
	cmd.Flags().Var(&retention, "retention", "keep the files of older Delta versions for this long (default: the mirror's own period, or 7 days)")
	addAtFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if retention.given {
			opts.Retention = max(retention.Duration, 1) // zero would mean the default
		}
		dst, err := openStore(ctx, args[2])
		if err != nil {
			return err
		}
		publish := func(table *freshet.Table) error {
			r, err := lake.Publish(ctx, table, dst, opts)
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
		return a.reading(ctx, args[0], func(db *freshet.DB) error {
			table, err := db.Table(args[1])
			if err != nil {
				return err
			}
			return publish(table)
		})
	}
	return cmd
}
