package scan

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/query/group"
	"github.com/freshet-db/freshet/internal/storage/budget"
)

// A result is the groups as a source, so that a scan filters, sorts and limits them.
type result struct {
	sizes.Carrier
	budget  *budget.Budget
	keys    int
	columns []arrow.Array
	bounds  []int
}

func (r *result) fill(t *group.Table) (err error) {
	for n, at := t.Len(), 0; len(r.bounds) == 0 || r.bounds[len(r.bounds)-1] < n; at += sizes.Of(r).BlockRows {
		r.bounds = append(r.bounds, min(at, n))
	}
	r.columns, err = t.Finish()
	return err
}

func (r *result) Name() string                        { return "groups" }
func (r *result) Bounds() []int                       { return r.bounds }
func (r *result) Live(context.Context) (*Mask, error) { return mask.Full(rowsOf(r.bounds)), nil }
func (r *result) Stats(_, _ int) *Stats               { return nil }
func (r *result) KeyColumns() []int                   { return numbers(r.keys) }
func (r *result) Host() (string, *budget.Budget)      { return "", r.budget }

func (r *result) Column(_ context.Context, block, col int) (arrow.Array, error) {
	return array.NewSlice(r.columns[col], int64(r.bounds[block]), int64(r.bounds[block+1])), nil
}
