package lsmtest

import (
	"context"
	"errors"
	"slices"
)

// A Factory opens an engine on new, empty storage. It is called once for each
// history, so its cost sets the pace of a check.
type Factory func(ctx context.Context, setup Setup) (Engine, error)

// Setup tells a Factory what to create.
type Setup struct {
	// Tables has one element unless the engine declares [MultiTable].
	Tables []Table
	// Seed is for the adapter's own choices, such as what survives a crash.
	// It is saved with a script.
	Seed uint64
	// Needs lists the capabilities that a script's tables and steps need, for an adapter
	// with settings that rule some out. It is empty where there is no script.
	Needs []Capability
}

// An Engine is the system under test. Unless it declares [Concurrent], it gets
// one call at a time. It must not modify its arguments.
type Engine interface {
	Writer
	Reader
	// Close also discards the storage.
	Close() error
}

// A Writer applies batches.
type Writer interface {
	// Write applies all of b or none of it, in order of operations and then of
	// rows. A nil error promises that b is visible and durable.
	Write(ctx context.Context, b Batch) (Result, error)
}

// A Reader returns live rows: the newest version of each key that is not deleted.
type Reader interface {
	// Get returns the row with the given key columns, or nil.
	Get(ctx context.Context, table string, key Row) (Row, error)
	// Scan returns the rows that pass q, in any order.
	Scan(ctx context.Context, q Query) ([]Row, error)
}

// A Query selects rows of one table.
type Query struct {
	Table string
	Where *Filter // nil passes every row
	Limit int     // 0 is no limit; set only with [Limit]
	// Select is set only with [Projections]. It may leave out the key, and the
	// columns of Where.
	Select *Projection
}

// A Batch is one atomic write.
type Batch struct {
	Ops      []Op
	Advances []Advance // only for an [OffsetKeeper]; at most one for each source
}

// An OpKind says what an Op does.
type OpKind string

// The kinds of Op. Every engine gets OpUpsert and OpDelete; the others need the
// capability that names them.
const (
	// OpUpsert replaces whole rows. A column that a row leaves out has its
	// default, or else NULL.
	OpUpsert OpKind = "put"
	// OpDelete removes rows. Each holds the key and the ordering column.
	OpDelete OpKind = "delete"
	// OpPatch sets the columns that its rows name, and keeps the others. All
	// rows of one Op name the same columns; a nil value sets NULL.
	OpPatch OpKind = "patch"
	// OpDeleteWhere deletes the rows that pass Where, each as if by a delete
	// that carries the row's own ordering value.
	OpDeleteWhere OpKind = "purge"
	// OpTruncate removes all rows and forgets their ordering values.
	OpTruncate OpKind = "truncate"

	// OpRequire fails its batch with [ErrConflict] unless each key in Rows has a row that
	// passes Where. It sees the operations before it. A duplicate batch has no conditions.
	OpRequire OpKind = "require"
	// OpRequireAbsent is OpRequire for keys that must have no row.
	OpRequireAbsent OpKind = "absent"
	// OpReplace makes Rows, which may be none, the only rows under a prefix. Key has
	// some leading columns of the key but not all, and the ordering value, which the rows share.
	//
	// If an earlier OpReplace of the prefix or a row under it has a greater value, nothing is
	// written, and each row is late, or one if there are none. Otherwise it upserts Rows
	// and deletes the others. A merge brings the value of a prefix, if it is the greater.
	OpReplace OpKind = "replace"
	// OpMove patches the row of Key by the one in Rows, which has the new key. Unless that
	// patch is late or missing, it deletes the old key and upserts the new, which may be late.
	OpMove OpKind = "move"

	// OpCreate, OpAlter and OpDrop are the calls of a [Cataloger] and an [Alterer], in
	// their turn and atomic with the rest. Such a batch makes buffered writes durable, and
	// never comes while a flush is held.
	OpCreate OpKind = "create"
	OpAlter  OpKind = "alter"
	OpDrop   OpKind = "drop"
)

func (k OpKind) defines() bool { return k == OpCreate || k == OpAlter || k == OpDrop }

// defines reports whether the batch changes the tables or their definitions.
func (b Batch) defines() bool {
	return slices.ContainsFunc(b.Ops, func(op Op) bool { return op.Kind.defines() })
}

// An Op is one operation of a Batch.
type Op struct {
	Kind  OpKind
	Table string
	Rows  []Row
	Where *Filter
	// Padding is a hint for columnar engines: pass Rows as a slice of a larger
	// array, with this many other rows on each side, and overwrite that array
	// after the write. It never changes the right answer.
	Padding int

	Key        Row         // of an OpReplace or an OpMove
	Definition *Table      // of an OpCreate
	Alteration *Alteration // of an OpAlter
}

// An Advance moves a source's offset together with the rows of its batch.
//
// It applies if no offset is stored or From is the stored one, and is a
// duplicate if To is not past the stored one. A batch applies if all its
// advances do, changes nothing if all are duplicates, and otherwise fails with
// [ErrConflict].
type Advance struct {
	Source   string
	From, To int64
}

// Result says what a write left out. It is zero for an engine that has none of
// [Offsets], [Ordering] and [Patch].
type Result struct {
	Duplicate bool // the offsets show that the batch was applied before
	Late      int  // rows ordered before their key's newest row or delete
	Missing   int  // patches and moves of absent keys, other than late ones
}

// Errors that an adapter wraps, so that the kit can tell them with [errors.Is].
var (
	// ErrConflict is for offsets that do not fit, conditions that fail and merges that need a side.
	ErrConflict = errors.New("conflict")
	// ErrUnknownOutcome is for a failed write that may have been applied, in
	// whole. Any other error from a write promises that none of it was.
	ErrUnknownOutcome = errors.New("unknown outcome")
	// ErrExpired is for a cursor or follower whose data has been collected. It
	// is accepted only from an engine that declares [Expiry], from a [Clock] whose
	// retention has passed, or for a cursor from before a column's name went to
	// another column, or a table's to another table, or a column was added with a default.
	ErrExpired = errors.New("expired")
)
