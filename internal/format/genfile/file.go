package genfile

import (
	"context"
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/klauspost/compress/zstd"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A File reads a generation's file. Each part is fetched and checked when it is
// first used. What a File returns is valid while its object is acquired. It may
// lie in a mapping, so both the call and the use need a parallel.Guard.
type File struct {
	*meta
	object       *blob.Object
	metas        []atomic.Pointer[[]columnMeta]                // by block, then column
	columns      []atomic.Pointer[[]budget.Slot[loadedColumn]] // by column, then block
	keyPages     []budget.Slot[[]uint64]
	deleteChunks []budget.Slot[[]byte]
	idSet        budget.Slot[*rowid.Set]
}

type loadedColumn struct {
	array arrow.Array
	column.Locator
}

// Open reads the metadata of a file.
func Open(ctx context.Context, object *blob.Object, info *Info) (_ *File, err error) {
	defer parallel.Guard().End(&err)
	data, _, err := object.Read(ctx, info.Meta)
	if err != nil {
		return nil, err
	}
	m, err := parseMeta(object.Name, data)
	if err != nil {
		return nil, err
	}
	if m.info.Rows != info.Rows || m.info.IDs != info.IDs || m.info.Deletes != info.Deletes {
		return nil, errs.Corrupt(object.Name, "it is not the generation that the manifest describes")
	}
	return &File{
		meta:         m,
		object:       object,
		metas:        make([]atomic.Pointer[[]columnMeta], len(m.blocks)),
		columns:      make([]atomic.Pointer[[]budget.Slot[loadedColumn]], len(m.table.Fields)),
		keyPages:     make([]budget.Slot[[]uint64], len(m.keys)),
		deleteChunks: make([]budget.Slot[[]byte], len(m.deletes)),
	}, nil
}

func (f *File) budget() *budget.Budget { return f.object.Pool().Budget }

// Table returns the table as it was when the file was written. Columns are
// numbered as its fields are.
func (f *File) Table() *schema.Table { return f.table }

// Bounds returns the first position of each block, then the number of rows.
func (f *File) Bounds() []int { return f.bounds }

func (f *File) columnMeta(block, col int) (*columnMeta, error) {
	if err := f.object.Uncut(); err != nil {
		return nil, err
	}
	if metas := f.metas[block].Load(); metas != nil {
		return &(*metas)[col], nil
	}
	metas, r := make([]columnMeta, len(f.table.Fields)), wire.NewReader(f.blocks[block])
	for i := range metas {
		metas[i] = readColumnMeta(r)
	}
	if r.Err() != nil {
		return nil, errs.Corrupt(f.object.Name, "the metadata of block %d is malformed", block)
	}
	f.metas[block].CompareAndSwap(nil, &metas)
	return f.columnMeta(block, col)
}

// Stats returns the statistics of a column of a block, or nil.
func (f *File) Stats(block, col int) *column.Stats {
	m, err := f.columnMeta(block, col)
	if err != nil {
		return nil // Column reports it
	}
	return &m.stats
}

// loaded returns a column of a block if Column would not have to read it.
func (f *File) loaded(block, col int) *loadedColumn {
	if slots := f.columns[col].Load(); slots != nil && f.object.Uncut() == nil {
		return (*slots)[block].Peek()
	}
	return nil
}

// Locate returns where the rows of a column of a block lie, or nil if Column
// would have to read them.
func (f *File) Locate(block, col int) *column.Locator {
	if c := f.loaded(block, col); c != nil {
		return &c.Locator
	}
	return nil
}

// Column returns a column of a block.
func (f *File) Column(ctx context.Context, block, col int) (arrow.Array, error) {
	if c := f.loaded(block, col); c != nil {
		return c.array, nil
	}
	f.readAhead(ctx, block, col)
	return f.load(ctx, block, col)
}

func (f *File) load(ctx context.Context, block, col int) (arrow.Array, error) {
	m, err := f.columnMeta(block, col)
	if err != nil {
		return nil, err
	}
	if f.columns[col].Load() == nil {
		slots := make([]budget.Slot[loadedColumn], len(f.blocks))
		f.columns[col].CompareAndSwap(nil, &slots)
	}
	c, err := (*f.columns[col].Load())[block].Load(ctx, f.budget(), func() (loadedColumn, int, error) { return f.readColumn(ctx, m, block, col) })
	return c.array, err
}

func (f *File) readColumn(ctx context.Context, m *columnMeta, block, col int) (c loadedColumn, heap int, err error) {
	body, heap, err := f.object.Read(ctx, m.extent)
	if err != nil {
		return c, 0, err
	}
	p := &parts{body: body, zstd: f.table.Zstd, nodes: wire.NewReader(m.nodes), buffers: wire.NewReader(m.buffers)}
	data, err := column.Assemble(f.table.Fields[col].Type, p)
	if err = errors.Join(err, p.err); err == nil && data.Len() != f.bounds[block+1]-f.bounds[block] {
		err = errors.New("it has the wrong number of rows")
	}
	if err != nil {
		return c, 0, errs.Corrupt(f.object.Name, "the column at offset %d: %v", m.extent.Offset, err)
	}
	if f.table.Zstd {
		heap = p.inflated
	}
	return loadedColumn{array.MakeFromData(data), column.Locate(data)}, heap, nil
}

// IDs returns the row ids.
func (f *File) IDs(ctx context.Context) (*rowid.Set, error) {
	if set := f.idSet.Peek(); set != nil {
		return *set, f.object.Uncut()
	}
	return f.idSet.Load(ctx, f.budget(), func() (*rowid.Set, int, error) {
		data, heap, err := f.object.Read(ctx, f.ids)
		if err != nil {
			return nil, 0, err
		}
		set, err := rowid.Load(f.info.IDs.First, f.info.Rows, data)
		if err != nil {
			return nil, 0, errs.Corrupt(f.object.Name, "%v", err)
		}
		return &set, heap, nil
	})
}

// Live returns the rows that the file's own deletion vector leaves.
func (f *File) Live(ctx context.Context) (*mask.Mask, error) {
	if f.info.Replaced == 0 {
		return mask.Full(f.info.Rows), nil
	}
	data, _, err := f.object.Read(ctx, f.deletions)
	if err != nil {
		return nil, err
	}
	return DecodeDeletions(f.object.Name, data, f.info.Rows, f.info.Replaced)
}

// parts cuts the buffers of a column out of its bytes.
type parts struct {
	body           []byte
	zstd           bool
	nodes, buffers *wire.Reader
	inflated       int
	err            error
}

func (p *parts) Node() (rows, nulls int) { return p.nodes.Node() }

func (p *parts) Buffer() []byte {
	offset, size := p.buffers.Int(), p.buffers.Int()
	if offset+size > len(p.body) {
		p.err = errors.New("a buffer lies outside it")
		return nil
	}
	buffer := p.body[offset:][:size]
	if !p.zstd || size == 0 {
		return buffer
	}
	buffer, err := inflate(buffer)
	p.inflated, p.err = p.inflated+len(buffer), errors.Join(p.err, err)
	return buffer
}

// decoder holds channels, so it must not be made inside some caller's synctest bubble.
var decoder, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<31)) // these options are valid

// inflate undoes Arrow's buffer compression: the length, or -1 if what follows
// is not compressed, then a zstd frame.
func inflate(buffer []byte) ([]byte, error) {
	if len(buffer) < 8 {
		return nil, errors.New("a compressed buffer is cut short")
	}
	size := int64(binary.LittleEndian.Uint64(buffer))
	if size < 0 {
		return append([]byte(nil), buffer[8:]...), nil
	}
	return decoder.DecodeAll(buffer[8:], make([]byte, 0, min(size, 16<<20)))
}
