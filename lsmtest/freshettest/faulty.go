package freshettest

import (
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// A FaultyDisk is a local disk in memory, on which the real local store and log
// run. Each of their file operations can be counted, delayed or spoilt. It has
// the methods of an [Injector], and these:
//
//	Store() store.Store                  // what to open a database on
//	CrashCopy(seed uint64) *FaultyDisk   // after a loss of power: what was synced, and a random share of the rest
//	KillCopy(seed uint64) *FaultyDisk    // after a kill: everything, no more durable than it was
//	SetCapacity(size int64)              // a full disk; deleting frees space
//	Used() int64
//	Handles() int                        // open files, mappings and locks
type FaultyDisk = fault.Disk

// NewFaultyDisk returns an empty disk. The seed drives every random choice.
func NewFaultyDisk(seed uint64) *FaultyDisk { return fault.NewDisk(seed) }

// A FaultyStore is a [store.Store] that stands for an object store: it cannot
// map objects, and shuffles its listings. It has the methods of an [Injector], and:
//
//	CrashCopy(ctx context.Context, seed uint64) (*FaultyStore, error)   // the same objects, in memory
type FaultyStore = fault.Store

// NewFaultyStore wraps a store. Give each simulated process a wrapper of its
// own. The seed drives every random choice.
func NewFaultyStore(st store.Store, seed uint64) *FaultyStore { return fault.NewStore(st, seed) }

// An Injector controls the faults of a disk or store. It is safe for concurrent use.
//
//	Inject(Fault) *Injection
//	Heal()                      // release every injection
//	Crash()                     // every operation fails from now on
//	Crashed() bool
//	SetLatency(time.Duration)
//	Stats() FaultStats
//	ResetStats()
type Injector = fault.Injector

// A Fault says what goes wrong, and when. The zero Fault fails the next operation.
//
//	Effect Effect
//	After  bool      // apply the operation first: only its reply is lost or held
//	Ops    Op        // select by kind; 0 is any
//	Name   string    // select by a part of the name
//	Nth    int       // the first selected operation to hit, from 1
//	Times  int       // how many to hit; 0 is one, and -1 has no end
//	Rate   float64   // unless 0, the chance that each is hit
//	Err    error     // in place of ErrInjected
type Fault = fault.Fault

// An Injection is a Fault in force.
//
//	Reached() <-chan struct{}   // closed when it first strikes
//	Fired() bool
//	Release()                   // end it, and let what it holds go on
type Injection = fault.Injection

// FaultStats count operations: Count(Op), BytesRead, BytesWritten, and
// RoundTrips, the longest chain in which each began after another had ended.
// That needs a latency, so that parallel requests overlap; inside
// testing/synctest the latency costs no time and the count is exact.
type FaultStats = fault.Stats

// An Effect is what a fault does to an operation.
type Effect = fault.Effect

// The effects.
const (
	Fail       = fault.Fail       // return an error; a failed sync also loses the file's unwritten pages
	ShortWrite = fault.ShortWrite // fail, after writing a random part of the bytes
	Hold       = fault.Hold       // block until released
	Crash      = fault.Crash      // fail this operation and all later ones
)

// An Op is a set of kinds of operation. Combine them with |.
type Op = fault.Op

// The kinds of operation. Which of them a call of the database makes may change
// between releases.
const (
	OpAny     = fault.Any
	OpChanges = fault.Changes // all that alter what is stored or durable

	// Of a FaultyStore.
	OpGet    = fault.Get
	OpReadAt = fault.ReadAt
	OpList   = fault.List
	OpCreate = fault.Create
	OpUpload = fault.Upload
	OpPut    = fault.Put
	OpDelete = fault.Delete

	// Of a FaultyDisk.
	OpOpen       = fault.Open
	OpRead       = fault.Read
	OpMap        = fault.Map
	OpReadDir    = fault.ReadDir
	OpLock       = fault.Lock
	OpCreateFile = fault.CreateFile
	OpWrite      = fault.Write
	OpTruncate   = fault.Truncate
	OpSync       = fault.Sync
	OpLink       = fault.Link
	OpRename     = fault.Rename
	OpRemove     = fault.Remove
	OpMkdir      = fault.Mkdir
	OpSyncDir    = fault.SyncDir
)

// The errors that faults give, for use with errors.Is.
var (
	ErrInjected = fault.ErrInjected
	ErrCrashed  = fault.ErrCrashed
)
