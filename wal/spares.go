package wal

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/store"
)

// Spares take at most the space of this many segments, and a half for their overshoot.
const spareSegments = 4

// spares keeps released segments for reuse, since overwriting a file syncs
// faster than growing one.
type spares struct {
	st          store.Disk
	dir         string
	from        Position // earlier files were not checked by Open, and are not reused
	segmentSize int64
	newest      atomic.Uint64 // position of the segment being written

	ready chan file // taking one never waits for a release
	bytes atomic.Int64

	mu     sync.Mutex // held while files are released
	closed bool
}

func (s *spares) take() (file, bool) {
	select {
	case f := <-s.ready:
		s.bytes.Add(-f.size)
		return f, true
	default:
		return file{}, false
	}
}

// release ignores errors: what it leaves, the next call or Trim finds.
func (s *spares) release(before Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	before = min(before, Position(s.newest.Load()))
	files, _ := list(context.Background(), s.st, s.dir)
	for _, f := range files {
		if f.ext != extSegment || f.pos >= before {
			continue
		}
		path := s.st.Path(f.name)
		f.name = fileName(s.dir, f.pos, extSpare)
		if s.wants(f) && disk.Of(s.st).FS().Rename(path, s.st.Path(f.name)) == nil {
			s.bytes.Add(f.size)
			s.ready <- f
		} else {
			_ = disk.Of(s.st).FS().Remove(path)
		}
	}
}

func (s *spares) wants(f file) bool {
	return f.pos >= s.from && f.size >= s.segmentSize/64 && len(s.ready) < cap(s.ready) &&
		s.bytes.Load()+f.size <= spareSegments*s.segmentSize+s.segmentSize/2
}

// close removes the spares. The next Open removes any that stay.
func (s *spares) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for f, ok := s.take(); ok; f, ok = s.take() {
		_ = disk.Of(s.st).FS().Remove(s.st.Path(f.name))
	}
}
