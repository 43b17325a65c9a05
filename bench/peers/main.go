// Peers measures Freshet beside Pebble, DuckDB and hnswlib, each at its own job.
// It needs Linux, a C++ compiler and hnswlib's headers. docs/benchmarks.md has
// the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

var sections = []string{"upserts", "gets", "latency", "single", "scan", "beside", "build", "search", "filters", "churn"}

// A bench is one run of the command.
type bench struct {
	measure.Env
	measure.Comparisons
	chosen, sets     map[string]bool
	fashionDir, plot string
	alone, graph     bool
	longRounds       int

	recalls quiz.FilterTable
}

func main() {
	b := &bench{Comparisons: measure.NewComparisons(), recalls: quiz.NewFilterTable()}
	only := flag.String("run", "", "run only these `sections`: "+strings.Join(sections, ","))
	sets := flag.String("sets", "", "search only these `sets`: clustered,fashion (default both, or clustered above scale 1)")
	flag.StringVar(&b.fashionDir, "fashion", "/usr/share/datasets/fashion-mnist", "the `directory` of Fashion-MNIST")
	flag.StringVar(&b.plot, "plot", "", "draw recall against throughput, with coder/hnsw too, in this SVG `file`")
	flag.BoolVar(&b.alone, "alone", false, "run Freshet without its peers")
	flag.BoolVar(&b.graph, "graph", false, "search a graph, not the index that Freshet chooses")
	flag.IntVar(&b.longRounds, "long-rounds", 0, "`runs` of each timed load and graph build (default -rounds, or 1 above scale 1)")
	measure.Main(func(ctx context.Context, env measure.Env) (err error) {
		b.Env = env
		if b.chosen, err = measure.Sections(*only, sections...); err != nil {
			return err
		}
		if *sets == "" && b.Scale > 1 {
			*sets = "clustered"
		}
		if b.sets, err = measure.Sections(*sets, "clustered", "fashion"); err != nil {
			return err
		}
		return b.run(ctx)
	})
}

func (b *bench) run(ctx context.Context) error {
	if b.longRounds <= 0 {
		b.longRounds = b.Rounds
		if b.Scale > 1 {
			b.longRounds = 1
		}
	}
	if b.longRounds != b.Rounds {
		fmt.Printf("Runs of each timed load and graph build: %d.\n\n", b.longRounds)
	}
	defer b.recalls.Print()
	defer b.Print()
	for _, suite := range []func(context.Context) error{b.keyValue, b.singleRows, b.scans, b.vectors} {
		if err := suite(ctx); err != nil {
			return err
		}
	}
	return nil
}

// wants reports whether any of the sections is to be run.
func (b *bench) wants(sections ...string) bool {
	for _, name := range sections {
		if b.chosen[name] {
			return true
		}
	}
	return false
}

func (b *bench) newDir() (string, error) { return os.MkdirTemp(b.Dir, "") }

// agree fails if an answer is not the model's.
func agree[T comparable](who string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s answered %+v, and the model %+v", who, got, want)
	}
	return nil
}
