package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/hnswlib"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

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

func (s *vectorSet) quiz() *quiz.Quiz { return &quiz.Quiz{Rows: s.rows, Queries: s.queries} }

// loadVectors returns a compacted table without an index. Zero cores means all.
func (b *bench) loadVectors(ctx context.Context, rows dataset.Vectors, cores int) (*freshetTable, error) {
	t, err := b.createTable(ctx, quiz.Schema(rows.Dim), useCores(cores))
	if err != nil {
		return nil, err
	}
	keys := dataset.FirstKeys(rows.Len())
	if err = quiz.Write(ctx, t.Upsert, keys, rows, keys); err == nil {
		err = t.compact(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, t.discard())
	}
	return t, nil
}

func graphIndex() freshet.Index {
	return freshet.VectorIndex("vector", freshet.L2, freshet.WithGraphLinks(hnswlib.Links), freshet.WithEfConstruction(hnswlib.EfConstruction))
}

// searchIndex returns the index of the sections that search.
func (b *bench) searchIndex() freshet.Index {
	if b.graph {
		return graphIndex()
	}
	return freshet.VectorIndex("vector", freshet.L2)
}

func (f *freshetTable) buildIndex(ctx context.Context, index freshet.Index) error {
	if err := f.Alter(ctx, freshet.AddIndex(index)); err != nil {
		return err
	}
	return f.db.WaitForIndexes(ctx)
}

func (f *freshetTable) logLayout(state string) {
	s := f.db.Stats().Tables[0]
	log.Printf("%s: %d stored rows, %d of them in memtables; generations: %d", state, s.Rows, s.MemtableRows, s.Generations)
}
