//go:build linux

// Bounds measures what large changes and odd shapes cost, at a size N and at ten times that,
// and holds each figure to its bound. docs/benchmarks.md has the method.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/freshet-db/freshet/bench/internal/measure"
)

// A trial is one case. It runs in a process of its own, whose peak of memory is then the case's.
type trial struct {
	name, title string
	n           int
	// prepare, which may be nil, fills a folder beforehand, in another process.
	prepare func(ctx context.Context, dir string, n int) error
	// run returns a figure for each of rows.
	run  func(ctx context.Context, dir string, n int) ([]float64, error)
	rows []row
}

// A row is one figure of a trial.
type row struct {
	what   string
	format func(float64) string
	bound  bound
}

// trials are in the order of the table.
var trials = slices.Concat(
	largeChanges,
	manyThings,
	largeIndexes,
	wideScans,
	fullSorts,
	oldSnapshots,
	diskUse,
)

func main() {
	only := flag.String("run", "", "run only these `cases`")
	child := flag.Int("child", 0, "run one case at this `size` in this process, in the prepared folder that -in names")
	in := flag.String("in", "", "the `folder` for -child")
	measure.Main(func(ctx context.Context, env measure.Env) error {
		var names []string
		for _, t := range trials {
			names = append(names, t.name)
		}
		chosen, err := measure.Sections(*only, names...)
		if err != nil {
			return err
		}
		if *child > 0 {
			return trials[slices.Index(names, *only)].report(ctx, *in, *child)
		}
		table := measure.NewTable("Case", "N", "Measure", "At N", "At 10 N", "Bound", "Result")
		defer table.Print()
		for _, t := range trials {
			if chosen[t.name] {
				if err := t.addTo(ctx, table, env); err != nil {
					return fmt.Errorf("%s: %w", t.name, err)
				}
			}
		}
		return nil
	})
}

func (t trial) addTo(ctx context.Context, table *measure.Table, env measure.Env) error {
	n := env.Scaled(t.n)
	small, err := t.at(ctx, env.Dir, n)
	if err != nil {
		return err
	}
	large, err := t.at(ctx, env.Dir, 10*n)
	if err != nil {
		return err
	}
	title, size := t.title, measure.Number(float64(n))
	for i, r := range t.rows {
		verdict := ""
		if r.bound.holds != nil {
			verdict = measure.Verdict(r.bound.holds(small[i], large[i]))
		}
		table.Add(title, size, r.what, r.format(small[i]), r.format(large[i]), r.bound.text, verdict)
		title, size = "", ""
	}
	return nil
}

// at returns the trial's figures at a size.
func (t trial) at(ctx context.Context, parent string, n int) (figures []float64, _ error) {
	dir := filepath.Join(parent, t.name)
	defer os.RemoveAll(dir)
	defer os.Remove(dir + ".json")
	if t.prepare != nil {
		if err := t.prepare(ctx, dir, n); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", "-run", t.name, "-child", strconv.Itoa(n), "-in", dir, "-dir", parent)
	if profile := flag.Lookup("cpuprofile").Value.String(); profile != "" {
		cmd.Args = append(cmd.Args, "-cpuprofile", fmt.Sprintf("%s.%s.%d", profile, t.name, n))
	}
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(dir + ".json")
	if err != nil {
		return nil, err
	}
	return figures, json.Unmarshal(text, &figures)
}

// report runs the trial in this process, and leaves its figures beside its folder.
func (t trial) report(ctx context.Context, dir string, n int) error {
	figures, err := t.run(ctx, dir, n)
	if err != nil {
		return err
	}
	text, err := json.Marshal(figures)
	if err != nil {
		return err
	}
	return os.WriteFile(dir+".json", text, 0o600)
}
