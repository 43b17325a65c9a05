package freshet_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
)

type Item struct {
	ID    int64
	Price float64
	Style [2]float32
}

func run(ctx context.Context) error {
	db, err := freshet.Open(ctx, "data/shop")
	if err != nil {
		return err
	}
	defer db.Close()
	schema, _ := freshet.SchemaOf[Item]()
	items, err := db.EnsureTable(ctx, "items", freshet.TableSpec{
		Schema: schema, Key: []string{"id"}, Indexes: []freshet.Index{freshet.VectorIndex("style", freshet.L2)}})
	if err != nil {
		return err
	}
	rows := []Item{{1, 10, [2]float32{0, 0}}, {2, 20, [2]float32{1, 0}}, {1, 99, [2]float32{9, 9}}}
	if err := freshet.UpsertStructs(ctx, items, rows); err != nil {
		return err
	}
	hits, err := items.Search(ctx, freshet.Nearest{Vector: []float32{0, 0}, K: 1, Where: "price < 50"})
	if err == nil {
		fmt.Println(freshet.ToStructs[Item](hits)) // item 2: the first version of item 1 is gone
	}
	return err
}

func Example_readme() {
	back, dir := must(os.Getwd()), must(os.MkdirTemp("", "freshet"))
	defer os.RemoveAll(dir)
	defer os.Chdir(back) //nolint:errcheck // it was the directory a moment ago
	if err := os.Chdir(dir); err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: [{2 20 [1 0]}] <nil>
}

func TestReadmeHasThisExample(t *testing.T) {
	_, example, _ := strings.Cut(string(must(os.ReadFile("README.md"))), "```go\n")
	example, _, _ = strings.Cut(example, "```")
	if lines := strings.Count(example, "\n"); lines == 0 || lines >= 30 || !strings.Contains(string(must(os.ReadFile("readme_test.go"))), example) {
		t.Errorf("the README's example, of %d lines, is not the one in this file", lines)
	}
}
