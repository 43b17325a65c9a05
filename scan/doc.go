// Package scan filters and merges the rows of several sources.
//
// A [Source] is a run of rows in blocks, with a live mask. Every read here starts
// from that mask, so a filter never sees a replaced or deleted row. Statistics
// and indexes only spare work: the filter alone decides what passes.
//
// [Compile] makes a [Filter] from a SQL WHERE clause. [New] streams the rows that
// pass, [Count] counts them, [Eligible] marks them for a search, and [Gather]
// fetches the rows that a search has found.
package scan
