package foreign

import (
	"cmp"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// NewMessages reads an Arrow IPC stream that comes cut into its messages, as Flight sends it. Receive returns
// io.EOF after the last. A batch may take up to most bytes to unpack.
func NewMessages(receive func() (meta, body []byte, err error), most int) (*Reader, error) {
	var stream *ipc.Reader
	mem := &allowance{most: most}
	return Open("Arrow stream", func(r *Reader) (err error) {
		if stream, err = ipc.NewReaderFromMessageReader(&cutMessages{receive: receive}, ipc.WithAllocator(mem)); err == nil {
			r.Schema = stream.Schema()
		}
		return err
	}, func() (arrow.RecordBatch, error) {
		if mem.used = 0; stream.Next() {
			return stream.RecordBatch(), nil
		}
		return nil, cmp.Or(stream.Err(), ErrEnd)
	})
}

// cutMessages is an ipc.MessageReader that checks what it hands on.
type cutMessages struct {
	receive func() (meta, body []byte, err error)
	check   checker
}

func (*cutMessages) Retain()  {}
func (*cutMessages) Release() {}

func (m *cutMessages) Message() (*ipc.Message, error) {
	meta, body, err := m.receive()
	if err != nil {
		return nil, err
	}
	if _, length := m.check.message(meta); length < 0 || length > int64(len(body)) {
		return nil, errCut
	}
	return ipc.NewMessage(memory.NewBufferBytes(meta), memory.NewBufferBytes(body)), nil
}

// An allowance is an allocator with a limit on the sum. It panics, as a [CappedAllocator] does.
type allowance struct {
	memory.GoAllocator
	used, most int
}

func (a *allowance) take(size int) {
	if size < 0 || size > a.most-a.used {
		panic(fmt.Sprintf("one of its batches unpacks to more than %d MiB", a.most>>20))
	}
	a.used += size
}

func (a *allowance) Allocate(size int) []byte {
	a.take(size)
	return a.GoAllocator.Allocate(size)
}

func (a *allowance) Reallocate(size int, b []byte) []byte {
	a.take(max(size-len(b), 0))
	return a.GoAllocator.Reallocate(size, b)
}
