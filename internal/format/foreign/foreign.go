// Package foreign reads Arrow batches that other programs wrote, and that may be damaged.
//
// arrow-go trusts the sizes in its input, panics on some, and takes a cut stream for a whole one. Here each
// size is checked before it is allocated, each batch is validated, and the end must be where the input says.
// Columns keep their types: fitting them to a table is for the caller.
package foreign

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
)

// Reader reads batches, which live on the Go heap and stay valid.
type Reader struct {
	Schema *arrow.Schema
	Done   float64 // the share of a file that has been read; zero for a stream

	format  string
	next    func() (arrow.RecordBatch, error)
	trusted array.RecordReader
}

// Open returns a Reader of some format. Start sets its Schema, and next gives its batches, and then [ErrEnd]. Both may panic.
func Open(format string, start func(*Reader) error, next func() (arrow.RecordBatch, error)) (*Reader, error) {
	r := &Reader{format: format, next: next}
	return r, r.guard(func() error { return start(r) })
}

// Trust returns a Reader for batches that need no checks and stay valid.
func Trust(r array.RecordReader) *Reader { return &Reader{Schema: r.Schema(), trusted: r} }

// Next returns the next batch, or io.EOF.
func (r *Reader) Next() (batch arrow.RecordBatch, err error) {
	if r.trusted != nil {
		if r.trusted.Next() {
			return r.trusted.RecordBatch(), nil
		}
		return nil, cmp.Or(r.trusted.Err(), io.EOF)
	}
	err = r.guard(func() error {
		if batch, err = r.next(); err != nil {
			return err
		}
		if batch.NumCols() == 0 && batch.NumRows() != 0 { // nothing would bound the count
			return errors.New("it has rows but no columns")
		}
		batch.Retain() // arrow-go releases a batch when it reads the next
		columns := make([]arrow.Array, batch.NumCols())
		for i, column := range batch.Columns() {
			if int64(column.Len()) != batch.NumRows() {
				return errors.New("its columns differ in length")
			}
			columns[i] = array.MakeFromData(mendNulls(column.Data()))
		}
		batch = array.NewRecordBatch(batch.Schema(), columns, batch.NumRows())
		return array.ValidateRecordFull(batch)
	})
	return batch, err
}

// mendNulls gives arrays of the null type the buffer slot that arrow-go's validation wants and its IPC
// reader leaves out.
func mendNulls(d arrow.ArrayData) arrow.ArrayData {
	if d.DataType().ID() == arrow.NULL {
		return array.NewData(arrow.Null, d.Len(), []*memory.Buffer{nil}, nil, d.Len(), 0)
	}
	if len(d.Children()) == 0 {
		return d
	}
	children := make([]arrow.ArrayData, len(d.Children()))
	for i, child := range d.Children() {
		children[i] = mendNulls(child)
	}
	return array.NewData(d.DataType(), d.Len(), d.Buffers(), children, d.NullN(), d.Offset())
}

// ErrEnd is how a format reports its end, since arrow-go returns io.EOF for damage too.
var ErrEnd = errors.New("no more batches")

func (r *Reader) guard(step func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
		if errors.Is(err, ErrEnd) {
			err = io.EOF
		} else if err != nil {
			err = errs.Invalid("the %s is damaged or uses an unsupported feature: %s", r.format, err.Error())
		}
	}()
	return step()
}

// A CappedAllocator refuses a buffer that the input is too small to account for. It panics, which unlike
// running out of memory can be recovered from.
type CappedAllocator struct {
	memory.GoAllocator
	Input int64 // in bytes
}

func (a *CappedAllocator) check(size int) {
	if size < 0 || int64(size) > limits.BatchBytes+64*a.Input {
		panic(fmt.Sprintf("%d bytes of it claim to hold %d", a.Input, size))
	}
}

// Allocate implements memory.Allocator.
func (a *CappedAllocator) Allocate(size int) []byte {
	a.check(size)
	return a.GoAllocator.Allocate(size)
}

// Reallocate implements memory.Allocator.
func (a *CappedAllocator) Reallocate(size int, b []byte) []byte {
	a.check(size)
	return a.GoAllocator.Reallocate(size, b)
}
