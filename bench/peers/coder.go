package main

import (
	"cmp"
	"math/rand"
	"slices"

	"github.com/coder/hnsw"

	"github.com/freshet-db/freshet/internal/kernel"
)

// coderCurve sweeps coder/hnsw by itself: behind Freshet's WithCoderGraph, an
// exact search would take over where the graph is slow. It gets Freshet's
// distance kernel, since its own is scalar, and a fifth of the queries.
func (b *bench) coderCurve(q quiz) (*curve, error) {
	g := &hnsw.Graph[int64]{Distance: kernel.L2, Rng: rand.New(rand.NewSource(1)), M: graphLinks, Ml: 0.25, EfSearch: efConstruction}
	for key := range q.rows.Len() {
		g.Add(hnsw.MakeNode(int64(key), q.rows.At(key)))
	}
	q.exact = q.exact[:len(q.exact)/5]
	q.queries = q.queries.Slice(0, len(q.exact))

	type hit struct {
		key      int64
		distance float32
	}
	var found []hit
	c := &curve{name: "coder/hnsw", search: func(q *quiz, ef int, into hits) error {
		g.EfSearch = ef
		for i := range q.queries.Len() {
			// Its walk grows longer with the hits asked for, hardly with EfSearch.
			found = found[:0]
			for _, node := range g.Search(q.queries.At(i), ef) {
				found = append(found, hit{node.Key, kernel.L2(q.queries.At(i), node.Value)})
			}
			slices.SortFunc(found, func(a, b hit) int { return cmp.Compare(a.distance, b.distance) })
			for j, h := range found[:min(k, len(found))] {
				into.keys[i*k+j], into.distances[i*k+j] = h.key, h.distance
			}
		}
		return nil
	}}
	return c, b.sweep(&q, 0.99, c)
}
