package generation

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
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A file reads the parts of a generation's file, with the columns numbered as they were
// written. What it returns is valid while its object is acquired. That may lie in a
// mapping, so both the call and the use need a parallel.Guard.
type file struct {
	*genfile.File
	object       *blob.Object
	metas        []atomic.Pointer[[]genfile.Column]            // by block, then column
	columns      []atomic.Pointer[[]budget.Slot[loadedColumn]] // by column, then block
	keyPages     []budget.Slot[[]uint64]
	deleteChunks []budget.Slot[[]byte]
	idSet        budget.Slot[*rowid.Set]
}

type loadedColumn struct {
	array arrow.Array
	column.Locator
}

// readFile reads the metadata.
func readFile(ctx context.Context, object *blob.Object, info *Info) (_ *file, err error) {
	defer parallel.Guard().End(&err)
	data, _, err := object.Read(ctx, info.Meta)
	if err != nil {
		return nil, err
	}
	m, err := genfile.Parse(object.Name, data, info)
	if err != nil {
		return nil, err
	}
	return newFile(m, object), nil
}

func newFile(m *genfile.File, object *blob.Object) *file {
	return &file{
		File:         m,
		object:       object,
		metas:        make([]atomic.Pointer[[]genfile.Column], len(m.Blocks)),
		columns:      make([]atomic.Pointer[[]budget.Slot[loadedColumn]], len(m.Table.Fields)),
		keyPages:     make([]budget.Slot[[]uint64], len(m.Keys)),
		deleteChunks: make([]budget.Slot[[]byte], len(m.Deletes)),
	}
}

func (f *file) budget() *budget.Budget { return f.object.Pool().Budget }

func (f *file) columnMeta(block, col int) (*genfile.Column, error) {
	if err := f.object.Uncut(); err != nil {
		return nil, err
	}
	if metas := f.metas[block].Load(); metas != nil {
		return &(*metas)[col], nil
	}
	metas, r := make([]genfile.Column, len(f.Table.Fields)), wire.NewReader(f.Blocks[block])
	for i := range metas {
		metas[i] = genfile.ReadColumn(r)
	}
	if r.Err() != nil {
		return nil, errs.Corrupt(f.object.Name, "the metadata of block %d is malformed", block)
	}
	f.metas[block].CompareAndSwap(nil, &metas)
	return f.columnMeta(block, col)
}

// loaded returns a column of a block if column would not have to read it.
func (f *file) loaded(block, col int) *loadedColumn {
	if slots := f.columns[col].Load(); slots != nil && f.object.Uncut() == nil {
		return (*slots)[block].Peek()
	}
	return nil
}

// locate returns where the rows of a column of a block lie, or nil if column
// would have to read them.
func (f *file) locate(block, col int) *column.Locator {
	if c := f.loaded(block, col); c != nil {
		return &c.Locator
	}
	return nil
}

// column returns a column of a block.
func (f *file) column(ctx context.Context, block, col int) (arrow.Array, error) {
	if c := f.loaded(block, col); c != nil {
		return c.array, nil
	}
	f.readAhead(ctx, block, col)
	return f.load(ctx, block, col)
}

func (f *file) load(ctx context.Context, block, col int) (arrow.Array, error) {
	m, err := f.columnMeta(block, col)
	if err != nil {
		return nil, err
	}
	if f.columns[col].Load() == nil {
		slots := make([]budget.Slot[loadedColumn], len(f.Blocks))
		f.columns[col].CompareAndSwap(nil, &slots)
	}
	c, err := (*f.columns[col].Load())[block].Load(ctx, f.budget(), func() (loadedColumn, int, error) { return f.readColumn(ctx, m, block, col) })
	return c.array, err
}

func (f *file) readColumn(ctx context.Context, m *genfile.Column, block, col int) (c loadedColumn, heap int, err error) {
	body, heap, err := f.object.Read(ctx, m.Extent)
	if err != nil {
		return c, 0, err
	}
	p := &parts{body: body, zstd: f.Table.Zstd, nodes: wire.NewReader(m.Nodes), buffers: wire.NewReader(m.Buffers)}
	data, err := column.Assemble(f.Table.Fields[col].Type, p)
	err = errors.Join(err, p.err)
	if err == nil && data.Len() != f.Bounds[block+1]-f.Bounds[block] {
		err = errors.New("it has the wrong number of rows")
	}
	if err != nil {
		return c, 0, errs.Corrupt(f.object.Name, "the column at offset %d: %v", m.Extent.Offset, err)
	}
	if f.Table.Zstd {
		heap = p.inflated
	}
	return loadedColumn{array.MakeFromData(data), column.Locate(data)}, heap, nil
}

// rowIDs returns the row ids.
func (f *file) rowIDs(ctx context.Context) (*rowid.Set, error) {
	if set := f.idSet.Peek(); set != nil {
		return *set, f.object.Uncut()
	}
	return f.idSet.Load(ctx, f.budget(), func() (*rowid.Set, int, error) {
		data, heap, err := f.object.Read(ctx, f.IDs)
		if err != nil {
			return nil, 0, err
		}
		set, err := rowid.Load(f.Info.IDs.First, f.Info.Rows, data)
		if err != nil {
			return nil, 0, errs.Corrupt(f.object.Name, "%v", err)
		}
		return &set, heap, nil
	})
}

// live returns the rows that the file's own deletion vector leaves.
func (f *file) live(ctx context.Context) (*mask.Mask, error) {
	if f.Info.Replaced == 0 {
		return mask.Full(f.Info.Rows), nil
	}
	data, _, err := f.object.Read(ctx, f.Deletions)
	if err != nil {
		return nil, err
	}
	return genfile.DecodeDeletions(f.object.Name, data, f.Info.Rows, f.Info.Replaced)
}

// parts cuts the buffers of a column out of its bytes, for column.Assemble.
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
