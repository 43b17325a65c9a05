#include "graph.h"

#include <hnswlib/hnswlib.h>

struct graph {
  size_t dim;
  hnswlib::L2Space space;
  hnswlib::HierarchicalNSW<float> index;

  graph(int dim, int capacity, int m, int ef_construction)
      : dim(dim), space(dim), index(&space, capacity, m, ef_construction) {}
};

graph *graph_new(int dim, int capacity, int m, int ef_construction) try {
  return new graph(dim, capacity, m, ef_construction);
} catch (...) {
  return nullptr;
}

void graph_free(graph *g) { delete g; }

int graph_put(graph *g, const int64_t *keys, const float *vectors, int n) try {
  for (int i = 0; i < n; i++) g->index.addPoint(vectors + i * g->dim, keys[i]);
  return 1;
} catch (...) {
  return 0;
}

int graph_delete(graph *g, const int64_t *keys, int n) try {
  for (int i = 0; i < n; i++) g->index.markDelete(keys[i]);
  return 1;
} catch (...) {
  return 0;
}

int graph_search(graph *g, const float *queries, int n, int k, int ef, int64_t *keys, float *distances) try {
  g->index.setEf(ef);
  for (int i = 0; i < n; i++) {
    auto found = g->index.searchKnn(queries + i * g->dim, k);
    if (int(found.size()) != k) return 0;
    for (int j = k - 1; j >= 0; j--, found.pop()) {
      distances[i * k + j] = found.top().first;
      keys[i * k + j] = found.top().second;
    }
  }
  return 1;
} catch (...) {
  return 0;
}
