package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// demoFiles are the sample, by the names that the steps use.
var demoFiles = map[string]string{
	"items.csv": `id,title,price,embedding
1,Red running shoes,59.00,[0.9 0.1 0.0]
2,Blue walking shoes,45.50,[0.8 0.3 0.1]
3,Atlas of rivers,18.00,[0.0 0.2 0.9]
4,Red rain jacket,89.00,[0.5 0.8 0.0]
5,Pocket compass,12.50,[0.1 0.5 0.7]
`,
	"updates.jsonl": `{"id": 1, "title": "Map of running trails", "price": 9.5, "embedding": [0.1, 0.1, 0.9]}
{"id": 3, "title": "Atlas of rivers, 2nd edition", "price": 24, "embedding": [0.0, 0.2, 0.9]}
`,
}

const demoDB = "shop"

var demoSteps = []struct {
	comment string
	args    []string
}{
	{"Create a table from a file, with a vector index.",
		[]string{"ingest", demoDB, "items", "items.csv", "--key", "id", "--vector", "embedding:cosine"}},
	{"Look at it.",
		[]string{"scan", demoDB, "items", "--format", "table"}},
	{"Overwrite two rows: the running shoes become a map, and the atlas costs more.",
		[]string{"ingest", demoDB, "items", "updates.jsonl"}},
	{"Filter. The atlas is missing, since its old price is gone.",
		[]string{"scan", demoDB, "items", "--where", "price < 20", "--columns", "id,title,price", "--format", "table"}},
	{"Search. The running shoes were the nearest to this vector, but they are gone too.",
		[]string{"search", demoDB, "items", "--near", "[1, 0, 0]", "-k", "2", "--columns", "id,title", "--format", "table"}},
}

func demoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "demo",
		Short:   "Run an ingest, an overwrite, a filtered scan and a vector search on a sample",
		Long:    "Run an ingest, an overwrite, a filtered scan and a vector search on a sample, in a temporary folder.",
		Example: "  freshet demo",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context()) },
	}
}

func (a *app) demo(ctx context.Context) error {
	signal.Ignore(syscall.SIGPIPE) // so that the folder goes even if the reader leaves early
	dir, err := os.MkdirTemp("", "freshet-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for name, content := range demoFiles {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	gap := ""
	for _, step := range demoSteps {
		var shown, args []string
		for _, arg := range step.args {
			shown = append(shown, arg)
			if strings.Contains(arg, " ") {
				shown[len(args)] = "'" + arg + "'"
			}
			if arg == demoDB || demoFiles[arg] != "" {
				arg = filepath.Join(dir, arg)
			}
			args = append(args, arg)
		}
		if _, err := fmt.Fprintf(a.stdout, "%s# %s\n$ freshet %s\n", gap, step.comment, strings.Join(shown, " ")); err != nil {
			return err
		}
		gap = "\n"
		if run(ctx, args, a.stdin, a.stdout, a.stderr.out) != 0 {
			return fmt.Errorf("the demo's %s failed", args[0])
		}
	}
	return nil
}
