package freshet

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/query/filter"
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
	// Defaults has, by column, what an upsert without that column writes. The values are Go
	// values, as [FromMaps] takes them. Defaults and Expiry need format 2.
	Defaults map[string]any
	Expiry   Expiry
	// Evolve lets [DB.EnsureTable] alter a stored table that does not serve the spec, if that loses
	// nothing. It adds columns, whose default the stored rows show, and indexes. It widens types, allows
	// NULL, sets defaults and keeps deletes longer. It renames a column that has the same [SourceIDKey],
	// and stores the spec's ids, even if the table serves the spec by its names.
	Evolve bool
}

// An Expiry ends the life of each row some time after the timestamp in one of its columns. From
// then on no read returns it, and writes find its key absent. NULL never expires. The zero Expiry is none.
type Expiry struct {
	Column string
	After  time.Duration
}

// SourceIDKey is a key for the metadata of a field. Its value tells a column of a source whatever
// that is called, so that [TableSpec.Evolve] and [Conform] know a rename from a drop and an addition.
// No two fields of their spec may share one. A stored column that has none, or shares it, is matched by name
// and altered to take the spec's.
const SourceIDKey = "freshet.source_id"

func (s TableSpec) internal() schema.Spec {
	spec := schema.Spec{Schema: s.Schema, Key: s.Key, OrderBy: s.OrderBy, Zstd: s.Zstd, KeepDeletes: s.KeepDeletes}
	spec.Defaults, spec.Expiry = s.Defaults, schema.ExpirySpec(s.Expiry)
	for _, index := range s.Indexes {
		spec.Indexes = append(spec.Indexes, index.spec)
	}
	return spec
}

func specOf(def *schema.Table) TableSpec {
	s := def.Spec()
	spec := TableSpec{Schema: s.Schema, Key: s.Key, OrderBy: s.OrderBy, Zstd: s.Zstd, KeepDeletes: s.KeepDeletes}
	spec.Defaults, spec.Expiry = s.Defaults, Expiry(s.Expiry)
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

// OrderedIndex speeds up filters by equality, range or IN on a column, and sorts by it under a limit.
// In format 2 it may also be of a value in a column, such as address.city or meta->>'lang', and that of
// a list serves list_contains.
func OrderedIndex(column string, opts ...IndexOption) Index {
	x := newIndex(column, schema.Index{Kind: schema.Ordered}, opts)
	x.spec.Base, x.spec.Path = filter.Path(column)
	return x
}

// TextIndex ranks a string column by BM25, for [Table.SearchText]. Give it [WithLanguage].
// Without that it only splits words by Unicode's rules and folds their case, and a search for
// a phrase reads the rows that have its words.
func TextIndex(column string, opts ...IndexOption) Index {
	return newIndex(column, schema.Index{Kind: schema.Text}, opts)
}

// WithLanguage has a text index ignore accents, split words at all punctuation, find Chinese,
// Japanese, Korean and Thai within unbroken text, and store positions for phrases. "neutral"
// does just that. The others also match the forms of a word, by Snowball's stemmers: arabic,
// danish, dutch, english, finnish, french, german, hungarian, irish, italian, norwegian,
// portuguese, romanian, russian, spanish, swedish, tamil and turkish. It needs format 2.
func WithLanguage(name string) IndexOption { return func(x *Index) { x.spec.Language = name } }

// WithGraphLinks sets HNSW's M, the links of each row. The default is 16.
func WithGraphLinks(m int) IndexOption { return func(x *Index) { x.spec.M = m } }

// WithEfConstruction sets how many rows those links are chosen from. The default is 100.
func WithEfConstruction(ef int) IndexOption { return func(x *Index) { x.spec.EfConstruction = ef } }

// WithCoderGraph uses the graph of github.com/coder/hnsw instead of Freshet's own.
// Its results are as live and as many, but it is slower and its recall is lower.
func WithCoderGraph() IndexOption { return func(x *Index) { x.spec.Graph = "coder" } }

// Column returns the name of the indexed column, or SQL for the indexed value in one.
func (x Index) Column() string { return x.spec.Column }

// Kind returns "vector", "ordered" or "text".
func (x Index) Kind() string { return string(x.spec.Kind) }

// Metric returns the metric of a vector index, and otherwise "".
func (x Index) Metric() Metric { return Metric(x.spec.Metric) }

// Language returns that of a text index, or "" if it has none.
func (x Index) Language() string { return x.spec.Language }
