package genfile

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/store"
)

// A Writer takes the blocks of a generation in order, then its deletes, and the
// key of each of them that is the newest of its key.
type Writer struct {
	// IDs and Range are the row ids, and Live is the rows that no later write to
	// this generation replaces (nil for all). They are set before the end.
	IDs   rowid.Set
	Range rowid.Range
	Live  *mask.Mask

	out     *blob.Writer
	sizes   *sizes.Table
	arrow   *ipc.FileWriter
	staged  bytes.Buffer // what the Arrow writer has produced and out has not seen
	footer  []byte       // set once the blocks are done
	meta    File
	keys    keyWriter
	deletes []pkhash.Delete // of the chunk under way
}

// Write stores the generation that fill describes.
func Write(ctx context.Context, st store.Store, name string, def *definition.Definition, fill func(*Writer) error) (Info, error) {
	table, t := definition.Table(def), definition.Sizes(def)
	var info Info
	file, err := blob.Upload(ctx, st, name, func(out *blob.Writer) (err error) {
		w := &Writer{out: out, sizes: t, meta: File{Table: table, Hasher: def.Hasher(), Bounds: []int{0}}}
		w.meta.PageBits, w.meta.ChunkBits = t.KeyPageBits, t.DeleteChunkBits
		opts := []ipc.Option{ipc.WithSchema(table.Arrow())}
		if table.Zstd {
			opts = append(opts, ipc.WithZstd())
		}
		if w.arrow, err = ipc.NewFileWriter(&w.staged, opts...); err != nil {
			return err
		}
		if err := fill(w); err != nil {
			return err
		}
		info, err = w.finish()
		return err
	})
	info.File = file
	return info, err
}

// WriteBlock writes the next rows, of which there is at least one.
func (w *Writer) WriteBlock(cols []arrow.Array) error {
	rows := cols[0].Len()
	batch := array.NewRecordBatch(w.meta.Table.Arrow(), cols, int64(rows))
	defer batch.Release()
	w.staged.Reset()
	if err := w.arrow.Write(batch); err != nil {
		return err
	}
	staged, at := w.staged.Bytes(), 0
	if len(w.meta.Blocks) == 0 {
		const magicSize = 8
		_, at = message(staged, magicSize) // the schema
	}
	header, body := message(staged, at)
	nodes, buffers := batchLayout(header)

	var block []byte
	for _, col := range cols {
		gate.Yield()
		nNodes, nBuffers := column.Shape(col.DataType())
		if nNodes > len(nodes) || nBuffers > len(buffers) {
			return fmt.Errorf("the Arrow writer laid out %s in an unknown way", col.DataType())
		}
		c := describeColumn(staged[body:], nodes[:nNodes], buffers[:nBuffers])
		c.Extent.Offset += w.out.Offset() + int64(body)
		c.Stats = column.StatsOf(col.Data())
		block = c.Append(block)
		nodes, buffers = nodes[nNodes:], buffers[nBuffers:]
		w.meta.Info.Bytes += int64(column.Size(col.Data(), 0, rows))
	}
	w.meta.Info.Rows += rows
	w.meta.Blocks, w.meta.Bounds = append(w.meta.Blocks, block), append(w.meta.Bounds, w.meta.Info.Rows)
	_, err := w.out.Write(staged)
	return err
}

// message returns the header of the IPC message at an offset, and the offset of
// its body.
func message(stream []byte, at int) (header []byte, body int) {
	size := int(binary.LittleEndian.Uint32(stream[at+4:]))
	return stream[at+8:][:size], at + 8 + size
}

