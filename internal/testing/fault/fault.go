// Package fault makes stores that fail on demand: a disk that can fill up and
// lose power, and a wrapper that turns any store into an unreliable object store.
package fault

import (
	"context"
	"errors"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// The errors that faults give.
var (
	ErrInjected = errors.New("injected fault")

	// ErrCrashed matches errs.ErrFailed, so that nobody waits to try again.
	ErrCrashed = errs.New(errs.ErrFailed, "injected crash")
)

// An Op is a set of kinds of operation.
type Op uint32

// The requests to a Store, and then the file operations of a Disk.
const (
	Get Op = 1 << iota
	ReadAt
	List
	Create
	Upload
	Put
	Delete

	Open
	Read
	Map
	ReadDir
	Lock
	CreateFile
	Write
	Truncate
	Sync
	Link
	Rename
	Remove // of a file or a directory
	Mkdir
	SyncDir

	// Any is every operation, and Changes those that alter what is stored or durable.
	Any     = SyncDir<<1 - 1
	Changes = Any &^ (Get | ReadAt | List | Open | Read | Map | ReadDir | Lock)
)

var opNames = strings.Fields("get readat list create upload put delete " +
	"open read map readdir lock createfile write truncate sync link rename remove mkdir syncdir")

// String returns the kinds' names, joined by "|".
func (o Op) String() string {
	var names []string
	for i, name := range opNames {
		if o&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "|")
}

// An Effect is what a fault does to an operation.
type Effect int

// The effects.
const (
	// Fail returns an error. A failed Sync also marks the file's unwritten
	// pages clean, as Linux does: they stay readable until a crash.
	Fail Effect = iota

	// ShortWrite is Fail, but a Write first writes a random part of its bytes.
	ShortWrite

	// Hold blocks until Release or a crash, or until the request's context ends.
	Hold

	// Crash fails the operation and all others from then on.
	Crash
)

// A Fault says what goes wrong, and when. The zero Fault fails the next operation.
type Fault struct {
	Effect Effect

	// After applies the operation first, so that only its reply is lost or held.
	After bool

	// Ops and Name select operations: by kind, and by a part of the object's or
	// file's name (for Link and Rename, the new one). Zero values select all.
	Ops  Op
	Name string

	// Nth is the first selected operation to be hit, counting from 1 at Inject.
	// 0 means 1.
	Nth int

	// Times is how many are hit. 0 means 1, and a negative number has no end.
	Times int

	// Rate, unless 0, is the chance that an operation which is due is hit.
	Rate float64

	// Err replaces ErrInjected.
	Err error
}

// An Injection is a Fault in force.
type Injection struct {
	fault   Fault
	dormant int // operations of any kind that are still to pass before it counts
	seen    int
	hits    int

	reached, released event
}

// Reached is closed when the fault first strikes.
func (j *Injection) Reached() <-chan struct{} { return j.reached.Done() }

// Fired reports whether the fault has struck.
func (j *Injection) Fired() bool { return j.reached.Err() != nil }

// Target returns the kind and the object of the first operation that an injection
// has struck. It is no method, since the methods of an Injection are public.
func Target(j *Injection) string {
	if !j.Fired() {
		return ""
	}
	return context.Cause(j.reached).Error()
}

// Release ends the fault, and lets the operations that it holds go on.
func (j *Injection) Release() { j.released.fire(nil) }

// An event happens once, and keeps the cause that it was first fired with.
type event struct {
	context.Context
	fire context.CancelCauseFunc
}

func newEvent() event {
	ctx, fire := context.WithCancelCause(context.Background())
	return event{ctx, fire}
}
