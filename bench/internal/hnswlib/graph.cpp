#include "graph.h"

#include <hnswlib/hnswlib.h>
#include <malloc.h>

#include <memory>

using Space = hnswlib::SpaceInterface<float>;

static Space *new_space(int dim, int cosine) {
  if (cosine) return new hnswlib::InnerProductSpace(dim);
  return new hnswlib::L2Space(dim);
}

struct graph {
  size_t dim;
  std::unique_ptr<Space> space;
  hnswlib::HierarchicalNSW<float> index;

  template <typename... Args>
  graph(int dim, int cosine, Args... args) : dim(dim), space(new_space(dim, cosine)), index(space.get(), args...) {}
};

graph *graph_new(int dim, int cosine, int capacity, int m, int ef_construction) try {
  return new graph(dim, cosine, size_t(capacity), size_t(m), size_t(ef_construction));
} catch (...) {
  return nullptr;
}

graph *graph_load(int dim, int cosine, const char *path) try {
  auto g = new graph(dim, cosine, std::string(path));
  g->index.num_deleted_ = 0;  // version 0.6.2 leaves it unset
  return g;
} catch (...) {
  return nullptr;
}

int graph_save(graph *g, const char *path) try {
  g->index.saveIndex(path);
  return 1;
} catch (...) {
  return 0;
}

void graph_free(graph *g) {
  delete g;
  malloc_trim(0);  // or what it held would count towards a later peak of memory
}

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
