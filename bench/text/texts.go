package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

const topK = 10

// readTexts returns the lines of a file. Any that the scale asks for beyond those are the first
// half of one and the second half of another.
func readTexts(path string, env measure.Env) ([]string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; sets/texts.py makes it", err)
	}
	texts := strings.Split(strings.TrimSpace(string(data)), "\n")
	lines, rng := len(texts), rand.New(rand.NewPCG(1, 1))
	for len(texts) < env.Scaled(lines) {
		a, b := strings.Fields(texts[rng.IntN(lines)]), strings.Fields(texts[rng.IntN(lines)])
		texts = append(texts, strings.Join(slices.Concat(a[:len(a)/2], b[len(b)/2:]), " "))
	}
	return texts[:env.Scaled(lines)], nil
}

// A kind of query is "any", "all" or "phrase", of some words.
type kind struct {
	mode  string
	words int
}

var kinds = []kind{{"any", 1}, {"any", 2}, {"any", 3}, {"any", 6}, {"all", 2}, {"all", 3}, {"phrase", 2}, {"phrase", 3}}

func (k kind) String() string {
	return fmt.Sprintf(map[string]string{"any": "any of %d", "all": "all of %d", "phrase": "a phrase of %d"}[k.mode], k.words)
}

func (k kind) match(words string, top int) freshet.Match {
	m := freshet.Match{Text: words, All: k.mode == "all", K: top, Columns: []string{"id"}}
	if k.mode == "phrase" {
		m.Text, m.Query = "", `"`+words+`"`
	}
	return m
}

var asciiWord = regexp.MustCompile(`^[a-z]+$`)

// draw takes the words of each query from one text, so a word is asked for as often as it is written.
func (k kind) draw(texts []string, n int) (queries []string, _ error) {
	rng := rand.New(rand.NewPCG(2, uint64(k.words)))
	for tries := 0; len(queries) < n; tries++ {
		if tries > 1000*n {
			return nil, fmt.Errorf("too few texts have the words for %s", k)
		}
		words := strings.Fields(strings.ToLower(texts[rng.IntN(len(texts))]))
		if len(words) < k.words {
			continue
		}
		if k.mode != "phrase" {
			rng.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
		}
		words = words[rng.IntN(len(words)-k.words+1):][:k.words]
		distinct := len(slices.Compact(slices.Sorted(slices.Values(words)))) == k.words
		if distinct && !slices.ContainsFunc(words, func(w string) bool { return !asciiWord.MatchString(w) }) {
			queries = append(queries, strings.Join(words, " "))
		}
	}
	return queries, nil
}
