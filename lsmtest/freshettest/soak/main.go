// Soak plays random histories and crash sweeps on every variant of Freshet in
// package freshettest, on all cores, and reports what they covered.
//
//	go run ./lsmtest/freshettest/soak -histories 100000 -crashes 10000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"time"
)

func main() {
	// The live heap is tiny, so by default the collector would hardly ever rest.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(int64(512*(runtime.GOMAXPROCS(0)+1)) << 20)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if stop(); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	s := &soak{log: stderr}
	flags := flag.NewFlagSet("soak", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.IntVar(&s.histories, "histories", 3000, "random histories to play")
	flags.IntVar(&s.large, "large", 0, "histories at true size to play")
	flags.IntVar(&s.crashes, "crashes", 1000, "least number of crash points to sweep")
	flags.IntVar(&s.steps, "steps", 50, "steps in the longest history")
	flags.IntVar(&s.patience, "failures", 1, "failures after which to stop")
	flags.Uint64Var(&s.seed, "seed", 1, "picks the histories")
	only := flags.String("variant", "", "run this variant alone")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 || s.histories < 0 || s.large < 0 || s.crashes < 0 || s.steps < 1 || s.patience < 1 {
		return errors.New("it takes only flags: -histories, -large and -crashes from 0, -steps and -failures from 1")
	}
	if err := s.choose(*only); err != nil {
		return err
	}
	start := time.Now()
	s.run(ctx)
	s.report(stdout, time.Since(start))
	if s.failures > 0 {
		return fmt.Errorf("%d failed; save each script under lsmtest/freshettest/testdata", s.failures)
	}
	return errors.Join(ctx.Err(), checkGoroutines())
}

// checkGoroutines fails if any that the engine started outlives it for long.
func checkGoroutines() error {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		var stacks strings.Builder
		if err := pprof.Lookup("goroutine").WriteTo(&stacks, 2); err != nil {
			return err
		}
		if !strings.Contains(stacks.String(), "created by github.com/freshet-db/") {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("goroutines have leaked:\n%s", &stacks)
		}
	}
}
