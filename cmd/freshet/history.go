package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
)

func tagCommand(a *app) *cobra.Command {
	return parent(&cobra.Command{
		Use:   "tag",
		Short: "Create, list and delete names for states of the database",
		Example: `  freshet tag create data/shop monday
  freshet scan data/shop items --at monday`,
	}, a.dbCommand(maintenance, &cobra.Command{
		Use:     "create DB NAME",
		Short:   "Name the present state, and keep it until the tag is deleted",
		Example: "  freshet tag create data/shop monday",
	}, func(ctx context.Context, db *freshet.DB, args []string) error {
		return db.CreateTag(ctx, args[1])
	}), a.dbCommand(maintenance, &cobra.Command{
		Use:     "delete DB NAME",
		Short:   "Delete a tag",
		Example: "  freshet tag delete data/shop monday",
	}, func(ctx context.Context, db *freshet.DB, args []string) error {
		return db.DeleteTag(ctx, args[1])
	}), a.listCommand(&cobra.Command{
		Short:   "Print the tags",
		Example: "  freshet tag list data/shop",
	}, func(ctx context.Context, db *freshet.DB) (any, error) {
		tags, err := db.Tags(ctx)
		for i := range tags {
			tags[i].Created = tags[i].Created.Truncate(time.Second)
		}
		return tags, err
	}))
}

func branchCommand(a *app) *cobra.Command {
	return parent(&cobra.Command{
		Use:   "branch",
		Short: "Create, list, merge and delete forks of the database",
		Example: `  freshet branch create data/shop sale
  freshet ingest data/shop items prices.csv --patch --branch sale
  freshet branch merge data/shop sale`,
	}, a.dbCommand(maintenance, &cobra.Command{
		Use:     "create DB NAME",
		Short:   "Fork every table of the current branch, without copying data",
		Example: "  freshet branch create data/shop sale",
	}, func(ctx context.Context, db *freshet.DB, args []string) error {
		return db.CreateBranch(ctx, args[1])
	}), deleteBranchCommand(a), a.listCommand(&cobra.Command{
		Short:   "Print the branches",
		Example: "  freshet branch list data/shop",
	}, listBranches), mergeCommand(a))
}

func deleteBranchCommand(a *app) *cobra.Command {
	var w writerFlags
	cmd := a.dbCommand(func() []freshet.Option { return append(w.options(), maintenance()...) }, &cobra.Command{
		Use:     "delete DB NAME",
		Short:   "Delete a branch; the next gc frees its data",
		Example: "  freshet branch delete data/shop sale",
	}, func(ctx context.Context, db *freshet.DB, args []string) error {
		return suggestTakeover(db.DeleteBranch(ctx, args[1]), args[0])
	})
	cmd.Flags().BoolVar(&w.takeover, "takeover", false, "on an object store, delete it even if its writer has not closed")
	return cmd
}

// listCommand completes a command that prints a slice of structs.
func (a *app) listCommand(cmd *cobra.Command, list func(context.Context, *freshet.DB) (any, error)) *cobra.Command {
	out := a.addOutputFlags(cmd)
	cmd.Use = "list DB"
	return a.dbCommand(readOnly, cmd, func(ctx context.Context, db *freshet.DB, _ []string) error {
		rows, err := list(ctx, db)
		if err != nil {
			return err
		}
		return out.structs(rows)
	})
}

func listBranches(ctx context.Context, db *freshet.DB) (any, error) {
	type row struct {
		Name    string
		Parent  *string
		Created *time.Time
	}
	branches, err := db.Branches(ctx)
	rows := make([]row, len(branches))
	for i, b := range branches {
		rows[i].Name = b.Name
		if b.Parent != "" {
			rows[i].Parent, rows[i].Created = &b.Parent, new(b.Created.Truncate(time.Second))
		}
	}
	return rows, err
}

func mergeCommand(a *app) *cobra.Command {
	var prefer string
	sides := map[string]freshet.MergeOption{"source": freshet.PreferSource(), "target": freshet.PreferTarget()}
	cmd := a.writerCommand(&cobra.Command{
		Use:   "merge DB NAME",
		Short: "Bring a fork's changes into the current branch, as its only writer",
		Long: `Bring what the fork NAME has changed into the current branch, all or nothing.

A key or a schema that both have changed, in different ways, stops the merge unless --prefer picks a side.`,
		Example: `  freshet branch merge data/shop sale
  freshet branch merge data/shop sale --prefer source`,
	}, func(ctx context.Context, db *freshet.DB, args []string) error {
		result, err := db.MergeBranch(ctx, args[1], sides[prefer])
		if _, ok := errors.AsType[*freshet.MergeError](err); ok {
			return fmt.Errorf("%w (--prefer source or --prefer target)", err)
		} else if err != nil {
			return err
		}
		summary := fmt.Sprintf("merged %s: wrote %s and deleted %d", args[1], plural(result.Upserted, "row"), result.Deleted)
		if len(result.Conflicts) > 0 {
			summary += fmt.Sprintf("; settled %s for the %s", plural(len(result.Conflicts), "conflict"), prefer)
		}
		a.stderr.say("%s", summary)
		return nil
	})
	choiceFlag(cmd, &prefer, "prefer", "decide conflicts for the source (NAME) or the target (the current branch)", "source", "target")
	return cmd
}
