package pqfile

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/base/parallel"
)

// arrow-go ignores the checksums of pages, trusts their sizes, and refuses one
// valid form of them. So it never reads a file itself. It is given a made-up file
// of one row group, in which each column is a pageStream, leafSpace bytes apart.
const leafSpace = 1 << 40

// localAhead is how many bytes of a column are read at once from a disk or a mapping.
const localAhead = 64 << 10

// A Group is one row group of a file.
type Group struct {
	Source *io.SectionReader
	Footer *metadata.FileMetaData // from ReadFooter
	Index  int

	remote bool
}

// Open returns a reader of a file that has only this row group. Each column can be
// read once, in order, and no page that fails its checksum is decoded.
func (g Group) Open(mem memory.Allocator) (*file.Reader, error) {
	meta, footer, group := *g.Footer, *g.Footer.FileMetaData, *g.Footer.RowGroups[g.Index]
	group.Columns = slices.Clone(group.Columns)
	streams := make(pageStreams, len(group.Columns))
	for leaf, original := range group.Columns {
		chunk, place := *original, *original.MetaData
		place.DataPageOffset, place.TotalCompressedSize, place.DictionaryPageOffset = int64(leaf)*leafSpace, leafSpace, nil
		chunk.MetaData = &place
		group.Columns[leaf], streams[leaf] = &chunk, g.pages(leaf)
	}
	footer.NumRows, footer.RowGroups = group.NumRows, append(footer.RowGroups[:0:0], &group)
	meta.FileMetaData = &footer
	meta.SetSourceFileSize(math.MaxInt64)

	props := parquet.NewReaderProperties(mem)
	props.BufferedStreamEnabled, props.BufferSize = true, 16<<10
	props.MaxCompressedPageSize = g.Source.Size()
	return file.NewParquetReader(io.NewSectionReader(streams, 0, math.MaxInt64), file.WithMetadata(&meta), file.WithReadProps(props))
}

// Check reads every page without decoding it, and compares it with its checksum
// and with the footer.
func (g Group) Check() error {
	for leaf, column := range g.Footer.Schema.Columns() {
		if err := g.checkLeaf(leaf); err != nil {
			return fmt.Errorf("row group %d, column %q: %w", g.Index+1, column.Path(), err)
		}
	}
	return nil
}

func (g Group) checkLeaf(leaf int) error {
	group := g.Footer.RowGroups[g.Index]
	chunk := group.Columns[leaf].MetaData
	repeats := g.Footer.Schema.Column(leaf).MaxRepetitionLevel() > 0
	if chunk.NumValues < group.NumRows || chunk.NumValues > group.NumRows && !repeats {
		return fmt.Errorf("it has %d values for %d rows", chunk.NumValues, group.NumRows)
	}
	for s := g.pages(leaf); s.values > 0; {
		h, _, err := s.next()
		if err != nil {
			return err
		}
		if s.values < 0 || int64(h.size) > chunk.TotalUncompressedSize {
			return errors.New("a page is larger than its column")
		}
	}
	return nil
}

func (g Group) pages(leaf int) *pageStream {
	chunk := g.Footer.RowGroups[g.Index].Columns[leaf].MetaData
	s := &pageStream{src: g.Source, ahead: localAhead, values: chunk.NumValues, snappy: compress.Compression(chunk.Codec) == compress.Codecs.Snappy}
	s.at, s.end = chunkBounds(g.Footer, g.Index, leaf, g.Source.Size())
	if g.remote {
		s.ahead = remoteAhead
	}
	return s
}

// pageStreams are the bytes of the made-up file.
type pageStreams []*pageStream

func (all pageStreams) ReadAt(p []byte, off int64) (int, error) {
	s := all[off/leafSpace]
	if off%leafSpace != s.given {
		return 0, errors.New("a column is read out of order")
	}
	n := 0
	for n < len(p) && s.err == nil {
		copied := copy(p[n:], s.page)
		s.page, n = s.page[copied:], n+copied
		if n < len(p) {
			s.advance()
		}
	}
	s.given += int64(n)
	return n, s.err
}

// A pageStream gives the pages of one column in order, each whole and checked.
type pageStream struct {
	src     io.ReaderAt
	at, end int64 // what is left to read of src
	ahead   int
	snappy  bool
	values  int64 // in the pages to come

	buffer, unparsed []byte
	page             []byte // what arrow-go has yet to take of the current page
	given            int64
	err              error
}

// advance sets page to the next one, in a form that arrow-go takes, or else sets err.
func (s *pageStream) advance() {
	if s.values <= 0 {
		s.err = io.EOF
		return
	}
	var h pageHeader
	h, s.page, s.err = s.next()
	if s.err != nil {
		return
	}
	if h.kind == dataPageV2 && h.storedSize == h.repBytes+h.defBytes && h.size == h.storedSize {
		// A page of NULLs needs no values, and no bytes are not valid compressed data.
		s.page = append(h.uncompressedV2(), s.page[len(s.page)-h.storedSize:]...)
	}
}

