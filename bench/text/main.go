// Text measures text search beside tantivy, and hybrid search beside its two halves.
// docs/benchmarks.md has the method.
package main

import (
	"context"
	"flag"
	"os"
	"path/filepath"

	"github.com/freshet-db/freshet/bench/internal/measure"
)

func main() {
	home, _ := os.UserCacheDir() // without one, the folder is relative
	cache := flag.String("cache", filepath.Join(home, "freshet-bench"), "the `folder` with texts.txt, where tantivy is built too")
	only := flag.String("run", "", "run only these `sections`: words,hybrid")
	alone := flag.Bool("alone", false, "run Freshet without tantivy")
	measure.Main(func(ctx context.Context, env measure.Env) error {
		chosen, err := measure.Sections(*only, "words", "hybrid")
		if err != nil {
			return err
		}
		texts, err := readTexts(filepath.Join(*cache, "texts.txt"), env)
		if err != nil {
			return err
		}
		r := &race{Env: env, Comparisons: measure.NewComparisons(), texts: texts}
		if chosen["words"] && !*alone {
			if r.peer, err = startTantivy(ctx, *cache); err != nil {
				return err
			}
			defer r.peer.stop()
		}
		if chosen["words"] {
			err = r.words(ctx)
		}
		if err == nil && chosen["hybrid"] {
			err = r.hybrid(ctx)
		}
		r.Print()
		return err
	})
}
