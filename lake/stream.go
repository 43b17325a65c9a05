package lake

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/parallel"
)

// errEnough ends a producer without an error.
var errEnough = errors.New("no more rows are wanted")

// A stream is an array.RecordReader over a function that pushes batches.
type stream struct {
	schema *arrow.Schema
	others atomic.Int64
	next   func() (arrow.RecordBatch, struct{}, bool)
	stop   func()
	batch  arrow.RecordBatch
	err    *error // apart from the stream, which the producer must not keep alive
}

// newStream runs produce as the batches are asked for. It calls done once: at
// the end, at the last Release, or when the stream is collected.
func newStream(schema *arrow.Schema, done func(), produce func(emit func(arrow.RecordBatch) error) error) *stream {
	finish, failure := sync.OnceFunc(done), new(error)
	next, stop := gate.Pull(func(yield func(arrow.RecordBatch, struct{}) bool) {
		defer finish()
		defer parallel.Guard().End(failure) // the queries of a join may lie in a mapping
		err := produce(func(batch arrow.RecordBatch) error {
			if batch.NumRows() > 0 && !yield(batch, struct{}{}) {
				return errEnough
			}
			return nil
		})
		if !errors.Is(err, errEnough) {
			*failure = err
		}
	})
	s := &stream{schema: schema, next: next, err: failure}
	s.stop = sync.OnceFunc(func() {
		stop()
		finish() // the producer may never have started
	})
	runtime.AddCleanup(s, func(stop func()) { go stop() }, s.stop)
	return s
}

func (s *stream) Next() bool {
	s.batch, _, _ = s.next()
	return s.batch != nil
}

func (s *stream) Schema() *arrow.Schema          { return s.schema }
func (s *stream) RecordBatch() arrow.RecordBatch { return s.batch }
func (s *stream) Record() arrow.RecordBatch      { return s.batch }
func (s *stream) Err() error                     { return *s.err }
func (s *stream) Retain()                        { s.others.Add(1) }

func (s *stream) Release() {
	if s.others.Add(-1) < 0 {
		s.stop()
	}
}
