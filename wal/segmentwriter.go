package wal

import (
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/vfs"
	"github.com/freshet-db/freshet/store"
)

const (
	// A sync that must also record a new file size takes half as long again.
	// Small groups therefore get zeros written ahead of them, up to maxZeroAhead
	// at a time.
	maxZeroAhead = 1 << 20

	pageSize = 4 << 10
)

// A segmentWriter is the medium of a log on a disk.
type segmentWriter struct {
	st          store.Disk
	dir         string
	epoch       uint64
	segmentSize int64
	sizes       *sizes.Table
	spares      spares
	buf         []byte

	// The newest segment. A new log has none until its first group.
	file   vfs.File
	pos    Position
	salt   salt
	begin  int64 // end, when this writer took the segment up
	end    int64 // of the groups, all of them durable
	size   int64 // of the file
	sealed bool

	// next is a segment that has its name, if a rotation got no further. It is not
	// made anew, since a reader may have seen its header.
	next     *header
	nextSize int64
}

func (w *segmentWriter) use(f vfs.File, h header, end, size int64) {
	w.file, w.pos, w.salt = f, h.pos, h.salt()
	w.begin, w.end, w.size, w.sealed = end, end, size, false
	w.spares.newest.Store(uint64(h.pos))
}

func (w *segmentWriter) commit(g *group) (unknown bool, err error) {
	if w.file == nil || g.pos != w.pos {
		if err := w.rotate(g.pos); vfs.OutOfDescriptors(err) {
			return false, errs.New(errSetback, "%w", err)
		} else if err != nil {
			return false, err
		}
	}
	if len(g.records) == 0 {
		return false, nil
	}
	w.sealed = false
	if err := w.write(g); err != nil {
		return true, err
	}
	end := w.end + frameSize + int64(g.size)
	if end+frameSize > w.size {
		w.size = end + frameSize
		if g.size <= w.sizes.SmallGroup {
			w.zeroAhead()
		}
	}
	//mutant:acknowledged-before-sync
	if err := w.file.Sync(); err != nil {
		return true, err
	}
	w.end = end
	return false, nil
}

// write puts a group at w.end, and the mark of the end after it.
func (w *segmentWriter) write(g *group) error {
	f := frame{kind: frameGroup, length: uint32(g.size)}
	off, buf := w.end, append(w.buf[:0], zeros[:frameSize]...)
	if g.size <= w.sizes.GroupBytes {
		buf = appendRecords(slices.Grow(buf, g.size+frameSize), g.records)
		f.bodyCRC = wire.Checksum(buf[frameSize:])
		w.salt.put(buf, off, f)
	} else {
		// One huge record, which is not copied.
		record := g.records[0]
		pad := zeros[:padding(len(record))]
		buf = le.AppendUint64(buf, uint64(len(record)))
		f.bodyCRC = wire.Update(wire.Update(wire.Checksum(buf[frameSize:]), record), pad)
		w.salt.put(buf, off, f)
		for _, p := range [][]byte{buf, record} {
			if _, err := w.file.WriteAt(p, off); err != nil {
				return err
			}
			off += int64(len(p))
		}
		buf = append(buf[:0], pad...)
	}
	n := len(buf)
	w.buf = append(buf, zeros[:frameSize]...)
	w.salt.put(w.buf[n:], off+int64(n), frame{kind: frameEnd, length: f.length})
	_, err := w.file.WriteAt(w.buf, off)
	return err
}

// zeroAhead grows the file by as much as this writer has put in it, so that a
// small log stays small. It is only an optimisation: a full disk just ends it.
func (w *segmentWriter) zeroAhead() {
	target := min(w.size+min(w.end-w.begin, maxZeroAhead), w.segmentSize+pageSize)
	// A page at a time: Linux caches a larger write in larger units, and would
	// count a whole one as dirty at each commit.
	for w.size < target {
		n, err := w.file.WriteAt(zeros[:min(target-w.size, pageSize-w.size%pageSize)], w.size)
		w.size += int64(n)
		if err != nil {
			return
		}
	}
}

// rotate makes the segment at pos and links the one before to it, in that
// order, so that a link without its segment proves damage. If it fails for want of
// a descriptor, no write or sync has failed, and it can be called again.
func (w *segmentWriter) rotate(pos Position) error {
	if w.next == nil {
		h := header{kind: kindSegment, pos: pos, epoch: w.epoch, id: rand.Uint64()}
		if w.file != nil {
			h.extent = uint64(w.end)
		}
		size, err := w.create(h)
		if err != nil {
			return err
		}
		w.next, w.nextSize = &h, size
	}
	if err := w.syncFolder(); err != nil {
		return err
	}
	f, err := disk.Of(w.st).FS().Open(w.st.Path(fileName(w.dir, pos, extSegment)), vfs.Write)
	if err != nil {
		return err
	}
	if old := w.file; old != nil {
		w.file = nil
		if err := closeLinked(old, w.salt, w.end); err != nil {
			return errors.Join(err, f.Close())
		}
	}
	w.use(f, *w.next, headerSize, w.nextSize)
	w.next = nil
	return nil
}

func (w *segmentWriter) syncFolder() error {
	if w.file == nil {
		return w.st.SyncDir(w.dir) // the folders may be new too
	}
	//mutant:segment-name-not-synced
	return disk.Of(w.st).FS().SyncDir(w.st.Path(w.dir))
}

// create makes a segment, which gets its name only once its header is durable.
// It returns the size of the file.
func (w *segmentWriter) create(h header) (size int64, err error) {
	fsys, temp := disk.Of(w.st).FS(), fileName(w.dir, h.pos, extNew)
	var f vfs.File
	spare, ok := w.spares.take()
	if ok {
		temp = spare.name
		if f, err = fsys.Open(w.st.Path(temp), vfs.Write); err != nil {
			_ = fsys.Remove(w.st.Path(temp)) // or it would stay until the next Open
		}
	} else {
		f, err = disk.Of(w.st).CreateFile(temp)
	}
	if err != nil {
		return 0, err
	}
	if _, err = f.WriteAt(h.encode(), 0); err == nil {
		err = f.Sync()
	}
	// Windows renames no open file.
	if err := errors.Join(err, f.Close()); err != nil {
		return 0, err
	}
	if err := fsys.Rename(w.st.Path(temp), w.st.Path(fileName(w.dir, h.pos, extSegment))); err != nil {
		return 0, err
	}
	return max(spare.size, headerSize), nil
}

func (w *segmentWriter) release(before Position) { w.spares.release(before) }

func (w *segmentWriter) close(seal bool) (err error) {
	w.spares.close()
	if w.file == nil {
		return nil
	}
	if seal && !w.sealed {
		err = w.seal()
	}
	return errors.Join(err, w.file.Close())
}

// seal vouches for the last group, and gives back the space after it.
func (w *segmentWriter) seal() error {
	if err := writeMark(w.file, w.salt, w.end, frameSeal); err != nil {
		return err
	}
	if err := w.file.Truncate(w.end + frameSize); err != nil {
		return err
	}
	return w.file.Sync()
}

// closeLinked closes a segment, once it says durably that the next exists.
func closeLinked(f vfs.File, s salt, end int64) error {
	err := writeMark(f, s, end, frameLink)
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func writeMark(f vfs.File, s salt, off int64, kind frameKind) error {
	p := make([]byte, frameSize)
	s.put(p, off, frame{kind: kind})
	_, err := f.WriteAt(p, off)
	return err
}
