package lsmtest

import (
	"context"
	"io"
	"time"
)

// A Declarer lists the capabilities that have no method of their own.
type Declarer interface {
	Capabilities() []Capability
}

// A Proxy has the methods of many capabilities, and stands for an engine that may
// have fewer.
type Proxy interface {
	Lacks(c Capability) bool
}

// A Counter counts the rows that a scan would return. q has no Limit and no Select.
type Counter interface {
	Count(ctx context.Context, q Query) (int, error)
}

// Nearest asks for the K rows that pass Where and whose vectors are closest.
type Nearest struct {
	Table, Column string
	Vector        []float32
	K             int
	Where         *Filter
	Metric        Metric      // that of the column's index
	Select        *Projection // only with [Projections]; it has the key
}

// Match asks for the K best rows that pass Where and hold any word of Text.
type Match struct {
	Table, Column string
	Text          string
	K             int
	Where         *Filter
	Select        *Projection // as in Nearest
}

// A Hit is a row with its distance or its BM25 score.
type Hit struct {
	Row   Row
	Score float64
}

// A Searcher returns min(K, eligible) distinct live rows with exact distances,
// nearest first. They need be the nearest ones only if the engine declares
// [ExactSearch] or a script states the answer. Otherwise they must be so often
// enough: see [Approximator].
type Searcher interface {
	Search(ctx context.Context, q Nearest) ([]Hit, error)
}

// An Approximator sets the floor of its recall: the least share of the true nearest
// rows that its searches find over a check, for each metric, with and without a
// filter. Zero is no floor. It is also given vectors of eight dimensions. Any other
// [Searcher] must find half of the nearest rows, in two dimensions.
//
// One that also declares [ExactSearch] is held to that only in tables of up to
// 2,000 rows. One whose floor is negative counts as no Approximator.
type Approximator interface {
	RecallFloor() float64
}

// A GraphCounter tells how many searches have used an approximate index. Histories
// and scenarios require the number to rise whenever a row is eligible, so implement
// it only where the engine is set never to prefer an exact scan.
type GraphCounter interface {
	GraphSearches() int
}

// A TextSearcher ranks as [Model.SearchText] does. Ties may fall either way.
type TextSearcher interface {
	SearchText(ctx context.Context, q Match) ([]Hit, error)
}

// An Indexer waits until its indexes cover the rows written so far, including
// those whose flush is held.
type Indexer interface {
	WaitForIndexes(ctx context.Context) error
}

// A Flusher moves its memtables to storage.
type Flusher interface {
	Flush(ctx context.Context) error
}

// A Release lets held work go on, and waits for it to end. It is called at most
// once, and not after a crash.
type Release func(ctx context.Context) error

// A Freezer freezes its memtables and holds their flush. Until the release it
// gets only writes, reads, snapshots, followers, WaitForIndexes, GC, the release
// of a compaction, and crashes.
type Freezer interface {
	Freeze(ctx context.Context) (Release, error)
}

// A Compactor merges all that it stores.
type Compactor interface {
	Compact(ctx context.Context) error
}

// A Span is a run of a table's generations: the Count newest, after leaving out
// the Skip newest. Where there are fewer, it is those that there are.
type Span struct {
	Table       string
	Count, Skip int
}

// A SpanCompactor starts to compact chosen generations and holds the work
// before its commit. The kit releases it before another compaction, a reopen, a
// takeover, a merge, a switch of branch or an injected fault.
type SpanCompactor interface {
	CompactSpan(ctx context.Context, s Span) (Release, error)
}

// A Collector deletes the storage that it no longer needs.
type Collector interface {
	GC(ctx context.Context) error
}

// A View reads a fixed state. The kit also uses it as a [Counter], [Searcher],
// [TextSearcher], [PhraseSearcher], [HybridSearcher], [Sorter], [Pager] and [Aggregator] if
// both it and its engine are one.
type View interface {
	Reader
	io.Closer
}

// A Snapshotter gives views of the present. The kit closes them before the
// engine is reopened, crashed, taken over or switched to another branch.
type Snapshotter interface {
	Snapshot(ctx context.Context) (View, error)
}

// A Tagger gives durable names to states. A name is never used twice, and is
// read only on the branch where it was given.
type Tagger interface {
	Tag(ctx context.Context, name string) error
	DeleteTag(ctx context.Context, name string) error
	At(ctx context.Context, name string) (View, error)
}

// A Historian names the versions that it stores, which lack the writes that are only
// in its log. The latest is a state that its branch has had since the last flush. A
// version is read only on its branch, and lasts as a cursor does from when it was the latest.
//
// The kit uses each of its views as an [OffsetKeeper] too, if both are one.
type Historian interface {
	LatestVersion(ctx context.Context) (string, error)
	AtVersion(ctx context.Context, name string) (View, error)
}

