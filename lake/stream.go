package lake

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/parallel"
)

// errEnough ends a producer without an error.
var errEnough = errors.New("no more rows are wanted")

// A stream is an array.RecordReader over a function that pushes batches.
type stream struct {
	schema   *arrow.Schema
	others   atomic.Int64
	producer *producer
	batch    arrow.RecordBatch
}

// A producer is a goroutine that works only while Next waits for it. iter.Pull
// would do, but it kills the process when its users differ in thread locking.
type producer struct {
	wanted, stopped chan struct{}
	batches         chan arrow.RecordBatch
	stop            func()
	err             error // set before batches is closed
}

// newStream runs produce as the batches are asked for. It calls done once: at
// the end, at the last Release, or when the stream is collected.
func newStream(schema *arrow.Schema, done func(), produce func(emit func(arrow.RecordBatch) error) error) *stream {
	p := &producer{wanted: make(chan struct{}, 1), stopped: make(chan struct{}), batches: make(chan arrow.RecordBatch)}
	p.stop = sync.OnceFunc(func() { close(p.stopped) })
	go func() {
		defer close(p.batches)
		defer done()
		err := p.run(produce)
		if !errors.Is(err, errEnough) {
			p.err = err
		}
	}()
	s := &stream{schema: schema, producer: p}
	runtime.AddCleanup(s, func(p *producer) { p.stop() }, p)
	return s
}

// run is guarded, since the queries of a join may lie in a mapping.
func (p *producer) run(produce func(emit func(arrow.RecordBatch) error) error) (err error) {
	defer parallel.Guard().End(&err)
	if err := p.await(); err != nil {
		return err
	}
	return produce(p.emit)
}

func (p *producer) await() error {
	select {
	case <-p.wanted:
		return nil
	case <-p.stopped:
		return errEnough
	}
}

func (p *producer) emit(batch arrow.RecordBatch) error {
	if batch.NumRows() == 0 {
		return nil
	}
	p.batches <- batch
	return p.await()
}

func (s *stream) Next() bool {
	select {
	case s.producer.wanted <- struct{}{}:
	default: // left from a call after the end
	}
	s.batch = <-s.producer.batches
	return s.batch != nil
}

func (s *stream) Schema() *arrow.Schema          { return s.schema }
func (s *stream) RecordBatch() arrow.RecordBatch { return s.batch }
func (s *stream) Record() arrow.RecordBatch      { return s.batch }
func (s *stream) Retain()                        { s.others.Add(1) }

func (s *stream) Err() error {
	select {
	case <-s.producer.batches: // closed, since nothing is sent between calls of Next
		return s.producer.err
	default:
		return nil
	}
}

func (s *stream) Release() {
	if s.others.Add(-1) < 0 {
		s.producer.stop()
		<-s.producer.batches
	}
}
