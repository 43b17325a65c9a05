// Package stream makes an array.RecordReader of a function that pushes batches.
//
// The function runs on a goroutine of its own, and only while the reader waits for it.
// iter.Pull would not do: it ends the process if its callers differ in whether they are
// locked to a thread, as a cleanup may.
package stream

import (
	"errors"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/gate"
)

// ErrEnough ends a producer early, and is no error of its reader.
var ErrEnough = errors.New("no more rows are wanted")

// A Producer calls emit with each batch, and stops at the first error of that. It may read
// mapped files, and its panics go to the reader's caller.
type Producer func(emit func(arrow.RecordBatch) error) error

// A Reader is an array.RecordReader that leaves out empty batches. It is for any goroutine,
// one at a time. freshet.Feed embeds it, so each of its methods is a promise to users.
type Reader struct {
	schema  *arrow.Schema
	refs    gate.Refs
	loop    *Loop[arrow.RecordBatch] // nil once it has ended; it must not keep the Reader alive
	cleanup runtime.Cleanup
	batch   arrow.RecordBatch
	err     error
}

// Start makes a zero Reader run produce as its batches are asked for, and returns it. Done is
// called once: at the end, at the last Release, or when the Reader is collected.
func Start(r *Reader, schema *arrow.Schema, done func(), produce Producer) *Reader {
	r.schema, r.loop = schema, Pull(done, func(yield func(arrow.RecordBatch) bool) error {
		return produce(func(batch arrow.RecordBatch) error {
			if batch.NumRows() > 0 && !yield(batch) {
				return ErrEnough
			}
			return nil
		})
	})
	r.cleanup = runtime.AddCleanup(r, func(l *Loop[arrow.RecordBatch]) { go l.Ask(false) }, r.loop)
	return r
}

func (r *Reader) advance(more bool) {
	if r.loop == nil {
		return
	}
	if r.batch, _ = r.loop.Ask(more); r.batch == nil {
		r.cleanup.Stop()
		r.loop, r.err = nil, r.loop.Err()
	}
}

// Complete reports whether a Reader has given all that its producer had.
func Complete(r *Reader) bool { return r.loop == nil && r.err == nil }

// Next moves to the next batch. It returns false at the end and on an error.
func (r *Reader) Next() bool {
	r.advance(true)
	return r.batch != nil
}

// Schema returns the schema of the batches.
func (r *Reader) Schema() *arrow.Schema { return r.schema }

// RecordBatch returns the current batch.
func (r *Reader) RecordBatch() arrow.RecordBatch { return r.batch }

// Record returns the current batch.
//
// Deprecated: Use RecordBatch. Arrow's RecordReader asks for both.
func (r *Reader) Record() arrow.RecordBatch { return r.batch }

// Err returns the error that ended the batches, if one did.
func (r *Reader) Err() error {
	if errors.Is(r.err, ErrEnough) {
		return nil
	}
	return r.err
}

// Retain adds a reference.
func (r *Reader) Retain() { r.refs.Acquire() }

// Release drops a reference. The last one ends the producer.
func (r *Reader) Release() {
	if r.refs.Drop() {
		r.advance(false)
	}
}
