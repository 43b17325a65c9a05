package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
)

func verifyCommand(a *app) *cobra.Command {
	return doing(&cobra.Command{
		Use:   "verify DB",
		Short: "Read everything that a database keeps, and name what is damaged",
		Long: `Read every manifest, log and file of every branch in full, and name what is damaged.

It changes nothing. After damage, restore a copy or see freshet salvage.`,
		Example: "  freshet verify data/shop",
	}, func(ctx context.Context, args []string) error {
		st, err := openStore(ctx, args[0])
		if err != nil {
			return err
		}
		r, err := freshet.Verify(ctx, st)
		lines := damageLines(r.Damage)
		switch {
		case err == nil:
			lines = append(lines, fmt.Sprintf("ok: %s, %s of %s and %s are whole",
				plural(r.Manifests, "manifest"), plural(r.Files, "file"), sizeText(r.Bytes), plural(r.Records, "log record")))
		case len(r.Damage) > 0 && errors.Is(err, freshet.ErrCorrupt):
			err = fmt.Errorf("%s has %s; restore a copy, or save what is whole with freshet salvage", args[0], plural(len(r.Damage), "damaged object"))
		default:
			err = fmt.Errorf("verifying %s: %w", args[0], err)
		}
		return cmp.Or(a.printLines(lines), err)
	})
}

func damageLines(damage []freshet.Damage) (lines []string) {
	for _, d := range damage {
		lines = append(lines, fmt.Sprintf("damaged: %s: %s", d.Object, d.Reason))
	}
	return lines
}

func salvageCommand(a *app) *cobra.Command {
	return doing(&cobra.Command{
		Use:   "salvage SRC DST",
		Short: "Copy what is whole of a damaged database, and say what was lost",
		Long: `Make a new database from what is whole of one branch of a damaged one, and say what was lost.

Stop the writer of SRC first. SRC is not changed. The exit status is 0 if DST was made, losses or not.`,
		Example: "  freshet salvage data/shop data/saved",
	}, func(ctx context.Context, args []string) error {
		src, err := openStore(ctx, args[0])
		if err != nil {
			return err
		}
		dst, err := openStore(ctx, args[1])
		if err != nil {
			return err
		}
		report, err := freshet.Salvage(ctx, src, dst, freshet.WithBranch(a.branch))
		if err != nil {
			return fmt.Errorf("salvaging %s: %w", args[0], err)
		}
		return a.printLines(salvageLines(report))
	})
}

func salvageLines(r freshet.SalvageReport) []string {
	lines := damageLines(r.Damage)
	for _, l := range r.Lost {
		what := l.Object
		if l.Table != "" {
			what = fmt.Sprintf("%s and %s of table %q, in %s", plural(l.Rows, "row"), plural(l.Deletes, "delete"), l.Table, l.Object)
		}
		lines = append(lines, fmt.Sprintf("lost: %s: %s", what, l.Reason))
	}
	for _, source := range slices.Sorted(maps.Keys(r.ClearedOffsets)) {
		lines = append(lines, fmt.Sprintf("cleared: the offset of %s, which was %d, so that it can be read again", source, r.ClearedOffsets[source]))
	}
	saved := fmt.Sprintf("saved: %s of version %d, and %s", plural(r.Rows, "flushed row"), r.Version, plural(r.Records, "log record"))
	if len(r.Lost) == 0 {
		saved += "; nothing was lost"
	}
	return append(lines, saved)
}
