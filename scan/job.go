package scan

import (
	"context"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/parallel"
)

// A producer makes the batches of a Reader. One goroutine at a time uses it.
type producer interface {
	// produce returns a piece without rows at the end.
	produce() (piece, error)
	// stop returns once no source will be touched again.
	stop()
	explain() explanation
}

// A piece is one batch.
type piece struct {
	columns []arrow.Array
	rows    int
	cursor  string // for the rows after it, if the scan is sorted and there are any
}

type explanation struct {
	plan    string
	reports []Report
}

// A job is a producer that is written as one loop, which runs only while its Reader waits.
type job struct {
	explanation
	ctx     context.Context
	next    func() (piece, bool)
	abandon func()
	err     error
}

func newJob(ctx context.Context, work func(ctx context.Context, e *explanation, yield func(piece) bool) error) *job {
	j := &job{ctx: ctx}
	j.next, j.abandon = iter.Pull(func(yield func(piece) bool) {
		defer parallel.Guard().End(&j.err)
		j.err = work(ctx, &j.explanation, yield)
	})
	return j
}

func (j *job) produce() (piece, error) {
	if err := j.ctx.Err(); err != nil {
		return piece{}, err
	}
	p, _ := j.next()
	return p, j.err
}

func (j *job) stop() { j.abandon() }

func (j *job) explain() explanation { return j.explanation }
