package index

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/partition"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/vecsearch"
)

// graphDim is the most dimensions at which a graph beats partitions: a whole vector
// then takes one cache line, and a code saves nothing.
const graphDim = 16

// A Recipe is all that an index is built from, besides its source. Indexes of
// equal recipes are interchangeable.
type Recipe struct {
	Spec schema.Index
	// Partitioned says that a vector index holds codes and not a graph. It cannot
	// be built until the table has a Codebook.
	Partitioned bool
	Codebook    *Codebook
	Sizes       sizes.Carrier
}

// Partitions reports whether an index should hold codes: it is a vector index that
// names no graph, and its vectors have enough dimensions or anyDim is set.
func Partitions(def *schema.Table, spec schema.Index, anyDim bool) bool {
	if spec.Kind != schema.Vector || spec.Graph != "" || spec.M != 0 || spec.EfConstruction != 0 {
		return false
	}
	dim := Dim(def, spec)
	return (dim > graphDim || anyDim) && dim <= partition.MaxDim
}

// Ready reports whether an index can be built from the recipe.
func (r Recipe) Ready() bool { return !r.Partitioned || r.Codebook != nil }

// Metric returns the metric of a vector index.
func Metric(spec schema.Index) vecsearch.Metric {
	metric, _ := vecsearch.ParseMetric(spec.Metric) // the schema has checked it
	return metric
}

// Dim returns the dimensions of a vector index.
func Dim(def *schema.Table, spec schema.Index) int {
	return int(def.TypeOf(spec).(*arrow.FixedSizeListType).Len())
}

func graphConfig(spec schema.Index, dt arrow.DataType) vecsearch.Config {
	return vecsearch.Config{
		Metric:         Metric(spec),
		Dim:            int(dt.(*arrow.FixedSizeListType).Len()),
		Coder:          spec.Graph == "coder",
		M:              spec.M,
		EfConstruction: spec.EfConstruction,
	}
}

// BytesPerRow estimates the memory that building an index takes, for rows of the
// given size.
func (r Recipe) BytesPerRow(def *schema.Table, rowBytes int) int {
	switch dt := def.TypeOf(r.Spec); {
	case r.Partitioned:
		return 2 * partition.BytesPerRow(Dim(def, r.Spec))
	case r.Spec.Kind == schema.Vector:
		return graphConfig(r.Spec, dt).BytesPerRow()
	case arrow.IsBaseBinary(dt.ID()) || arrow.IsListLike(dt.ID()):
		return 32 + rowBytes
	default:
		return 32 + column.NullSize(dt)
	}
}

// A Codebook is a stored one. It is read on first use, and then stays in memory.
type Codebook struct {
	// Checked is the table's writes when the trainer last found the codebook to fit.
	Checked uint64

	object         *blob.Object
	loaded, coarse budget.Slot[*vecsearch.Codebook]
	damaged        atomic.Bool
}

// OpenCodebook returns the codebook in an object. It does no I/O.
func OpenCodebook(object *blob.Object) *Codebook { return &Codebook{object: object} }

// Size returns the memory that the codebook holds.
func (c *Codebook) Size() int64 {
	if book := c.loaded.Peek(); book != nil {
		return (*book).Size()
	}
	return 0
}

// Damaged reports whether the last attempt to load c, which may be nil, found it damaged.
func (c *Codebook) Damaged() bool { return c != nil && c.damaged.Load() }

// loadCoarse returns the codebook of rough indexes.
func (c *Codebook) loadCoarse(ctx context.Context) (*vecsearch.Codebook, error) {
	return c.coarse.Load(ctx, nil, func() (*vecsearch.Codebook, int, error) {
		book, err := c.Load(ctx)
		if err == nil {
			book, err = book.Coarse(ctx)
		}
		return book, 0, err
	})
}

// Load returns the codebook for use.
func (c *Codebook) Load(ctx context.Context) (*vecsearch.Codebook, error) {
	return c.loaded.Load(ctx, nil, func() (_ *vecsearch.Codebook, _ int, err error) {
		defer func() { c.damaged.Store(errors.Is(err, errs.ErrCorrupt)) }()
		data, _, err := c.object.Read(ctx, c.object.All())
		if err != nil {
			return nil, 0, err
		}
		book, err := vecsearch.LoadCodebook(c.object.Name, data)
		return book, 0, cmp.Or(err, c.object.Uncut())
	})
}
