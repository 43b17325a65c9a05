// Package hnswlib calls the C++ library of that name, as Debian's libhnswlib-dev
// installs it. Each call loops in C++, so cgo costs it nothing to speak of.
package hnswlib

// #cgo CXXFLAGS: -O3 -march=native -std=c++17
// #include <stdlib.h>
// #include "graph.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sync/errgroup"
)

// The settings of every graph.
const (
	Links          = 16
	EfConstruction = 100
)

// A Metric is a way to measure distances.
type Metric int

// The metrics.
const (
	L2     Metric = iota // the squared Euclidean distance
	Cosine               // one less the inner product, so vectors must have unit length
)

// A Graph is an index in memory.
type Graph struct {
	c   *C.graph
	dim int
}

// New returns an empty graph for a number of keys.
func New(dim int, metric Metric, capacity int) (*Graph, error) {
	c := C.graph_new(C.int(dim), C.int(metric), C.int(capacity), Links, EfConstruction)
	if c == nil {
		return nil, errors.New("hnswlib could not make a graph")
	}
	return &Graph{c, dim}, nil
}

// Load reads a graph that was saved with no key deleted.
func Load(dim int, metric Metric, path string) (*Graph, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	c := C.graph_load(C.int(dim), C.int(metric), name)
	if c == nil {
		return nil, fmt.Errorf("hnswlib could not load %s; remove it to have it built again", path)
	}
	return &Graph{c, dim}, nil
}

// Save writes the graph to a file. The library reports no failed write, but Load refuses a short file.
func (g *Graph) Save(path string) error {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	if C.graph_save(g.c, name) == 0 {
		return fmt.Errorf("hnswlib could not save %s", path)
	}
	return nil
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

// PutOnAllCores is Put on as many threads as Go may use.
func (g *Graph) PutOnAllCores(keys []int64, vectors []float32) error {
	const step = 250
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for from := 0; from < len(keys); from += step {
		to := min(from+step, len(keys))
		group.Go(func() error { return g.Put(keys[from:to], vectors[from*g.dim:to*g.dim]) })
	}
	return group.Wait()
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
