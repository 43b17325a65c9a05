package wal

import (
	"cmp"
	"context"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/storage/vfs"
	"github.com/freshet-db/freshet/store"
)

// A segmentReader walks the segments of a log. It holds no file between calls.
type segmentReader struct {
	st  store.Disk
	dir string
	cursor
	off      int64     // of the next frame
	previous int64     // offset of the frame before it, or 0
	ending   frameKind // what was found at off; 0 for a torn tail or nothing
	tailing  bool      // an earlier call checked the tail, so an end frame needs no search past it
}

func newSegmentReader(st store.Disk, dir string, from Position, t *sizes.Table) *segmentReader {
	return &segmentReader{st: st, dir: dir, cursor: cursor{pos: from, sizes: t}, off: headerSize}
}

func (r *segmentReader) read(ctx context.Context, fn func([]byte) error) error {
	files, err := list(ctx, r.st, r.dir)
	if err == nil {
		_, err = r.readListed(ctx, files, fn)
	}
	return err
}

// readListed reads up to the newest segment in files, and reports whether the
// log has begun.
func (r *segmentReader) readListed(ctx context.Context, files []file, fn func([]byte) error) (begun bool, err error) {
	if files, err = live(files, extSegment, r.pos); err != nil {
		return false, err
	}
	newest := r.pos
	if len(files) > 0 {
		newest = files[len(files)-1].pos
	} else if r.pos == 0 && r.off == headerSize {
		return false, nil
	}
	for ; r.pos < newest; r.pos, r.off, r.previous = r.pos+1, headerSize, 0 {
		if err := r.readSegment(ctx, fn, r.checkFinished); err != nil {
			return false, err
		}
	}
	if err := r.readSegment(ctx, fn, r.checkNewest); err != nil {
		return false, err
	}
	if r.ending == frameLink {
		// Made since the listing, or lost.
		_, err = r.endOf(r.pos)
	}
	return true, err
}

// endOf returns where a finished segment ends, which its successor records.
func (r *segmentReader) endOf(pos Position) (int64, error) {
	next, err := openSegment(r.st, r.dir, pos+1, vfs.Read, r.sizes)
	if err != nil {
		return 0, err
	}
	return int64(next.header.extent), next.file.Close()
}

// checkFinished judges the end of a segment that has a successor, and so may not end badly.
func (r *segmentReader) checkFinished(s *segment) error {
	end, err := r.endOf(r.pos)
	if err != nil {
		// Damage in this segment comes first.
		return cmp.Or(r.checkTail(s), err)
	}
	if r.off != end {
		return errs.Corrupt(s.path, "its records end at offset %d, and the next segment says %d", r.off, end)
	}
	return nil
}

// checkNewest judges the end of a segment that may have a torn tail or a write in progress.
func (r *segmentReader) checkNewest(s *segment) (err error) {
	if r.ending == 0 || !r.tailing {
		err = r.checkTail(s)
	}
	r.tailing = err == nil
	return err
}

// readSegment delivers the groups of the segment at the cursor, up to the first thing that
// is not one, and then has checkEnd judge that.
func (r *segmentReader) readSegment(ctx context.Context, fn func([]byte) error, checkEnd func(*segment) error) error {
	s, err := openSegment(r.st, r.dir, r.pos, vfs.Read, r.sizes)
	if err != nil {
		return err
	}
	defer s.file.Close()
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		f, p, err := s.frame(r.off)
		if f.kind != frameGroup {
			r.ending = f.kind
			if err != nil {
				return err
			}
			return checkEnd(s)
		}
		if err := r.deliver(s.path, r.off+frameSize, p[frameSize:], fn); err != nil {
			return err
		}
		r.previous, r.off = r.off, r.off+int64(len(p))
	}
}

// checkTail returns an error if a later frame proves that a group belongs at r.off.
func (r *segmentReader) checkTail(s *segment) error {
	witness, err := s.witness(r.off)
	if witness == 0 {
		return err
	}
	// A live writer may have written both since r.off was read.
	if err := s.refresh(); err != nil {
		return err
	}
	if f, _, err := s.frame(r.off); f.kind == frameGroup || err != nil {
		return err
	}
	return errs.Corrupt(s.path, "bad frame at offset %d, which the frame at offset %d shows was synced", r.off, witness)
}
