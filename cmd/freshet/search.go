package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/internal/alter"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

func searchCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "search DB TABLE",
		Short: "Print the rows nearest to a vector, that best match some words, or both",
		Long: `Print the live rows nearest to a vector, with their _distance, or those that best match some
words, with their _score. A filter applies before the top k are chosen.

--query takes what people type in a search box: words that must all be there, "a phrase", prefix*,
-excluded, and this OR that. --match takes plain words. With --near, either makes a hybrid search:
its _score joins the two rankings, and _distance or _text_score is NULL if that side lacks the row.

--queries runs one search for each row of a file, numbered from 0 in a _query column. Its vectors
are in the column named like the searched one, or else in its only list of numbers.

` + languagesHelp(),
		Example: `  freshet search data/shop items --near '[0.9, 0.1, 0]' -k 3 --where 'price < 50'
  freshet search data/shop items --queries wishes.parquet --columns id
  freshet search data/shop items --match 'red shoes'
  freshet search data/shop items --query '"running shoes" -blue' --highlight
  freshet search data/shop items --near '[0.9, 0.1, 0]' --match 'red shoes'`,
	}
	q, f := freshet.Nearest{K: 10}, cmd.Flags()
	f.SortFlags = false
	near := f.String("near", "", "search for a `VECTOR`, such as '[1,2,3]'")
	queries := f.String("queries", "", "search for each vector in a `FILE`")
	words := addTextFlags(cmd)
	f.StringVar(&q.Column, "column", "", "the `COLUMN` to search, if the table has several that could be meant; in a hybrid search, that of the vectors")
	addKFlag(cmd, &q.K)
	addWhereFlag(cmd, &q.Where, &q.Args)
	addColumnsFlag(cmd, &q.Columns)
	f.BoolVar(&q.Exact, "exact", false, "compare with every row, and leave the index aside")
	f.Var(atLeast(&q.Ef, 1), "ef", "the rows that the index considers: more is slower and finds better neighbours")
	choiceFlag(cmd, &q.Metric, "metric", "l2, cosine or dot (default: that of the index, else l2)", alter.Metrics...)
	farthest := f.Float32("max-distance", 0, "leave out the rows whose _distance is more than `D`")
	explain := f.Bool("explain", false, "print the routes taken and the rows scored, instead of the rows")
	addAtFlag(cmd)
	out, read := a.addOutputFlags(cmd), addInputFlags(cmd, &fileio.Options{})
	cmd.MarkFlagsOneRequired("near", "queries", "match", "query")
	cmd.MarkFlagsMutuallyExclusive("near", "queries")
	cmd.MarkFlagsMutuallyExclusive("queries", "match", "query")
	cmd.MarkFlagsMutuallyExclusive("explain", "match", "query")
	return doing(cmd, func(ctx context.Context, args []string) (err error) {
		if err := cmp.Or(nonEmpty(cmd, "near", "queries"), words.check()); err != nil {
			return err
		}
		if cmd.Flag("max-distance").Changed {
			q.MaxDistance = farthest
			if math.IsNaN(float64(*farthest)) {
				return usagef("--max-distance takes a number")
			}
		}
		q.Columns = trimmed(q.Columns)
		if *near != "" {
			if q.Vector, err = parseVector(*near); err != nil {
				return err
			}
		}
		return a.readingTable(cmd, args, func(t table) (err error) {
			if !words.given() || *near != "" {
				if _, err := t.searchedField(""); err != nil {
					return err
				}
			}
			var hits arrow.RecordBatch
			switch {
			case *queries != "":
				err = a.searchEach(ctx, t, q, *queries, *read, *explain, out)
			case *explain:
				_, err = t.SearchMany(ctx, q, [][]float32{q.Vector})
			case words.given():
				hits, err = words.search(ctx, t, q)
			default:
				hits, err = t.Search(ctx, q)
			}
			switch {
			case err == nil && *explain: // the handle has made no other searches
				return out.structs([]freshet.SearchStats{t.db.Stats().Search})
			case err == nil && hits != nil:
				return out.batch(hits)
			}
			return err
		})
	})
}

func addKFlag(cmd *cobra.Command, k *int) {
	cmd.Flags().VarP(atLeast(k, 1), "k", "k", "the number of rows for each search")
}

func parseVector(text string) ([]float32, error) {
	if text = strings.TrimSpace(text); !strings.HasPrefix(text, "[") {
		text = "[" + text + "]"
	}
	parsed, err := cell.ParseValue(arrow.Field{Name: "--near", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32)}, text)
	if err != nil || parsed.(*array.List).ListValues().NullN() > 0 {
		return nil, usagef("--near takes a list of numbers that fit a float32, such as '[0.5, 1, 2]'")
	}
	return column.Values[float32](parsed.(*array.List).ListValues().Data()), nil
}

