package fileio

import (
	"context"
	"io"
	"os"
	"time"
)

// patience is how long the rows of a slow pipe wait for a batch to fill.
const patience = 100 * time.Millisecond

// stream is the bytes of a file or pipe, as they are stored.
type stream struct {
	ctx     context.Context
	read    int64
	section *io.SectionReader // nil for a pipe
	close   func()

	chunks  chan chunk
	current chunk
	timer   *time.Timer
	// idle is called, at most once in each span of patience, when a pipe has nothing to read.
	idle func() error
}

type chunk struct {
	data []byte
	err  error
}

func (in *Input) openBytes(ctx context.Context, f *file) (*stream, error) {
	s := &stream{ctx: ctx, close: func() {}}
	src := in.opts.Stdin
	switch {
	case f.spool != nil:
		s.section = io.NewSectionReader(f.spool, 0, f.size)
		return s, nil
	case f.path != "-":
		opened, err := os.Open(f.path)
		if err != nil {
			return nil, err
		}
		src, s.close = opened, func() { opened.Close() }
		if f.size >= 0 {
			s.section = io.NewSectionReader(opened, 0, f.size)
			return s, nil
		}
	}
	done, closeFile := make(chan struct{}), s.close
	s.chunks, s.timer = make(chan chunk, 16), time.NewTimer(patience)
	s.close = func() { close(done); closeFile() }
	go pump(src, s.chunks, done)
	return s, nil
}

// pump reads in a goroutine of its own, because a read from a pipe can be neither timed nor cancelled.
func pump(src io.Reader, chunks chan<- chunk, done <-chan struct{}) {
	var free []byte
	for {
		if len(free) < 4<<10 {
			free = make([]byte, 64<<10)
		}
		n, err := src.Read(free)
		select {
		case chunks <- chunk{free[:n], err}:
		case <-done:
			return
		}
		if free = free[n:]; err != nil {
			return
		}
	}
}

func (s *stream) Read(p []byte) (n int, err error) {
	defer func() { s.read += int64(n) }()
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	if s.section != nil {
		return s.section.Read(p)
	}
	for len(s.current.data) == 0 {
		if s.current.err != nil {
			return 0, s.current.err
		}
		if err := s.wait(); err != nil {
			s.current.err = err
		}
	}
	n = copy(p, s.current.data)
	s.current.data = s.current.data[n:]
	return n, nil
}

func (s *stream) wait() error {
	if len(s.chunks) > 0 {
		s.current = <-s.chunks
		return nil
	}
	select {
	case s.current = <-s.chunks:
	case <-s.ctx.Done():
		return s.ctx.Err()
	case <-s.timer.C:
		defer s.timer.Reset(patience)
		if s.idle != nil {
			return s.idle()
		}
	}
	return nil
}
