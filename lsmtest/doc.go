// Package lsmtest checks that a storage engine returns no stale row and loses
// no acknowledged write. It works on any engine that keeps rows by key.
//
// An adapter implements [Engine]: write, get, scan, close. [Check] and [Run]
// drive it through seeded histories and named scenarios, and compare every
// answer with a [Model]. Whatever else the engine can do is a [Capability]:
// an optional interface such as [Flusher] or [Searcher], or a name that it
// lists as a [Declarer]. The [Report] says which ran and which were skipped,
// and wherever a step checked less than it states.
//
// A [Failure] names the rule that was broken and carries a shrunk [Script].
// Save its text in a file, and [Replay] runs it as a regression test.
//
// Interfaces in this package never gain methods. Structs may gain fields, but
// the kit sets a new one only for engines that have the matching capability.
package lsmtest
