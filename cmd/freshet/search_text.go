package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/analysis"
)

func languagesHelp() string {
	help := "A text index is made by ingest --text COL:LANGUAGE, or by alter --add-text. The languages are:"
	for line := range slices.Chunk(analysis.Languages(), 10) {
		help += "\n  " + strings.Join(line, " ")
	}
	return help
}

// languageHint adds to an error about a column that textIndex has named, for want of a language that it knows.
func languageHint(indexes []freshet.Index, err error) string {
	for _, x := range indexes {
		cut := strings.LastIndexByte(x.Column(), ':')
		if cut >= 0 && x.Kind() == "text" && strings.Contains(err.Error(), "no column "+strconv.Quote(x.Column())) {
			return fmt.Sprintf(" (there is no language %q; choose from %s)", x.Column()[cut+1:], strings.Join(analysis.Languages(), ", "))
		}
	}
	return ""
}

// textFlags are those of a search for words, alone or beside a vector.
type textFlags struct {
	freshet.Hybrid
	cmd *cobra.Command
}

func addTextFlags(cmd *cobra.Command) *textFlags {
	x, f := &textFlags{cmd: cmd}, cmd.Flags()
	f.StringVar(&x.Query, "query", "", "search a text index for `TEXT` from a search box")
	f.StringVar(&x.Text, "match", "", "search a text index for any of some `WORDS`")
	f.BoolVar(&x.All, "all", false, "have --match ask for all the words")
	f.Var(flagValue{kind: "COL[:WEIGHT]", set: x.addColumn}, "in", "look for the words in this column (repeatable)")
	f.BoolVar(&x.Highlight, "highlight", false, "add _highlights: the byte ranges of the matches")
	f.Var(weightFlag(&x.TextWeight), "text-weight", "what the words count for in a hybrid search")
	f.Var(weightFlag(&x.VectorWeight), "vector-weight", "what the vector counts for in a hybrid search")
	f.Var(atLeast(&x.Depth, 1), "depth", "the rows that each side of a hybrid search ranks (default: k)")
	return x
}

func weightFlag(weight *float64) flagValue {
	return flagValue{"WEIGHT", "1", func(arg string) (err error) {
		if *weight, err = strconv.ParseFloat(arg, 64); err != nil || !(*weight > 0) {
			return errors.New("give a weight above 0, such as 2 or 0.5")
		}
		return nil
	}}
}

// addColumn reads COL[:WEIGHT]. A column with a colon in its name needs the weight.
func (x *textFlags) addColumn(arg string) error {
	weight := 1.0
	if cut := strings.LastIndexByte(arg, ':'); cut >= 0 {
		if err := weightFlag(&weight).Set(arg[cut+1:]); err != nil {
			return err
		}
		arg = arg[:cut]
	}
	if x.In == nil {
		x.In = map[string]float64{}
	}
	x.In[arg] = weight
	return nil
}

func (x *textFlags) given() bool { return x.cmd.Flag("match").Changed || x.cmd.Flag("query").Changed }

// check refuses the flags that the search has no use for.
func (x *textFlags) check() error {
	f := x.cmd.Flags()
	vector := f.Changed("near") || f.Changed("queries")
	for _, rule := range []struct {
		met          bool
		needs, flags string
	}{
		{x.given(), "--match or --query", "in highlight"},
		{f.Changed("match"), "--match", "all"},
		{vector, "--near or --queries", "ef metric max-distance"},
		{vector && x.given(), "--near with --match or --query", "text-weight vector-weight depth"},
		{vector || x.In == nil, "--near, or else no --in", "column"},
	} {
		for name := range strings.FieldsSeq(rule.flags) {
			if !rule.met && f.Changed(name) {
				return usagef("--%s needs %s", name, rule.needs)
			}
		}
	}
	return nil
}

// search takes from q the vector, if there is one, and what all searches have.
func (x *textFlags) search(ctx context.Context, t table, q freshet.Nearest) (arrow.RecordBatch, error) {
	if !x.cmd.Flag("near").Changed {
		return t.SearchText(ctx, freshet.Match{
			Column: q.Column, In: x.In, Text: x.Text, All: x.All, Query: x.Query, Highlight: x.Highlight,
			K: q.K, Where: q.Where, Columns: q.Columns,
		})
	}
	h := x.Hybrid
	h.VectorColumn, h.Vector, h.Ef, h.Exact, h.Metric, h.MaxDistance = q.Column, q.Vector, q.Ef, q.Exact, q.Metric, q.MaxDistance
	h.K, h.Where, h.Columns = q.K, q.Where, q.Columns
	return t.SearchHybrid(ctx, h)
}
