// Package extsort sorts more records than fit in memory, through temporary files. The
// caller sorts as many at a time as do fit. It knows a record only as a key
// and a value, and no other process ever reads its files.
//
// A file is a series of sorted runs. A run is a series of frames, which are the unit of
// reading and of checksums, and a frame is whole records: a key and a value, each after
// its length. Where the frames lie is kept in memory.
package extsort

import (
	"context"
	"iter"
	"slices"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/blob"
)

// A Run yields keys and values, in the order of the keys. A key may repeat. Each pair
// is valid until the next.
type Run = iter.Seq2[[]byte, []byte]

// A Space is where records are sorted.
type Space struct {
	// Pool has the store of the files. Without one they lie in the system's temporary folder, go by the
	// Carrier's sizes, and are not merged down to one run, as a query reads them only once.
	Pool *blob.Pool
	sizes.Carrier
	// Name returns a name for a new file. One that cannot be deleted is left behind.
	Name func() string
	// Memory is about the most bytes of frames that a merge holds.
	Memory int64
}

// A File holds sorted records. It serves one goroutine, which needs a parallel.Guard.
type File struct {
	medium medium
	runs   [][]blob.Extent // the frames of each
	err    error           // of the first read that failed
}

// Sort merges the runs that fill adds. Records with equal keys stay in the order in which
// they came. A store may try an upload again, and so call fill again. The caller must
// remove the result.
func (s Space) Sort(ctx context.Context, fill func(add func(Run) error) error) (*File, error) {
	width := sizes.Of(s).SortRuns
	left := width
	if s.Pool != nil {
		width, left = sizes.Of(s.Pool).SortRuns, 1
	}
	f, err := s.write(ctx, width, fill)
	for err == nil && len(f.runs) > left {
		f, err = s.mergeRuns(ctx, f, width)
	}
	return f, err
}

// mergeRuns replaces a file by one that has a run for every width of its own.
func (s Space) mergeRuns(ctx context.Context, from *File, width int) (*File, error) {
	defer from.Remove(ctx)
	runs := (len(from.runs) + width - 1) / width
	return s.write(ctx, min(runs, width), func(add func(Run) error) error {
		for group := range slices.Chunk(from.runs, width) {
			if err := add(from.merge(ctx, group)); err != nil {
				return err
			}
		}
		return from.err
	})
}

// write stores runs of which so many will be read at once. The fewer they are, the larger
// their frames can be, each of which is a request to an object store.
func (s Space) write(ctx context.Context, readers int, fill func(add func(Run) error) error) (*File, error) {
	f, frameSize := new(File), int(s.Memory)/(readers+3) // the others are being written, or are garbage
	var err error
	f.medium, err = s.create(ctx, func(w frameWriter) error {
		f.runs = nil
		return fill(func(run Run) error {
			frames, err := writeRun(w, run, frameSize)
			f.runs = append(f.runs, frames)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

func writeRun(w frameWriter, run Run, frameSize int) (frames []blob.Extent, err error) {
	var frame []byte
	end := func() {
		var e blob.Extent
		e, err = w.Section(frame)
		frames, frame = append(frames, e), frame[:0]
	}
	for key, value := range run {
		frame = wire.AppendBytes(wire.AppendBytes(frame, key), value)
		if len(frame) >= frameSize {
			end()
		}
		if err != nil {
			return nil, err
		}
	}
	if len(frame) > 0 {
		end()
	}
	return frames, err
}

// Records returns all the records, which can be read any number of times. If a read
// fails they end early, so check Err afterwards.
func (f *File) Records(ctx context.Context) Run { return f.merge(ctx, f.runs) }

// Err returns why records have ended early, or nil.
func (f *File) Err() error { return f.err }

// Remove deletes the file if it can.
func (f *File) Remove(ctx context.Context) { f.medium.remove(ctx) }
