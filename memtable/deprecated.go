package memtable

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

// For returns an empty memtable of a table, which expects about so many writes.
//
// Deprecated: Use [Start].
func For(def *schema.Table, hasher pkhash.Hasher, writes int) *Table {
	return Start(definition.New(def, hasher, sizes.Default()), Options{Writes: writes})
}

// Find returns the newest of the first n writes that has the given key.
//
// Deprecated: Use [Table.Lookup].
func (t *Table) Find(key []byte, hash uint32, n int) (pkhash.Ref, bool) {
	ref, ok, _ := t.Lookup(context.Background(), key, hash, n)
	return ref, ok
}

// Row returns the columns of the block that holds a position, and the row in them.
//
// Deprecated: Use [Table.RowAt].
func (t *Table) Row(pos uint32) (cols []arrow.Array, row int) {
	b, _, row, err := t.RowAt(context.Background(), pos)
	if err != nil {
		return nil, 0
	}
	return b.(*block).cols, row
}

// Deleted returns the delete that ref names.
//
// Deprecated: Use [Table.DeleteAt].
func (t *Table) Deleted(ref pkhash.Ref) pkhash.Delete {
	d, _ := t.DeleteAt(context.Background(), ref)
	return d
}
