// Package measure holds what the benchmark commands share: flags, turns and
// medians, the counters that Linux keeps for a process, and Markdown tables.
package measure

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

// An Env is the settings that every command has.
type Env struct {
	Dir    string // removed when the command ends
	Scale  float64
	Rounds int
}

// Main adds the common flags, parses the command line and calls run.
func Main(run func(context.Context, Env) error) {
	var env Env
	flag.StringVar(&env.Dir, "dir", os.TempDir(), "keep the data in a new folder under this `directory`")
	flag.Float64Var(&env.Scale, "scale", 1, "multiply the number of rows by this `factor`")
	flag.IntVar(&env.Rounds, "rounds", 3, "report the median of this many `runs`")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`; timed work has the tag \"timed\"")
	flag.Parse()
	log.SetFlags(log.Ltime)
	if err := env.run(*profile, run); err != nil {
		log.Fatal(err)
	}
}

func (e Env) run(profile string, run func(context.Context, Env) error) (err error) {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	}
	if !(e.Scale >= 0.001 && e.Scale <= 40) || e.Rounds < 1 {
		return errors.New("-scale must be from 0.001 to 40, and -rounds at least 1")
	}
	if e.Dir, err = os.MkdirTemp(e.Dir, "freshet-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(e.Dir)
	if profile != "" {
		f, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second interrupt ends a peer that has no context
	fmt.Printf("%s; scale %g; medians of %d.\n\n", hardware(), e.Scale, e.Rounds)
	return run(ctx, e)
}

// Scaled returns n times the scale, and at least 1.
func (e Env) Scaled(n int) int { return max(1, int(math.Round(float64(n)*e.Scale))) }

// Capped is Scaled for amounts that shrink in a small run but do not grow in a large one.
func (e Env) Capped(n int) int { return min(n, e.Scaled(n)) }

// Turn shortens a time in a small run.
func (e Env) Turn(d time.Duration) time.Duration { return time.Duration(float64(d) * min(1, e.Scale)) }

// Sections returns the set of names in a list with commas. An empty list means all.
func Sections(list string, all ...string) (map[string]bool, error) {
	names := all
	if list != "" {
		names = strings.Split(list, ",")
	}
	chosen := map[string]bool{}
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("there is no section %q; choose from %s", name, strings.Join(all, ","))
		}
		chosen[name] = true
	}
	return chosen, nil
}

// A Side runs once and returns its figure.
type Side func() (float64, error)

// OnCores holds Go to some cores, its collector included, while a side runs.
func OnCores(cores int, side Side) Side {
	return func() (float64, error) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		return side()
	}
}

// InTurn runs the sides one after another, round after round, and returns the
// median of each. That of a nil side is zero.
func InTurn(rounds int, sides ...Side) ([]float64, error) {
	figures := make([][]float64, len(sides))
	for range rounds {
		for i, side := range sides {
			if side == nil {
				continue
			}
			figure, err := side()
			if err != nil {
				return nil, err
			}
			figures[i] = append(figures[i], figure)
		}
	}
	medians := make([]float64, len(sides))
	for i := range sides {
		medians[i] = Quantile(figures[i], 0.5)
	}
	return medians, nil
}

// Quantile returns the least value that a share q of the values do not exceed,
// or zero if there are none.
func Quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[max(0, int(math.Ceil(q*float64(len(values))))-1)]
}

// Seconds times work. In a profile, the work and the goroutines that it starts
// have the tag "timed", with the given name as its value.
func Seconds(name string, work func() error) (seconds float64, err error) {
	pprof.Do(context.Background(), pprof.Labels("timed", name), func(context.Context) {
		start := time.Now()
		err = work()
		seconds = time.Since(start).Seconds()
	})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return seconds, nil
}

// Rate returns the units per second of work that does n of them.
func Rate(name string, n int, work func() error) (float64, error) {
	seconds, err := Seconds(name, work)
	return float64(n) / seconds, err
}

// Repeat calls step for about d, and returns its units per second.
func Repeat(name string, d time.Duration, step func() (units int, err error)) (float64, error) {
	total := 0
	seconds, err := Seconds(name, func() error {
		for start := time.Now(); total == 0 || time.Since(start) < d; {
			n, err := step()
			if err != nil {
				return err
			}
			total += max(n, 1)
		}
		return nil
	})
	return float64(total) / seconds, err
}

// Settle collects garbage and waits until the process is idle, so that one
// side's background work does not fall in the turn of the next.
func Settle() {
	runtime.GC()
	for last := ""; ; time.Sleep(60 * time.Millisecond) {
		ticks := cpuTicks()
		if ticks == last {
			return
		}
		last = ticks
	}
}
