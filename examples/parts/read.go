package parts

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/vecsearch"
)

// Get returns the columns of the rows that have the keys in some key columns.
func (t *Table) Get(ctx context.Context, key ...arrow.Array) ([]arrow.Array, error) {
	keys, err := pkhash.Encode(t.def.Hasher(), key...)
	if err != nil {
		return nil, err
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	view := t.stack.Now()
	entries, err := view.FindAll(ctx, keys, t.all)
	if err != nil {
		return nil, err
	}
	return view.Gather(ctx, t.all, scan.RowsOf(entries))
}

// Scan calls fn with each batch of the rows that pass a filter, which may be nil.
func (t *Table) Scan(ctx context.Context, where *scan.Filter, fn func(arrow.RecordBatch)) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	sources, err := t.stack.Now().Sources(ctx)
	if err != nil {
		return err
	}
	r := scan.New(ctx, t.def.Schema(), sources, scan.Options{Filter: where, Columns: t.all})
	defer r.Release()
	for r.Next() {
		fn(r.RecordBatch())
	}
	return r.Err()
}

// Search returns the columns and distances of the rows nearest to a vector. It scans them
// all; give each part a vecsearch.Index to spare that.
func (t *Table) Search(ctx context.Context, q vecsearch.Query, vector []float32) (rows []arrow.Array, distances []float32, err error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	view := t.stack.Now()
	sources, err := view.Sources(ctx)
	if err != nil {
		return nil, nil, err
	}
	parts := make([]vecsearch.Part, len(sources))
	for i, source := range sources {
		parts[i].Source = source
	}
	hits, _, err := vecsearch.Search(ctx, parts, q, [][]float32{vector})
	if err != nil {
		return nil, nil, err
	}
	var refs []scan.Ref
	for _, hit := range hits[0] {
		refs, distances = append(refs, hit.Ref), append(distances, hit.Distance)
	}
	rows, err = view.Gather(ctx, t.all, refs)
	return rows, distances, err
}
