#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// No exception crosses into Go: a failure is a null index or a result of zero.
typedef struct graph graph;

graph *graph_new(int dim, int cosine, int capacity, int m, int ef_construction);
graph *graph_load(int dim, int cosine, const char *path);
int graph_save(graph *g, const char *path);
void graph_free(graph *g);
int graph_put(graph *g, const int64_t *keys, const float *vectors, int n);
int graph_delete(graph *g, const int64_t *keys, int n);
int graph_search(graph *g, const float *queries, int n, int k, int ef, int64_t *keys, float *distances);

#ifdef __cplusplus
}
#endif
