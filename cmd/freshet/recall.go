package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/limits"
)

const rowID = "_rowid"

func recallCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recall DB TABLE",
		Short: "Measure the recall and speed of a vector index",
		Long: `Search for a sample of a table's own vectors, and print the share of the true nearest rows that
the index finds, against its speed: by default, at a few values of --ef, and for the exact search.

A query's own row is left out of both answers, and a row that ties with a true neighbour counts
as one. Queries run one at a time. --where filters the hits, and not the sample.`,
		Example: `  freshet recall data/shop items
  freshet recall data/shop items -k 100 --ef 200,400 --where 'price < 50'`,
	}
	q, samples, f := freshet.Nearest{K: 10}, 200, cmd.Flags()
	f.SortFlags = false
	f.StringVar(&q.Column, "column", "", "the `COLUMN` to search, if several have an index")
	addKFlag(cmd, &q.K)
	addWhereFlag(cmd, &q.Where, &q.Args)
	f.Var(atLeast(&samples, 1), "samples", "the number of stored vectors to search for")
	efs := f.IntSlice("ef", nil, "the values `N,...` of search --ef to try (default: five, doubling from 2k or 20)")
	addAtFlag(cmd)
	out := a.addOutputFlags(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		if err := nonEmpty(cmd, "column"); err != nil {
			return err
		}
		if len(*efs) == 0 {
			for times := 2; times <= 32; times *= 2 {
				*efs = append(*efs, times*max(q.K, 10))
			}
		} else if slices.Min(*efs) < 1 {
			return usagef("--ef takes whole numbers from 1 up")
		}
		return a.readingTable(cmd, args, func(searched table) error {
			t, err := newTrial(ctx, searched, q, samples)
			if err != nil {
				return err
			}
			rows, err := t.measureAll(ctx, *efs)
			if err != nil {
				return err
			}
			a.stderr.say("recall of the %d nearest in column %q, over %d stored vectors", q.K, t.query.Column, len(t.samples))
			return out.structs(rows)
		})
	})
}

// A recallRow is one line of the output.
type recallRow struct {
	Search           string // default, ef or exact
	Ef               *int64
	Recall           float64
	QueriesPerSecond float64 `freshet:"queries_per_second"`
}

// A sample is a stored vector, to be used as a query.
type sample struct {
	id     uint64
	vector []float32
}

// A trial searches one table for the same samples in several ways.
type trial struct {
	table   table
	query   freshet.Nearest
	samples []sample
}

func newTrial(ctx context.Context, table table, q freshet.Nearest, samples int) (*trial, error) {
	q.Columns = []string{rowID}
	if _, err := table.searchedField(""); err != nil {
		return nil, err
	}
	if _, err := table.SearchMany(ctx, q, nil); err != nil { // checks the query
		return nil, err
	}
	field, err := table.searchedField(q.Column)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(table.spec.Indexes, func(x freshet.Index) bool { return x.Metric() != "" && x.Column() == field.Name }) {
		return nil, fmt.Errorf("column %q has no vector index, so its searches are exact (add one with alter --add-vector %s)", field.Name, field.Name)
	}
	q.Column = field.Name
	t := &trial{table: table, query: q}
	if t.samples, err = sampleVectors(ctx, table, field.Name, samples); err != nil {
		return nil, err
	}
	if len(t.samples) == 0 {
		return nil, fmt.Errorf("table %q has no rows with a vector in column %q", table.Name(), field.Name)
	}
	return t, nil
}

// sampleVectors draws up to n of a column's finite vectors, each as likely as
// any other. The same rows give the same draw, so that runs can be compared.
func sampleVectors(ctx context.Context, table table, column string, n int) ([]sample, error) {
	r, err := table.Scan(ctx, freshet.Query{Columns: []string{rowID, column}})
	if err != nil {
		return nil, err
	}
	defer r.Release()
	var samples []sample
	random, met := rand.New(rand.NewPCG(1, 1)), 0
	for r.Next() {
		ids, lists := r.RecordBatch().Column(0).(*array.Uint64), r.RecordBatch().Column(1).(*array.FixedSizeList)
		for row := range lists.Len() {
			if lists.IsNull(row) {
				continue
			}
			met++
			at := len(samples)
			if at == n {
				at = random.IntN(met)
			}
			if at >= n {
				continue
			}
			vector, bad := vectorAt(lists, row)
			if bad >= 0 {
				continue
			}
			if at == len(samples) {
				samples = append(samples, sample{})
			}
			samples[at] = sample{ids.Value(row), vector}
		}
	}
	// Rows written together are often alike, and would warm the cache for each other.
	random.Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
	return samples, r.Err()
}

// measureAll compares the default search, and that with each Ef, with the exact one.
func (t *trial) measureAll(ctx context.Context, efs []int) ([]recallRow, error) {
	// The first pass is not reported: it loads the index and the vectors.
	if _, _, err := t.run(ctx, t.query); err != nil {
		return nil, err
	}
	q := t.query
	q.Exact = true
	truth, exactRate, err := t.run(ctx, q)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(truth, func(distances []float32) bool { return len(distances) > 0 }) {
		return nil, fmt.Errorf("there are no neighbours to find: no other row of table %q has a vector and passes the filter", t.table.Name())
	}
	var rows []recallRow
	for _, ef := range append([]int{0}, efs...) {
		q.Exact, q.Ef = false, ef
		found, rate, err := t.run(ctx, q)
		if err != nil {
			return nil, err
		}
		row := recallRow{Search: "default", Recall: recallOf(found, truth), QueriesPerSecond: rate}
		if ef > 0 {
			row.Search, row.Ef = "ef", new(int64(ef))
		}
		rows = append(rows, row)
	}
	return append(rows, recallRow{Search: "exact", Recall: 1, QueriesPerSecond: exactRate}), nil
}

// run returns the distances of each sample's K nearest other rows, and the
// searches made in a second.
func (t *trial) run(ctx context.Context, q freshet.Nearest) (distances [][]float32, rate float64, err error) {
	k, start := q.K, time.Now()
	q.K = min(k+1, limits.K) // one more, for the sample's own row
	for _, s := range t.samples {
		q.Vector = s.vector
		hits, err := t.table.Search(ctx, q)
		if err != nil {
			return nil, 0, err
		}
		others := slices.Clone(hits.Column(1).(*array.Float32).Float32Values())
		if own := slices.Index(hits.Column(0).(*array.Uint64).Uint64Values(), s.id); own >= 0 {
			others = slices.Delete(others, own, own+1)
		}
		distances = append(distances, others[:min(k, len(others))])
	}
	elapsed := max(time.Since(start), time.Microsecond) // some clocks tick slowly
	return distances, math.Round(10*float64(len(t.samples))/elapsed.Seconds()) / 10, nil
}

// recallOf returns the share of the true neighbours that were found, rounded
// down to four places. A row is as good as another at the same distance, and a
// row's distance is the same to the bit by every route.
func recallOf(found, truth [][]float32) float64 {
	hits, wanted := 0, 0
	for i, want := range truth {
		wanted += len(want)
		got := found[i]
		for _, d := range want {
			if len(got) > 0 && got[0] <= d {
				hits, got = hits+1, got[1:]
			}
		}
	}
	return math.Floor(10_000*float64(hits)/float64(wanted)) / 10_000
}