// searchEach searches for each vector in a file, and prints the hits unless it is quiet.
// A NULL vector has none.
func (a *app) searchEach(ctx context.Context, t table, q freshet.Nearest, path string, read fileio.Options, quiet bool, out *output) error {
	none, err := t.SearchMany(ctx, q, nil) // checks the query, and gives the schema
	if err != nil {
		return err
	}
	field, err := t.searchedField(q.Column)
	if err != nil {
		return err
	}
	in, schema, err := a.openQueries(ctx, path, read, field, q.K)
	if err != nil {
		return err
	}
	defer in.Close()
	search := func(emit func(hits arrow.RecordBatch) error) error {
		var before int64
		for batch, err := range in.Batches(ctx, schema) {
			if err != nil {
				return err
			}
			vectors, numbers, err := vectorsOf(batch, before)
			if err != nil {
				return err
			}
			hits, err := t.SearchMany(ctx, q, vectors)
			if err != nil {
				return err
			}
			if err := emit(renumber(hits, numbers)); err != nil {
				return err
			}
			before += batch.Rows.NumRows()
		}
		return nil
	}
	if quiet {
		return search(func(arrow.RecordBatch) error { return nil })
	}
	return out.rows(none.Schema(), func(w *fileio.Writer) error { return search(w.Write) })
}

// searchedField returns the vector column of a name, or without one the first that is indexed, or the first.
func (t table) searchedField(name string) (arrow.Field, error) {
	if at := slices.IndexFunc(t.spec.Indexes, func(x freshet.Index) bool { return x.Metric() != "" }); name == "" && at >= 0 {
		name = t.spec.Indexes[at].Column()
	}
	for _, f := range t.spec.Schema.Fields() {
		if schema.IsVector(f.Type) && (name == "" || name == f.Name) {
			return f, nil
		}
	}
	return arrow.Field{}, fmt.Errorf("table %q has no vector column (the ingest that creates a table makes one with --vector COL)", t.Name())
}

// openQueries opens a file of queries for a vector column, and returns the schema to read it by.
func (a *app) openQueries(ctx context.Context, path string, read fileio.Options, searched arrow.Field, k int) (*fileio.Input, *arrow.Schema, error) {
	const hitsAtOnce = 1 << 16
	read.IgnoreUnknown, read.BatchRows = true, max(1, hitsAtOnce/k)
	in, err := a.openInput([]string{path}, read)
	if err != nil {
		return nil, nil, err
	}
	if !in.BeginsWith(ctx, searched.Name) {
		found, err := in.Infer(ctx)
		if err == nil && found.NumFields() > 0 {
			searched.Name, err = queryColumn(found, searched.Name, path)
		}
		if err != nil {
			in.Close()
			return nil, nil, err
		}
	}
	// Queries keep their precision, whatever that of the column.
	searched.Type = arrow.FixedSizeListOf(searched.Type.(*arrow.FixedSizeListType).Len(), arrow.PrimitiveTypes.Float32)
	return in, arrow.NewSchema([]arrow.Field{searched}, nil), nil
}

func queryColumn(schema *arrow.Schema, searched, path string) (string, error) {
	var lists []string
	for _, f := range schema.Fields() {
		if strings.EqualFold(f.Name, searched) || schema.NumFields() == 1 {
			return f.Name, nil
		}
		if list, ok := f.Type.(arrow.ListLikeType); ok && (arrow.IsFloating(list.Elem().ID()) || arrow.IsInteger(list.Elem().ID())) {
			lists = append(lists, f.Name)
		}
	}
	if len(lists) != 1 {
		return "", fmt.Errorf("%s: name the column of vectors %q; none is, and %d are lists of numbers", path, searched, len(lists))
	}
	return lists[0], nil
}

// vectorsOf returns the vectors of a batch that are not NULL, and the number of each in its file.
func vectorsOf(batch *fileio.Batch, before int64) (vectors [][]float32, numbers []int64, err error) {
	if batch.Rows.NumCols() == 0 {
		return nil, nil, nil
	}
	lists := batch.Rows.Column(0).(*array.FixedSizeList)
	for row := range lists.Len() {
		if lists.IsNull(row) {
			continue
		}
		vector, bad := vectorAt(lists, row)
		if bad >= 0 {
			return nil, nil, fmt.Errorf("%s: column %q: element %d is not a finite number", batch.Where(row), batch.Rows.ColumnName(0), bad)
		}
		vectors, numbers = append(vectors, vector), append(numbers, before+int64(row))
	}
	return vectors, numbers, nil
}

// vectorAt returns a copy of a row of float32 or float16, and -1; or else the
// index of its first element that is not a finite number.
func vectorAt(lists *array.FixedSizeList, row int) (vector []float32, bad int) {
	from, to := lists.ValueOffsets(row)
	elements := lists.ListValues()
	values, first := column.Buffer(elements.Data(), 1), elements.Data().Offset()
	for i := int(from); i < int(to); i++ {
		x := column.FloatAt(values, elements.DataType(), first+i)
		if elements.IsNull(i) || math.IsNaN(x) || math.IsInf(x, 0) {
			return nil, len(vector)
		}
		vector = append(vector, float32(x))
	}
	return vector, -1
}

// renumber replaces each _query of some hits by the number that it indexes.
func renumber(hits arrow.RecordBatch, numbers []int64) arrow.RecordBatch {
	columns, at := slices.Clone(hits.Columns()), hits.NumCols()-2
	queries := slices.Clone(columns[at].(*array.Int64).Int64Values())
	for i, query := range queries {
		queries[i] = numbers[query]
	}
	columns[at] = column.Numbers(arrow.PrimitiveTypes.Int64, queries)
	return array.NewRecordBatch(hits.Schema(), columns, hits.NumRows())
}
