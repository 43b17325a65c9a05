// Package sizes has the thresholds at which the engine cuts work into parts or takes
// another route. No answer depends on them, but for an approximate search's choice of
// neighbours, and a file that is written under one table of them is read under any other.
//
// Users get [Default], whose parts hold thousands of rows. Under [Tiny] a handful of
// rows crosses every threshold, so short tests run the code behind each.
package sizes

// A Table is one value for each threshold. It is not changed once it is in use.
type Table struct {
	// A block is the unit of reading, checksums and statistics. It is large enough
	// for vectorised loops, and small enough to fetch for the sake of one row.
	BlockRows, BlockBytes int
	// A generation's key index has 1<<KeyPageBits slots to a page, and its deletes
	// are 1<<DeleteChunkBits to a chunk.
	KeyPageBits, DeleteChunkBits uint8
	// DeleteBatch is how many deletes a feed, merge or compaction looks up at a time.
	DeleteBatch int
	// RadixKeys is the fewest hashes that are sorted by counting.
	RadixKeys int
	// ChainWalk is the most writes of one key that a lookup in a memtable's past steps over.
	ChainWalk uint8

	// SmallObject is the size up to which a remote object is fetched whole: one
	// round trip costs more than these bytes.
	SmallObject int64
	// SmallMeta is the size up to which a remote generation's metadata is never evicted.
	SmallMeta int
	// PageBytes is the unit in which a larger remote text index is cached.
	PageBytes int64
	// LeastBudget is the smallest memory budget that a handle may have.
	LeastBudget int64
	// HeadProbes is how far past a hint the latest manifest is sought before listing.
	HeadProbes uint64

	// A list in a manifest, such as that of its tables, is stored whole while it has at most
	// WholeEntries entries and WholeItems items. An item is an entry, a generation or four columns.
	WholeEntries, WholeItems int
	// Of a longer list a manifest has the latest changes, up to ChangedItems items. The rest lie in
	// annexes, each over AnnexRatio times the size of the next.
	ChangedItems, AnnexRatio int
	// UnlistedTables is the most tables at the end of a layout that its directory lacks.
	UnlistedTables int
	// TailParts bounds the objects that an open of a copy fetches for its unflushed writes.
	TailParts int

	// GroupBytes bounds a group of several log records, and so the buffers of writers
	// and readers. A record that is larger goes alone, and is not copied.
	GroupBytes int
	// SmallGroup is the largest group that gets zeros written ahead of it in a segment.
	// For larger ones the zeros cost more than they save.
	SmallGroup int
	// OverlapBytes is the size of a record from which its way to the disk is worth
	// overlapping with its way into the memtable.
	OverlapBytes int
	// A log is read SegmentWindow bytes of a segment at a time, or in slots of up to
	// SlotFetch bytes.
	SegmentWindow, SlotFetch int64

	// A write is large, and goes around the log, if it would add more than LargeBytes to the
	// memtables, or its filters or its merge change more than LargeKeys keys.
	LargeBytes, LargeKeys int
	// DraftBytes caps what a large write keeps in memory, if a memtable is larger.
	DraftBytes int64
	// SpoolChunk is the bytes of a large write's rows that are read again for the sake of one key.
	SpoolChunk int

	// MergeEntries bounds the rows and deletes of a compaction, whose key index is
	// sorted in memory.
	MergeEntries int
	// Crowded is the number of generations beyond which large ones are merged too.
	Crowded int
	// LeastMerge is what a generation costs a compaction, in bytes, however small it is.
	LeastMerge int64

	// The span of a scan's task is the rows that it visits. It starts small, so that a
	// short scan needs no goroutine, and then follows what fills a batch.
	FirstSpan, MaxSpan int
	// A batch of a scan takes whole blocks until it has this many rows or bytes.
	BatchRows, BatchBytes int
	// SmallBatch is the share of a full batch below which one is joined with the next.
	SmallBatch float64
	// FewRows are worth a lookup in the key index or an ordered one, in a source of
	// any size, and are gathered without being grouped by block.
	FewRows int
	// TopRows is the largest limit under which a sort keeps only the best rows.
	TopRows int
	// A larger sort makes the keys of SortStretch rows at a time.
	SortStretch int
	// An aggregate takes GroupStretch rows at a time, whose scratch fits the processor's nearest
	// cache. It prefetches from a hash table of more than CachedSlots.
	GroupStretch, CachedSlots int

	// IndexLag is the rows of a memtable that are left unindexed, since so few are as
	// quick to search exactly.
	IndexLag int
	// IndexStep is the most rows that the indexer adds in one step, so that no layout
	// is held for long and no other index starves.
	IndexStep int
	// A text or ordered index takes AddBytes of values between two looks at its size. However
	// large the budget, it grows to at most GrowBytes, and is sorted SortBytes at a time, as rows are.
	AddBytes             int
	GrowBytes, SortBytes int64
	// SortRuns is the most sorted runs that are merged at once.
	SortRuns int
	// TermStretch is the terms of a remote text index that are fetched to find one.
	TermStretch int
	// A text index with a language has TermGroup terms to an entry of its table. Any has
	// PostingBlock rows to a block of a list, while it is in memory.
	TermGroup, PostingBlock int
	// WordBytes is what a text index spends on remembering the stems of words.
	WordBytes int64
	// TextChunk is the bytes of index that a search makes at a time, for rows that have none.
	TextChunk int64
	// Up to TextTurns words of a search propose rows one after another. More have their scores
	// summed together, TextWindow positions at a time.
	TextTurns, TextWindow int
	// LongPostings is the fewest rows of a term for which the count of live ones is
	// kept. That also bounds the counts to a small share of the index.
	LongPostings int
	// A scan of a graph's codes lists the eligible rows a stretch of positions at a
	// time, and scores them once it has a list.
	CodeStretch, CodeList int
	// Doubtful is the number of rows within the slack of the k-th beyond which that scan
	// gives up.
	Doubtful int
	// CodeStep is the most rows that the coder adds to one index before searches see
	// them. A source that is further behind than that gets rough codes first.
	CodeStep int
	// RadixValues is the fewest values of an ordered index that are sorted by counting.
	RadixValues int
	// An ordered index sorts the positions that it finds if they are under one in SortShare
	// of those that it covers. More go through a bitmap.
	SortShare int

	// A graph is not worth asking for rows of up to FewValues float32 values in all, nor
	// for up to FewPerHit rows for each hit. Such rows are scanned exactly.
	FewValues, FewPerHit int
	// An exact scan has tasks of PieceValues float32 values, which is also the least work
	// worth a goroutine.
	PieceValues int
	// RescoreStep is how many proposed rows are loaded at once, to overlap their cache misses.
	RescoreStep int

	// Tests alone set these, on a copy of either table. AlwaysWalk makes a vector search
	// use an index however few rows are eligible, and whatever it costs. Partition gives
	// vectors of however few dimensions codes, not a graph, and leaves no row unindexed.
	AlwaysWalk, Partition bool
}

