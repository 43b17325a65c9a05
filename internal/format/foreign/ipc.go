package foreign

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

const continuation = 0xffffffff

var (
	errCut  = errors.New("it is cut short")
	errMore = errors.New("more follows its end; give each stream as a file of its own")
)

// NewStream reads an Arrow IPC stream, which must have its end-of-stream marker.
func NewStream(src io.Reader) (*Reader, error) {
	r := &Reader{format: "Arrow stream"}
	return r, r.guard(func() error {
		m := &messages{src: src}
		stream, err := ipc.NewReaderFromMessageReader(m, ipc.WithAllocator(&m.mem))
		if err != nil {
			return err
		}
		r.Schema = stream.Schema()
		r.next = func() (arrow.RecordBatch, error) {
			if stream.Next() {
				return stream.RecordBatch(), nil
			} else if err := stream.Err(); err != nil {
				return nil, err
			}
			if !m.ended {
				return nil, errMore
			}
			return nil, cmp.Or(checkEnd(src), ErrEnd)
		}
		return nil
	})
}

// checkEnd reads on to the end of src, which is also where gzip compares its checksum.
func checkEnd(src io.Reader) error {
	_, err := io.ReadFull(src, make([]byte, 1))
	if err == nil {
		return errMore
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// CheckStream steps from message to message of a stream that lies in a file, so that a wrong end is
// refused before any batch is given.
func CheckStream(src *io.SectionReader) error {
	r := &Reader{format: "Arrow stream"}
	return r.guard(func() error {
		var check checker
		for rest := io.NewSectionReader(src, 0, src.Size()); ; {
			meta, err := readMetadata(rest)
			if err != nil {
				return err
			} else if len(meta) == 0 {
				return checkEnd(rest)
			}
			_, length := check.message(meta)
			if length < 0 {
				return ErrMetadata
			}
			if _, err := rest.Seek(length, io.SeekCurrent); err != nil {
				return err
			}
		}
	})
}

// messages is an ipc.MessageReader that checks what it hands on.
type messages struct {
	src   io.Reader
	mem   CappedAllocator
	check checker
	ended bool
}

func (*messages) Retain()  {}
func (*messages) Release() {}

func (m *messages) Message() (*ipc.Message, error) {
	meta, err := readMetadata(m.src)
	if err != nil {
		return nil, err
	}
	m.ended = len(meta) == 0
	if m.ended {
		return nil, io.EOF
	}
	_, length := m.check.message(meta)
	body, err := readExactly(m.src, length)
	if err != nil {
		return nil, err
	}
	m.mem.Input = max(m.mem.Input, int64(len(body)))
	return ipc.NewMessage(memory.NewBufferBytes(meta), memory.NewBufferBytes(body)), nil
}

func readMetadata(src io.Reader) ([]byte, error) {
	word, err := readExactly(src, 4)
	if err == nil && binary.LittleEndian.Uint32(word) == continuation {
		word, err = readExactly(src, 4)
	}
	if err != nil {
		return nil, err
	}
	return readExactly(src, int64(int32(binary.LittleEndian.Uint32(word))))
}

// readExactly allocates in step with what arrives, so that a wrong n costs little.
func readExactly(src io.Reader, n int64) ([]byte, error) {
	if n < 0 {
		return nil, ErrMetadata
	}
	var b []byte
	for int64(len(b)) < n {
		step := int(min(n-int64(len(b)), max(3*int64(len(b)), 1<<20)))
		b = slices.Grow(b, step)[:len(b)+step]
		if _, err := io.ReadFull(src, b[len(b)-step:]); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, errCut
		} else if err != nil {
			return nil, err
		}
	}
	return slices.Clip(b), nil
}

// NewFile reads an Arrow IPC file.
func NewFile(src *io.SectionReader) (*Reader, error) {
	r := &Reader{format: "Arrow file"}
	return r, r.guard(func() error {
		if err := checkFooter(src); err != nil {
			return err
		}
		file, err := ipc.NewFileReader(src, ipc.WithAllocator(&CappedAllocator{Input: src.Size()}), ipc.WithBodySizeLimit(src.Size()))
		if err != nil {
			return err
		}
		r.Schema = file.Schema()
		read := 0
		r.next = func() (arrow.RecordBatch, error) {
			if read == file.NumRecords() {
				return nil, ErrEnd
			}
			read++
			r.Done = float64(read) / float64(file.NumRecords())
			return file.RecordBatchAt(read - 1)
		}
		return nil
	})
}

// checkFooter checks the schema and each message. The messages must follow one another up to the footer,
// or else it has lost one.
func checkFooter(src *io.SectionReader) error {
	var tail [10]byte
	end := src.Size() - int64(len(tail))
	if _, err := src.ReadAt(tail[:], end); err != nil || !bytes.Equal(tail[4:], ipc.Magic) {
		return errCut
	}
	size := int64(binary.LittleEndian.Uint32(tail[:]))
	if end -= size; end < 0 {
		return ErrMetadata
	}
	b, err := readExactly(io.NewSectionReader(src, end, size), size)
	if err != nil {
		return err
	}
	footer := root(b)
	footer.vector(footerMetadata, 4)
	var check checker
	check.schema(footer.child(footerSchema))

	const blockBytes = 24
	ends := map[int64]int64{} // by start
	first := end
	for list, want := range map[int]byte{footerDictionaries: headerDictionary, footerBatches: headerBatch} {
		start, n := footer.vector(list, blockBytes)
		for block := range slices.Chunk(b[start:int(start)+n*blockBytes], blockBytes) {
			offset, length := int64(binary.LittleEndian.Uint64(block)), int64(binary.LittleEndian.Uint32(block[8:]))
			meta, err := readMetadata(io.NewSectionReader(src, offset, length))
			if err != nil {
				return err
			}
			header, _ := check.message(meta)
			if _, twice := ends[offset]; twice || header != want {
				return ErrMetadata
			}
			ends[offset], first = offset+length+int64(binary.LittleEndian.Uint64(block[16:])), min(first, offset)
		}
	}
	if len(ends) == 0 { // then only the schema comes before the footer
		rest := io.NewSectionReader(src, 8, end-8)
		if meta, err := readMetadata(rest); err == nil {
			first = int64(16 + len(meta))
		}
	}
	for range ends {
		next, ok := ends[first]
		if !ok {
			return ErrMetadata
		}
		first = next
	}
	if end-first > 64 { // an end-of-stream marker and padding
		return ErrMetadata
	}
	return nil
}
