package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/base/stream"
	"github.com/freshet-db/freshet/internal/types/column"
)

// Nearest says what a search returns and how hard it looks.
type Nearest struct {
	K       int      // hits for each vector; zero means 10
	Columns []string // in the order wanted; none means all of the table's own
	// Probes is the number of lists to scan: more find better neighbours, more
	// slowly. Zero picks a value for the index, such as 12 of 256 lists.
	Probes int
	Exact  bool // read every vector, and leave the index aside
}

// Search returns the min(K, live) rows nearest to a vector, nearest first, with
// the exact _distance last. Only the choice of neighbours is approximate.
func (ix *Index) Search(ctx context.Context, vector []float32, n Nearest) (arrow.RecordBatch, error) {
	j, err := ix.newJoin(ctx, n, nil)
	if err != nil {
		return nil, err
	}
	defer j.release()
	if err := j.check(vector, finite(vector)); err != nil {
		return nil, fmt.Errorf("the query %w", err)
	}
	return j.run(ctx, [][]float32{vector}, nil)
}

// Join is Search for each row of queries, against one snapshot of the table,
// with each page read once for many queries. A first column, _query, numbers
// the queries from 0. A NULL query has no hits.
//
// The vectors are in the column named like the indexed one, or else in the only
// list of numbers. Join reads queries as its own batches are asked for, and does
// not release it. Release the result if it is not read to its end.
func (ix *Index) Join(ctx context.Context, queries array.RecordReader, n Nearest) (array.RecordReader, error) {
	if queries == nil {
		return nil, errs.Invalid("the queries are nil")
	}
	j, err := ix.newJoin(ctx, n, []arrow.Field{queryField})
	if err != nil {
		return nil, err
	}
	col, err := queryColumn(queries.Schema().Fields(), j.index.Column)
	if err != nil {
		j.release()
		return nil, err
	}
	return stream.Start(new(stream.Reader), j.schema, j.release, func(emit func(arrow.RecordBatch) error) error {
		return j.stream(ctx, queries, col, emit)
	}), nil
}

func queryColumn(fields []arrow.Field, name string) (int, error) {
	if col := fieldIndex(fields, name); col >= 0 && holdsVectors(fields[col]) {
		return col, nil
	}
	col := slices.IndexFunc(fields, holdsVectors)
	if col < 0 || slices.ContainsFunc(fields[col+1:], holdsVectors) {
		return 0, errs.Invalid("the queries need a list of numbers named %q, or only one such list; their columns are %q", name, fieldNames(fields))
	}
	return col, nil
}

// A join is searches with one set of options against one snapshot.
type join struct {
	*coverage
	Nearest
	schema  *arrow.Schema
	columns []int
}

func (ix *Index) newJoin(ctx context.Context, n Nearest, leading []arrow.Field) (*join, error) {
	n.K = cmp.Or(n.K, 10)
	if n.K < 0 || n.K > limits.K {
		return nil, errs.Invalid("k is %d, and must be from 1 to %d", n.K, limits.K)
	}
	if n.Probes < 0 {
		return nil, errs.Invalid("the number of probes, %d, is negative", n.Probes)
	}
	c, err := ix.cover(ctx)
	if err != nil {
		return nil, err
	}
	columns, fields, err := c.snapshot.project(n.Columns)
	for _, added := range append(leading, distanceField) {
		if fieldIndex(fields, added.Name) >= 0 {
			err = errs.Invalid("the table's column %q has the name of one that a search adds; choose the columns without it", added.Name)
		}
	}
	if err != nil {
		c.release()
		return nil, err
	}
	schema := arrow.NewSchema(slices.Concat(leading, fields, []arrow.Field{distanceField}), nil)
	return &join{coverage: c, Nearest: n, schema: schema, columns: columns}, nil
}

func (j *join) check(query []float32, sound bool) error {
	if len(query) != j.index.Dimension {
		return errs.Invalid("has %d elements, and the vectors of column %q have %d", len(query), j.index.Column, j.index.Dimension)
	}
	if !sound {
		return errs.Invalid("has an element that is NULL or not finite")
	}
	return nil
}

// stream runs queries in groups, as large as bounded memory allows.
func (j *join) stream(ctx context.Context, queries array.RecordReader, col int, emit func(arrow.RecordBatch) error) error {
	const groupHits, groupBytes = 1 << 15, 64 << 20
	size := max(min(groupHits, groupBytes/4/j.index.Dimension)/refined(j.K), 1)
	var group [][]float32
	var numbers []int64
	flush := func() error {
		batch, err := j.run(ctx, group, numbers)
		if err != nil {
			return err
		}
		group, numbers = nil, nil
		return emit(batch)
	}
	for number := int64(0); queries.Next(); {
		list := newVectorList(queries.RecordBatch().Column(col))
		for row := 0; row < list.list.Len(); row, number = row+1, number+1 {
			if list.list.IsNull(row) {
				continue
			}
			query, sound := list.at(row)
			if err := j.check(query, sound); err != nil {
				return fmt.Errorf("query %d %w", number, err)
			}
			group, numbers = append(group, slices.Clone(query)), append(numbers, number)
			if len(group) == size {
				if err := flush(); err != nil {
					return err
				}
			}
		}
	}
	if err := queries.Err(); err != nil || len(group) == 0 {
		return err
	}
	return flush()
}

// run answers some queries. With numbers, the result starts with _query.
func (j *join) run(ctx context.Context, queries [][]float32, numbers []int64) (arrow.RecordBatch, error) {
	nearest, err := j.nearest(ctx, queries)
	if err != nil {
		return nil, err
	}
	var refs []ref
	var owners []int64
	var distances []float32
	for q := range nearest {
		for _, h := range nearest[q].Sorted() {
			refs, distances = append(refs, ref(h.ID)), append(distances, h.Distance)
			if numbers != nil {
				owners = append(owners, numbers[q])
			}
		}
	}
	arrays, err := j.snapshot.take(ctx, refs, j.columns)
	if err != nil {
		return nil, err
	}
	if numbers != nil {
		arrays = slices.Insert(arrays, 0, column.Numbers(queryField.Type, owners))
	}
	return array.NewRecordBatch(j.schema, append(arrays, column.Numbers(distanceField.Type, distances)), int64(len(refs))), nil
}
