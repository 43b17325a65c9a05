package fileio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// patience is how long the rows of a slow pipe wait for a batch to fill.
const patience = 100 * time.Millisecond

// stream is one pass over the bytes of a file or pipe, as they are stored.
type stream struct {
	ctx     context.Context
	read    int64
	section *io.SectionReader // nil for a pipe
	close   func()

	pipe   *pipe
	timer  *time.Timer
	waited time.Duration // for the pipe
	// idle is called, at most once in each span of patience, when a pipe has nothing to read.
	idle func() error
}

// pipe is an input that gives each byte once. It outlasts a pass, so that the next can go on with it.
type pipe struct {
	chunks  chan chunk
	current chunk
	close   func()

	recording bool // what is read is added to spool
	spool     *os.File
	spooled   int64
}

type chunk struct {
	data []byte
	err  error
}

func (in *Input) openBytes(ctx context.Context, f *file) (*stream, error) {
	s := &stream{ctx: ctx, close: func() {}}
	switch {
	case f.size < 0:
		f.openPipe(&in.opts)
		s.pipe, s.timer = f.pipe, time.NewTimer(patience)
		return s, nil
	case f.pipe != nil:
		s.section = io.NewSectionReader(f.pipe.spool, 0, f.size)
		return s, nil
	}
	opened, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	s.section, s.close = io.NewSectionReader(opened, 0, f.size), func() { opened.Close() }
	return s, nil
}

func (f *file) openPipe(opts *Options) {
	if f.pipe != nil {
		return
	}
	done := make(chan struct{})
	f.pipe = &pipe{chunks: make(chan chunk, 16), close: func() { close(done) }}
	chunks, stdin, mayEnd := f.pipe.chunks, opts.Stdin, !opts.RefuseEmptyPipe
	go func() {
		if f.path == "-" {
			pump(stdin, chunks, done, mayEnd)
		} else if opened, err := os.Open(f.path); err != nil { // a named pipe waits here for its writer
			chunks <- chunk{err: err}
		} else {
			defer opened.Close()
			pump(opened, chunks, done, mayEnd)
		}
	}()
}

var errEmptyPipe = errors.New("it is empty, as if its sender had died; for no rows, send an Arrow stream or a CSV header")

// pump reads in a goroutine of its own, because a read from a pipe can be neither timed nor cancelled.
// mayEnd says whether the pipe may end before its first byte.
func pump(src io.Reader, chunks chan<- chunk, done <-chan struct{}, mayEnd bool) {
	var free []byte
	for {
		if len(free) < 4<<10 {
			free = make([]byte, 64<<10)
		}
		n, err := src.Read(free)
		if mayEnd = mayEnd || n > 0; !mayEnd && errors.Is(err, io.EOF) {
			err = errEmptyPipe
		}
		select {
		case chunks <- chunk{free[:n], err}:
		case <-done:
			return
		}
		free = free[n:]
		if err != nil {
			return
		}
	}
}

// record makes what a pass reads of a pipe readable again.
func (in *Input) record(f *file) (err error) {
	f.openPipe(&in.opts)
	f.pipe.recording = true
	f.pipe.spool, err = in.tempFile()
	return err
}

// rewind ends the recording. A pipe that has ended is from then on a file.
func (f *file) rewind() {
	p := f.pipe
	p.recording = false
	if len(p.current.data) == 0 && p.current.err == io.EOF { //nolint:errorlint // as Read gave it
		f.size = p.spooled
	}
}

func (s *stream) Read(buf []byte) (n int, err error) {
	defer func() { s.read += int64(n) }()
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	if s.section != nil {
		return s.section.Read(buf)
	}
	p := s.pipe
	if left := p.spooled - s.read; left > 0 {
		return p.spool.ReadAt(buf[:min(left, int64(len(buf)))], s.read)
	}
	for len(p.current.data) == 0 {
		if p.current.err != nil {
			return 0, p.current.err
		}
		if err := s.wait(); err != nil {
			return 0, err
		}
	}
	n = copy(buf, p.current.data)
	p.current.data = p.current.data[n:]
	if p.recording {
		if _, err := p.spool.Write(buf[:n]); err != nil {
			p.current = chunk{err: fmt.Errorf("making a temporary copy: %w", err)}
			return 0, p.current.err
		}
		p.spooled += int64(n)
	}
	return n, nil
}

// stalls waits for a pipe to have something to read, and gives up once it has waited sampleWait in all.
func (s *stream) stalls() bool {
	for p := s.pipe; p != nil && s.read >= p.spooled && len(p.current.data) == 0 && p.current.err == nil; {
		if s.waited >= sampleWait || s.wait() != nil {
			return true
		}
	}
	return false
}

// wait takes the pipe's next chunk, or calls idle if none comes within patience.
func (s *stream) wait() error {
	p := s.pipe
	if len(p.chunks) > 0 {
		p.current = <-p.chunks
		return nil
	}
	start, timedOut := time.Now(), false
	select {
	case p.current = <-p.chunks:
	case <-s.ctx.Done():
		return s.ctx.Err()
	case <-s.timer.C:
		timedOut = true
		defer s.timer.Reset(patience)
	}
	if s.read > 0 { // a producer may be slow to start
		s.waited += time.Since(start)
	}
	if timedOut && s.idle != nil {
		return s.idle()
	}
	return nil
}
