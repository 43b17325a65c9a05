package wal

import (
	"context"
	"errors"
	"math"
	"slices"
	"unsafe"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/store"
)

// maxWindow bounds the slots that a new writer claims at once. Fences
// further than this from the end of the log are not read.
const maxWindow = 32

// A slotReader walks the slots of a log.
type slotReader struct {
	st  store.Store
	dir string
	cursor
	epoch   uint64 // a slot of a higher one gives ErrFenced
	tailing bool   // an earlier call reached the end
}

func newSlotReader(st store.Store, dir string, from Position, t *sizes.Table) *slotReader {
	return &slotReader{st: st, dir: dir, cursor: cursor{pos: from, sizes: t}, epoch: math.MaxUint64}
}

func (r *slotReader) read(ctx context.Context, fn func([]byte) error) error {
	if r.tailing {
		// Asking for the next two costs less than a listing, and mostly finds the end.
		slots, err := r.fetch(ctx, []Position{r.pos, r.pos + 1})
		if err != nil {
			return err
		}
		atEnd := slots[r.pos+1] == nil
		for slots[r.pos] != nil {
			if err := r.deliverSlot(slots[r.pos], fn); err != nil {
				return err
			}
		}
		if atEnd {
			return nil
		}
	}
	_, err := r.catchUp(ctx, fn)
	r.tailing = err == nil
	return err
}

// catchUp reads up to the newest listed slot, and returns the position after
// it. It stops short of that at a slot that a new writer has yet to fill.
func (r *slotReader) catchUp(ctx context.Context, fn func([]byte) error) (end Position, err error) {
	files, err := list(ctx, r.st, r.dir)
	if err != nil {
		return 0, err
	}
	files, err = live(files, extSlot, r.pos)
	if err != nil || len(files) == 0 {
		return r.pos, err
	}
	end = files[len(files)-1].pos + 1
	for r.pos < end {
		wanted, stop := nextFetch(files, r.pos, end, r.sizes.SlotFetch)
		slots, err := r.fetch(ctx, wanted)
		if err != nil {
			return 0, err
		}
		for r.pos < stop {
			switch data, asked := slots[r.pos]; {
			case !asked:
				r.pos++
			case data == nil:
				return end, r.checkHole(ctx, files)
			default:
				if err := r.deliverSlot(data, fn); err != nil {
					return 0, err
				}
			}
			if files[0].pos < r.pos {
				files = files[1:]
			}
		}
	}
	return end, nil
}

// nextFetch picks the slots to fetch from pos up to stop, given the files
// listed from pos on. It includes unlisted ones: a listing may miss a slot that
// was created meanwhile and show a later one.
func nextFetch(files []file, pos, end Position, maxFetch int64) (wanted []Position, stop Position) {
	for size := int64(0); pos < end && len(wanted) < parallel.MaxRequests && size < maxFetch; pos++ {
		var f file
		if files[0].pos == pos {
			f, files = files[0], files[1:]
		}
		if !f.isFence() || end-pos <= maxWindow {
			wanted, size = append(wanted, pos), size+f.size
		}
	}
	return wanted, pos
}

// fetch gets slots in parallel. A missing one is nil.
func (r *slotReader) fetch(ctx context.Context, wanted []Position) (map[Position][]byte, error) {
	found := make([][]byte, len(wanted))
	err := parallel.Requests(ctx, len(wanted), func(ctx context.Context, i int) error {
		data, err := r.st.Get(ctx, fileName(r.dir, wanted[i], extSlot))
		if errors.Is(err, errs.ErrNotFound) {
			return nil
		}
		if len(data) == 0 || uintptr(unsafe.Pointer(&data[0]))%align != 0 {
			data = append(alignedBuffer(len(data))[:0], data...)
		}
		found[i] = data
		return err
	})
	if err != nil {
		return nil, err
	}
	slots := make(map[Position][]byte, len(wanted))
	for i, pos := range wanted {
		slots[pos] = found[i]
	}
	return slots, nil
}

// deliverSlot delivers the slot at the cursor, and moves past it.
func (r *slotReader) deliverSlot(data []byte, fn func([]byte) error) error {
	name := fileName(r.dir, r.pos, extSlot)
	h, err := parseHeader(name, r.pos, data)
	if err != nil {
		return err
	}
	if h.epoch > r.epoch {
		return fenced(name, h)
	}
	body := data[headerSize:]
	switch {
	case h.kind == kindFence && len(body) == 0:
	case h.kind != kindSlot || h.extent != uint64(len(body)) || h.bodyCRC != wire.Checksum(body):
		return errs.Corrupt(name, "bad body at offset %d", headerSize)
	}
	if err := r.deliver(name, headerSize, body, fn); err != nil {
		return err
	}
	r.pos++
	return nil
}

// checkHole judges the missing slot at the cursor, given the files listed from
// there on. It is no damage if only fences follow, and their writer never saw it.
func (r *slotReader) checkHole(ctx context.Context, files []file) error {
	newest := files[len(files)-1]
	h, err := readSlotHeader(ctx, r.st, newest.name, newest.pos)
	switch {
	case errors.Is(err, errs.ErrNotFound):
	case err != nil:
		return err
	case h.epoch > r.epoch:
		return fenced(newest.name, h)
	case h.kind == kindFence && Position(h.extent) <= r.pos && !slices.ContainsFunc(files, file.holdsRecords):
		return nil
	}
	return errs.Corrupt(fileName(r.dir, r.pos, extSlot), "the slot is missing")
}
