package ivfpq

import (
	"context"
	"encoding/binary"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/index/kmeans"
)

// An index file is a header, the caller's note, the model, any number of
// segments, and a CRC32C of all that. docs/formats.md has the layout. Numbers are
// little-endian, and every part is padded to four bytes so that the file is
// used in place.
const (
	magic   = 0x51504946 // "FIPQ"
	version = 1

	// MaxLists bounds Shape.Lists.
	MaxLists = 1 << 16
	// MaxSubVectors bounds Shape.SubVectors, whose distances share 16 bits.
	MaxSubVectors = 1 << 10

	// A Writer holds one segment in memory. It ends one at segmentBytes, or
	// later if its lists would average fewer than listRows rows.
	segmentBytes = 32 << 20
	listRows     = 2 * block
)

type header struct {
	Magic, Version, Dim, Lists, SubVectors, Dot, NoteBytes uint32
}

// A run is the part of one list that one segment holds.
type run struct {
	positions []uint32
	steps     []float32
	codes     []byte // for each block of rows, for each sub-vector, a byte per row
	nibbles   []byte // row after row
}

// A Writer streams an index file in bounded memory.
type Writer struct {
	model       *Model
	segmentRows int

	mu   sync.Mutex
	out  io.Writer
	sum  uint32 // of all that is written
	err  error
	runs []run
	rows int
}

// NewWriter starts a file that carries note for whoever reads it.
func NewWriter(out io.Writer, m *Model, note []byte) *Writer {
	w := &Writer{model: m, out: out, runs: make([]run, m.Lists)}
	w.segmentRows = max(segmentBytes/(8+m.SubVectors+m.nibbleBytes()), listRows*m.Lists)
	h := header{magic, version, uint32(m.Dim), uint32(m.Lists), uint32(m.SubVectors), 0, uint32(len(note))}
	if m.Dot {
		h.Dot = 1
	}
	head, _ := binary.Append(nil, binary.LittleEndian, h) // it has a fixed size
	put(w, head)
	put(w, note)
	put(w, m.centroids.Rows())
	for _, book := range m.codebooks {
		put(w, book.Rows())
	}
	return w
}

// Add indexes vectors under the given positions. It is safe for concurrent use.
func (w *Writer) Add(ctx context.Context, vectors []float32, positions []uint32) error {
	const stride = 512
	return parallel.For(ctx, (len(positions)+stride-1)/stride, func(part int) error {
		from := part * stride
		return w.add(vectors[from*w.model.Dim:], positions[from:min(from+stride, len(positions))])
	})
}

