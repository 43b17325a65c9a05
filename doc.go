// Package freshet is an embedded table store for ingestion services. It takes
// Arrow batches by primary key, makes them durable, and serves scans, point
// reads, vector search and text search that never return a replaced or deleted
// row.
//
// A [DB] is a directory or an object-store prefix with one writer and any number
// of readers. It holds [Table]s. A [Batch] writes to several of them atomically,
// along with the offsets of the streams that the rows came from, and a [Bulk]
// does so at any size. A [Snapshot] reads all of them as of one moment, which may
// be a tag or an earlier version. [DB.Query] takes a SELECT over one table.
//
// # Guarantees
//
// A write that returns nil is visible, whole, and unless [WithBufferedWrites] is
// given, durable. After an error nothing was written, unless the error matches
// [ErrUnknownOutcome]; then all of it was or none.
//
// A row is live if it is the newest version of its key and neither deleted nor
// expired. Filters, limits, sorts, aggregates, indexes and top k see live rows only.
//
// Every call is safe for concurrent use and honours its context. The caller may
// reuse its buffers as soon as a call returns. Every batch that this package
// returns is a copy on the Go heap: it needs no Release, and stays valid after
// Close. Readers, feeds and snapshots hold files until they end or are released.
package freshet