// batchLayout reads the rows and NULLs of each node, and the offset and size of
// each buffer, from a record batch's header. arrow-go does not export them.
func batchLayout(header []byte) (nodes, buffers [][2]int64) {
	const headerField, nodesField, buffersField = 8, 6, 8 // vtable offsets, from Message.fbs
	msg := flatbuffers.Table{Bytes: header, Pos: flatbuffers.GetUOffsetT(header)}
	var batch flatbuffers.Table
	msg.Union(&batch, flatbuffers.UOffsetT(msg.Offset(headerField)))
	pairs := func(field flatbuffers.VOffsetT) [][2]int64 {
		at := flatbuffers.UOffsetT(batch.Offset(field))
		list := make([][2]int64, batch.VectorLen(at))
		for i := range list {
			item := batch.Vector(at) + flatbuffers.UOffsetT(16*i)
			list[i] = [2]int64{batch.GetInt64(item), batch.GetInt64(item + 8)}
		}
		return list
	}
	return pairs(nodesField), pairs(buffersField)
}

// describeColumn returns the layout of a column, with an extent within body.
func describeColumn(body []byte, nodes, buffers [][2]int64) (c Column) {
	for _, node := range nodes {
		c.Nodes = wire.AppendInt(wire.AppendInt(c.Nodes, node[0]), node[1])
	}
	if len(buffers) == 0 {
		return c
	}
	start, last := buffers[0][0], buffers[len(buffers)-1]
	for _, buffer := range buffers {
		c.Buffers = wire.AppendInt(wire.AppendInt(c.Buffers, buffer[0]-start), buffer[1])
	}
	data := body[start : last[0]+last[1]]
	c.Extent = blob.Extent{Offset: start, Size: int64(len(data)), CRC: wire.Checksum(data)}
	return c
}

// endBlocks ends the Arrow stream, and holds back the footer.
func (w *Writer) endBlocks() error {
	if w.footer != nil {
		return nil
	}
	w.staged.Reset()
	if err := w.arrow.Close(); err != nil {
		return err
	}
	staged := w.staged.Bytes()
	tail := len(staged) - len(ipc.Magic) - 4
	footer := tail - int(binary.LittleEndian.Uint32(staged[tail:]))
	w.footer = staged[footer:]
	_, err := w.out.Section(staged[:footer])
	return err
}

// WriteDelete writes the next delete, with its key. Ids ascend. The Writer
// keeps d.Key until it ends.
func (w *Writer) WriteDelete(d pkhash.Delete) error {
	info := &w.meta.Info
	w.AddKey(d.Key, w.meta.Hasher.Sum(d.Key), pkhash.DeleteRef(info.Deletes))
	info.Deletes++
	info.DeleteBytes += int64(len(d.Key) + deleteOverhead)
	info.DeleteEnd, info.DeleteTime = d.ID+1, max(info.DeleteTime, d.Time)
	w.deletes = append(w.deletes, d)
	if len(w.deletes) < w.meta.deletesPerChunk() {
		return nil
	}
	return w.endChunk()
}

func (w *Writer) endChunk() error {
	if err := w.endBlocks(); err != nil || len(w.deletes) == 0 {
		return err
	}
	extent, err := w.out.Section(encodeDeletes(w.deletes))
	w.meta.Deletes, w.deletes = append(w.meta.Deletes, extent), w.deletes[:0]
	return err
}

func (w *Writer) finish() (Info, error) {
	m := &w.meta
	if err := w.endChunk(); err != nil {
		return Info{}, err
	}
	if err := w.writeKeys(); err != nil {
		return Info{}, err
	}
	var deletions []byte
	var err error
	if w.Live != nil && w.Live.Count() < w.Live.Len() {
		if deletions, m.Info.Replaced, err = encodeVector(w.Live.Dead()); err != nil {
			return Info{}, err
		}
	}
	if m.IDs, err = w.out.Section(w.IDs.Bytes()); err != nil {
		return Info{}, err
	}
	if m.Deletions, err = w.out.Section(deletions); err != nil {
		return Info{}, err
	}
	m.Info.IDs, m.Info.Schema, m.Info.Width = w.Range, m.Table.Version, Width(m.Table)
	encoded, err := m.Encode()
	if err != nil {
		return Info{}, err
	}
	if m.Info.Meta, err = w.out.Section(encoded); err != nil {
		return Info{}, err
	}
	_, err = w.out.Write(append(appendTrailer(nil, m.Info.Meta), w.footer...))
	return m.Info, err
}
