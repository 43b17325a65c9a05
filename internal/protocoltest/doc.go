// Package protocoltest has only tests. Through the public API, they stall, fail and
// crash the processes that share a store, at each of their requests in turn, and
// count the requests of the main operations.
package protocoltest
