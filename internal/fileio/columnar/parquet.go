package columnar

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/thrift/lib/go/thrift"
)

type parquetReader struct {
	*Reader
	src              *io.SectionReader
	file             *pqarrow.FileReader
	meta             *metadata.FileMetaData
	maxRows, maxSize int64
	group            pqarrow.RecordReader
	groups           int   // opened so far
	rows, promised   int64 // read so far, and in the groups opened so far
}

// NewParquet reads a Parquet file in batches of about the given size.
func NewParquet(src *io.SectionReader, rows, bytes int) (*Reader, error) {
	p := &parquetReader{Reader: &Reader{format: "Parquet file"}, src: src, maxRows: int64(rows), maxSize: int64(bytes)}
	p.next = p.read
	return p.Reader, p.guard(p.open)
}

func (p *parquetReader) open() error {
	mem := &cappedAllocator{input: p.src.Size()}
	props := parquet.NewReaderProperties(mem)
	props.BufferedStreamEnabled, props.BufferSize = true, 64<<10
	props.MaxCompressedPageSize = p.src.Size()
	f, err := file.NewParquetReader(p.src, file.WithReadProps(props))
	if err != nil {
		return err
	}
	p.meta = f.MetaData()
	if stored := p.meta.KeyValueMetadata().FindValue("ARROW:schema"); stored != nil {
		b, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(*stored, "="))
		if err == nil {
			b, err = readMetadata(bytes.NewReader(b))
		}
		if err != nil {
			return fmt.Errorf("its Arrow schema: %w", err)
		}
		new(checker).message(b)
	}
	if p.file, err = pqarrow.NewFileReader(f, pqarrow.ArrowReadProperties{}, mem); err != nil {
		return err
	}
	fields := make([]arrow.Field, len(p.file.Manifest.Fields))
	for i := range fields {
		p.mendOldLists(&p.file.Manifest.Fields[i])
		fields[i] = *p.file.Manifest.Fields[i].Field
	}
	p.Schema = arrow.NewSchema(fields, nil)
	return nil
}

// mendOldLists removes the struct that arrow-go sees between the levels of a list of lists in Parquet's
// old two-level form, where the repeated group is itself marked as a list. It reports whether it did.
func (p *parquetReader) mendOldLists(f *pqarrow.SchemaField) (mended bool) {
	children := make([]arrow.Field, len(f.Children))
	for i := range f.Children {
		child := &f.Children[i]
		mended = p.mendOldLists(child) || mended
		if f.Field.Type.ID() == arrow.LIST && p.isOldList(child) {
			*child, mended = child.Children[0], true
		}
		children[i] = *child.Field
	}
	if !mended {
		return false
	}
	switch f.Field.Type.ID() {
	case arrow.STRUCT:
		f.Field.Type = arrow.StructOf(children...)
	case arrow.MAP:
		entry := children[0].Type.(*arrow.StructType)
		f.Field.Type = arrow.MapOfFields(entry.Field(0), entry.Field(1))
	default:
		f.Field.Type = arrow.ListOfField(children[0])
	}
	return true
}

func (p *parquetReader) isOldList(f *pqarrow.SchemaField) bool {
	if f.Field.Type.ID() != arrow.STRUCT || len(f.Children) != 1 || f.Children[0].Field.Type.ID() != arrow.LIST {
		return false
	}
	leaf := f
	for len(leaf.Children) > 0 {
		leaf = &leaf.Children[0]
	}
	column := p.meta.Schema.Column(leaf.ColIndex)
	for node, level := column.SchemaNode(), column.MaxRepetitionLevel(); node != nil; node = node.Parent() {
		if node.RepetitionType() != parquet.Repetitions.Repeated {
			continue
		}
		if level == f.LevelInfo.RepLevel {
			return node.Name() == f.Field.Name && node.ConvertedType() == schema.ConvertedTypes.List
		}
		level--
	}
	return false
}

func (p *parquetReader) read() (arrow.RecordBatch, error) {
	for p.group == nil || !p.group.Next() {
		if p.group != nil && p.group.Err() != nil {
			return nil, p.group.Err()
		}
		last := p.groups == p.meta.NumRowGroups()
		switch {
		case p.rows != p.promised:
			return nil, fmt.Errorf("it promises %d rows up to row group %d, and has %d", p.promised, p.groups, p.rows)
		case last && p.rows != p.meta.NumRows:
			return nil, fmt.Errorf("it promises %d rows, and has %d", p.meta.NumRows, p.rows)
		case last:
			return nil, errEnd
		}
		if err := p.openGroup(); err != nil {
			return nil, err
		}
	}
	batch := p.group.RecordBatch()
	if p.rows += batch.NumRows(); p.rows > p.promised {
		return nil, errMetadata
	}
	p.Done = float64(p.rows) / float64(p.meta.NumRows)
	return batch, nil
}

