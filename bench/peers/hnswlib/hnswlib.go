// Package hnswlib calls the C++ library of that name, as Debian's libhnswlib-dev
// installs it. Each call loops in C++, so cgo costs it nothing to speak of.
package hnswlib

// #cgo CXXFLAGS: -O3 -march=native -std=c++17
// #include "graph.h"
import "C"

import "errors"

// A Graph is an index for squared Euclidean distances.
type Graph struct{ c *C.graph }

// New returns an empty graph for a number of keys.
func New(dim, capacity, m, efConstruction int) (*Graph, error) {
	c := C.graph_new(C.int(dim), C.int(capacity), C.int(m), C.int(efConstruction))
	if c == nil {
		return nil, errors.New("hnswlib could not make a graph")
	}
	return &Graph{c}, nil
}

// Close frees the graph, if there is one.
func (g *Graph) Close() {
	if g != nil {
		C.graph_free(g.c)
		g.c = nil
	}
}

// Put adds or replaces a vector for each key. Several calls may run at once.
func (g *Graph) Put(keys []int64, vectors []float32) error {
	if C.graph_put(g.c, (*C.int64_t)(&keys[0]), (*C.float)(&vectors[0]), C.int(len(keys))) == 0 {
		return errors.New("hnswlib refused a vector")
	}
	return nil
}

// Delete marks keys as deleted.
func (g *Graph) Delete(keys []int64) error {
	if C.graph_delete(g.c, (*C.int64_t)(&keys[0]), C.int(len(keys))) == 0 {
		return errors.New("hnswlib refused a delete")
	}
	return nil
}

// Search fills keys and distances with k hits for each query, nearest first.
func (g *Graph) Search(queries []float32, k, ef int, keys []int64, distances []float32) error {
	n := len(keys) / k
	if C.graph_search(g.c, (*C.float)(&queries[0]), C.int(n), C.int(k), C.int(ef), (*C.int64_t)(&keys[0]), (*C.float)(&distances[0])) == 0 {
		return errors.New("hnswlib found too few neighbours")
	}
	return nil
}