func (w *Writer) add(vectors []float32, positions []uint32) error {
	m, n := w.model, len(positions)
	subs, width := m.SubVectors, m.nibbleBytes()
	lists, steps := make([]int, n), make([]float32, n)
	codes, nibbles := make([]byte, n*subs), make([]byte, n*width)
	rest, ranker := make([]float32, m.Dim), new(kmeans.Ranker)
	for i := range n {
		lists[i], steps[i] = m.encode(vectors[i*m.Dim:], codes[i*subs:], nibbles[i*width:][:width], rest, ranker)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for i, list := range lists {
		r := &w.runs[list]
		slot := len(r.positions) % block
		if slot == 0 {
			r.codes = append(r.codes, make([]byte, block*subs)...)
		}
		last := r.codes[len(r.codes)-block*subs:]
		for sub, code := range codes[i*subs:][:subs] {
			last[sub*block+slot] = code
		}
		r.positions, r.steps = append(r.positions, positions[i]), append(r.steps, steps[i])
		r.nibbles = append(r.nibbles, nibbles[i*width:][:width]...)
	}
	if w.rows += n; w.rows >= w.segmentRows {
		w.endSegment()
	}
	return w.err
}

func (w *Writer) endSegment() {
	sizes := make([]uint32, len(w.runs))
	for i, r := range w.runs {
		sizes[i] = uint32(len(r.positions))
	}
	put(w, sizes)
	for _, r := range w.runs {
		put(w, r.positions)
		put(w, r.steps)
		put(w, r.codes)
		put(w, r.nibbles)
	}
	clear(w.runs)
	w.rows = 0
}

// Close completes the file, after the last Add has returned.
func (w *Writer) Close() error {
	if w.rows > 0 {
		w.endSegment()
	}
	put(w, []uint32{w.sum})
	return w.err
}

type element interface{ byte | uint32 | float32 }

func put[T element](w *Writer, values []T) {
	data := arrow.GetBytes(values)
	for _, part := range [][]byte{data, make([]byte, -len(data)&3)} {
		if w.err == nil && len(part) > 0 {
			w.sum = wire.Update(w.sum, part)
			_, w.err = w.out.Write(part)
		}
	}
}

// An Index is an index file ready for searches. It is safe for concurrent use.
type Index struct {
	*Model
	Note []byte
	Rows int // vectors indexed
	End  int // one past the greatest position

	lists     [][]run
	searchers sync.Pool
}

// Parse checks an index file and returns an Index that points into it.
func Parse(name string, data []byte) (*Index, error) {
	var h header
	size, err := binary.Decode(data, binary.LittleEndian, &h)
	if err != nil || h.Magic != magic || len(data) < size+4 {
		return nil, errs.Corrupt(name, "it does not start as a vector index does")
	}
	body := data[:len(data)-4]
	if wire.Checksum(body) != binary.LittleEndian.Uint32(data[len(body):]) {
		return nil, errs.Corrupt(name, "its checksum does not match")
	}
	if h.Version > version {
		return nil, errs.NewerFormat(name, int(h.Version), version)
	}
	if h.SubVectors < 1 || h.SubVectors > min(h.Dim, MaxSubVectors) || h.Dim > 2*limits.Dimension || h.Lists < 1 || h.Lists > MaxLists {
		return nil, errs.Corrupt(name, "its header is out of range")
	}

	m := &Model{Shape: Shape{int(h.Dim), int(h.Lists), int(h.SubVectors), h.Dot != 0}}
	c := &cursor{rest: body[size:]}
	ix := &Index{Model: m, Note: next[byte](c, int(h.NoteBytes)), lists: make([][]run, m.Lists)}
	centroids, codewords := next[float32](c, m.Lists*m.Dim), next[float32](c, words*m.Dim)
	for len(c.rest) > 0 && !c.short {
		for list, size := range next[uint32](c, m.Lists) {
			if size > 0 {
				ix.readRun(c, list, int(size))
			}
		}
	}
	if c.short {
		return nil, errs.Corrupt(name, "it ends too soon")
	}
	m.centroids = newPoints(centroids, m.Dim)
	for sub := range m.SubVectors {
		from, to := m.span(sub)
		m.codebooks = append(m.codebooks, newPoints(codewords[from*words:to*words], to-from))
	}
	return ix, nil
}

func (ix *Index) readRun(c *cursor, list, rows int) {
	r := run{
		positions: next[uint32](c, rows),
		steps:     next[float32](c, rows),
		codes:     next[byte](c, roundUp(rows, block)*ix.SubVectors),
		nibbles:   next[byte](c, rows*ix.nibbleBytes()),
	}
	for _, p := range r.positions {
		ix.End = max(ix.End, int(p)+1)
	}
	ix.lists[list] = append(ix.lists[list], r)
	ix.Rows += rows
}

type cursor struct {
	rest  []byte
	short bool
}

func next[T element](c *cursor, n int) []T {
	size := n * binary.Size(T(0))
	if roundUp(size, 4) > len(c.rest) {
		c.short = true
		return nil
	}
	values := arrow.GetData[T](c.rest[:size:size])
	c.rest = c.rest[roundUp(size, 4):]
	return values
}