func (p *parquetReader) openGroup() (err error) {
	group := p.meta.RowGroup(p.groups)
	p.group, p.groups, p.promised = nil, p.groups+1, p.promised+group.NumRows()
	if group.NumRows() == 0 {
		return nil
	}
	var size int64
	for i := range group.NumColumns() {
		chunk, err := group.ColumnChunk(i)
		if err == nil {
			start := chunk.DataPageOffset()
			if chunk.HasDictionaryPage() && chunk.DictionaryPageOffset() > 0 {
				start = min(start, chunk.DictionaryPageOffset())
			}
			err = checkPages(io.NewSectionReader(p.src, start, p.src.Size()-start), chunk.Compression(), chunk.NumValues(), chunk.TotalUncompressedSize())
		}
		if err != nil {
			return fmt.Errorf("row group %d, column %q: %w", p.groups, p.meta.Schema.Column(i).Path(), err)
		}
		size += max(chunk.TotalUncompressedSize(), 8*chunk.NumValues())
	}
	p.file.Props.BatchSize = max(1, min(p.maxRows, p.maxSize/max(1, size/group.NumRows())))
	p.group, err = p.file.GetRecordReader(context.Background(), nil, []int{p.groups - 1})
	return err
}

// checkPages verifies the checksums of a column's pages, which arrow-go ignores, and their counts of values.
func checkPages(pages io.Reader, codec compress.Compression, want, plainSize int64) error {
	in := bufio.NewReader(pages)
	protocol := thrift.NewTCompactProtocolConf(&thrift.StreamTransport{Reader: in}, nil)
	for values := int64(0); values != want; {
		var page pageHeader
		if err := page.read(protocol, 0); err != nil {
			return fmt.Errorf("a page header: %w", err)
		}
		if values += int64(page.values); values > want || page.values < 0 || page.size < 0 ||
			int64(page.words) > 8*int64(page.plainSize)+1 || int64(page.plainSize) > plainSize {
			return errMetadata
		}
		sum := crc32.NewIEEE()
		levels := int64(page.levels[0]) + int64(page.levels[1])
		if _, err := io.CopyN(sum, in, levels); err != nil {
			return errCut
		}
		if codec == compress.Codecs.Snappy && !page.raw && int64(page.size) > levels {
			head, _ := in.Peek(binary.MaxVarintLen32) // the length that Snappy will allocate
			if n, _ := binary.Uvarint(head); int64(n) > int64(page.plainSize) {
				return errors.New("a page is longer than its header says")
			}
		}
		if _, err := io.CopyN(sum, in, int64(page.size)-levels); err != nil {
			return errCut
		}
		if page.hasSum && sum.Sum32() != uint32(page.sum) {
			return errors.New("a page does not match its checksum")
		}
	}
	return nil
}

// pageHeader is the part of parquet.thrift's PageHeader that is checked.
type pageHeader struct {
	plainSize, size, sum int32
	values, words        int32    // of a data page, and of a dictionary page
	levels               [2]int32 // bytes that come before the compressed part
	hasSum, raw          bool
}

// read reads the struct that is field parent of the header, or the header itself for zero.
func (h *pageHeader) read(p thrift.TProtocol, parent int16) error {
	const dataPage, dictionaryPage, dataPageV2 = 5, 7, 8
	ctx := context.Background()
	if _, err := p.ReadStructBegin(ctx); err != nil {
		return err
	}
	for {
		_, kind, id, err := p.ReadFieldBegin(ctx)
		if err != nil {
			return err
		} else if kind == thrift.STOP {
			return p.ReadStructEnd(ctx)
		}
		var target *int32
		switch [2]int16{parent, id} {
		case [2]int16{0, 2}:
			target = &h.plainSize
		case [2]int16{0, 3}:
			target = &h.size
		case [2]int16{0, 4}:
			target, h.hasSum = &h.sum, true
		case [2]int16{dataPage, 1}, [2]int16{dataPageV2, 1}:
			target = &h.values
		case [2]int16{dictionaryPage, 1}:
			target = &h.words
		case [2]int16{dataPageV2, 5}, [2]int16{dataPageV2, 6}:
			target = &h.levels[id-5]
		}
		switch {
		case kind == thrift.I32 && target != nil:
			*target, err = p.ReadI32(ctx)
		case kind == thrift.BOOL && parent == dataPageV2 && id == 7:
			var compressed bool
			compressed, err = p.ReadBool(ctx)
			h.raw = !compressed
		case kind == thrift.STRUCT && parent == 0 && id != 0:
			err = h.read(p, id)
		default:
			err = p.Skip(ctx, kind)
		}
		if err != nil {
			return err
		}
	}
}
