package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/metrics"
)

// routes answers in JSON Lines. Scans and searches take min_price, max_price
// and limit.
func (c *catalog) routes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(c.db))

	mux := http.NewServeMux()
	mux.Handle("GET /products", c.handle(c.list))
	mux.Handle("GET /products/{id}", c.handle(c.get))
	mux.Handle("GET /search", c.handle(c.search))
	mux.Handle("GET /similar", c.handle(c.similar))
	mux.Handle("GET /rejects", c.handle(c.listRejects))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return mux
}

func (c *catalog) handle(serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/jsonl")
		switch err := serve(w, r); {
		case errors.Is(err, freshet.ErrInvalid):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, freshet.ErrNotFound):
			http.Error(w, err.Error(), http.StatusNotFound)
		case err != nil && r.Context().Err() == nil:
			c.log.Error("request failed", "path", r.URL.Path, "error", err)
			// Rows may have been sent: break the connection, or they would pass for all.
			panic(http.ErrAbortHandler)
		}
	}
}

func (c *catalog) list(w http.ResponseWriter, r *http.Request) error {
	p, err := paramsOf(r)
	if err != nil {
		return err
	}
	return scan(w, r, c.products, freshet.Query{Where: p.where, Args: p.args, Limit: p.limit})
}

func (c *catalog) listRejects(w http.ResponseWriter, r *http.Request) error {
	return scan(w, r, c.rejects, freshet.Query{})
}

func scan(w http.ResponseWriter, r *http.Request, t *freshet.Table, q freshet.Query) error {
	rows, err := t.Scan(r.Context(), q)
	if err != nil {
		return err
	}
	defer rows.Release()
	for rows.Next() {
		if err := array.RecordToJSON(rows.RecordBatch(), w); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (c *catalog) get(w http.ResponseWriter, r *http.Request) error {
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil {
		return invalid("id", err)
	}
	row, ok, err := c.products.Get(r.Context(), id)
	if err != nil {
		return err
	}
	if !ok {
		return fmt.Errorf("product %d: %w", id, freshet.ErrNotFound)
	}
	var p product
	if err := row.Scan(&p); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(p)
}

// search takes text from a search box. Given the embedding of that text too, it ranks by both.
func (c *catalog) search(w http.ResponseWriter, r *http.Request) error {
	p, err := paramsOf(r)
	if err != nil {
		return err
	}
	var hits arrow.RecordBatch
	if text, k := r.FormValue("text"), cmp.Or(p.limit, 10); p.vector == nil {
		hits, err = c.products.SearchText(r.Context(), freshet.Match{
			Query: text, Highlight: true, K: k, Where: p.where, Args: p.args})
	} else {
		hits, err = c.products.SearchHybrid(r.Context(), freshet.Hybrid{
			Query: text, Highlight: true, Vector: p.vector, K: k, Depth: 50, Where: p.where, Args: p.args})
	}
	if err != nil {
		return err
	}
	return array.RecordToJSON(hits, w)
}

func (c *catalog) similar(w http.ResponseWriter, r *http.Request) error {
	p, err := paramsOf(r)
	if err != nil {
		return err
	}
	hits, err := c.products.Search(r.Context(), freshet.Nearest{
		Vector: p.vector, K: cmp.Or(p.limit, 10), Where: p.where, Args: p.args})
	if err != nil {
		return err
	}
	return array.RecordToJSON(hits, w)
}

// params are what scans and searches have in common.
type params struct {
	where  string
	args   []any
	limit  int
	vector []float32
}

// paramsOf builds a filter from constant text alone. What the client sent goes
// in the arguments, where it can only be a value.
func paramsOf(r *http.Request) (p params, err error) {
	var terms []string
	for _, f := range []struct{ name, term string }{{"min_price", "price >= ?"}, {"max_price", "price <= ?"}} {
		if text := r.FormValue(f.name); text != "" {
			price, err := strconv.ParseFloat(text, 64)
			if err != nil {
				return p, invalid(f.name, err)
			}
			terms, p.args = append(terms, f.term), append(p.args, price)
		}
	}
	p.where = strings.Join(terms, " AND ")
	if p.limit, err = strconv.Atoi(cmp.Or(r.FormValue("limit"), "0")); err != nil {
		return p, invalid("limit", err)
	}
	if r.FormValue("vector") == "" {
		return p, nil
	}
	for text := range strings.SplitSeq(r.FormValue("vector"), ",") {
		x, err := strconv.ParseFloat(text, 32)
		if err != nil {
			return p, invalid("vector", err)
		}
		p.vector = append(p.vector, float32(x))
	}
	return p, nil
}

func invalid(param string, err error) error {
	return fmt.Errorf("%w: %s: %w", freshet.ErrInvalid, param, err)
}
