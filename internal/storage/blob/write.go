package blob

import (
	"context"
	"fmt"
	"io"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/store"
)

// A Writer counts and checksums the bytes of an object on their way to a store.
type Writer struct {
	w    io.Writer
	file File
}

func (w *Writer) Write(p []byte) (int, error) {
	n, err := w.w.Write(p)
	w.file.Size += int64(n)
	w.file.CRC = wire.Update(w.file.CRC, p[:n])
	return n, err
}

// Offset returns the number of bytes written.
func (w *Writer) Offset() int64 { return w.file.Size }

// Section writes p, padded to eight bytes, and returns where it lies.
func (w *Writer) Section(p []byte) (Extent, error) {
	e := Extent{w.file.Size, int64(len(p)), wire.Checksum(p)}
	_, err := w.Write(p)
	if pad := -len(p) & 7; pad > 0 && err == nil {
		_, err = w.Write(make([]byte, pad))
	}
	return e, err
}

// Upload stores what write produces.
func Upload(ctx context.Context, st store.Store, name string, write func(*Writer) error) (File, error) {
	if d, ok := st.(store.Disk); ok { // a flush has an upload for each table, and each takes a descriptor
		done, err := d.Turn(ctx)
		if err != nil {
			return File{}, fmt.Errorf("writing %s: %w", name, err)
		}
		defer done()
	}
	var out Writer
	err := st.Upload(ctx, name, func(w io.Writer) (err error) {
		defer parallel.Guard().End(&err) // here, so that the store clears up
		out = Writer{w, File{Name: name}}
		return write(&out)
	})
	if err != nil {
		return File{}, fmt.Errorf("writing %s: %w", name, err)
	}
	return out.file, nil
}

// UploadFrom stores what from writes.
func UploadFrom(ctx context.Context, st store.Store, name string, from io.WriterTo) (File, error) {
	return Upload(ctx, st, name, func(w *Writer) error {
		_, err := from.WriteTo(w)
		return err
	})
}

// Stream passes a whole object to w piece by piece, and then checks it.
func (p *Pool) Stream(ctx context.Context, f File, w io.Writer) error {
	buf := make([]byte, min(f.Size, 8<<20))
	var sum uint32
	for at := int64(0); at < f.Size; at += int64(len(buf)) {
		buf = buf[:min(int64(len(buf)), f.Size-at)]
		if err := p.ReadAt(ctx, f.Name, buf, at); err != nil {
			return p.explain(ctx, f.Name, err)
		}
		sum = wire.Update(sum, buf)
		if _, err := w.Write(buf); err != nil {
			return err
		}
	}
	if sum != f.CRC {
		return errs.Corrupt(f.Name, "its %d bytes fail their checksum", f.Size)
	}
	return nil
}
