package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/metrics"
	"github.com/freshet-db/freshet/store"
)

func ExampleNewCollector() {
	db, err := freshet.OpenStore(context.Background(), store.NewMemory(), freshet.WithMemoryBudget(256<<20))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(db))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	scrape := httptest.NewRecorder()
	handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "freshet_memory_budget_bytes") {
			fmt.Print(line)
		}
	}
	// Output: freshet_memory_budget_bytes 2.68435456e+08
}
