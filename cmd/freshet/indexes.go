package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
)

var metrics = []string{string(freshet.L2), string(freshet.Cosine), string(freshet.Dot)}

// indexFlags name the indexes that a table should have.
type indexFlags struct {
	vector, ordered, text []string
	coder                 bool
}

func addIndexFlags(cmd *cobra.Command) *indexFlags {
	x, f := &indexFlags{}, cmd.Flags()
	f.StringArrayVar(&x.vector, "vector", nil, "index `COL[:METRIC]` for --near, by l2 (the default), cosine or dot (repeatable)")
	f.StringArrayVar(&x.ordered, "index", nil, "index a `COLUMN` for filters by equality, range or IN (repeatable)")
	f.StringArrayVar(&x.text, "text", nil, "index a `COLUMN` for --match (repeatable)")
	f.BoolVar(&x.coder, "coder-graph", false, "build --vector indexes with coder/hnsw instead of Freshet's own graph")
	return x
}

func (x *indexFlags) list() (indexes []freshet.Index, err error) {
	if x.coder && len(x.vector) == 0 {
		return nil, usagef("--coder-graph needs --vector")
	}
	var opts []freshet.IndexOption
	if x.coder {
		opts = append(opts, freshet.WithCoderGraph())
	}
	for _, spec := range x.vector {
		index, err := vectorIndex(spec, opts...)
		if err != nil {
			return nil, err
		}
		indexes = append(indexes, index)
	}
	for _, column := range x.ordered {
		indexes = append(indexes, freshet.OrderedIndex(column))
	}
	for _, column := range x.text {
		indexes = append(indexes, freshet.TextIndex(column))
	}
	return indexes, nil
}

// namesMetric reports whether the metric of a column's vector index was given, and is not just the default.
func (x *indexFlags) namesMetric(column string) bool { return !slices.Contains(x.vector, column) }

// vectorIndex reads COL[:METRIC].
func vectorIndex(spec string, opts ...freshet.IndexOption) (freshet.Index, error) {
	column, metric := spec, string(freshet.L2)
	if cut := strings.LastIndexByte(spec, ':'); cut >= 0 {
		column, metric = spec[:cut], strings.ToLower(spec[cut+1:])
	}
	if !slices.Contains(metrics, metric) {
		return freshet.Index{}, usagef("%q is not a metric; choose from %s", metric, strings.Join(metrics, ", "))
	}
	return freshet.VectorIndex(column, freshet.Metric(metric), opts...), nil
}
