package wal

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

// A medium is where groups go: segment files or slots.
type medium interface {
	// commit makes a group durable. If it fails, unknown says whether a later
	// Open may yet find the group. After errSetback it may be given the group again.
	// It is called by one goroutine at a time.
	commit(g *group) (unknown bool, err error)
	release(before Position)
	close(seal bool) error
}

// A group is the records that become durable together.
type group struct {
	pos     Position
	records [][]byte
	size    int           // of the encoded records
	last    Ticket        // of the last record, or of the cut that the group stands for
	full    bool          // it takes no more records
	done    chan struct{} // made by the first to wait; closed when the outcome is known
}

func (g *group) wake() {
	if g.done != nil {
		close(g.done)
	}
}

// A plan gives groups their positions when they are queued, so that Cut knows
// its answer without waiting for I/O.
type plan struct {
	pos         Position
	used        int64 // bytes planned for the segment at pos
	segmentSize int64 // 0 on an object store, where each group takes a position
}

// place returns the position of a new group.
func (p *plan) place() Position {
	if p.segmentSize == 0 {
		p.pos++
		return p.pos - 1
	}
	if p.segmentFull() {
		p.pos, p.used = p.pos+1, 0
	}
	p.used += frameSize
	return p.pos
}

func (p *plan) segmentFull() bool { return p.segmentSize > 0 && p.used >= p.segmentSize }

// A Log is the writing end of a log. It is safe for concurrent use.
type Log struct {
	medium  medium
	sizes   *sizes.Table
	onSync  func(time.Duration)
	durable atomic.Uint64
	setback atomic.Pointer[error] // of the last commit, if it met one
	close   func() error
	workers sync.WaitGroup // whoever is committing

	mu         sync.Mutex
	plan       plan
	queue      []*group // not yet durable, oldest first
	free       []*group
	last       Ticket // the latest given out
	wanted     Ticket // the latest given to Sync
	committing bool
	crowded    bool // the last group had several records
	closed     bool
	err        error
	doubtful   Ticket // after a failure, tickets up to this may be in storage
}

func newLog(m medium, p plan, opts Options) *Log {
	l := &Log{medium: m, plan: p, sizes: sizes.Of(opts), onSync: opts.OnSync}
	l.close = sync.OnceValue(l.shut)
	return l
}

// Append queues a record, without I/O. The log keeps the slice: it must stay
// unchanged until the ticket is durable or Close has returned.
func (l *Log) Append(record []byte) (Ticket, error) {
	if len(record) > MaxRecord {
		return 0, errs.Invalid("a log record of %d bytes is over the limit of %d", len(record), MaxRecord)
	}
	size := recordSize(len(record))
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.refusal(); err != nil {
		return 0, err
	}
	g := l.newest()
	if g == nil || g.full || g.size+size > l.sizes.GroupBytes || l.plan.segmentFull() {
		g = l.enqueue(l.plan.place())
	}
	l.last++
	l.plan.used += int64(size)
	g.records, g.size, g.last = append(g.records, record), g.size+size, l.last
	return l.last, nil
}

// Cut returns a position that lies after every record appended so far, and at
// or before every later one. Once the ticket is durable, the position can serve
// as a mark. Cut does no I/O.
func (l *Log) Cut() (Position, Ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if g := l.newest(); g != nil {
		g.full = true
	}
	if l.plan.segmentSize > 0 && l.plan.used > 0 {
		// An empty group makes the segment, whose absence then proves damage.
		l.plan.pos, l.plan.used = l.plan.pos+1, 0
		l.last++
		if l.refusal() == nil {
			l.enqueue(l.plan.pos).last = l.last
		}
	}
	return l.plan.pos, l.last
}

// Sync returns nil once t and all earlier tickets are durable. Concurrent calls
// share their I/O.
//
// If the log has failed, the error matches ErrFailed or ErrFenced, and also
// ErrUnknownOutcome if t's record may have reached storage. If ctx ends first,
// the error matches ErrUnknownOutcome and the context's; the commit goes on.
// So it matches ErrUnknownOutcome, too, if the process stays out of file descriptors
// for a new segment: the record is kept, and the next Sync tries again.
func (l *Log) Sync(ctx context.Context, t Ticket) error {
	for attempt := 0; t > l.Durable(); attempt++ {
		if err := l.bearSetback(ctx, attempt); err != nil {
			return err
		}
		done, lead, err := l.request(t, ctx.Done() == nil)
		switch {
		case err != nil:
			return err
		case lead:
			l.lead(t)
		case done != nil:
			select {
			case <-done:
			case <-ctx.Done():
				if t > l.Durable() {
					return errs.New(errs.ErrUnknownOutcome, "the write may yet become durable: %w", ctx.Err())
				}
			}
		}
	}
	return nil
}

