// Vectors measures vector search on large, changing tables, beside hnswlib, faiss,
// ScaNN and LanceDB. It needs Linux, a C++ compiler, hnswlib's headers, the files
// of ../sets/make.py and the packages of requirements.txt. docs/benchmarks.md has
// the method.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

var (
	sections = []string{"load", "search", "churn", "filters", "follower", "beside", "burst", "drift", "lancedb"}
	peers    = []string{"hnswlib", "faiss", "scann", "lancedb"}
	// recalls are those at which speeds are compared.
	recalls = []float64{0.95, 0.99}
)

// A bench is one run of the command.
type bench struct {
	measure.Env
	measure.Comparisons
	chosen, peers             map[string]bool
	cache, python, main, plot string
	prepare                   bool

	figures, settings, lance *measure.Table
	filters                  quiz.FilterTable
	panels                   []quiz.Panel
}

func main() {
	b := &bench{
		Comparisons: measure.NewComparisons(),
		figures:     measure.NewTable("Measure", "Figure", "Must reach", "Aim", "Result"),
		settings:    measure.NewTable("Search", "Side", "Queries/s", "Settings"),
		lance:       measure.NewTable("LanceDB", "Rows/s", "Hits asked for", "Recall", "Queries/s", "Hits that were deleted"),
		filters:     quiz.NewFilterTable(),
	}
	var names []string
	for _, s := range sources {
		names = append(names, s.name)
	}
	cache, _ := os.UserCacheDir()
	only := flag.String("run", "", "run only these `sections`: "+strings.Join(sections, ","))
	sets := flag.String("sets", "", "use only these `sets`: "+strings.Join(names, ","))
	against := flag.String("peers", "", "run only these `peers`: "+strings.Join(peers, ","))
	alone := flag.Bool("alone", false, "run Freshet without its peers")
	flag.StringVar(&b.main, "main", "text", "the `set` of the plot, and of the sections from filters on")
	flag.StringVar(&b.cache, "cache", filepath.Join(cache, "freshet-bench"), "the `directory` of the sets, their answers and the peers' indexes")
	flag.StringVar(&b.python, "python", "", "the `interpreter` that has requirements.txt (default venv/bin/python in the cache)")
	flag.StringVar(&b.plot, "plot", "", "draw recall against throughput in this SVG `file`")
	flag.BoolVar(&b.prepare, "prepare", false, "only fill the cache, which a run otherwise does as it goes")
	measure.Main(func(ctx context.Context, env measure.Env) (err error) {
		b.Env, b.python = env, cmp.Or(b.python, filepath.Join(b.cache, "venv/bin/python"))
		if b.chosen, err = measure.Sections(*only, sections...); err != nil {
			return err
		}
		if b.peers, err = measure.Sections(*against, peers...); err != nil {
			return err
		}
		if *alone {
			clear(b.peers)
		}
		chosenSets, err := measure.Sections(*sets, names...)
		if err != nil {
			return err
		}
		if !slices.Contains(names, b.main) {
			return fmt.Errorf("there is no set %q; choose from %s", b.main, strings.Join(names, ","))
		}
		if b.plot != "" && (!chosenSets[b.main] || !b.chosen["search"]) {
			return fmt.Errorf("-plot needs the section search on the set %s", b.main)
		}
		return b.run(ctx, chosenSets)
	})
}

func (b *bench) run(ctx context.Context, sets map[string]bool) error {
	defer func() {
		b.Print()
		for _, t := range []*measure.Table{b.figures, b.filters.Table, b.lance, b.settings} {
			t.Print()
		}
	}()
	for _, src := range sources {
		if !sets[src.name] {
			continue
		}
		if err := b.runSet(ctx, src); err != nil {
			return fmt.Errorf("%s: %w", src.name, err)
		}
	}
	return nil
}

func (b *bench) runSet(ctx context.Context, src source) error {
	s, err := b.openSet(src)
	if err != nil {
		return err
	}
	if b.prepare {
		return s.fillCache(ctx)
	}
	if b.wants("load", "search", "churn") {
		if err := s.loadAndChurn(ctx); err != nil {
			return err
		}
	}
	if s.name != b.main {
		return nil
	}
	for _, suite := range []func(context.Context) error{s.live, s.drift, s.lanceDB} {
		if err := suite(ctx); err != nil {
			return err
		}
	}
	if b.plot == "" {
		return nil
	}
	return quiz.Plot(b.plot, b.panels)
}

// wants reports whether any of the sections is to be run.
func (b *bench) wants(sections ...string) bool {
	return slices.ContainsFunc(sections, func(name string) bool { return b.chosen[name] })
}

// judge reports a figure that stands by itself.
func (b *bench) judge(name, text string, figure float64, unit string, t measure.Target) {
	cells := []string{name, text}
	if t.Must > 0 {
		cells = append(cells, t.Judge(figure, unit)...)
	}
	b.figures.Add(cells...)
}