// A Taker has an id for each version of a row. The id lasts through flush,
// compaction and reopen, and is never given to another version.
type Taker interface {
	// RowIDs returns the live rows by id.
	RowIDs(ctx context.Context, table string) (map[uint64]Row, error)
	// Take returns one row for each id, nil where it is no longer live.
	Take(ctx context.Context, table string, ids []uint64) ([]Row, error)
}

// A Reopener closes cleanly and opens the same storage and branch again. After
// an injected fault it must open even if closing fails or has happened already.
type Reopener interface {
	Reopen(ctx context.Context) error
}

// A Crasher stops as if power had failed, abandons held work, and opens what is
// left of its storage, on the same branch.
type Crasher interface {
	Crash(ctx context.Context) error
}

// A Fault strikes the At-th storage operation from now, counting from 1.
type Fault struct {
	At int
	// Crash makes that operation and all later ones fail, until the kit calls
	// Crash. Otherwise it fails, whether or not it took effect, and the adapter
	// may fail later ones too until the fault is disarmed, as in an outage.
	Crash bool
}

// An Injector arms a fault for the length of one step, which may be a reopen or
// a crash. The function that it returns disarms a fault that has not struck,
// and reports whether it has.
type Injector interface {
	Reopener
	Crasher
	Inject(f Fault) (disarm func() (struck bool))
}

// An OffsetKeeper accepts [Batch.Advances] and returns the offsets by source.
type OffsetKeeper interface {
	Offsets(ctx context.Context) (map[string]int64, error)
}

// An OffsetResetter forgets a source's offset, so that any advance of it applies.
type OffsetResetter interface {
	OffsetKeeper
	ResetOffset(ctx context.Context, source string) error
}

// An Alterer changes a table's definition atomically.
type Alterer interface {
	Alter(ctx context.Context, a Alteration) error
	// Describe returns the definition. Only Columns, Indexes and Lifetime are compared,
	// the first two in any order.
	Describe(ctx context.Context, table string) (Table, error)
}

// A Cataloger creates and drops tables, and must declare [MultiTable]. Its views
// must have TableNames too.
//
// A new table is empty, whatever had its name. A cursor of an earlier one is
// [ErrExpired], or its feed empties the copy. Both calls make buffered writes durable.
// CreateTable may come while a flush is held, and a stored version may have the new
// table without the writes before it.
type Cataloger interface {
	CreateTable(ctx context.Context, t Table) error
	DropTable(ctx context.Context, name string) error
	// TableNames returns the names in any order.
	TableNames(ctx context.Context) ([]string, error)
}

// A Feeder returns the upserts, deletes and truncations that bring a copy of a
// table from cursor to the present, and the cursor for the present. The empty
// cursor stands for an empty copy. Cursors outlive reopens and crashes. The kit
// applies alterations to its copy by itself.
//
// With [StrictFeed], a feed names no key twice and gives each delete its ordering
// value. A cursor is [ErrExpired] if a column's name now means another column, since
// a copy that goes by names would keep the old values. So is one from before a column
// was added with a default. A row that has expired comes as a delete.
type Feeder interface {
	Changes(ctx context.Context, table, cursor string) (ops []Op, next string, err error)
}

// A Clock is an engine whose time the kit can move. Its time outlasts restarts, is
// the same for its branches and followers, and otherwise moves by less than a
// minute in a history. It honours [Table.KeepDeletes].
type Clock interface {
	PassTime(ctx context.Context, d time.Duration) error
	// Retention is the least time for which a cursor or a version stays valid, or a
	// follower that does not catch up. For a cursor, its table's KeepDeletes counts if it is longer.
	// That holds with [Expiry] too.
	Retention() time.Duration
}

// A Bufferer can acknowledge writes, and resets of offsets, before they are durable.
// A crash or a fault may then lose some: whole batches, from the newest back.
//
// They are durable after SyncWrites, a flush, a clean reopen, an alteration, a fork,
// a merge or a switch of branch, and once a row id or a cursor could name them. A tag
// holds them whether they last or not. The kit syncs before a follower opens or
// catches up, and asks for no takeover.
type Bufferer interface {
	Reopener
	// BufferWrites reopens the engine to buffer from now on, after restarts too.
	BufferWrites(ctx context.Context) error
	SyncWrites(ctx context.Context) error
}

// An Inspector says where its rows are now, in a few words that many states
// share. It is no capability: it only makes [Report.Layouts] exact.
type Inspector interface {
	Layout() string
}