// Begin starts to make t durable, and returns at once, for a caller that has other
// work to do before its Sync.
func (l *Log) Begin(t Ticket) {
	_, _, _ = l.request(t, false) // Sync reports any error
}

// request sees to it that t gets committed, and returns a channel to wait on. If nobody is
// committing and the caller cannot be cancelled, it tells that to lead, and spares a goroutine.
func (l *Log) request(t Ticket, canLead bool) (done <-chan struct{}, lead bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case t <= l.Durable():
		return nil, false, nil
	case t > l.last:
		return nil, false, errs.Invalid("ticket %d is not of this log", t)
	case t <= l.doubtful:
		return nil, false, errs.New(errs.ErrUnknownOutcome, "the write may or may not be stored: %w", l.err)
	case l.newest() == nil || t > l.newest().last:
		return nil, false, l.refusal()
	}
	l.wanted = max(l.wanted, t)
	if !l.committing {
		l.committing = true
		l.workers.Add(1)
		if canLead {
			return nil, true, nil
		}
		go l.lead(^Ticket(0))
	}
	g := l.queue[slices.IndexFunc(l.queue, func(g *group) bool { return g.last >= t })]
	if g.done == nil {
		g.done = make(chan struct{})
	}
	return g.done, false, nil
}

// lead commits groups while any is wanted. Once own is durable, it leaves the
// rest to a new goroutine.
func (l *Log) lead(own Ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil && l.Durable() < l.wanted {
		if l.Durable() >= own {
			go l.lead(^Ticket(0))
			return
		}
		if l.crowded {
			// The writers just woken are about to append again. If they run first,
			// one sync serves them all, where two or three would take turns.
			l.mu.Unlock()
			runtime.Gosched()
			l.mu.Lock()
		}
		g := l.queue[0]
		g.full, l.crowded = true, len(g.records) > 1
		l.mu.Unlock()
		unknown, err := l.commit(g)
		l.mu.Lock()
		if errors.Is(err, errSetback) && !l.closed {
			l.postpone(err)
			break
		}
		l.setback.Store(nil)
		if err != nil {
			l.fail(g, unknown, err)
			break
		}
		l.durable.Store(uint64(g.last))
		g.wake()
		l.dequeue()
	}
	l.committing = false
	l.workers.Done()
}

func (l *Log) commit(g *group) (unknown bool, err error) {
	if l.onSync == nil {
		return l.medium.commit(g)
	}
	start := time.Now()
	if unknown, err = l.medium.commit(g); err == nil {
		l.onSync(time.Since(start))
	}
	return unknown, err
}

func (l *Log) fail(g *group, unknown bool, err error) {
	switch {
	case errors.Is(err, errs.ErrFenced):
		l.err = err
	case errors.Is(err, errs.ErrUnknownOutcome): // true of this group at most
		l.err = errs.New(errs.ErrFailed, "%v: %v", errs.ErrFailed, err)
	default:
		l.err = errs.New(errs.ErrFailed, "%v: %w", errs.ErrFailed, err)
	}
	if unknown {
		l.doubtful = g.last
	}
	for _, g := range l.queue {
		g.wake()
	}
	l.queue = nil
}

func (l *Log) refusal() error {
	if l.err == nil && l.closed {
		return errs.New(errs.ErrClosed, "the log is closed")
	}
	return l.err
}

func (l *Log) newest() *group {
	if len(l.queue) == 0 {
		return nil
	}
	return l.queue[len(l.queue)-1]
}

func (l *Log) enqueue(pos Position) *group {
	var g *group
	if n := len(l.free) - 1; n >= 0 {
		g, l.free = l.free[n], l.free[:n]
	} else {
		g = new(group)
	}
	g.pos = pos
	l.queue = append(l.queue, g)
	return g
}

func (l *Log) dequeue() {
	g := l.queue[0]
	l.queue = slices.Delete(l.queue, 0, 1)
	if len(l.free) < 2 { // one in flight and one filling
		clear(g.records)
		*g = group{records: g.records[:0]}
		l.free = append(l.free, g)
	}
}

// Durable returns the latest durable ticket.
func (l *Log) Durable() Ticket { return Ticket(l.durable.Load()) }

// Err returns why the log has failed, or nil. It matches ErrFailed or ErrFenced.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Release tells the log that a mark is durable. It then recycles or removes the
// segment files before it, and leaves to Trim those that it cannot, and all slots.
func (l *Log) Release(before Position) { l.medium.release(before) }

// Close syncs what is queued, seals the log and frees its files. On a log that
// has failed it only frees them, and returns the failure.
func (l *Log) Close() error { return l.close() }

func (l *Log) shut() error {
	l.mu.Lock()
	l.closed = true
	last := l.last
	l.mu.Unlock()
	err := l.Sync(context.Background(), last)
	l.workers.Wait()
	return errors.Join(err, l.medium.close(err == nil))
}
