// Lsmtest checks a storage engine in any language for stale rows and lost writes.
//
// It runs the checks of package lsmtest on an adapter, a program that answers
// JSON lines on its standard input. The manual is docs/lsmtest-protocol.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// version is set by the linker in a release.
var version string

func main() {
	// The adapter has a process group of its own, so only this process can end it,
	// and must outlive these signals to do so. SIGPIPE is no reason to stop: a write
	// to a dead adapter raises it too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// A failure is an error that is no fault of the command line.
type failure struct{ error }

// run executes one command line and returns its exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	out, log := &terminal{out: stdout}, &terminal{out: stderr}
	root := rootCommand(out, log)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	log.say("lsmtest: " + strings.TrimPrefix(err.Error(), "lsmtest: "))
	if _, failed := errors.AsType[failure](err); failed {
		return exitFailure
	}
	log.say(fmt.Sprintf("Run '%s --help' for usage.", cmd.CommandPath()))
	return exitUsage
}

func rootCommand(out, log *terminal) *cobra.Command {
	root := &cobra.Command{
		Use:   "lsmtest",
		Short: "Check a storage engine in any language for stale rows and lost writes",
		Long: `Lsmtest checks a storage engine in any language for stale rows and lost writes.

COMMAND starts an adapter: a program that answers JSON lines on its standard input, as
docs/lsmtest-protocol.md describes. The exit status is 0, 1 for a failure, or 2 for wrong usage.`,
		Example: `  lsmtest run --save failure.lsm -- python3 adapter.py
  lsmtest replay failure.lsm -- python3 adapter.py`,
		Version:           buildVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE:              func(*cobra.Command, []string) error { return errors.New("name a command: run, replay or list") },
	}
	root.AddCommand(runCommand(out, log), replayCommand(out, log), listCommand(out))
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "" {
		return info.Main.Version
	} else if version == "" {
		return "(devel)"
	}
	return version
}

// A terminal prints text that may quote an adapter, and must not obey it.
type terminal struct {
	mu  sync.Mutex
	out io.Writer
}

// say prints text and a newline, with Go's escapes for all that is not printable
// other than newlines and tabs. A script comes out unchanged.
func (t *terminal) say(text string) {
	var b strings.Builder
	for text = strings.TrimRight(text, "\n"); text != ""; {
		r, size := utf8.DecodeRuneInString(text)
		if r == '\n' || r == '\t' || r != utf8.RuneError && strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprintln(t.out, b.String())
}
