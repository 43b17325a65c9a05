package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

// jobHistories is the most histories in one job.
const jobHistories = 250

type variant struct {
	name     string
	factory  lsmtest.Factory
	middling bool
	done     lsmtest.Report
}

// A soak hands out jobs to the variants in turn: the histories, then the sweeps.
// Those at true size go to the first variant, since most of the others are too slow for them.
type soak struct {
	histories, large, crashes, steps, patience int
	seed                                       uint64
	log                                        io.Writer
	variants                                   []*variant

	mu                      sync.Mutex // guards what follows, and the variants' reports
	jobs, planned, failures int
	done                    lsmtest.Report
}

func (s *soak) choose(only string) error {
	var names []string
	for name, o := range freshettest.Variants() {
		if names = append(names, name); only == "" || only == name {
			s.variants = append(s.variants, &variant{name: name, factory: freshettest.Factory(o), middling: o.Middling})
		}
	}
	if s.variants == nil {
		return fmt.Errorf("there is no variant %q; there are %v", only, names)
	}
	return nil
}

func (s *soak) run(ctx context.Context) {
	var workers sync.WaitGroup
	// One more than the cores, since an engine that retries sleeps.
	for range runtime.GOMAXPROCS(0) + 1 {
		workers.Go(func() {
			for v, cfg := s.next(); v != nil && ctx.Err() == nil; v, cfg = s.next() {
				r, err := lsmtest.Check(ctx, v.factory, cfg)
				// Shrinking can take many minutes, and an interrupt must not lose its failure.
				if _, failed := errors.AsType[*lsmtest.Failure](err); !failed && ctx.Err() != nil {
					err = nil
				}
				s.finish(v, r, err)
			}
		})
	}
	workers.Wait()
}

// next returns the next job, or a nil variant.
func (s *soak) next() (*variant, lsmtest.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cfg := lsmtest.Config{Seed: s.seed*1_000_000 + uint64(s.jobs), Histories: -1, Sweeps: -1, LargeHistories: -1, Steps: s.steps, SkipScenarios: true}
	switch {
	case s.failures >= s.patience:
		return nil, cfg
	case s.large > 0:
		const kinds = 3 // a check takes them in turn
		cfg.LargeHistories, cfg.Require = min(kinds, s.large), []lsmtest.Capability{lsmtest.Large}
		s.large, s.jobs = s.large-cfg.LargeHistories, s.jobs+1
		return s.variants[0], cfg
	case s.planned < s.histories:
		cfg.Histories = min(jobHistories, (s.histories-1)/len(s.variants)+1, s.histories-s.planned)
		s.planned += cfg.Histories
	case s.done.CrashPoints < s.crashes:
		cfg.Sweeps, cfg.Skip = 1, []lsmtest.Capability{lsmtest.Concurrent}
	default:
		return nil, cfg
	}
	s.jobs++
	v := s.variants[(s.jobs-1)%len(s.variants)]
	if v.middling {
		cfg.LargeHistories = 0 // it has none at true size, but the history of all types is made for its blocks
	}
	return v, cfg
}

func (s *soak) finish(v *variant, r lsmtest.Report, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	add(&v.done, r)
	add(&s.done, r)
	if err != nil {
		s.failures++
		fmt.Fprintf(s.log, "FAIL with -seed %d on %s: %v\n", s.seed, v.name, err)
	}
	if s.done.Histories%10_000 < r.Histories || s.done.CrashPoints%2000 < r.CrashPoints {
		fmt.Fprintf(s.log, "%d histories, %d crash points\n", s.done.Histories, s.done.CrashPoints)
	}
}

func add(sum *lsmtest.Report, r lsmtest.Report) {
	if sum.Lengths == nil {
		sum.Lengths, sum.Layouts, sum.Weakened = map[int]int{}, map[string]int{}, map[string]int{}
	}
	sum.Histories += r.Histories
	sum.LargeHistories += r.LargeHistories
	sum.Steps += r.Steps
	sum.CrashPoints += r.CrashPoints
	sum.FailPoints += r.FailPoints
	sum.ConcurrentCalls += r.ConcurrentCalls
	for length, n := range r.Lengths {
		sum.Lengths[length] += n
	}
	for layout, n := range r.Layouts {
		sum.Layouts[layout] += n
	}
	for why, n := range r.Weakened {
		// A job is a small part of a check, and leaves most capabilities to the others.
		if !strings.HasSuffix(why, "no step used them") {
			sum.Weakened[why] += n
		}
	}
}

func (s *soak) report(out io.Writer, took time.Duration) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	defer w.Flush()
	fmt.Fprintln(w, "histories\tsteps\tat true size\tcrash points\tfailed operations\tconcurrent calls\t  variant")
	for _, v := range append(s.variants, &variant{name: "all", done: s.done}) {
		r := v.done
		fmt.Fprintf(w, "%d\t%d\t%d\t%d\t%d\t%d\t  %s\n", r.Histories, r.Steps, r.LargeHistories, r.CrashPoints, r.FailPoints, r.ConcurrentCalls, v.name)
	}
	tens := map[int]int{}
	for length, n := range s.done.Lengths {
		tens[(length-1)/10] += n
	}
	fmt.Fprintln(w, "\nhistories\t  steps")
	for _, ten := range slices.Sorted(maps.Keys(tens)) {
		fmt.Fprintf(w, "%d\t  %d to %d\n", tens[ten], 10*ten+1, 10*ten+10)
	}
	fmt.Fprintln(w, "\nreads\t  layout")
	for _, layout := range slices.Sorted(maps.Keys(s.done.Layouts)) {
		fmt.Fprintf(w, "%d\t  %s\n", s.done.Layouts[layout], layout)
	}
	fmt.Fprintln(w, "\ntimes\t  checked less than stated")
	for _, why := range slices.Sorted(maps.Keys(s.done.Weakened)) {
		fmt.Fprintf(w, "%d\t  %s\n", s.done.Weakened[why], why)
	}
	fmt.Fprintf(w, "\n%d failures with seed %d, in %v on %d cores\n", s.failures, s.seed, took.Round(time.Second), runtime.GOMAXPROCS(0))
}
