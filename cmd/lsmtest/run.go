package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/adapter"
	"github.com/freshet-db/freshet/lsmtest"
)

// runFlags are [lsmtest.Config] as a command line has it.
type runFlags struct {
	lsmtest.Config
	require, skip []string
	tables        string
	progress      bool
}

func runCommand(out, log *terminal) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run random histories, the named scenarios, fault sweeps and concurrent calls",
		Long: `Run random histories, the named scenarios, fault sweeps and concurrent calls, as far as the adapter's
capabilities allow. It stops at the first failure, and prints that as a shrunk script.`,
		Example: "  lsmtest run --histories 1000 --require search,reopen --save failure.lsm -- python3 adapter.py",
	}
	var f runFlags
	d, flags := newDriver(cmd, log), cmd.Flags()
	flags.Uint64Var(&f.Seed, "seed", 0, "picks the histories")
	flags.IntVar(&f.Histories, "histories", 300, "the number of random histories")
	flags.IntVar(&f.Steps, "steps", 50, "the length of the longest history")
	flags.IntVar(&f.LargeHistories, "large-histories", 3, "the number of histories with tens of thousands of rows")
	flags.IntVar(&f.Sweeps, "sweeps", 3, "the number of histories to play with a fault at every storage operation")
	flags.IntVar(&f.Shrinks, "shrinks", 3000, "the plays that shrinking a failure may cost")
	flags.BoolVar(&f.SkipScenarios, "no-scenarios", false, "leave out all the named scenarios")
	flags.StringSliceVar(&f.SkipNamed, "skip-scenario", nil, "leave out the scenarios with these `NAMES`")
	flags.StringSliceVar(&f.require, "require", nil, "fail unless these `CAPABILITIES` are put to use")
	flags.StringSliceVar(&f.skip, "skip", nil, "treat these `CAPABILITIES` as absent")
	flags.BoolVar(&f.NoNUL, "no-nul", false, "put no NUL in strings")
	flags.StringVar(&f.tables, "tables", "", "use the tables of the script in `FILE` for histories and sweeps")
	flags.BoolVar(&f.progress, "progress", false, "print a line after every ten histories, and after each sweep")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		extra, err := d.parse(cmd, args)
		if err != nil {
			return err
		}
		if len(extra) > 0 {
			return fmt.Errorf("%q is one argument too many: %s", extra[0], cmd.UseLine())
		}
		cfg, err := f.config(log)
		if err != nil {
			return err
		}
		return d.drive(cmd.Context(), func(a *adapter.Adapter) error {
			cfg.NoNUL = cfg.NoNUL || a.Hello.NoNUL
			report, err := lsmtest.Check(cmd.Context(), a.Open, cfg)
			if err == nil {
				out.say(report.String())
			}
			return err
		})
	}
	return cmd
}

func (f runFlags) config(log *terminal) (cfg lsmtest.Config, err error) {
	cfg = f.Config
	// On a command line 0 means none. In a Config it means the default.
	for _, count := range []*int{&cfg.Histories, &cfg.LargeHistories, &cfg.Sweeps, &cfg.Shrinks} {
		if *count < 0 {
			return cfg, fmt.Errorf("%d is no count: give 0 for none", *count)
		} else if *count == 0 {
			*count = -1
		}
	}
	if cfg.Steps < 1 {
		return cfg, errors.New("--steps must be at least 1")
	}
	if _, err = known("scenario", f.SkipNamed, scenarioNames()); err != nil {
		return cfg, err
	}
	if cfg.Require, err = known("capability", f.require, lsmtest.KnownCapabilities()); err != nil {
		return cfg, err
	}
	if cfg.Skip, err = known("capability", f.skip, lsmtest.KnownCapabilities()); err != nil {
		return cfg, err
	}
	if f.progress {
		cfg.Progress = func(r *lsmtest.Report) {
			if r.Histories%10 == 0 || r.Histories == f.Histories {
				log.say(fmt.Sprintf("%d histories, %d steps, %d crash points", r.Histories, r.Steps, r.CrashPoints))
			}
		}
	}
	if f.tables != "" {
		var s lsmtest.Script
		s, err = readScript(f.tables)
		cfg.Tables = s.Tables()
	}
	return cfg, err
}

// known returns names as members of all.
func known[Name ~string](what string, names []string, all []Name) (found []Name, err error) {
	for _, name := range names {
		if !slices.Contains(all, Name(name)) {
			return nil, fmt.Errorf("no %s is called %q; 'lsmtest list' prints the names", what, name)
		}
		found = append(found, Name(name))
	}
	return found, nil
}

func scenarioNames() (names []string) {
	for name := range lsmtest.Scenarios() {
		names = append(names, name)
	}
	return names
}

func listCommand(out *terminal) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "Print the names of the capabilities and the scenarios",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			out.say("capabilities:")
			for _, c := range lsmtest.KnownCapabilities() {
				out.say("  " + string(c))
			}
			out.say("scenarios:\n  " + strings.Join(scenarioNames(), "\n  "))
		},
	}
}
