// Package generation reads generations: the immutable, checksummed files that
// flushes and compactions write.
//
// A generation's rows are in arrival order. Opened by itself, it shows the
// newest row of each of its keys, through its own deletion vector; what newer
// sources have replaced since is known only to the database.
package generation

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

// cacheSize is the budget of a generation that is opened by itself.
const cacheSize = 64 << 20

// A Generation is a [scan.Source]. It is safe for concurrent use.
type Generation struct {
	direct
	carrier
	object *blob.Object
	file   *genfile.File
	table  *schema.Table
	// stored gives, for each column of table, its number in the file, or -1 if
	// it was added later.
	stored []int
	// adapted has, for each column that was added or widened, its blocks.
	adapted [][]budget.Slot[arrow.Array]
	live    budget.Slot[*scan.Mask]
	owned   bool // Close releases object
}

type (
	direct  = genfile.Direct
	carrier = sizes.Carrier
)

var _ scan.Source = (*Generation)(nil)

// Open opens the generation that st holds under name. The caller must close it.
func Open(ctx context.Context, st store.Store, name string) (*Generation, error) {
	info, table, err := describe(ctx, st, name)
	if err != nil {
		return nil, err
	}
	pool := &blob.Pool{Store: st, Budget: budget.New(cacheSize)}
	object := pool.Acquire(info.File)
	file, err := genfile.Open(ctx, object, &info)
	if err != nil {
		object.Release()
		return nil, err
	}
	g := As(table, file, object)
	g.owned = true
	return g, nil
}

func describe(ctx context.Context, st store.Store, name string) (genfile.Info, *schema.Table, error) {
	mapper, ok := st.(store.Mapper)
	if !ok {
		data, err := st.Get(ctx, name)
		if err != nil {
			return genfile.Info{}, nil, err
		}
		return genfile.Describe(name, data)
	}
	data, unmap, err := mapper.Map(ctx, name)
	if err != nil {
		return genfile.Info{}, nil, err
	}
	info, table, err := genfile.Describe(name, data)
	return info, table, errors.Join(err, unmap())
}

// As shows a file under a later schema of its table, matching columns by id.
// It serves the engine; other callers use Open.
func As(table *schema.Table, file *genfile.File, object *blob.Object) *Generation {
	g := &Generation{
		carrier: object.Pool().Carrier,
		object:  object,
		file:    file,
		table:   table,
		stored:  make([]int, len(table.Fields)),
		adapted: make([][]budget.Slot[arrow.Array], len(table.Fields)),
	}
	unchanged := make([]int, len(table.Fields))
	for col, field := range table.Fields {
		at, ok := file.Table().ByID(field.ID)
		if !ok {
			at = -1
		}
		g.stored[col], unchanged[col] = at, at
		if !ok || !arrow.TypeEqual(file.Table().Fields[at].Type, field.Type) {
			g.adapted[col] = make([]budget.Slot[arrow.Array], len(file.Bounds())-1)
			unchanged[col] = -1
		}
	}
	g.direct = file.Direct(unchanged)
	return g
}

// Close ends the use of the generation and of the arrays that it returned.
func (g *Generation) Close() error {
	if g.owned {
		g.owned = false
		g.object.Release()
	}
	return nil
}

// Schema returns the columns.
func (g *Generation) Schema() *arrow.Schema { return g.table.Arrow() }

// Name returns the generation's name in its store.
func (g *Generation) Name() string { return g.object.Name }

// Bounds returns the first position of each block, then the number of rows.
func (g *Generation) Bounds() []int { return g.file.Bounds() }

// Live returns the rows that no later write to this generation replaced.
func (g *Generation) Live(ctx context.Context) (_ *scan.Mask, err error) {
	defer parallel.Guard().End(&err)
	return g.live.Load(ctx, nil, func() (*scan.Mask, int, error) {
		live, err := g.file.Live(ctx)
		return live, 0, err
	})
}

// Column returns one column of one block, having checked its checksum. On a
// [store.Mapper] the array lies in the mapped file, and reading it faults if that is
// truncated. The scan and vecsearch packages turn such a fault into an error.
func (g *Generation) Column(ctx context.Context, block, col int) (_ arrow.Array, err error) {
	defer parallel.Guard().End(&err)
	if g.adapted[col] == nil {
		return g.file.Column(ctx, block, g.stored[col])
	}
	return g.adapted[col][block].Load(ctx, g.object.Pool().Budget, func() (arrow.Array, int, error) {
		a, err := g.adapt(ctx, block, col)
		if err != nil {
			return nil, 0, err
		}
		return a, column.Size(a.Data(), 0, a.Len()), nil
	})
}

func (g *Generation) adapt(ctx context.Context, block, col int) (arrow.Array, error) {
	dt, bounds := g.table.Fields[col].Type, g.Bounds()
	if g.stored[col] < 0 {
		return column.Nulls(dt, bounds[block+1]-bounds[block]), nil
	}
	narrow, err := g.file.Column(ctx, block, g.stored[col])
	if err != nil {
		return nil, err
	}
	return schema.Convert(narrow, dt)
}

// Prefetch loads columns of a block all at once, where each is a request. A
// failure is left for Column to report.
func (g *Generation) Prefetch(ctx context.Context, block int, cols []int) {
	if !g.object.Pool().Remote() {
		return
	}
	var missing []int
	for _, col := range cols {
		if col < len(g.stored) && g.stored[col] >= 0 && g.file.Locate(block, g.stored[col]) == nil {
			missing = append(missing, g.stored[col])
		}
	}
	if len(missing) > 0 {
		_ = blob.Each(ctx, len(missing), func(ctx context.Context, i int) error {
			_, err := g.file.Column(ctx, block, missing[i])
			return err
		})
	}
}

// Stats returns what is known of one column of one block, or nil.
func (g *Generation) Stats(block, col int) *scan.Stats {
	defer parallel.Guard().End(new(error)) // Column reports it
	switch bounds := g.Bounds(); {
	case g.stored[col] < 0:
		return &scan.Stats{Nulls: bounds[block+1] - bounds[block]}
	case g.adapted[col] != nil:
		return nil // the stored bounds are in the narrower type's encoding
	default:
		return g.file.Stats(block, g.stored[col])
	}
}
