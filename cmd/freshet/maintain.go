package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
)

func flushCommand(a *app) *cobra.Command {
	return orRemote(a.writerCommand(&cobra.Command{
		Use:   "flush DB",
		Short: "Move the memtables to generations, and wait for the indexes",
		Long: `Move the memtables to generations, and wait for the indexes.

Written rows are durable without it. It makes the next open faster, and searches too.`,
		Example: "  freshet flush data/shop\n  freshet flush grpc://127.0.0.1:8815",
	}, func(ctx context.Context, db *freshet.DB, _ []string) error {
		if err := db.Flush(ctx); err != nil {
			return err
		}
		return db.WaitForIndexes(ctx)
	}), nil)
}

func compactCommand(a *app) *cobra.Command {
	return orRemote(a.writerCommand(&cobra.Command{
		Use:     "compact DB",
		Short:   "Rewrite each table without its dead rows, and wait for the indexes",
		Example: "  freshet compact data/shop && freshet gc data/shop --retention 0",
	}, func(ctx context.Context, db *freshet.DB, _ []string) error { return db.Compact(ctx) }), nil)
}

func upgradeCommand(a *app) *cobra.Command {
	return a.writerCommand(&cobra.Command{
		Use:   "upgrade DB",
		Short: "Move a database and all its branches to the newest format",
		Long: `Move a database and all its branches to the newest stored format. No data is rewritten.

Older releases then refuse the database, running ones too, and there is no way back. So first give
this release to every process that uses it.`,
		Example: "  freshet upgrade data/shop",
	}, func(ctx context.Context, db *freshet.DB, _ []string) error { return db.Upgrade(ctx) })
}

func gcCommand(a *app) *cobra.Command {
	var retention period
	var retentionCap limit
	cmd := a.dbCommand(maintenance, &cobra.Command{
		Use:   "gc DB",
		Short: "Delete the files that no tag, branch or recent version needs",
		Example: `  freshet gc data/shop
  freshet gc data/shop --retention 0
  freshet gc data/shop --retention-cap 1GiB`,
	}, func(ctx context.Context, db *freshet.DB, _ []string) error {
		var opts []freshet.GCOption
		if retention.given {
			opts = append(opts, freshet.Retain(retention.Duration))
		}
		if retentionCap.given {
			opts = append(opts, freshet.RetainAtMost(retentionCap.bytes))
		}
		return db.GC(ctx, opts...)
	})
	cmd.Flags().Var(retention.flag(), "retention", "keep the versions of this period (default: the one stored in the database)")
	cmd.Flags().Var(retentionCap.flag(), "retention-cap", "keep no more of them than fit in this, or none for no cap (default: the stored one)")
	return cmd
}
