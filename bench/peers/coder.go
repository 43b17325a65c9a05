package main

import (
	"cmp"
	"math/rand"
	"slices"

	"github.com/coder/hnsw"

	"github.com/freshet-db/freshet/bench/internal/hnswlib"
	"github.com/freshet-db/freshet/bench/internal/quiz"
	"github.com/freshet-db/freshet/internal/base/kernel"
)

// coderCurve sweeps coder/hnsw by itself: behind Freshet's WithCoderGraph, an
// exact search would take over where the graph is slow. It gets Freshet's
// distance kernel, since its own is scalar.
func (b *bench) coderCurve(q *quiz.Quiz) (*quiz.Curve, error) {
	g := &hnsw.Graph[int64]{Distance: kernel.L2, Rng: rand.New(rand.NewSource(1)), M: hnswlib.Links, Ml: 0.25, EfSearch: hnswlib.EfConstruction}
	for key := range q.Rows.Len() {
		g.Add(hnsw.MakeNode(int64(key), q.Rows.At(key)))
	}

	type hit struct {
		key      int64
		distance float32
	}
	var found []hit
	c := &quiz.Curve{Name: "coder/hnsw", Search: func(q *quiz.Quiz, ef int, into quiz.Hits) error {
		g.EfSearch = ef
		for i := range q.Queries.Len() {
			// Its walk grows longer with the hits asked for, hardly with EfSearch.
			found = found[:0]
			for _, node := range g.Search(q.Queries.At(i), ef) {
				found = append(found, hit{node.Key, kernel.L2(q.Queries.At(i), node.Value)})
			}
			slices.SortFunc(found, func(a, b hit) int { return cmp.Compare(a.distance, b.distance) })
			for j, h := range found[:min(quiz.K, len(found))] {
				into.Keys[i*quiz.K+j], into.Distances[i*quiz.K+j] = h.key, h.distance
			}
		}
		return nil
	}}
	// It is too slow for the whole ladder.
	if err := c.Climb(q, quiz.Efs[:slices.Index(quiz.Efs, 640)+1], 0.99); err != nil {
		return nil, err
	}
	return c, q.Time(b.Env, c)
}
