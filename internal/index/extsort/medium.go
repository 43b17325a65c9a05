package extsort

import (
	"context"
	"fmt"
	"os"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/blob"
)

// A medium holds the frames of one File.
type medium interface {
	read(ctx context.Context, frame blob.Extent) ([]byte, error)
	remove(ctx context.Context)
}

// A frameWriter adds frames to a medium.
type frameWriter interface {
	Section(frame []byte) (blob.Extent, error)
}

// create returns a medium with what fill writes.
func (s Space) create(ctx context.Context, fill func(frameWriter) error) (medium, error) {
	if s.Pool == nil {
		return createScratch(ctx, fill)
	}
	file, err := blob.Upload(ctx, s.Pool.Store, s.Name(), func(w *blob.Writer) error { return fill(w) })
	if err != nil {
		return nil, err
	}
	return stored{s.Pool.Acquire(file)}, nil
}

type stored struct{ *blob.Object }

func (s stored) read(ctx context.Context, frame blob.Extent) ([]byte, error) {
	data, _, err := s.Read(ctx, frame)
	return data, err
}

func (s stored) remove(ctx context.Context) {
	s.Release()
	_ = s.Pool().Delete(ctx, s.Name)
}

// A scratch is a file in the system's temporary folder.
type scratch struct {
	file  *os.File
	size  int64
	named bool
}

func createScratch(ctx context.Context, fill func(frameWriter) error) (_ medium, err error) {
	file, err := os.CreateTemp("", "freshet-sort-")
	if err != nil {
		return nil, scratchError(err)
	}
	// Where an open file can lose its name, not even a kill leaves it behind.
	s := &scratch{file: file, named: os.Remove(file.Name()) != nil}
	if err := fill(s); err != nil {
		s.remove(ctx)
		return nil, err
	}
	return s, nil
}

func scratchError(err error) error {
	return fmt.Errorf("a sort that is too large for memory needs room in the temporary folder, which TMPDIR chooses: %w", err)
}

func (s *scratch) Section(frame []byte) (blob.Extent, error) {
	e := blob.Extent{Offset: s.size, Size: int64(len(frame)), CRC: wire.Checksum(frame)}
	if _, err := s.file.Write(frame); err != nil {
		return e, scratchError(err)
	}
	s.size += e.Size
	return e, nil
}

func (s *scratch) read(_ context.Context, frame blob.Extent) ([]byte, error) {
	data := make([]byte, frame.Size)
	if _, err := s.file.ReadAt(data, frame.Offset); err != nil {
		return nil, err
	}
	if wire.Checksum(data) != frame.CRC {
		return nil, errs.Corrupt(s.file.Name(), "it fails its checksum")
	}
	return data, nil
}

func (s *scratch) remove(context.Context) {
	_ = s.file.Close() // nothing in it is wanted
	if s.named {
		_ = os.Remove(s.file.Name())
	}
}
