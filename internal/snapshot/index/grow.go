package index

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
)

// This file grows text and ordered indexes, as far as the budget has room. Their size is not
// known beforehand: a text of unique words takes twenty times its bytes. So they are weighed
// as they grow, and whoever reads one must see to the rows that it does not cover.

// An adder is a builder that takes rows an array at a time.
type adder interface {
	builder
	Add(a arrow.Array, from, to int)
}

// Cramped reports whether x is a text or ordered index that may not grow now.
func (x *Index) Cramped(pool *blob.Pool) bool {
	if x.Spec.Kind == schema.Vector {
		return false
	}
	limit := pool.Budget.IndexLimit() / 4 * 3 // the rest is what a sorter may always take
	// The budget no longer counts an index that has left the current layout, hence its own size.
	return pool.Budget.Indexes.Load() >= limit || x.Size() >= min(limit, sizes.Of(pool).GrowBytes)
}

// Grow extends a text or ordered index until it covers the first upTo rows of a column of
// src, or is cramped.
func (x *Index) Grow(ctx context.Context, pool *blob.Pool, src scan.Source, col, upTo int) error {
	if x.Covered(upTo) == upTo || x.Cramped(pool) {
		return nil
	}
	if err := x.extending.Lock(ctx); err != nil {
		return err
	}
	defer x.extending.Unlock()
	b, err := Reader[adder](ctx, x)
	if err != nil {
		return err
	}
	return feed{pool, src, col, x.value, &x.claim}.add(ctx, b, b.Covered(), upTo, func() bool { return x.Cramped(pool) })
}

// Count returns Size, for the budget's count of a layout. That takes over from the claims
// of those who have grown the index.
func (x *Index) Count() int64 {
	x.claim.Release()
	return x.Size()
}

// A feed is a column that builders take rows from, and the claim for what they then hold.
type feed struct {
	pool  *blob.Pool
	src   scan.Source
	col   int
	value *derive.Value // within the column, or nil
	claim *budget.Claim
}

// add gives a builder the rows [from, to), a few at a time, until it is full.
func (f feed) add(ctx context.Context, b adder, from, to int, full func() bool) (err error) {
	defer parallel.Guard().End(&err)
	for bounds := f.src.Bounds(); from < to && !full(); {
		if err := ctx.Err(); err != nil {
			return err
		}
		block := column.BlockOf(bounds, uint32(from))
		a, err := f.src.Column(ctx, block, f.col)
		if err != nil {
			return err
		}
		first, end := bounds[block], min(to, bounds[block+1])
		if f.value != nil {
			a, first = f.value.Slice(a, from-first, end-first), from
		}
		for from < end && !full() {
			from += f.step(b, a, from-first, end-from)
		}
	}
	return nil
}

// step gives a builder up to n rows of an array, and returns how many.
func (f feed) step(b adder, a arrow.Array, row, n int) int {
	for n > 1 && column.Size(a.Data(), row, row+n) > sizes.Of(f.pool).AddBytes {
		n /= 2
	}
	before := b.Size()
	b.Add(a, row, row+n)
	f.claim.Add(f.pool.Budget, b.Size()-before)
	return n
}
