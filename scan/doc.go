// Package scan decides which rows of a table are live, and reads them.
//
// A table is a [Stack] of layers: generations, then memtables. Each layer hides the keys that
// it has in all those below it. A [View] is the stack at one moment. It finds keys, and
// gives each layer as a [Source]: a run of rows in blocks, with a live mask.
//
// Every read starts from that mask, so a filter never sees a replaced or deleted row.
// Statistics and indexes only spare work: the filter alone decides what passes. A source
// that is not from a View has only its own mask, which knows nothing of newer sources.
//
// [Compile] makes a [Filter] from a SQL WHERE clause. [New] streams the rows that
// pass, sorted if need be, [Count] counts them, [Aggregate] summarises them, [Eligible] marks
// them for a search, and [Gather] fetches the rows that a search has found.
//
// The package knows sources, and nothing of logs, files or manifests.
package scan
