package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/engine/spool"
	"github.com/freshet-db/freshet/internal/format/manifest"
)

var errBulkEnded = errs.New(errs.ErrClosed, "the bulk write has been committed or closed")

// A Bulk is a write that comes in parts, and may be of any size. It keeps them in a spool, and
// looks at nothing stored before its commit.
type Bulk struct {
	w    *Writer
	lock gate.Lock // guards what follows
	err  error     // why it takes no more

	job      *job // of the spool's files, which is never committed
	spool    *spool.Spool
	advances []Advance
	defined  settle.Pending
	release  func() // of its memory
}

// Bulk starts a bulk write, which the caller must commit or close.
func (w *Writer) Bulk() (*Bulk, error) {
	if err := cmp.Or(w.Sequencer.writable(), w.Peek().Manifest.Require(manifest.Format2, "a bulk write")); err != nil {
		return nil, err
	}
	j := w.committer.begin()
	name := func() string { return j.name(manifest.ExtSpool) }
	return &Bulk{w: w, job: j, spool: spool.New(w.pool, name, int(w.draftBytes())), release: w.reserve(w.draftBytes())}, nil
}

// use runs fn if the bulk write is open.
func (b *Bulk) use(ctx context.Context, fn func() error) error {
	if err := b.lock.Lock(ctx); err != nil {
		return err
	}
	defer b.lock.Unlock()
	if b.err != nil {
		return b.err
	}
	return fn()
}

// Write adds operations and moves of offsets. If they are invalid, it adds none of them.
func (b *Bulk) Write(ctx context.Context, ops []settle.Op, advances []Advance) error {
	return b.use(ctx, func() error {
		batch, err := b.w.prepare(ctx, ops, advances, b.defined)
		if err != nil {
			return err
		}
		defer batch.recycle()
		return b.add(ctx, batch, advances)
	})
}

func (b *Bulk) add(ctx context.Context, batch *write, advances []Advance) error {
	for i := range batch.Steps {
		if err := batch.Steps[i].CheckFilter(); err != nil {
			return err
		}
	}
	return b.w.do(ctx, func(ctx context.Context) error {
		for i := range batch.Steps {
			if err := b.spool.Add(ctx, &batch.Steps[i]); err != nil {
				b.err = fmt.Errorf("the bulk write has failed, and nothing of it is written: %w", err)
				return b.err
			}
		}
		b.defined = batch.defined
		for _, a := range advances {
			b.advances = joinAdvance(b.advances, a)
		}
		return nil
	})
}

// Commit applies all that was written, or none of it, and ends the bulk write.
func (b *Bulk) Commit(ctx context.Context) (result settle.Result, err error) {
	defer b.Close()
	err = b.use(ctx, func() (err error) {
		b.err = errBulkEnded
		if b.spool.Spilled() {
			if result, err = b.w.checkOffsets(ctx, b.advances); !result.Duplicate && err == nil {
				result, err = b.commitLarge(ctx)
			}
			return err
		}
		var ops []settle.Op
		err = b.spool.Replay(ctx, nil, func(op settle.Op) error { ops = append(ops, op); return nil })
		if err == nil {
			result, err = b.w.Write(ctx, ops, b.advances)
		}
		return err
	})
	return result, err
}

func (b *Bulk) commitLarge(ctx context.Context) (settle.Result, error) {
	if err := b.w.do(ctx, b.spool.Seal); err != nil {
		return settle.Result{}, err
	}
	change := &operations{spool: b.spool, advances: b.advances, wall: b.w.Config.Now, created: &b.w.created, bounds: settle.Bounds{
		Keys: b.w.Config.Sizes.LargeKeys, Bytes: int(b.w.draftBytes()),
	}}
	switch err := b.w.commitLarge(ctx, "write", change); {
	case errors.Is(err, errNoChange):
		return settle.Result{Duplicate: true}, nil
	case err != nil:
		return settle.Result{}, err
	default:
		for id := range change.defined {
			b.w.created.Store(id, nil)
		}
		return change.result, nil
	}
}

// Close ends the bulk write, and deletes its files. It waits for a call that is under way.
func (b *Bulk) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = b.lock.Lock(context.Background()) // cannot fail
	defer b.lock.Unlock()
	if b.err = errBulkEnded; b.job == nil {
		return
	}
	b.spool.Close()
	b.release()
	_ = b.w.do(ctx, func(ctx context.Context) error { b.job.end(ctx); return nil }) // or the next writer collects them
	b.job = nil
}

// writeLarge takes a write around the log, as a bulk write of one part.
func (w *Writer) writeLarge(ctx context.Context, batch *write, advances []Advance) (settle.Result, error) {
	b, err := w.Bulk()
	if err != nil {
		return settle.Result{}, err
	}
	defer b.Close()
	if err := b.add(ctx, batch, advances); err != nil {
		return settle.Result{}, err
	}
	result, err := b.commitLarge(ctx)
	w.Metrics.WriteLatency.observe(time.Since(batch.began))
	return result, err
}
