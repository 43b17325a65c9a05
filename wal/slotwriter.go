package wal

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/store"
)

// A slot is tried maxAttempts times. The pauses are random, up to a limit that
// starts at firstPause and triples: about three seconds in all, on average.
const (
	maxAttempts = 9
	firstPause  = 2 * time.Millisecond
)

// A slotWriter is the medium of a log on an object store.
type slotWriter struct {
	st    store.Store
	dir   string
	epoch uint64
	sizes *sizes.Table
	ctx   context.Context // has the values of Open's, and never ends
}

// openSlots replays a log on an object store and fences its writer. It returns
// the next free position.
func openSlots(ctx context.Context, st store.Store, dir string, opts Options, replay func([]byte) error) (*slotWriter, Position, error) {
	w := &slotWriter{st: st, dir: dir, epoch: opts.Epoch, sizes: sizes.Of(opts), ctx: context.WithoutCancel(ctx)}
	next, err := w.takeOver(ctx, opts.From, replay)
	if err == nil && opts.Contested {
		// A stalled opener may have a round of fences on its way. That round began no
		// later than our fence, or it would have met that and ended, so this covers it.
		next, err = w.fence(ctx, next, next+maxWindow-1)
	}
	return w, next, err
}

// takeOver replays the slots from a position up to a fence that it makes, and
// returns the position after that.
func (w *slotWriter) takeOver(ctx context.Context, from Position, replay func([]byte) error) (Position, error) {
	r := newSlotReader(w.st, w.dir, from, w.sizes)
	r.epoch = w.epoch
	for next := Position(0); ; {
		end, err := r.catchUp(ctx, replay)
		if err != nil {
			return 0, err
		}
		if next > 0 && r.pos == next && end == next {
			return next, nil
		}
		if next, err = w.fence(ctx, r.pos, end+1); err != nil {
			return 0, err
		}
		//mutant:takeover-skips-raced-slots
		if next == r.pos+1 {
			return next, nil // nothing came between the replay and the fence
		}
	}
}

// fence fills every free slot from one position up to another, and then goes
// on until the last that it tried is its own. It returns the position after
// that. A busy writer takes a slot each round trip, so this takes ever more.
func (w *slotWriter) fence(ctx context.Context, from, to Position) (Position, error) {
	for width := Position(4); ; width = min(2*width, maxWindow) {
		var ahead bool
		err := parallel.Requests(ctx, int(to-from), func(ctx context.Context, i int) error {
			pos := from + Position(i)
			h := header{kind: kindFence, pos: pos, epoch: w.epoch, id: rand.Uint64(), extent: uint64(from)}
			owner, _, err := w.claim(ctx, h, h.encode())
			if err == nil && owner.epoch > w.epoch {
				return fenced(fileName(w.dir, pos, extSlot), owner)
			}
			if pos == to-1 {
				ahead = owner == h
			}
			return err
		})
		if err != nil || ahead {
			return to, err
		}
		from, to = to, to+width
	}
}

func (w *slotWriter) commit(g *group) (unknown bool, err error) {
	// A new buffer each time: a request that timed out may still be reading the last.
	data := appendRecords(make([]byte, headerSize, headerSize+g.size), g.records)
	h := header{
		kind: kindSlot, pos: g.pos, epoch: w.epoch, id: rand.Uint64(),
		extent: uint64(g.size), bodyCRC: wire.Checksum(data[headerSize:]),
	}
	copy(data, h.encode())
	owner, unknown, err := w.claim(w.ctx, h, data)
	if err == nil && owner != h {
		err = fenced(fileName(w.dir, g.pos, extSlot), owner)
	}
	return unknown, err
}

// claim creates the slot with header h unless it is taken, and returns the
// header that is there. If that is another, or there is an error, unknown says
// whether an attempt may have landed all the same.
func (w *slotWriter) claim(ctx context.Context, h header, data []byte) (owner header, unknown bool, err error) {
	name := fileName(w.dir, h.pos, extSlot)
	taken := false
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, 3*pause {
		if !taken {
			if err = w.create(ctx, name, data); err == nil {
				return h, false, nil
			}
			taken = errors.Is(err, errs.ErrExist)
			unknown = unknown || !taken
		}
		owner, readErr := readSlotHeader(ctx, w.st, name, h.pos)
		switch {
		case readErr == nil:
			return owner, unknown, nil
		case taken && errors.Is(readErr, errs.ErrNotFound):
			// Only a later writer's mark lets Trim take it.
			return header{}, unknown, errs.New(errs.ErrFenced, "%v: %s was taken and collected", errs.ErrFenced, name)
		case taken:
			err = readErr
		}
		if attempt == maxAttempts || !worthRetrying(err) {
			if taken && !unknown && h.kind == kindSlot {
				err = errs.New(errs.ErrFenced, "%v: %s is taken: %w", errs.ErrFenced, name, err)
			}
			return header{}, unknown, err
		}
		if err := retry.Wait(ctx, 0, pause, pause); err != nil {
			return header{}, unknown, err
		}
	}
}

func (w *slotWriter) create(ctx context.Context, name string, data []byte) error {
	ctx, cancel := withTimeout(ctx, len(data))
	defer cancel()
	return w.st.Create(ctx, name, data)
}

func (*slotWriter) release(Position) {}
func (*slotWriter) close(bool) error { return nil }

func readSlotHeader(ctx context.Context, st store.Store, name string, pos Position) (header, error) {
	ctx, cancel := withTimeout(ctx, headerSize)
	defer cancel()
	p := make([]byte, headerSize)
	if err := st.ReadAt(ctx, name, p, 0); errors.Is(err, io.ErrUnexpectedEOF) {
		p = nil // which is no header
	} else if err != nil {
		return header{}, err
	}
	return parseHeader(name, pos, p)
}

// withTimeout keeps a request that hangs from holding up the log for ever.
func withTimeout(ctx context.Context, size int) (context.Context, context.CancelFunc) {
	const slowest = 128 << 10 // bytes a second
	return context.WithTimeout(ctx, time.Minute+time.Duration(size/slowest)*time.Second)
}

func worthRetrying(err error) bool {
	lasting := []error{errs.ErrNoSpace, errs.ErrInvalid, errs.ErrCorrupt, errs.ErrFailed, context.Canceled}
	return !slices.ContainsFunc(lasting, func(kind error) bool { return errors.Is(err, kind) })
}

func fenced(name string, owner header) error {
	return errs.New(errs.ErrFenced, "%v: %s belongs to epoch %d", errs.ErrFenced, name, owner.epoch)
}