// Default returns the table that users get. The caller must not change it.
func Default() *Table { return &standard }

// Bounds that arrays or stored formats have. A Table may go below them, never above.
const (
	MaxBlockRows       = 1 << 14
	MaxKeyPageBits     = 15
	MaxDeleteChunkBits = 12
	MaxTextWindow      = 2048
	MaxPostingBlock    = 128
	MaxCodeStretch     = 1024
	MaxGroupStretch    = 1024
)

var standard = Table{
	BlockRows: MaxBlockRows, BlockBytes: 4 << 20,
	KeyPageBits: MaxKeyPageBits, DeleteChunkBits: MaxDeleteChunkBits, DeleteBatch: 1 << 14, RadixKeys: 512, ChainWalk: 32,
	SmallObject: 1 << 20, SmallMeta: 64 << 10, PageBytes: 64 << 10, LeastBudget: 64 << 10, HeadProbes: 1000,
	WholeEntries: 128, WholeItems: 1024, ChangedItems: 32, AnnexRatio: 4, UnlistedTables: 16, TailParts: 32,
	GroupBytes: 8 << 20, SmallGroup: 32 << 10, OverlapBytes: 16 << 10, SegmentWindow: 256 << 10, SlotFetch: 64 << 20,
	LargeBytes: 64 << 20, LargeKeys: 1 << 16, DraftBytes: 64 << 20, SpoolChunk: 64 << 10,
	MergeEntries: 1 << 22, Crowded: 24, LeastMerge: 4096,
	FirstSpan: 64 << 10, MaxSpan: 512 << 10, BatchRows: 32 << 10, BatchBytes: 2 << 20, SmallBatch: 1.0 / 16, FewRows: 64, TopRows: 32 << 10,
	SortStretch: 1024, GroupStretch: MaxGroupStretch, CachedSlots: 1 << 15,
	IndexLag: 256, IndexStep: 8192, AddBytes: 16 << 10, GrowBytes: 4 << 30, SortBytes: 1 << 30, SortRuns: 64,
	TermStretch: 1024, TermGroup: 32, PostingBlock: MaxPostingBlock, WordBytes: 16 << 20, TextChunk: 1 << 20,
	TextTurns: 16, TextWindow: MaxTextWindow, LongPostings: 256,
	CodeStretch: MaxCodeStretch, CodeList: 8192, Doubtful: 2048, CodeStep: 4096, RadixValues: 128, SortShare: 1024,
	FewValues: 1 << 14, FewPerHit: 3, PieceValues: 1 << 18, RescoreStep: 8,
}

// Tiny returns the table for tests. Each value lies among those that a table of six
// keys reaches, so that both sides of it are met. The caller must not change it.
func Tiny() *Table { return &tiny }

var tiny = Table{
	BlockRows: 2, BlockBytes: 128,
	KeyPageBits: 1, DeleteChunkBits: 1, DeleteBatch: 2, RadixKeys: 4, ChainWalk: 2,
	SmallObject: 256, SmallMeta: 768, PageBytes: 60, LeastBudget: 16 << 10, HeadProbes: 2,
	WholeEntries: 1, WholeItems: 1, ChangedItems: 1, AnnexRatio: 1, UnlistedTables: 1, TailParts: 2,
	GroupBytes: 256, SmallGroup: 128, OverlapBytes: 192, SegmentWindow: 192, SlotFetch: 512,
	LargeBytes: 1024, LargeKeys: 2, DraftBytes: 320, SpoolChunk: 64,
	MergeEntries: 12, Crowded: 3, LeastMerge: 64,
	FirstSpan: 2, MaxSpan: 8, BatchRows: 3, BatchBytes: 256, SmallBatch: 0.5, FewRows: 3, TopRows: 4,
	SortStretch: 2, GroupStretch: 1, CachedSlots: 4,
	IndexLag: 1, IndexStep: 3, AddBytes: 16, GrowBytes: 640, SortBytes: 160, SortRuns: 3,
	TermStretch: 2, TermGroup: 2, PostingBlock: 2, WordBytes: 100, TextChunk: 400, TextTurns: 2, TextWindow: 2, LongPostings: 2,
	CodeStretch: 1, CodeList: 2, Doubtful: 1, CodeStep: 4, RadixValues: 3, SortShare: 2,
	FewValues: 8, FewPerHit: 1, PieceValues: 2, RescoreStep: 1,
}
