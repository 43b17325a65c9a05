package lsmtest

import (
	"maps"
	"slices"
)

// A Capability is something that an engine may offer beyond [Engine].
type Capability string

// Capabilities that an engine has by implementing an interface.
const (
	Count       Capability = "count"        // [Counter]
	Search      Capability = "search"       // [Searcher]
	Graph       Capability = "graph"        // [GraphCounter]
	TextSearch  Capability = "text-search"  // [TextSearcher]
	IndexWait   Capability = "index-wait"   // [Indexer]
	Flush       Capability = "flush"        // [Flusher]
	Freeze      Capability = "freeze"       // [Freezer]
	Compact     Capability = "compact"      // [Compactor]
	CompactSpan Capability = "compact-span" // [SpanCompactor]
	GC          Capability = "gc"           // [Collector]
	Snapshots   Capability = "snapshots"    // [Snapshotter]
	Tags        Capability = "tags"         // [Tagger]
	RowIDs      Capability = "row-ids"      // [Taker]
	Reopen      Capability = "reopen"       // [Reopener]
	Crash       Capability = "crash"        // [Crasher]
	Faults      Capability = "faults"       // [Injector]
	Offsets     Capability = "offsets"      // [OffsetKeeper]
	OffsetReset Capability = "offset-reset" // [OffsetResetter]
	Alter       Capability = "alter"        // [Alterer]
	Changes     Capability = "changes"      // [Feeder]
	Branches    Capability = "branches"     // [Brancher]
	Takeover    Capability = "takeover"     // [Rival]
	Followers   Capability = "followers"    // [Leader]
	Time        Capability = "time"         // [Clock]
	Buffered    Capability = "buffered"     // [Bufferer]
	Versions    Capability = "versions"     // [Historian]
	Contention  Capability = "contention"   // [Contender]
	Catalog     Capability = "catalog"      // [Cataloger]
	Sorts       Capability = "sorts"        // [Sorter]
	Pages       Capability = "pages"        // [Pager]
	Aggregates  Capability = "aggregates"   // [Aggregator]
)

// Likewise, for further kinds of search.
const (
	Phrases      Capability = "phrases"       // [PhraseSearcher]
	HybridSearch Capability = "hybrid-search" // [HybridSearcher]
)

// Capabilities that an engine has by listing them as a [Declarer].
const (
	Limit        Capability = "limit"         // honours [Query.Limit]
	MultiTable   Capability = "multi-table"   // batches are atomic across tables
	Lists        Capability = "lists"         // stores [List] columns
	Ordering     Capability = "ordering"      // honours [Table.OrderBy]
	Patch        Capability = "patch"         // applies [OpPatch]
	DeleteWhere  Capability = "delete-where"  // applies [OpDeleteWhere]
	Truncate     Capability = "truncate"      // applies [OpTruncate]
	OrderedIndex Capability = "ordered-index" // accepts [IndexOrdered]
	ExactSearch  Capability = "exact-search"  // always finds the nearest rows
	Expiry       Capability = "expiry"        // may answer [ErrExpired]
	Concurrent   Capability = "concurrent"    // is linearizable under concurrent calls
	Floats       Capability = "floats"        // stores [Float64] and [Float32] columns
	Bools        Capability = "bools"         // stores [Bool] columns
	Decimals     Capability = "decimals"      // stores [Decimal] columns
	Dates        Capability = "dates"         // stores [Date] columns
	Timestamps   Capability = "timestamps"    // stores [Timestamp] columns
	UUIDs        Capability = "uuids"         // stores [UUID] columns
	Binaries     Capability = "binaries"      // stores [Binary] columns
	TypedKeys    Capability = "typed-keys"    // takes those of these types that it stores as keys, floats apart
	Cosine       Capability = "cosine"        // searches by [MetricCosine]
	Dot          Capability = "dot"           // searches by [MetricDot]
	Projections  Capability = "projections"   // honours [Query.Select], and its like in searches
	Patterns     Capability = "patterns"      // filters by [Like]
	Predicates   Capability = "predicates"    // filters by [ILike] and [Contains], and compares a column with a [Ref]
	SchemaMerge  Capability = "schema-merge"  // merges a branch when one side has all the other's alterations, or more
	FullMerge    Capability = "full-merge"    // merges whole tables too, and the ordering values of deletes: see [Brancher]
	StrictFeed   Capability = "strict-feed"   // has a feed that serves a copy which is told nothing else: see [Feeder]
	Large        Capability = "large"         // is quick enough for tens of thousands of rows
	Conditions   Capability = "conditions"    // applies [OpRequire] and [OpRequireAbsent]
	Groups       Capability = "groups"        // applies [OpReplace]
	Moves        Capability = "moves"         // applies [OpMove]
	BatchSchema  Capability = "batch-schema"  // applies [OpAlter] if it is an [Alterer], and [OpCreate] and [OpDrop] if a [Cataloger]
	Defaults     Capability = "defaults"      // honours [Column.Default] and, if it is an [Alterer], [SetDefault]
	Nullability  Capability = "nullability"   // is an [Alterer] that takes [AllowNull]
	WideKeys     Capability = "wide-keys"     // is an [Alterer] that takes [WidenKey]
	TableRenames Capability = "table-renames" // is an [Alterer] and a [Cataloger] that takes [RenameTable]
	RowExpiry    Capability = "row-expiry"    // is a [Clock] that honours [Table.Lifetime] and, if it is an [Alterer], [SetLifetime]
)

