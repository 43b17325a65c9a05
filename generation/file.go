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
	*genfile.File // without its Blocks, which are in encoded
	object        *blob.Object
	meta          blob.Extent
	encoded       budget.Slot[[][]byte]
	blocks        []budget.Slot[block]
	inUse         []atomic.Bool // by column: some block of it has been read
	keyPages      []budget.Slot[[]uint64]
	deleteChunks  []budget.Slot[[]byte]
	idSet         budget.Slot[*rowid.Set]
}

type loadedColumn struct {
	array arrow.Array
	column.Locator
}

// readFile reads the metadata.
func readFile(ctx context.Context, object *blob.Object, info *Info) (*file, error) {
	m, heap, err := readMeta(ctx, object, info.Meta, info)
	if err != nil {
		return nil, err
	}
	return newFile(*m, object, info.Meta, heap), nil
}

// readMeta also returns the heap that the result's Blocks hold. Want is as for genfile.Parse.
func readMeta(ctx context.Context, object *blob.Object, at blob.Extent, want *Info) (m *genfile.File, heap int, err error) {
	defer parallel.Guard().End(&err)
	data, heap, err := object.Read(ctx, at)
	if err == nil {
		m, err = genfile.Parse(object.Name, data, want)
	}
	return m, heap, err
}

func newFile(m genfile.File, object *blob.Object, meta blob.Extent, heap int) *file {
	f := &file{
		File:         &m,
		object:       object,
		meta:         meta,
		blocks:       make([]budget.Slot[block], len(m.Blocks)),
		inUse:        make([]atomic.Bool, len(m.Table.Fields)),
		keyPages:     make([]budget.Slot[[]uint64], len(m.Keys)),
		deleteChunks: make([]budget.Slot[[]byte], len(m.Deletes)),
	}
	f.encoded.Offer(object.Shelf, m.Blocks, f.charge(heap))
	m.Blocks = nil
	return f
}

// loaded returns a column of a block if column would not have to read it.
func (f *file) loaded(block, col int) *loadedColumn {
	if b := f.blocks[block].Peek(); b != nil && f.object.Uncut() == nil {
		return b.columns[col].Peek()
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
	b, err := f.block(ctx, block)
	if err != nil {
		return nil, err
	}
	f.inUse[col].Store(true)
	c, err := b.columns[col].Load(ctx, f.object.Shelf, func() (loadedColumn, int, error) { return f.readColumn(ctx, &b.metas[col], block, col) })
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
	return loadedColumn{array.MakeFromData(data), column.Locate(data)}, heap + overhead(data.DataType()), nil
}

// rowIDs returns the row ids.
func (f *file) rowIDs(ctx context.Context) (*rowid.Set, error) {
	if set := f.idSet.Peek(); set != nil {
		return *set, f.object.Uncut()
	}
	return f.idSet.Load(ctx, f.object.Shelf, func() (*rowid.Set, int, error) {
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
