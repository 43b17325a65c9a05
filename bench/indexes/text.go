package main

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

const (
	topK = 10
	// audited is the number of queries of each length whose every match is compared.
	audited = 20
)

// A document is a Debian package.
type document struct {
	Package     string `json:"package"`
	Description string `json:"description"`
}

// A textSearch returns the names of the k packages that best match any of some words.
type textSearch func(words string, k int) ([]string, error)

func text(ctx context.Context, env measure.Env, shared string, alone bool) error {
	docs, err := readDocuments(filepath.Join(shared, "data", "debian-1-release.jsonl.gz"), filepath.Join(shared, "data", "debian-2-security.jsonl.gz"))
	if err != nil {
		return err
	}
	docs = docs[:env.Capped(len(docs))]
	db, err := freshet.Open(ctx, filepath.Join(env.Dir, "text"), freshet.WithParallelism(1))
	if err != nil {
		return err
	}
	defer db.Close()
	ours, err := indexText(ctx, db, docs)
	if err != nil {
		return err
	}
	var theirs textSearch
	if !alone {
		peer, err := newBleve(filepath.Join(env.Dir, "bleve"), docs)
		if err != nil {
			return err
		}
		defer peer.Close()
		theirs = peer.search
	}

	t := measure.NewTable("Words in a query", "Freshet, queries/s", "Bleve", "Ratio", "Matches in common", "Top 10 in common")
	for words := 1; words <= 3; words++ {
		queries := drawQueries(docs, max(audited, env.Capped(500)), words)
		rates, err := measure.InTurn(env.Rounds, textRate("Freshet text", ours, queries), textRate("Bleve text", theirs, queries))
		if err != nil {
			return err
		}
		cells := []string{fmt.Sprint(words), measure.Number(rates[0])}
		if !alone {
			all, top, err := agreement(ours, theirs, queries, len(docs))
			if err != nil {
				return err
			}
			cells = append(cells, measure.Number(rates[1]), measure.Times(rates[0]/rates[1]), measure.Percent(all), measure.Percent(top))
		}
		t.Add(cells...)
	}
	t.Print()
	return nil
}

// readDocuments returns the last description of each package, by name.
func readDocuments(paths ...string) ([]document, error) {
	byName := map[string]document{}
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		z, err := gzip.NewReader(f)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for lines := json.NewDecoder(z); lines.More(); {
			var d document
			if err := lines.Decode(&d); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			byName[d.Package] = d
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b document) int { return strings.Compare(a.Package, b.Package) }), nil
}

func indexText(ctx context.Context, db *freshet.DB, docs []document) (textSearch, error) {
	schema, err := freshet.SchemaOf[document]()
	if err != nil {
		return nil, err
	}
	t, err := db.EnsureTable(ctx, "packages", freshet.TableSpec{
		Schema: schema, Key: []string{"package"}, Indexes: []freshet.Index{freshet.TextIndex("description")},
	})
	if err != nil {
		return nil, err
	}
	if err := freshet.UpsertStructs(ctx, t, docs); err != nil {
		return nil, err
	}
	return func(words string, k int) ([]string, error) {
		found, err := t.SearchText(ctx, freshet.Match{Text: words, K: k, Columns: []string{"package"}})
		if err != nil {
			return nil, err
		}
		defer found.Release()
		column := found.Column(0).(*array.String)
		names := make([]string, column.Len())
		for i := range names {
			names[i] = column.Value(i)
		}
		return names, nil
	}, db.Compact(ctx)
}

// drawQueries takes the words of each query from one description, so a word is
// asked for as often as it is written.
func drawQueries(docs []document, n, length int) []string {
	word := regexp.MustCompile(`^\pL+$`)
	rng := rand.New(rand.NewPCG(1, uint64(length)))
	var queries []string
	for len(queries) < n {
		words := strings.Fields(strings.ToLower(docs[rng.IntN(len(docs))].Description))
		words = slices.DeleteFunc(words, func(w string) bool { return !word.MatchString(w) })
		slices.Sort(words)
		if words = slices.Compact(words); len(words) >= length {
			rng.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
			queries = append(queries, strings.Join(words[:length], " "))
		}
	}
	return queries
}

func textRate(name string, search textSearch, queries []string) measure.Side {
	if search == nil {
		return nil
	}
	return func() (float64, error) {
		measure.Settle()
		return measure.Repeat(name, 200*time.Millisecond, func() (int, error) {
			for _, q := range queries {
				names, err := search(q, topK)
				if err != nil {
					return 0, err
				}
				if len(names) == 0 {
					return 0, fmt.Errorf("nothing matches %q, which is from a description", q)
				}
			}
			return len(queries), nil
		})
	}
}

// agreement returns the share of all matches, and of the best, that both sides
// find. The first must be nearly whole: only the analysers' corners differ.
func agreement(ours, theirs textSearch, queries []string, docs int) (all, top float64, err error) {
	if all, err = overlap(ours, theirs, queries[:audited], docs); err != nil {
		return 0, 0, err
	}
	if all < 0.99 {
		return 0, 0, fmt.Errorf("only %s of the matches are found by both Freshet and Bleve", measure.Percent(all))
	}
	top, err = overlap(ours, theirs, queries, topK)
	return all, top, err
}

func overlap(ours, theirs textSearch, queries []string, k int) (float64, error) {
	common, total := 0, 0
	for _, q := range queries {
		a, err := ours(q, k)
		if err != nil {
			return 0, err
		}
		b, err := theirs(q, k)
		if err != nil {
			return 0, err
		}
		union := slices.Concat(a, b)
		slices.Sort(union)
		common += len(union) - len(slices.Compact(union))
		total += max(len(a), len(b))
	}
	return float64(common) / float64(total), nil
}
