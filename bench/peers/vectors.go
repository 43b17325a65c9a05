package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/peers/hnswlib"
)

const graphLinks, efConstruction = 16, 100

// A vectorSet is the rows and queries of one workload.
type vectorSet struct {
	name          string
	rows, queries dataset.Vectors
	// replacements returns new vectors for some keys.
	replacements func(keys []int64) dataset.Vectors
}

func (b *bench) clustered() (*vectorSet, error) {
	return &vectorSet{
		name:         "clustered",
		rows:         dataset.LabelledClusters(b.Scaled(100_000), 1),
		queries:      dataset.LabelledClusters(max(20, b.Capped(1000)), 2),
		replacements: func(keys []int64) dataset.Vectors { return dataset.LabelledClusters(len(keys), 3) },
	}, nil
}

func (b *bench) fashion() (*vectorSet, error) {
	train, errTrain := dataset.FashionMNIST(b.fashionDir, "train")
	test, errTest := dataset.FashionMNIST(b.fashionDir, "t10k")
	if err := errors.Join(errTrain, errTest); err != nil {
		return nil, fmt.Errorf("%w\n(install dataset-fashion-mnist, or pass -fashion or -sets clustered)", err)
	}
	rows := train.Slice(0, b.Capped(train.Len()))
	return &vectorSet{
		name:    "Fashion-MNIST",
		rows:    rows,
		queries: test.Slice(0, min(test.Len(), max(20, b.Capped(1000)))),
		// There are no more images, so each key takes that of the next.
		replacements: func(keys []int64) dataset.Vectors { return rows.Pick(append(slices.Clone(keys[1:]), keys[0])) },
	}, nil
}

func (s *vectorSet) quiz() *quiz { return &quiz{rows: s.rows, queries: s.queries, allows: allowAll} }

func firstKeys(n int) []int64 {
	keys := make([]int64, n)
	for i := range keys {
		keys[i] = int64(i)
	}
	return keys
}

func shuffledKeys(n int, seed uint64) []int64 {
	keys := firstKeys(n)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(n, func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys
}

const buckets = 1000

// bucket is a column for filters that has nothing to do with the vectors.
func bucket(key int64) int64 { return dataset.Uniform(buckets)(key) }

func vectorSchema(dim int) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "bucket", Type: arrow.PrimitiveTypes.Int64},
		{Name: "label", Type: arrow.PrimitiveTypes.Int64},
		{Name: "vector", Type: arrow.FixedSizeListOf(int32(dim), arrow.PrimitiveTypes.Float32)},
	}, nil)
}

// writeVectors passes a row for each key, in batches, to Upsert or Delete.
func writeVectors(ctx context.Context, write func(context.Context, arrow.RecordBatch) error, keys []int64, v dataset.Vectors) error {
	rb := array.NewRecordBuilder(memory.DefaultAllocator, vectorSchema(v.Dim))
	defer rb.Release()
	lists := rb.Field(3).(*array.FixedSizeListBuilder)
	for i, key := range keys {
		for c, x := range []int64{key, bucket(key), v.Labels[i]} {
			rb.Field(c).(*array.Int64Builder).Append(x)
		}
		lists.Append(true)
		lists.ValueBuilder().(*array.Float32Builder).AppendValues(v.At(i), nil)
		if lists.Len() == batchRows || i == len(keys)-1 {
			if err := write(ctx, rb.NewRecordBatch()); err != nil {
				return err
			}
		}
	}
	return nil
}

// loadVectors returns a compacted table without an index. Zero cores means all.
func (b *bench) loadVectors(ctx context.Context, rows dataset.Vectors, cores int) (*freshetTable, error) {
	t, err := b.createTable(ctx, vectorSchema(rows.Dim), useCores(cores))
	if err != nil {
		return nil, err
	}
	if err = writeVectors(ctx, t.Upsert, firstKeys(rows.Len()), rows); err == nil {
		err = t.compact(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, t.discard())
	}
	return t, nil
}

func vectorIndex() freshet.Index {
	return freshet.VectorIndex("vector", freshet.L2, freshet.WithGraphLinks(graphLinks), freshet.WithEfConstruction(efConstruction))
}

func (f *freshetTable) buildGraphs(ctx context.Context) error {
	if err := f.Alter(ctx, freshet.AddIndex(vectorIndex())); err != nil {
		return err
	}
	return f.db.WaitForIndexes(ctx)
}

func (f *freshetTable) logLayout(state string) {
	s := f.db.Stats().Tables[0]
	log.Printf("%s: %d stored rows, %d of them in memtables; generations: %d", state, s.Rows, s.MemtableRows, s.Generations)
}

// putOnAllCores gives hnswlib vectors as fast as it can take them.
func putOnAllCores(g *hnswlib.Graph, keys []int64, v dataset.Vectors) error {
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for from := 0; from < len(keys); from += batchRows {
		to := min(from+batchRows, len(keys))
		group.Go(func() error { return g.Put(keys[from:to], v.Slice(from, to).Values) })
	}
	return group.Wait()
}
