package scan

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/stream"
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
	ctx  context.Context
	work func(ctx context.Context, e *explanation, yield func(piece) bool) error
	loop *stream.Loop[piece] // nil until the first piece is wanted
}

func (j *job) produce() (piece, error) {
	if err := j.ctx.Err(); err != nil {
		return piece{}, err
	}
	if j.loop == nil {
		j.loop = stream.Pull(func() {}, func(yield func(piece) bool) error { return j.work(j.ctx, &j.explanation, yield) })
	}
	if p, ok := j.loop.Ask(true); ok {
		return p, nil
	}
	return piece{}, j.loop.Err()
}

func (j *job) stop() {
	if j.loop != nil {
		j.loop.Ask(false)
	}
}

func (j *job) explain() explanation { return j.explanation }
