// Indexes measures the ordered index against a scan, and the text index beside
// Bleve. docs/benchmarks.md has the method.
package main

import (
	"context"
	"flag"
	"log"
	"os"

	"github.com/freshet-db/freshet/bench/internal/measure"
)

func main() {
	only := flag.String("run", "", "run only these `sections`: ordered,text")
	alone := flag.Bool("alone", false, "run Freshet without Bleve")
	measure.Main(func(ctx context.Context, env measure.Env) error {
		chosen, err := measure.Sections(*only, "ordered", "text")
		if err == nil && chosen["ordered"] {
			err = ordered(ctx, env)
		}
		if err != nil || !chosen["text"] {
			return err
		}
		shared := os.Getenv("FRESHET_SHARED")
		if shared == "" {
			log.Print("skipping the text index: FRESHET_SHARED does not name the folder with data/debian-*.jsonl.gz")
			return nil
		}
		return text(ctx, env, shared, *alone)
	})
}
