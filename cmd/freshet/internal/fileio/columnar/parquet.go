package columnar

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/format/pqfile"
	"github.com/freshet-db/freshet/internal/types/column"
)

type parquetReader struct {
	*Reader
	src              *io.SectionReader
	mem              *cappedAllocator
	meta             *metadata.FileMetaData
	batchSchema      *arrow.Schema
	maxRows, maxSize int64
	group            pqarrow.RecordReader
	groups           int   // opened so far
	rows, promised   int64 // read so far, and in the groups opened so far
	total            int64 // in all groups
}

// NewParquet reads a Parquet file in batches of about the given size.
func NewParquet(src *io.SectionReader, rows, bytes int) (*Reader, error) {
	p := &parquetReader{Reader: &Reader{format: "Parquet file"}, src: src, maxRows: int64(rows), maxSize: int64(bytes)}
	p.mem, p.next = &cappedAllocator{input: src.Size()}, p.read
	return p.Reader, p.guard(p.open)
}

func (p *parquetReader) open() (err error) {
	if p.meta, err = pqfile.ReadFooter(p.src); err != nil {
		return err
	}
	for _, group := range p.meta.RowGroups {
		p.total += group.NumRows
	}
	// Some writers leave the total at zero. A greater one means that a row group is lost.
	if p.meta.NumRows > p.total {
		return fmt.Errorf("it promises %d rows, and has %d", p.meta.NumRows, p.total)
	}
	return p.findTypes()
}

func (p *parquetReader) read() (arrow.RecordBatch, error) {
	for p.group == nil || !p.group.Next() {
		switch {
		case p.group != nil && p.group.Err() != nil:
			return nil, p.group.Err()
		case p.rows != p.promised:
			return nil, fmt.Errorf("it promises %d rows up to row group %d, and has %d", p.promised, p.groups, p.rows)
		case p.groups == p.meta.NumRowGroups():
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
	p.Done = float64(p.rows) / float64(p.total)
	columns := make([]arrow.Array, batch.NumCols())
	for i, a := range batch.Columns() {
		columns[i] = array.MakeFromData(column.Relabel(a.Data(), p.batchSchema.Field(i).Type))
	}
	return array.NewRecordBatch(p.batchSchema, columns, batch.NumRows()), nil
}

// openGroup checks the whole of the next row group, so that a damaged one gives no rows.
func (p *parquetReader) openGroup() error {
	group, meta := pqfile.Group{Source: p.src, Footer: p.meta, Index: p.groups}, p.meta.RowGroups[p.groups]
	p.group, p.groups, p.promised = nil, p.groups+1, p.promised+meta.NumRows
	if meta.NumRows == 0 {
		return nil
	}
	if err := group.Check(); err != nil {
		return err
	}
	var size int64
	for _, chunk := range meta.Columns {
		size += max(chunk.MetaData.TotalUncompressedSize, 8*chunk.MetaData.NumValues)
	}
	pages, err := group.Open(p.mem)
	if err != nil {
		return err
	}
	props := pqarrow.ArrowReadProperties{BatchSize: max(1, min(p.maxRows, p.maxSize/max(1, size/meta.NumRows)))}
	file, err := pqarrow.NewFileReader(pages, props, p.mem)
	if err != nil {
		return err
	}
	p.group, err = file.GetRecordReader(context.Background(), nil, nil)
	return err
}
