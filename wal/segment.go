package wal

import (
	"errors"
	"io"
	"io/fs"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/vfs"
	"github.com/freshet-db/freshet/store"
)

// A segment is a segment file that is open for reading. It may be growing.
type segment struct {
	file      vfs.File
	path      string
	header    header
	salt      salt
	size      int64
	window    []byte // the file's bytes at start
	start     int64
	readAhead int64 // the least that is read into the window
}

func openSegment(st store.Disk, dir string, pos Position, mode vfs.Mode, t *sizes.Table) (*segment, error) {
	s := &segment{path: st.Path(fileName(dir, pos, extSegment)), readAhead: t.SegmentWindow}
	var err error
	if s.file, err = disk.Of(st).FS().Open(s.path, mode); errors.Is(err, fs.ErrNotExist) {
		return nil, errs.Corrupt(s.path, "the segment is missing")
	}
	if err != nil {
		return nil, err
	}
	if err := s.readHeader(pos); err != nil {
		s.file.Close()
		return nil, err
	}
	return s, nil
}

func (s *segment) readHeader(pos Position) error {
	p := make([]byte, headerSize)
	n, err := s.file.ReadAt(p, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if s.header, err = parseHeader(s.path, pos, p[:n]); err != nil {
		return err
	}
	if s.header.kind != kindSegment {
		return errs.Corrupt(s.path, "the header at offset 0 is not a segment's")
	}
	s.salt = s.header.salt()
	return s.refresh()
}

// refresh forgets what was read, so that later reads see the file as it is now.
func (s *segment) refresh() (err error) {
	s.window = s.window[:0]
	s.size, err = s.file.Size()
	return err
}

// bytes returns n bytes at off, or fewer where the file ends. They are valid
// until the next read.
func (s *segment) bytes(off, n int64) ([]byte, error) {
	n = min(n, s.size-off)
	if n <= 0 {
		return nil, nil
	}
	if off < s.start || off+n > s.start+int64(len(s.window)) {
		want := int(min(max(n, s.readAhead), s.size-off))
		if cap(s.window) < want {
			s.window = alignedBuffer(want)
		}
		got, err := s.file.ReadAt(s.window[:want], off)
		s.window, s.start = s.window[:got], off
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	rest := s.window[off-s.start:]
	return rest[:min(n, int64(len(rest)))], nil
}

// frame returns the frame at off, and for a group its bytes, body included. It
// returns the zero frame unless a whole and valid one is there.
func (s *segment) frame(off int64) (frame, []byte, error) {
	p, err := s.bytes(off, frameSize)
	f := s.salt.parse(p, off)
	if f.kind != frameGroup {
		return f, nil, err
	}
	size := frameSize + int64(f.length)
	p, err = s.bytes(off, size)
	if int64(len(p)) < size || wire.Checksum(p[frameSize:]) != f.bodyCRC {
		return frame{}, nil, err
	}
	return f, p, nil
}

// witness returns the offset of a later frame which shows that the bytes at bad
// had been synced, or 0 if there is none.
func (s *segment) witness(bad int64) (int64, error) {
	for off := bad + align; ; {
		p, err := s.bytes(off, s.readAhead)
		if len(p) < frameSize {
			return 0, err
		}
		for id := s.salt.id; len(p) >= frameSize; p, off = p[align:], off+align {
			if le.Uint64(p)^id != uint64(off) {
				continue
			}
			if f := s.salt.parse(p, off); f.kind != 0 && f.synced(off) > bad {
				return off, nil
			}
		}
	}
}
