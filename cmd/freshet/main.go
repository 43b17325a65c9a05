// Freshet loads files into a Freshet database, queries it and looks after it.
//
// Run "freshet demo" for a tour and "freshet --help" for the commands. The manual is docs/cli.md.
//
// The command owns flags, messages and exit statuses. It reaches a database only through the public API.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/types/cell"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// version is set by the linker in a release.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // the first signal closes the database; a second ends the process
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// app is what the commands of one run share.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	stderr *console
	branch string
}

const groupOther = "Other commands:"

// run executes one command line and returns its exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: &console{out: stderr}}
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	started := false
	eachCommand(root, func(cmd *cobra.Command) {
		if body := cmd.RunE; body != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error { started = true; return body(cmd, args) }
		}
	})
	cmd, err := root.ExecuteContextC(ctx)
	a.stderr.show("")
	if err == nil {
		return 0
	}
	a.stderr.say("freshet: %s", strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted"))
	if _, misused := errors.AsType[usageError](err); started && !misused {
		return exitFailure
	}
	a.stderr.say("Run '%s --help' for usage.", cmd.CommandPath())
	return exitUsage
}

func (a *app) root() *cobra.Command {
	root := parent(&cobra.Command{
		Use:   "freshet",
		Short: "Tables by primary key, with scans and searches that never return a stale row",
		Long: `Freshet keeps tables by primary key, with scans and searches that never return a stale row.

DB is a folder or s3://bucket/prefix. FILE is JSON Lines, JSON, CSV, TSV, Parquet or Arrow,
gzipped or not, or - for standard input. The exit status is 0, 1 for a failure, or 2 for wrong usage.`,
		Example: `  freshet demo
  freshet ingest data/shop items items.csv --key id
  freshet scan data/shop items --where 'price < 20'`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	})
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(explainFlagError)
	root.PersistentFlags().StringVar(&a.branch, "branch", "", "work on the branch `NAME` instead of main")
	section := func(title string, commands ...func(*app) *cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, build := range commands {
			cmd := build(a)
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Write, as the only writer:", ingestCommand, deleteCommand, alterCommand, dropCommand, flushCommand, compactCommand, upgradeCommand)
	section("Read, also beside a running writer:",
		getCommand, scanCommand, sqlCommand, searchCommand, recallCommand, changesCommand, infoCommand, publishCommand, serveCommand)
	section("Look after a database, also beside a running writer:",
		tagCommand, branchCommand, copyCommand, gcCommand, verifyCommand)
	section(groupOther, demoCommand, salvageCommand, lakeCommand, shardCommand)
	addHelp(root)
	root.SetCompletionCommandGroupID(groupOther)
	root.InitDefaultCompletionCmd()
	eachCommand(root, fillIn)
	return root
}

// addHelp adds cobra's help command, which by itself would succeed on an unknown one.
func addHelp(root *cobra.Command) {
	root.SetHelpCommandGroupID(groupOther)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  freshet help branch merge"
	help.Args = func(_ *cobra.Command, args []string) error {
		cmd, rest, err := root.Find(args)
		if err == nil && len(rest) > 0 {
			return unknownCommand(cmd, rest[0])
		}
		return err
	}
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, visit)
	}
}

// doing completes a command with its work.
func doing(cmd *cobra.Command, work func(ctx context.Context, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return work(cmd.Context(), args) }
	return cmd
}

// parent makes a command that only holds others. Cobra by itself would succeed on an unknown one.
func parent(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(subcommands...)
	cmd.Args, cmd.SuggestionsMinimumDistance = cobra.ArbitraryArgs, 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknownCommand(cmd, args[0])
		}
		cmd.SetOut(cmd.ErrOrStderr())
		_ = cmd.Help() // it cannot fail
		return usagef("name a command")
	}
	return cmd
}

func unknownCommand(parent *cobra.Command, name string) error {
	if near := parent.SuggestionsFor(name); len(near) > 0 {
		return usagef("unknown command %q; did you mean %s?", name, strings.Join(near, " or "))
	}
	return usagef("unknown command %q", name)
}

// positional checks arguments against the capitalised words of the command's Use, of which the last may
// be [OPTIONAL] or REPEATED... .
func positional(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	needed := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name[0] == '[' })
	switch {
	case len(args) < len(needed):
		return usagef("%s is missing: %s", strings.TrimSuffix(needed[len(args)], "..."), cmd.UseLine())
	case len(args) > len(names) && !strings.Contains(cmd.Use, "..."):
		return usagef("%q is one argument too many: %s", args[len(names)], cmd.UseLine())
	}
	return nil
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
		return unknownCommand(cmd, cmd.Flags().Arg(0)) // the flag is that of the command that was meant
	}
	if rest, ok := strings.CutPrefix(err.Error(), "unknown shorthand flag: '"); ok && rest[0] >= '0' && rest[0] <= '9' {
		return usagef("%w (put -- before a negative number)", err)
	}
	return err
}

// usageError is a fault in the command line that only the command itself can see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func buildVersion() string {
	module := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(version, module, "(devel)")
}

// plural returns a count with its noun, such as "1 row" or "4,812 rows".
func plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return cell.Thousands(int64(n)) + " " + noun
}

// fillIn gives a command what follows from its Use: the check of its arguments, and the completion of
// its TABLE. To cobra's own completion commands it gives examples.
func fillIn(cmd *cobra.Command) {
	switch {
	case cmd.Name() == "completion":
		parent(cmd).Example = "  source <(freshet completion bash)"
	case cmd.HasParent() && cmd.Parent().Name() == "completion":
		cmd.Example = "  freshet completion " + cmd.Name() + " > freshet." + cmd.Name()
	case cmd.Args == nil:
		cmd.Args = positional
	}
	if strings.Contains(cmd.Use, " DB TABLE") {
		cmd.ValidArgsFunction = completeTable
	}
}

func completeTable(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) != 1 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	a := &app{stderr: &console{out: cmd.ErrOrStderr()}, branch: cmd.Flag("branch").Value.String()}
	_ = a.using(context.Background(), args[0], readOnly(), func(db *freshet.DB) error { // a failure offers nothing
		names = slices.DeleteFunc(db.Tables(), func(name string) bool { return cell.Escape(name) != name })
		return nil
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}
