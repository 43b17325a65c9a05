package lake

import (
	"errors"
	"iter"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
)

// errEnough ends a producer without an error.
var errEnough = errors.New("no more rows are wanted")

// A stream is an array.RecordReader over a function that pushes batches.
type stream struct {
	schema *arrow.Schema
	others atomic.Int64
	next   func() (arrow.RecordBatch, error, bool)
	stop   func()
	batch  arrow.RecordBatch
	err    error
}

// newStream runs produce as the batches are asked for. It calls done once: at
// the end, at the last Release, or when the stream is collected.
func newStream(schema *arrow.Schema, done func(), produce func(emit func(arrow.RecordBatch) error) error) *stream {
	next, stop := iter.Pull2(func(yield func(arrow.RecordBatch, error) bool) {
		err := produce(func(batch arrow.RecordBatch) error {
			if batch.NumRows() > 0 && !yield(batch, nil) {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	})
	s := &stream{schema: schema, next: next, stop: sync.OnceFunc(func() { stop(); done() })}
	runtime.AddCleanup(s, func(stop func()) { stop() }, s.stop)
	return s
}

func (s *stream) Next() bool {
	if s.err == nil {
		s.batch, s.err, _ = s.next()
	}
	if s.batch == nil {
		s.stop()
	}
	return s.batch != nil
}

func (s *stream) Schema() *arrow.Schema          { return s.schema }
func (s *stream) RecordBatch() arrow.RecordBatch { return s.batch }
func (s *stream) Record() arrow.RecordBatch      { return s.batch }
func (s *stream) Err() error                     { return s.err }
func (s *stream) Retain()                        { s.others.Add(1) }

func (s *stream) Release() {
	if s.others.Add(-1) < 0 {
		s.stop()
	}
}
