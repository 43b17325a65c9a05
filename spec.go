package freshet

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A TableSpec describes a table.
type TableSpec struct {
	// Schema has the columns. Names that start with _ are reserved. Dictionaries
	// are stored, and read back, as their values, and views as the plain type.
	Schema *arrow.Schema
	// Key names the columns of the primary key: integers, booleans, strings,
	// binary, dates, times, timestamps, durations, decimals or UUIDs, and never NULL.
	Key []string
	// OrderBy optionally names an integer or timestamp column that every upsert,
	// patch and delete carries. A write with a lesser value than its key's newest
	// is late and is dropped; on a tie the later write wins.
	OrderBy string
	Indexes []Index
	// KeepDeletes is how long a delete holds off late events, and the least time
	// for which change feeds can see it. With OrderBy, zero means seven days.
	KeepDeletes time.Duration
	// Zstd compresses the table's generations. They are then read through the
	// cache instead of in place.
	Zstd bool
}

func (s TableSpec) internal() schema.Spec {
	spec := schema.Spec{Schema: s.Schema, Key: s.Key, OrderBy: s.OrderBy, Zstd: s.Zstd, KeepDeletes: s.KeepDeletes}
	for _, index := range s.Indexes {
		spec.Indexes = append(spec.Indexes, index.spec)
	}
	return spec
}

func specOf(def *schema.Table) TableSpec {
	s := def.Spec()
	spec := TableSpec{Schema: s.Schema, Key: s.Key, OrderBy: s.OrderBy, Zstd: s.Zstd, KeepDeletes: s.KeepDeletes}
	for _, index := range s.Indexes {
		spec.Indexes = append(spec.Indexes, Index{index})
	}
	return spec
}

// A Metric is a distance between vectors. Smaller is nearer.
type Metric string

// The metrics.
const (
	L2     Metric = "l2"     // the squared Euclidean distance
	Cosine Metric = "cosine" // 1 - cos
	Dot    Metric = "dot"    // the negated inner product
)

// An Index describes an index of one column. An index is built behind the writes
// and only makes reads faster: rows that it does not cover yet are read exactly.
type Index struct{ spec schema.IndexSpec }

// An IndexOption configures an index.
type IndexOption func(*Index)

func newIndex(column string, index schema.Index, opts []IndexOption) Index {
	x := Index{schema.IndexSpec{Column: column, Index: index}}
	apply(&x, opts)
	return x
}

// VectorIndex speeds up [Table.Search] on a fixed-size list of float32 or float16.
// It needs no options: it holds short codes in partitions that follow the data, or
// for vectors of up to 16 dimensions an HNSW graph. Any option of a graph asks for
// one. A database of format 1 always has a graph.
func VectorIndex(column string, metric Metric, opts ...IndexOption) Index {
	return newIndex(column, schema.Index{Kind: schema.Vector, Metric: string(metric)}, opts)
}

// OrderedIndex speeds up filters by equality, range or IN on a column.
func OrderedIndex(column string, opts ...IndexOption) Index {
	return newIndex(column, schema.Index{Kind: schema.Ordered}, opts)
}

// TextIndex ranks a string column by BM25, for [Table.SearchText].
func TextIndex(column string, opts ...IndexOption) Index {
	return newIndex(column, schema.Index{Kind: schema.Text}, opts)
}

// WithGraphLinks sets HNSW's M, the links of each row. The default is 16.
func WithGraphLinks(m int) IndexOption { return func(x *Index) { x.spec.M = m } }

// WithEfConstruction sets how many rows those links are chosen from. The default is 100.
func WithEfConstruction(ef int) IndexOption { return func(x *Index) { x.spec.EfConstruction = ef } }

// WithCoderGraph uses the graph of github.com/coder/hnsw instead of Freshet's own.
// Its results are as live and as many, but it is slower and its recall is lower.
func WithCoderGraph() IndexOption { return func(x *Index) { x.spec.Graph = "coder" } }

// Column returns the name of the indexed column.
func (x Index) Column() string { return x.spec.Column }

// Kind returns "vector", "ordered" or "text".
func (x Index) Kind() string { return string(x.spec.Kind) }

// Metric returns the metric of a vector index, and otherwise "".
func (x Index) Metric() Metric { return Metric(x.spec.Metric) }

// A Change is one step of [Table.Alter].
type Change struct{ change schema.Change }

// AddColumn adds a column, which is nullable and NULL in the stored rows.
func AddColumn(field arrow.Field) Change { return Change{schema.AddColumn(field)} }

// DropColumn removes a column and its indexes. Its values never show again, even
// under a new column of the same name.
func DropColumn(name string) Change { return Change{schema.DropColumn(name)} }

// RenameColumn gives a column another name.
func RenameColumn(from, to string) Change { return Change{schema.RenameColumn(from, to)} }

// WidenColumn gives a column a type that holds every value of its present one.
func WidenColumn(name string, to arrow.DataType) Change { return Change{schema.WidenColumn(name, to)} }

// AddIndex adds an index, which is built in the background.
func AddIndex(index Index) Change { return Change{schema.AddIndex(index.spec)} }

// DropIndex removes the index of the given one's kind and column.
func DropIndex(index Index) Change {
	return Change{schema.DropIndex(index.spec.Column, index.spec.Kind)}
}

// SetKeepDeletes changes [TableSpec.KeepDeletes].
func SetKeepDeletes(d time.Duration) Change { return Change{schema.SetKeepDeletes(d)} }

// SetZstd changes [TableSpec.Zstd], for the generations that are written from now on.
func SetZstd(on bool) Change { return Change{schema.SetZstd(on)} }

// Alter applies changes to the table's definition, in order, all or none. It
// flushes the memtables, and rewrites no stored data. Key and ordering columns
// can only be renamed.
func (t *Table) Alter(ctx context.Context, changes ...Change) error {
	if err := t.writable(); err != nil {
		return err
	}
	list := make([]schema.Change, len(changes))
	for i, c := range changes {
		list[i] = c.change
	}
	return t.db.asWriter(func(w *engine.Writer) error { return w.Alter(ctx, t.ref, list) })
}
