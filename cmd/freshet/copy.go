package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/storage/probe"
)

func copyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy SRC DST",
		Short: "Back up, restore or move a database",
		Long: `Make a new, writable database from one branch, with its offsets and tags.

DST holds no database until the copy is complete. If it is cut short, the same command goes on from there.

With --update, DST may hold an earlier copy of the same branch. Only what is new is sent, and the earlier
copy stays whole until then. One that has been opened for writing, tagged or forked is refused.`,
		Example: `  freshet copy data/shop s3://backups/shop --update
  freshet copy data/shop data/monday --at monday`,
	}
	addAtFlag(cmd)
	update := cmd.Flags().Bool("update", false, "if DST is an earlier copy, bring it up to date by sending only what is new")
	return doing(cmd, func(ctx context.Context, args []string) error {
		at, err := atOptions(cmd)
		if err != nil {
			return err
		}
		dst, err := openStore(ctx, args[1])
		if err != nil {
			return err
		}
		copyBranch := func(db *freshet.DB) error {
			copyTo := db.CopyTo
			if *update {
				copyTo = db.UpdateCopy
			}
			branches, err := db.Branches(ctx)
			if err == nil {
				err = copyTo(ctx, dst, at...)
			}
			if err == nil {
				a.warnOfOthers(branches)
			}
			return err
		}
		if err := a.using(ctx, args[0], maintenance(), copyBranch); !isStoreFault(err) && !errors.Is(err, probe.ErrIgnored) {
			return err
		}
		// Stores refuse a write in many ways. If the fault was another, it comes again.
		if err = a.using(ctx, args[0], readOnly(), copyBranch); err == nil {
			a.stderr.say("note: %s was copied read-only, since the first attempt failed", args[0])
		}
		return err
	})
}

// isStoreFault reports whether an error is of none of the kinds that the engine itself finds.
func isStoreFault(err error) bool {
	kinds := []error{errs.ErrInvalid, errs.ErrNotFound, errs.ErrExist, errs.ErrConflict, errs.ErrCorrupt, errs.ErrExpired, context.Canceled}
	return err != nil && !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

func (a *app) warnOfOthers(branches []freshet.Branch) {
	var others []string
	for _, b := range branches {
		if b.Name != cmp.Or(a.branch, branch.MainName) {
			others = append(others, b.Name)
		}
	}
	if len(others) > 0 {
		a.stderr.say("warning: other branches were not copied: %s (copy each with --branch)", strings.Join(others, ", "))
	}
}
