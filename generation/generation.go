// Package generation reads generations: the immutable, checksummed files that package
// flush writes.
//
// A generation's rows are in arrival order. By itself it shows the newest row of each of
// its keys, and knows nothing of what newer sources have replaced since: put it in a
// [scan.Stack] with those, or a read returns replaced rows.
//
// Each part of the file is fetched and checked when it is first used. On a [store.Mapper]
// it is read in place. Other parts, and the arrays and metadata of all, are kept in a bounded
// cache. The package never writes.
package generation

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

// A Generation is an open generation: a [scan.Source], and through its Handle a
// [scan.Layer]. It is safe for concurrent use.
type Generation struct {
	*Handle
	carrier
	file *file
	// stored gives, for each column of the definition, its number in the file, or -1 if
	// it was added later.
	stored []int
	// adapts gives each column its number among those that were added or widened, or -1.
	adapts   []int32
	nAdapted int
	adapted  []budget.Slot[[]budget.Slot[arrow.Array]] // by block, then that number
}

type carrier = sizes.Carrier

var _ scan.Source = (*Generation)(nil)

// Open opens the generation that st holds under name, with the definition that it was
// written under. The caller must close it. [NewHandle] is for one that has kept the Info.
func Open(ctx context.Context, st store.Store, name string) (*Generation, error) {
	data, release, err := blob.Whole(ctx, st, name)
	if err != nil {
		return nil, err
	}
	described, err := genfile.Describe(name, data)
	err = errors.Join(err, release())
	if err != nil {
		return nil, err
	}
	h := NewHandle(st, definition.New(described.Table, described.Hasher, sizes.Default()), described.Info, Options{})
	g, err := h.Open(ctx)
	if err != nil {
		_ = h.Close() // it only frees
	}
	return g, err
}

// As shows a file under a later definition of its table.
//
// Deprecated: Use [NewHandle].
func As(table *schema.Table, file *genfile.File, object *blob.Object) *Generation {
	info := file.Info
	info.File = object.File
	h := NewHandle(object.Pool(), definition.New(table, file.Hasher, sizes.Default()), info, Options{})
	return h.show(newFile(*file, h.object, info.Meta, 0))
}

// show matches a file's columns with those of the handle's definition, by id.
func (h *Handle) show(f *file) *Generation {
	fields := definition.Table(h.def).Fields
	g := &Generation{
		Handle:  h,
		carrier: sizes.Carry(definition.Sizes(h.def)),
		file:    f,
		stored:  make([]int, len(fields)),
		adapts:  make([]int32, len(fields)),
	}
	for col, field := range fields {
		at, ok := f.Table.ByID(field.ID)
		g.stored[col], g.adapts[col] = at, -1
		if !ok {
			g.stored[col] = -1
		}
		if !ok || !arrow.TypeEqual(f.Table.Fields[at].Type, field.Type) {
			g.adapts[col] = int32(g.nAdapted)
			g.nAdapted++
		}
	}
	if g.nAdapted > 0 {
		g.adapted = make([]budget.Slot[[]budget.Slot[arrow.Array]], len(f.blocks))
	}
	return g
}

// Schema returns the columns.
func (g *Generation) Schema() *arrow.Schema { return g.def.Schema() }

// Name returns the generation's name in its store.
func (g *Generation) Name() string { return g.info.Name }

// Bounds returns the first position of each block, then the number of rows.
func (g *Generation) Bounds() []int { return g.file.Bounds }

// Live returns the generation's own mask. See [Handle.Mask].
func (g *Generation) Live(ctx context.Context) (*scan.Mask, error) { return g.Mask(ctx, scan.All) }

// Column returns one column of one block, having checked its checksum. On a
// [store.Mapper] the array lies in the mapped file, and reading it faults if that is
// truncated. The scan and vecsearch packages turn such a fault into an error.
func (g *Generation) Column(ctx context.Context, block, col int) (_ arrow.Array, err error) {
	defer parallel.Guard().End(&err)
	return unguarded{g}.Column(ctx, block, col)
}

// unguarded is the columns for a caller that has a guard, since a get reads many in a row.
type unguarded struct{ *Generation }

func (g unguarded) Column(ctx context.Context, block, col int) (arrow.Array, error) {
	if g.adapts[col] < 0 {
		return g.file.column(ctx, block, g.stored[col])
	}
	shelf := g.object.Shelf
	slots, err := g.adapted[block].Load(ctx, shelf, func() ([]budget.Slot[arrow.Array], int, error) {
		return make([]budget.Slot[arrow.Array], g.nAdapted), g.nAdapted * slotSize, nil
	})
	if err != nil {
		return nil, err
	}
	return slots[g.adapts[col]].Load(ctx, shelf, func() (arrow.Array, int, error) {
		a, err := g.adapt(ctx, block, col)
		if err != nil {
			return nil, 0, err
		}
		return a, column.Size(a.Data(), 0, a.Len()) + overhead(a.DataType()), nil
	})
}

func (g *Generation) adapt(ctx context.Context, block, col int) (arrow.Array, error) {
	dt, bounds := definition.Table(g.def).Fields[col].Type, g.Bounds()
	if g.stored[col] < 0 {
		return definition.Table(g.def).Filled(col, bounds[block+1]-bounds[block]), nil
	}
	narrow, err := g.file.column(ctx, block, g.stored[col])
	if err != nil {
		return nil, err
	}
	return schema.Convert(narrow, dt)
}

// Stats returns what is known of one column of one block, or nil.
func (g *Generation) Stats(block, col int) *scan.Stats {
	defer parallel.Guard().End(new(error)) // Column reports it
	switch bounds := g.Bounds(); {
	case g.stored[col] < 0 && definition.Table(g.def).Fields[col].Fill == "":
		return &scan.Stats{Nulls: bounds[block+1] - bounds[block]}
	case g.adapts[col] >= 0:
		return nil // none is stored, or it is in the narrower type's encoding
	}
	return g.file.stats(block, g.stored[col])
}

// Prefetch loads columns of a block all at once, where each is a request. A
// failure is left for Column to report.
func (g *Generation) Prefetch(ctx context.Context, block int, cols []int) {
	if !g.Remote() {
		return
	}
	var missing []int
	for _, col := range cols {
		if uint(col) < uint(len(g.stored)) && g.stored[col] >= 0 && g.file.loaded(block, g.stored[col]) == nil {
			missing = append(missing, g.stored[col])
		}
	}
	if len(missing) > 0 {
		_ = parallel.Requests(ctx, len(missing), func(ctx context.Context, i int) error {
			_, err := g.file.column(ctx, block, missing[i])
			return err
		})
	}
}

// InPlace reports whether no block has to be fetched or decompressed.
func (g *Generation) InPlace() bool { return !g.Remote() && !g.file.Table.Zstd }

// Locate returns where the rows of a column of a block lie, or nil if Column would
// have to read or convert them.
func (g *Generation) Locate(block, col int) *scan.Locator {
	if col >= len(g.stored) || g.adapts[col] >= 0 {
		return nil
	}
	return g.file.locate(block, g.stored[col])
}