// next returns a page with its header. It is valid until the next call.
func (s *pageStream) next() (h pageHeader, page []byte, err error) {
	h, length, err := readHeader(s.unparsed)
	for errors.Is(err, errCut) {
		if err = s.fill(2*len(s.unparsed) + 1); err != nil {
			return h, nil, err
		}
		h, length, err = readHeader(s.unparsed)
	}
	for err == nil && len(s.unparsed)-length < h.storedSize {
		err = s.fill(length + h.storedSize)
	}
	if err != nil {
		return h, nil, err
	}
	page, s.unparsed = s.unparsed[:length+h.storedSize], s.unparsed[length+h.storedSize:]
	if h.kind != dictionaryPage {
		s.values -= int64(h.values)
	}
	if err := h.verify(page[length:]); err != nil {
		return h, nil, err
	}
	if s.snappy && !h.uncompressed {
		// Snappy allocates the length that starts its data.
		if n, _ := binary.Uvarint(page[length+h.repBytes+h.defBytes:]); n > uint64(h.size) {
			return h, nil, errors.New("a page is longer than its header says")
		}
	}
	return h, page, nil
}

// fill reads more, and enough to hold n bytes unparsed if the column has them.
func (s *pageStream) fill(n int) error {
	if s.at < 0 || s.at >= s.end {
		return errCut
	}
	held := len(s.unparsed)
	more := int(min(int64(max(n-held, s.ahead)), s.end-s.at))
	s.buffer = slices.Grow(append(s.buffer[:0], s.unparsed...), more)[:held+more]
	_, err := s.src.ReadAt(s.buffer[held:], s.at)
	s.unparsed, s.at = s.buffer, s.at+int64(more)
	return err
}

// Bounds on one batch of Read, and on the bytes it reads ahead per column.
const (
	batchRows   = 8192
	batchBytes  = 8 << 20
	remoteAhead = 4 << 20
)

// Read gives visit some fields of a row group in order, a batch at a time, with the batch's
// first row in the group. It decodes the columns on all cores, and Conform gives one its
// field's type. If keep is not nil, structs lose the leaves that it turns down.
func (f *File) Read(ctx context.Context, group int, fields []int, keep func(path []string) bool, visit func(first int64, rows int, columns []arrow.Array) error) error {
	rows := f.Bounds[group+1] - f.Bounds[group]
	if rows == 0 {
		return nil
	}
	var step int64
	readers := make([]*pqarrow.ColumnReader, len(fields))
	err := f.guard(func() error {
		mem := memory.NewGoAllocator()
		pr, err := Group{Source: f.section(ctx), Footer: f.meta, Index: group, remote: f.unmap == nil}.Open(mem)
		if err != nil {
			return err
		}
		leaves, size := map[int]bool{}, int64(1)
		for _, field := range fields {
			eachLeaf(&f.columns[field], func(leaf int) {
				if keep == nil || keep(f.meta.Schema.Column(leaf).ColumnPath()) {
					leaves[leaf] = true
					// A dictionary makes a chunk look small, so values count too.
					m := f.meta.RowGroups[group].Columns[leaf].MetaData
					size += max(m.TotalUncompressedSize, 4*m.NumValues)
				}
			})
		}
		step = min(max(batchBytes/(size/rows+1), 1), batchRows)
		fr, err := pqarrow.NewFileReader(pr, pqarrow.ArrowReadProperties{BatchSize: step}, mem)
		if err != nil {
			return err
		}
		for i, field := range fields {
			if readers[i], err = fr.GetFieldReader(ctx, field, leaves, []int{0}); err != nil {
				return err
			}
		}
		return nil
	})
	for first := int64(0); err == nil && first < rows; first += step {
		n, columns := min(step, rows-first), make([]arrow.Array, len(fields))
		err = parallel.For(ctx, len(columns), func(i int) error {
			return f.guard(func() (err error) {
				columns[i], err = nextBatch(readers[i], n)
				return err
			})
		})
		if err == nil {
			err = visit(first, int(n), columns)
		}
	}
	return err
}

func eachLeaf(field *pqarrow.SchemaField, visit func(leaf int)) {
	if len(field.Children) == 0 {
		visit(field.ColIndex)
	}
	for i := range field.Children {
		eachLeaf(&field.Children[i], visit)
	}
}

func nextBatch(r *pqarrow.ColumnReader, rows int64) (arrow.Array, error) {
	chunked, err := r.NextBatch(rows)
	switch {
	case err != nil:
		return nil, err
	case int64(chunked.Len()) != rows:
		return nil, fmt.Errorf("column %q has fewer rows than its row group", r.Field().Name)
	case len(chunked.Chunks()) == 1:
		return chunked.Chunk(0), nil
	}
	return array.Concatenate(chunked.Chunks(), memory.NewGoAllocator())
}