var implemented = map[Capability]func(Engine) bool{
	Count: is[Counter], Search: is[Searcher], Graph: is[GraphCounter], TextSearch: is[TextSearcher],
	Phrases: is[PhraseSearcher], HybridSearch: is[HybridSearcher],
	IndexWait: is[Indexer], Flush: is[Flusher], Freeze: is[Freezer], Compact: is[Compactor],
	CompactSpan: is[SpanCompactor], GC: is[Collector], Snapshots: is[Snapshotter], Tags: is[Tagger],
	RowIDs: is[Taker], Reopen: is[Reopener], Crash: is[Crasher], Faults: is[Injector],
	Offsets: is[OffsetKeeper], OffsetReset: is[OffsetResetter], Alter: is[Alterer], Changes: is[Feeder],
	Branches: is[Brancher], Takeover: is[Rival], Followers: is[Leader],
	Time: is[Clock], Buffered: is[Bufferer], Versions: is[Historian], Contention: is[Contender],
	Catalog: is[Cataloger], Sorts: is[Sorter], Pages: is[Pager], Aggregates: is[Aggregator],
}

var declarable = []Capability{
	Limit, MultiTable, Lists, Ordering, Patch, DeleteWhere, Truncate, OrderedIndex, ExactSearch, Expiry, Concurrent,
	Floats, Bools, Decimals, Dates, Timestamps, UUIDs, Binaries, TypedKeys, Cosine, Dot, Projections, Large,
	Patterns, Predicates, SchemaMerge, FullMerge, StrictFeed,
	Conditions, Groups, Moves, BatchSchema, Defaults, Nullability, WideKeys, TableRenames, RowExpiry,
}

func is[T any](e Engine) bool {
	_, ok := e.(T)
	return ok
}

// KnownCapabilities returns every capability, sorted. Later releases add to it, so
// an adapter should neither declare nor require it.
func KnownCapabilities() []Capability {
	all := slices.AppendSeq(slices.Clone(declarable), maps.Keys(implemented))
	slices.Sort(all)
	return all
}

// AllCapabilities returns every capability of the first release, sorted. It never
// grows, so an adapter that declares or requires it is asked for nothing new.
func AllCapabilities() []Capability {
	return []Capability{
		Alter, Branches, Changes, Compact, CompactSpan, Concurrent, Count, Crash, DeleteWhere, ExactSearch, Expiry, Faults,
		Flush, Followers, Freeze, GC, Graph, IndexWait, Limit, Lists, MultiTable, OffsetReset, Offsets, OrderedIndex,
		Ordering, Patch, Reopen, RowIDs, Search, Snapshots, Tags, Takeover, TextSearch, Truncate,
	}
}

// base is the capability that every engine has.
const base Capability = ""

type capSet map[Capability]bool

func setOf(list []Capability) capSet {
	s := capSet{base: true}
	for _, c := range list {
		s[c] = true
	}
	return s
}

func capabilitiesOf(e Engine, skip []Capability) capSet {
	s := setOf(nil)
	if d, ok := e.(Declarer); ok {
		for _, c := range d.Capabilities() {
			s[c] = slices.Contains(declarable, c)
		}
	}
	proxy, isProxy := e.(Proxy)
	for c, has := range implemented {
		s[c] = has(e) && (!isProxy || !proxy.Lacks(c))
	}
	for _, c := range skip {
		s[c] = c == base
	}
	return s
}

// without returns the members of s that other lacks, sorted.
func (s capSet) without(other capSet) []Capability {
	var rest []Capability
	for c, in := range s {
		if in && c != base && !other[c] {
			rest = append(rest, c)
		}
	}
	slices.Sort(rest)
	return rest
}
