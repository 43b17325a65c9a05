package scan

import (
	"context"
	"math"
	"runtime"

	"github.com/freshet-db/freshet/internal/base/parallel"
)

// A pipeline runs the tasks of a scan, several at once, and hands over their
// batches in order. It works only a few tasks ahead of its caller.
type pipeline struct {
	ctx     context.Context
	query   query
	planner planner
	wanted  int // rows left until the limit

	span   int           // the rows that the next task visits
	window int           // how many tasks may be queued; it widens as the scan goes on
	slots  chan struct{} // one for each task that may run; nil for a single worker
	queue  []*task
	ahead  *batch // finished, but not yet handed over
	failed error  // of the planner; reported once the queued tasks are handed over
}

func newPipeline(ctx context.Context, q query, sources []Source, limit, workers int) *pipeline {
	p := &pipeline{
		ctx: ctx, query: q, planner: planner{filter: q.filter, waiting: sources},
		wanted: limit, span: q.sizes.FirstSpan, window: 1,
	}
	if limit == 0 {
		p.wanted = math.MaxInt
	}
	if workers == 0 {
		workers = runtime.GOMAXPROCS(0)
	}
	if workers > 1 {
		p.slots = make(chan struct{}, workers)
	}
	return p
}

func (p *pipeline) produce() (piece, error) {
	b, err := p.next()
	if b == nil {
		return piece{}, err
	}
	return piece{columns: b.finish(), rows: b.rows}, nil
}

// next returns the next batch, or nil at the end. It joins small ones.
func (p *pipeline) next() (_ *batch, err error) {
	defer parallel.Guard().End(&err)
	if err := p.ctx.Err(); err != nil {
		return nil, err
	}
	small := p.query.sizes.SmallBatch
	out := p.ahead
	p.ahead = nil
	for out == nil || out.fill() < small && out.rows < p.query.sizes.BatchRows {
		b, err := p.nextTask()
		switch {
		case err != nil:
			return nil, err
		case b == nil:
			return out, nil
		case b.rows == 0:
		case out == nil:
			out = b
		case b.fill() < small:
			out.add(b, b.rows)
		default:
			p.ahead = b
			return out, nil
		}
	}
	return out, nil
}

// nextTask returns the batch of the next task, or nil if there is none.
func (p *pipeline) nextTask() (*batch, error) {
	if p.wanted == 0 {
		return nil, nil
	}
	p.plan()
	if len(p.queue) == 0 {
		return nil, p.failed
	}
	t := p.queue[0]
	if t.done != nil {
		<-t.done
	} else {
		p.run(p.ctx, t)
	}
	if t.err != nil {
		return nil, t.err
	}
	p.account(t)
	if rest := t.steps[len(t.outcomes):]; len(rest) > 0 {
		p.queue[0] = &task{steps: rest, limit: p.wanted}
	} else {
		p.queue = append(p.queue[:0], p.queue[1:]...)
	}
	b := t.batch
	if b.rows > p.wanted { // the task began before those ahead of it had ended
		b = newBatch(&p.query)
		b.add(t.batch, p.wanted)
	}
	p.wanted -= b.rows
	return b, nil
}

// plan fills the queue. A task with none ahead of it is left for the caller to run.
func (p *pipeline) plan() {
	for len(p.queue) < p.window && p.failed == nil {
		t := &task{limit: p.wanted}
		for cost, ok := 0, true; ok && cost < p.span; {
			var s step
			s, ok, p.failed = p.planner.next(p.ctx)
			if ok {
				if t.steps == nil { // the other steps and sources will be much like this one
					t.steps = make([]step, 0, min(p.span/max(s.cost(), 1)+1, p.planner.stepsLike(s)))
				}
				t.steps, cost = append(t.steps, s), cost+s.cost()
			}
		}
		if len(t.steps) == 0 {
			return
		}
		p.queue = append(p.queue, t)
		if len(p.queue) > 1 {
			p.start(t)
		}
	}
}

func (p *pipeline) start(t *task) {
	ctx, cancel := context.WithCancel(p.ctx)
	t.cancel, t.done = cancel, make(chan struct{})
	go func() {
		defer close(t.done)
		defer cancel()
		p.run(ctx, t)
	}()
}

func (p *pipeline) run(ctx context.Context, t *task) {
	if p.slots != nil {
		p.slots <- struct{}{}
		defer func() { <-p.slots }()
	}
	defer parallel.Guard().End(&t.err)
	t.run(ctx, &p.query)
}

// account reports the steps that a task took, and sizes the tasks to come.
func (p *pipeline) account(t *task) {
	cost := 0
	for i, out := range t.outcomes {
		t.steps[i].report.count(out)
		cost += t.steps[i].cost()
	}
	if fill := t.batch.fill(); len(t.outcomes) < len(t.steps) {
		p.span = max(cost*3/4, 1)
	} else if fill < 0.4 && cost >= p.span {
		p.span = min(2*p.span, p.query.sizes.MaxSpan)
	}
	if p.slots != nil {
		p.window = min(2*p.window, 2*cap(p.slots))
	}
}

// stop returns once no task will touch a source again.
func (p *pipeline) stop() {
	for _, t := range p.queue {
		if t.done != nil {
			t.cancel()
		}
	}
	for _, t := range p.queue {
		if t.done != nil {
			<-t.done
		}
	}
	p.queue, p.ahead, p.wanted = nil, nil, 0
}

func (p *pipeline) explain() explanation { return explanation{reports: p.planner.reports()} }
