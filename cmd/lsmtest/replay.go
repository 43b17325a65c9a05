package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/adapter"
	"github.com/freshet-db/freshet/lsmtest"
)

func replayCommand(out, log *terminal) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "replay [flags] FILE... -- COMMAND...",
		Short:   "Play saved scripts as they stand, up to the first failure",
		Example: "  lsmtest replay testdata/*.lsm -- python3 adapter.py",
	}
	d := newDriver(cmd, log)
	sweeping := cmd.Flags().Bool("sweep", false, "play each with a crash, and a failure, at every storage operation")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, err := d.parse(cmd, args)
		if err != nil {
			return err
		}
		if len(files) == 0 {
			return fmt.Errorf("FILE is missing: %s", cmd.UseLine())
		}
		scripts := make([]lsmtest.Script, len(files))
		for i, file := range files {
			if scripts[i], err = readScript(file); err != nil {
				return err
			}
		}
		how := play
		if *sweeping {
			how = sweep
		}
		return d.drive(cmd.Context(), func(a *adapter.Adapter) error {
			for i, s := range scripts {
				remarks, err := how(cmd.Context(), a.Open, s)
				if err != nil {
					return fmt.Errorf("%s: %w", files[i], err)
				}
				out.say(files[i] + ": passed" + remarks)
			}
			return nil
		})
	}
	return cmd
}

func play(ctx context.Context, open lsmtest.Factory, s lsmtest.Script) (remarks string, err error) {
	report, err := lsmtest.PlayAndReport(ctx, open, s)
	for _, why := range slices.Sorted(maps.Keys(report.Weakened)) {
		remarks += fmt.Sprintf("\n  weakened (%d): %s", report.Weakened[why], why)
	}
	return remarks, err
}

func sweep(ctx context.Context, open lsmtest.Factory, s lsmtest.Script) (remarks string, err error) {
	points, err := lsmtest.Sweep(ctx, open, s)
	return fmt.Sprintf(" at %d crash points", points), err
}
