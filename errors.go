package freshet

import (
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/engine/settle"
)

// The kinds of error, for use with errors.Is. An error may match several.
var (
	// ErrInvalid: an argument, a row or a filter is wrong. The text names the cause.
	ErrInvalid = errs.ErrInvalid
	// ErrNotFound: there is no such database, table, tag, version or branch.
	ErrNotFound = errs.ErrNotFound
	// ErrLocked: another writer has the branch open.
	ErrLocked = errs.ErrLocked
	// ErrFenced: another writer has taken over, and this one can write no more.
	ErrFenced = errs.ErrFenced
	// ErrCorrupt: a stored object is damaged or missing. The text names it.
	ErrCorrupt = errs.ErrCorrupt
	// ErrClosed: the database or snapshot is closed.
	ErrClosed = errs.ErrClosed
	// ErrReadOnly: the handle or snapshot may not make this change.
	ErrReadOnly = errs.ErrReadOnly
	// ErrFailed: storage failed, and the handle refuses writes until it is reopened.
	ErrFailed = errs.ErrFailed
	// ErrUnknownOutcome: the change may have been made, but only as a whole.
	ErrUnknownOutcome = errs.ErrUnknownOutcome
	// ErrNoSpace: the disk is full.
	ErrNoSpace = errs.ErrNoSpace
	// ErrConflict: the request contradicts what is stored, and changed nothing.
	ErrConflict = errs.ErrConflict
	// ErrExpired: the version or cursor is past the retention period or its cap.
	ErrExpired = errs.ErrExpired
)

// A RowError names the row that made a batch invalid, so that a service can set
// it aside and write the rest. It matches [ErrInvalid]. Its fields are
//
//	Table  string
//	Op     int    // index of the operation in its batch
//	Row    int    // index of the row in that operation
//	Column string
//	Err    error  // the cause
type RowError = errs.RowError

// An OffsetError says that a batch does not follow on from the stored offsets.
// It matches [ErrConflict]. Its field is
//
//	Stored map[string]int64 // for each source of the batch that has an offset
type OffsetError = engine.OffsetError

// A ConditionError names a key for which a [Batch.Require] or [Batch.RequireAbsent] does not hold.
// It matches [ErrConflict]. Its fields are
//
//	Table string
//	Op    int   // index of the operation in its batch
//	Key   []any // the values of the key columns
type ConditionError = settle.ConditionError

// A MergeError lists what stopped a merge. It matches [ErrConflict]. Its field is
//
//	Conflicts []Conflict
type MergeError = branch.ConflictError

// A Conflict is something that both sides of a merge changed, in different ways.
// Its fields are
//
//	Table string
//	Key   []any // the values of the key columns; nil for the table or its schema
type Conflict = branch.Conflict
