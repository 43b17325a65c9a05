// Package errs holds the kinds of error that every layer shares.
package errs

import (
	"errors"
	"fmt"
)

// The kinds. The root package exports and documents them.
var (
	ErrInvalid        = errors.New("invalid argument")
	ErrNotFound       = errors.New("not found")
	ErrExist          = errors.New("already exists")
	ErrLocked         = errors.New("locked by another writer")
	ErrFenced         = errors.New("fenced by a newer writer")
	ErrCorrupt        = errors.New("corrupt data")
	ErrClosed         = errors.New("closed")
	ErrReadOnly       = errors.New("read-only")
	ErrFailed         = errors.New("the log has failed; reopen the database to write again")
	ErrUnknownOutcome = errors.New("the outcome is unknown")
	ErrNoSpace        = errors.New("no space left")
	ErrConflict       = errors.New("conflict")
	ErrExpired        = errors.New("expired")
)

// New returns an error of the given kind whose text is the message alone.
// The format may use %w.
func New(kind error, format string, args ...any) error {
	return &kinded{kind, fmt.Errorf(format, args...)}
}

// Invalid returns an error that matches ErrInvalid.
func Invalid(format string, args ...any) error {
	return New(ErrInvalid, format, args...)
}

// Corrupt returns an error that matches ErrCorrupt and names the damaged object.
func Corrupt(object, format string, args ...any) error {
	return New(ErrCorrupt, "%s is damaged: %w", object, fmt.Errorf(format, args...))
}

// NewerFormat refuses an object that a later release wrote.
func NewerFormat(object string, got, known int) error {
	return Invalid("%s has format version %d, and this release reads up to %d; upgrade Freshet", object, got, known)
}

// Without returns an error with the text of err that matches all that err does,
// except kind.
func Without(err, kind error) error {
	if !errors.Is(err, kind) {
		return err
	}
	return &without{err, kind}
}

type without struct{ err, kind error }

func (e *without) Error() string        { return e.err.Error() }
func (e *without) Is(target error) bool { return target != e.kind && errors.Is(e.err, target) }

type kinded struct{ kind, err error }

func (e *kinded) Error() string   { return e.err.Error() }
func (e *kinded) Unwrap() []error { return []error{e.kind, e.err} }

// RowError names the row that made a batch invalid. It matches ErrInvalid.
type RowError struct {
	Table  string
	Op     int // index of the operation in its batch
	Row    int // index of the row in that operation
	Column string
	Err    error
}

func (e *RowError) Error() string {
	return fmt.Sprintf("table %q, operation %d, row %d, column %q: %v", e.Table, e.Op, e.Row, e.Column, e.Err)
}

// Unwrap returns ErrInvalid and the cause.
func (e *RowError) Unwrap() []error { return []error{ErrInvalid, e.Err} }
