package main

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/vecsearch"
)

const vectorColumn = 1

// A tableCopy is the whole table in memory: the side that has no index.
type tableCopy struct {
	schema  *arrow.Schema
	batches []*batchSource // in order of id
}

// copyTable reads every column, a file on each core, and writes nothing.
func copyTable(ctx context.Context, dir string, l layout) (*tableCopy, error) {
	parts, schemas := make([][]*batchSource, files), make([]*arrow.Schema, files)
	err := parallel.For(ctx, files, func(part int) error {
		t, err := lake.Open(ctx, partPath(dir, l, part))
		if err != nil {
			return err
		}
		defer t.Close()
		r, err := t.Scan(ctx, lake.Query{})
		if err != nil {
			return err
		}
		for schemas[part] = r.Schema(); r.Next(); {
			columns := slices.Clone(r.RecordBatch().Columns())
			columns[vectorColumn] = vectorArray(floats(columns[vectorColumn]))
			parts[part] = append(parts[part], &batchSource{columns})
		}
		return r.Err()
	})
	if err != nil {
		return nil, err
	}
	c := &tableCopy{batches: slices.Concat(parts...)}
	fields := schemas[0].Fields()
	fields[vectorColumn].Type = c.batches[0].columns[vectorColumn].DataType()
	c.schema = arrow.NewSchema(fields, nil)
	return c, nil
}

func floats(vectors arrow.Array) []float32 {
	return vectors.(array.ListLike).ListValues().(*array.Float32).Float32Values()[:vectors.Len()*dataset.Dim]
}

// join returns the exact k nearest rows of each query, and their distances.
func (c *tableCopy) join(ctx context.Context, queries []float32) (rows []arrow.Array, distances []float32, err error) {
	var parts []vecsearch.Part
	var sources []scan.Source
	for _, b := range c.batches {
		parts, sources = append(parts, vecsearch.Part{Source: b}), append(sources, b)
	}
	q := vecsearch.Query{Column: vectorColumn, K: k, Exact: true}
	hits, _, err := vecsearch.Search(ctx, parts, q, slices.Collect(slices.Chunk(queries, dataset.Dim)))
	if err != nil {
		return nil, nil, err
	}
	var refs []scan.Ref
	for _, h := range slices.Concat(hits...) {
		refs, distances = append(refs, h.Ref), append(distances, h.Distance)
	}
	columns := make([]int, c.schema.NumFields())
	for i := range columns {
		columns[i] = i
	}
	rows, err = scan.Gather(ctx, c.schema, sources, columns, refs)
	return rows, distances, err
}

// A batchSource is a scan.Source of one block.
type batchSource struct{ columns []arrow.Array }

func (b *batchSource) Name() string               { return "copy" }
func (b *batchSource) Bounds() []int              { return []int{0, b.columns[0].Len()} }
func (b *batchSource) Stats(_, _ int) *scan.Stats { return nil }

func (b *batchSource) Live(context.Context) (*scan.Mask, error) {
	return mask.Full(b.columns[0].Len()), nil
}

func (b *batchSource) Column(_ context.Context, _, col int) (arrow.Array, error) {
	return b.columns[col], nil
}
