package wal

import (
	"context"
	"errors"
	"fmt"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/vfs"
	"github.com/freshet-db/freshet/store"
)

// openSegments replays a log on a disk, and returns a writer at its end.
func openSegments(ctx context.Context, st store.Disk, dir string, opts Options, replay func([]byte) error) (*segmentWriter, error) {
	files, err := list(ctx, st, dir)
	if err != nil {
		return nil, err
	}
	r := newSegmentReader(st, dir, opts.From, sizes.Of(opts))
	begun, err := r.readListed(ctx, files, replay)
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		// Never reused: after a crash one may be a second name of a live segment.
		if f.ext == extSpare || f.ext == extNew {
			if err := disk.Of(st).FS().Remove(st.Path(f.name)); err != nil {
				return nil, err
			}
		}
	}
	w := &segmentWriter{st: st, dir: dir, sizes: r.sizes, epoch: opts.Epoch, segmentSize: opts.SegmentSize, pos: r.pos, end: r.off}
	w.spares = spares{st: st, dir: dir, from: opts.From, segmentSize: opts.SegmentSize, ready: make(chan file, 2*spareSegments)}
	if !begun {
		return w, nil
	}
	s, err := openSegment(st, dir, r.pos, vfs.Write, r.sizes)
	if err != nil {
		return nil, err
	}
	w.use(s.file, s.header, r.off, s.size)
	w.sealed = r.ending == frameSeal && s.size == r.off+frameSize
	if w.sealed {
		return w, nil
	}
	err = w.repairTail(s, r.previous)
	if err == nil && r.previous == 0 && r.pos > opts.From {
		err = relink(st, dir, s.header)
	}
	if err != nil {
		return nil, errors.Join(err, s.file.Close())
	}
	return w, nil
}

// repairTail cuts what follows the last group, which is at off unless that is
// 0, and makes the rest durable. Syncing alone would not do: after a failed
// fsync the group may be in pages that are clean and yet unwritten.
func (w *segmentWriter) repairTail(s *segment, off int64) error {
	if off > 0 {
		_, p, err := s.frame(off)
		if err != nil {
			return err
		}
		if off+int64(len(p)) != w.end {
			return fmt.Errorf("%s changed at offset %d during recovery; open it again", s.path, off)
		}
		if _, err := w.file.WriteAt(p, off); err != nil {
			return err
		}
	}
	if err := w.file.Truncate(w.end); err != nil {
		return err
	}
	w.size = w.end
	if err := w.file.Sync(); err != nil {
		return err
	}
	return w.st.SyncDir(w.dir)
}

// relink finishes a rotation that may have stopped after it made a segment.
func relink(st store.Disk, dir string, made header) error {
	s, err := openSegment(st, dir, made.pos-1, vfs.Write, sizes.Default())
	if err != nil {
		return err
	}
	return closeLinked(s.file, s.salt, int64(made.extent))
}
