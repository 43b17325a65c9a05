package scan

import (
	"context"
	"iter"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

// A Definition is what the layers of one table share. It is immutable, and has these
// methods:
//
//	Schema() *arrow.Schema   // the columns
//	Key() []int              // the numbers of the key's columns
//	Hasher() pkhash.Hasher   // of its keys
type Definition = definition.Definition

// Define returns the Definition of a table with the given columns and key.
func Define(columns *arrow.Schema, key ...string) (*Definition, error) {
	table, err := schema.New("memtable", schema.Spec{Schema: columns, Key: key})
	if err != nil {
		return nil, err
	}
	return definition.New(table, pkhash.Hasher{}, sizes.Default()), nil
}

// RowIDs are the row ids of a layer, which ascend with its positions. Unlike a position,
// an id still names its row after a merge. They have these methods:
//
//	ID(pos uint32) uint64
//	Position(id uint64) (pos uint32, ok bool)
type RowIDs = rowid.Set

// All stands for every write of a layer, where a method asks how many.
const All = math.MaxInt

// A Layer is a memtable or a generation, as a [Stack] uses it: rows, deletes, and the
// finding of keys. It knows nothing of other layers.
//
// Each row and each deleted key is one write. A memtable grows, so most methods take n,
// and answer as of its first n writes. A generation ignores n. All methods are safe for
// concurrent use, and what they return is borrowed, as a [Source]'s columns are. It will
// gain methods, so another type can be one only by embedding one.
type Layer interface {
	definition.Sealed
	Definition() *Definition

	// Span counts what the layer holds. It does no I/O.
	Span(n int) Span

	// Source returns the rows.
	Source(ctx context.Context, n int) (Source, error)
	// Mask returns the Source's own live mask, perhaps without opening the rest.
	Mask(ctx context.Context, n int) (*Mask, error)
	// RowIDs returns the ids of the rows. Those of a memtable have no end.
	RowIDs(ctx context.Context) (*RowIDs, error)
	// RowAt leads to one row, for less than a Source costs.
	RowAt(ctx context.Context, pos uint32) (blocks Blocks, block, row int, err error)

	// Deletes yields, in order, the deletes from an id onward that are the layer's newest
	// write of their key.
	Deletes(ctx context.Context, since uint64, n int) iter.Seq2[pkhash.Delete, error]
	// DeleteAt returns the delete that a lookup has found.
	DeleteAt(ctx context.Context, ref pkhash.Ref) (pkhash.Delete, error)

	// BlockList returns a probe for each key that was first written by one of the
	// writes [from, n). A key's number is that of the write.
	BlockList(ctx context.Context, from, n int) (*pkhash.Probes, error)
	// Lookup returns the newest write of a key, if the layer has one. The hash is by the
	// Definition's hasher.
	Lookup(ctx context.Context, key []byte, hash uint32, n int) (pkhash.Ref, bool, error)
	// LookupAll is Lookup for many keys. It marks those that it finds.
	LookupAll(ctx context.Context, probes *pkhash.Probes, n int) error
}

// A Span is the size of a layer, and its place in a table's history.
type Span struct {
	Writes int // rows and deletes
	Rows   int // live or not
	Live   int // by the layer's own mask
	// Its row ids lie in [FirstID, EndID).
	FirstID, EndID uint64
	// Fixed says that the layer never grows.
	Fixed bool
}

// Blocks has the Column method of a [Source], and no other.
type Blocks = column.Source

// A toucher is a Layer that can start on the cache miss of a Lookup.
type toucher interface {
	Touch(key []byte, hash uint32)
}

// A fetcher is a Layer whose reads may be requests. A stack then warms all its layers at
// once before a lookup: three round trips in all, where each layer would take four.
type fetcher interface {
	Remote() bool
	// Cached reports whether a Lookup can start without a request.
	Cached(key []byte, hash uint32) bool
	// Warm fetches what sorted probes will read, and some columns of the rows that they meet.
	Warm(ctx context.Context, probes *pkhash.Probes, cols []int) error
	// PrefetchRows fetches columns of the blocks that hold some positions, all at once.
	PrefetchRows(ctx context.Context, positions []uint32, cols []int) error
}
