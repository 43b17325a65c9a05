// Package wal is a write-ahead log of opaque records, with group commit.
//
// On a local store the log is a series of segment files, and on any other it
// is one create-if-absent object, a slot, for each group. A writer calls [Open],
// then [Log.Append] and [Log.Sync]. To let go of old records it calls [Log.Cut],
// saves their effect elsewhere together with the position of the cut, its mark,
// and opens the log from that mark the next time.
//
// The package owns the files in the log's folder. It never looks into a record, and
// leaves the keeping of the mark to its caller.
//
// Errors match those of the root package: ErrCorrupt, ErrFenced, ErrFailed,
// ErrUnknownOutcome and so on. docs/formats.md has the formats, and
// docs/architecture.md the protocols.
package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/store"
)

// MaxRecord is the size of the largest record.
const MaxRecord = 1 << 30

const defaultSegmentSize = 16 << 20

// A Position is the number of a segment or slot. A new log starts at 0.
type Position uint64

// A Ticket orders what is queued in one Log. The zero Ticket is always durable.
type Ticket uint64

// Options configure Open.
type Options struct {
	// From is the mark: where replay starts.
	From Position

	// Epoch ranks writers on an object store: the higher fences the lower.
	Epoch uint64

	// Contested says that an earlier Open on an object store may have stalled, and
	// may yet go on. Open then puts down more fences, so that it can do no harm.
	Contested bool

	// SegmentSize is the size at which a segment file ends. Zero picks a default.
	SegmentSize int64

	// OnSync, if set, is told how long each group took to become durable. It
	// must be quick, and must not call the Log.
	OnSync func(time.Duration)

	carrier //nolint:unused // sizes.Of and sizes.Give reach it through an interface
}

type carrier = sizes.Carrier //nolint:unused // sizes.Of and sizes.Give reach it through an interface

// Open calls replay for each record from opts.From on, and returns the log in
// dir, ready to append. A record is 8-byte aligned, read-only, and valid only
// during the call. When Open succeeds, all that it replayed is durable. A torn
// tail is cut. Damage gives ErrCorrupt, and nothing is changed.
//
// On a local store the caller must keep other writers out. On an object store
// Open fences earlier writers, or returns ErrFenced if there is a later one;
// the caller must have published its epoch before, and must check afterwards
// that no higher one was, since Trim may have removed the evidence.
func Open(ctx context.Context, st store.Store, dir string, opts Options, replay func(record []byte) error) (*Log, error) {
	if opts.SegmentSize < 0 {
		return nil, errs.Invalid("the segment size %d is negative", opts.SegmentSize)
	}
	opts.SegmentSize = cmp.Or(opts.SegmentSize, defaultSegmentSize)
	if d, ok := st.(store.Disk); ok {
		w, err := openSegments(ctx, d, dir, opts, replay)
		if err != nil {
			return nil, err
		}
		return newLog(w, plan{pos: w.pos, used: w.end - headerSize, segmentSize: opts.SegmentSize}, opts), nil
	}
	w, next, err := openSlots(ctx, st, dir, opts, replay)
	if err != nil {
		return nil, err
	}
	return newLog(w, plan{pos: next}, opts), nil
}

// A Reader follows a log without changing it, also beside a writer in another
// process. It is not safe for concurrent use.
type Reader struct {
	read func(context.Context, func([]byte) error) error
	at   *cursor

	carrier //nolint:unused // sizes.Of and sizes.Give reach it through an interface
}

// NewReader returns a reader of the records from a mark on.
func NewReader(st store.Store, dir string, from Position) *Reader {
	if d, ok := st.(store.Disk); ok {
		r := newSegmentReader(d, dir, from, sizes.Default())
		return &Reader{read: r.read, at: &r.cursor}
	}
	r := newSlotReader(st, dir, from, sizes.Default())
	return &Reader{read: r.read, at: &r.cursor}
}

// Read calls fn, as Open calls replay, for each record that it has not yet
// accepted. That covers all that were durable when Read began, and may cover
// some that are written but not yet synced. An error from fn ends the call.
//
// A write in progress is never taken for damage, but files that Release or
// Trim took are. So check afterwards that the writer's mark has not passed the
// reader's; if it has, discard both the records and the error.
func (r *Reader) Read(ctx context.Context, fn func(record []byte) error) error {
	r.at.sizes = sizes.Of(r)
	return r.read(ctx, fn)
}

// Salvage calls fn for each record before the first damage. It returns that
// damage, if any, with an account of what lies beyond. It changes nothing.
func Salvage(ctx context.Context, st store.Store, dir string, from Position, fn func(record []byte) error) (damage, err error) {
	var fnErr error
	r := NewReader(st, dir, from)
	damage = r.Read(ctx, func(record []byte) error {
		fnErr = fn(record)
		return fnErr
	})
	if fnErr != nil || !errors.Is(damage, errs.ErrCorrupt) {
		return nil, damage
	}
	files, err := list(ctx, st, dir)
	if err != nil {
		return nil, err
	}
	var later, size int64
	for _, f := range files {
		if f.pos > r.at.pos && f.holdsRecords() {
			later++
			size += f.size
		}
	}
	return fmt.Errorf("%w; the log is lost from there on, with %d later files of %d bytes in all", damage, later, size), nil
}
