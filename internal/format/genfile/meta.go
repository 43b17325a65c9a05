// Package genfile writes and reads the file of a generation.
//
// The file is an Arrow IPC file, a record batch for each block. Freshet's own
// sections lie between the last batch and the Arrow footer, where other readers
// do not look:
//
//	ARROW1 schema block… end │ deletes… keys… ids deletions meta trailer │ footer ARROW1
//
// The metadata gives the place and checksum of every other part, down to each
// column of each block. docs/formats.md has the fields.
package genfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

const (
	formatVersion = 1
	trailerMagic  = "FRGN"
	trailerSize   = 24 // offset, size and checksum of the metadata, and the magic
)

// Info is what the manifest records of a generation's file: enough to count
// rows, route ids and keys, and plan compactions without opening it.
type Info struct {
	blob.File
	Meta     blob.Extent `json:"meta"`
	Schema   uint32      `json:"schema,omitempty"` // the table's schema version when written
	Rows     int         `json:"rows"`
	Replaced int         `json:"replaced,omitempty"` // rows in its own deletion vector
	Bytes    int64       `json:"bytes"`              // of its rows, uncompressed
	Width    int         `json:"width,omitempty"`    // the bytes that a row of NULLs took
	IDs      rowid.Range `json:"ids"`

	Deletes     int    `json:"deletes,omitempty"`
	DeleteBytes int64  `json:"deleteBytes,omitempty"`
	DeleteEnd   uint64 `json:"deleteEnd,omitempty"`  // above the id of every delete
	DeleteTime  int64  `json:"deleteTime,omitempty"` // of the newest delete

	// MinKey and MaxKey bound its keys. An empty bound is no bound.
	MinKey []byte `json:"minKey,omitempty"`
	MaxKey []byte `json:"maxKey,omitempty"`
}

// Width returns the bytes that a row of NULLs takes.
func Width(table *schema.Table) (width int) {
	for _, f := range table.Fields {
		width += column.NullSize(f.Type)
	}
	return width
}

// A Ref names the newest write of a key within a source: a row by its position,
// or a delete by its number.
type Ref uint32

// RowRef refers to the row at a position.
func RowRef(pos int) Ref { return Ref(pos << 1) }

// DeleteRef refers to the i-th delete.
func DeleteRef(i int) Ref { return Ref(i<<1 | 1) }

// IsDelete reports whether r refers to a delete.
func (r Ref) IsDelete() bool { return r&1 != 0 }

// Index returns the position of the row or the number of the delete.
func (r Ref) Index() uint32 { return uint32(r >> 1) }

// A Delete records that a key was deleted. Live masks do not need it once it is
// flushed; late events and change feeds do.
type Delete struct {
	Key  []byte
	ID   uint64 // counts the table's deletes, as row ids count its rows
	Rank int64  // of its ordering value
	Time int64  // when it was written, in Unix milliseconds
}

type meta struct {
	info      Info // without File and Meta
	table     *schema.Table
	hasher    pkhash.Hasher
	deletions blob.Extent
	ids       blob.Extent
	homes     int // slots that hashes map to; the last entries may lie past them
	keys      []blob.Extent
	deletes   []blob.Extent
	bounds    []int
	blocks    [][]byte // encoded []columnMeta, parsed on first use

	// The sizes of key pages and delete chunks, as powers of two. The format fixes
	// them, so only the smaller ones of tests are stored.
	pageBits, chunkBits uint8
}

func (m *meta) keysPerPage() int     { return 1 << m.pageBits }
func (m *meta) deletesPerChunk() int { return 1 << m.chunkBits }

// pageOf returns the page of the key index that has a slot, and the slot within it.
func (m *meta) pageOf(slot int) (page, at int) {
	return slot >> m.pageBits, slot & (m.keysPerPage() - 1)
}

func (m *meta) encode() ([]byte, error) {
	info, err := json.Marshal(m.info)
	table, tableErr := json.Marshal(m.table)
	p := wire.AppendInt(nil, formatVersion)
	p = wire.AppendBytes(wire.AppendBytes(p, info), table)
	p = wire.AppendInt(wire.AppendInt(p, m.hasher.Seed), int(m.hasher.Drop))
	p = wire.AppendInt(m.ids.Append(m.deletions.Append(p)), m.homes)
	for _, list := range [][]blob.Extent{m.keys, m.deletes} {
		p = wire.AppendInt(p, len(list))
		for _, e := range list {
			p = e.Append(p)
		}
	}
	p = wire.AppendInt(p, len(m.blocks))
	for i, block := range m.blocks {
		p = wire.AppendBytes(wire.AppendInt(p, m.bounds[i+1]-m.bounds[i]), block)
	}
	if m.pageBits != sizes.MaxKeyPageBits || m.chunkBits != sizes.MaxDeleteChunkBits {
		p = wire.AppendInt(wire.AppendInt(p, int(m.pageBits)), int(m.chunkBits))
	}
	return p, errors.Join(err, tableErr)
}

func parseMeta(name string, data []byte) (*meta, error) {
	r := wire.NewReader(data)
	if v := r.Int(); v > formatVersion {
		return nil, errs.NewerFormat(name, v, formatVersion)
	}
	m := &meta{table: new(schema.Table), bounds: []int{0}}
	if err := errors.Join(json.Unmarshal(r.Bytes(), &m.info), m.table.UnmarshalJSON(r.Bytes())); err != nil {
		return nil, errs.Corrupt(name, "its metadata: %v", err)
	}
	m.hasher = pkhash.Hasher{Seed: r.Uint64(), Drop: uint8(r.Int())}
	m.deletions, m.ids, m.homes = blob.ReadExtent(r), blob.ReadExtent(r), int(r.Uint32())
	for _, list := range []*[]blob.Extent{&m.keys, &m.deletes} {
		for range r.Count() {
			*list = append(*list, blob.ReadExtent(r))
		}
	}
	rows, sound := 0, true
	for range r.Count() {
		n := int(r.Uint32())
		rows, sound = rows+n, sound && n > 0
		m.bounds, m.blocks = append(m.bounds, rows), append(m.blocks, r.Bytes())
	}
	m.pageBits, m.chunkBits = sizes.MaxKeyPageBits, sizes.MaxDeleteChunkBits
	if r.Len() > 0 {
		pageBits, chunkBits := r.Int(), r.Int()
		sound = sound && pageBits <= sizes.MaxKeyPageBits && chunkBits <= sizes.MaxDeleteChunkBits
		m.pageBits, m.chunkBits = uint8(pageBits), uint8(chunkBits)
	}
	if r.Err() != nil || !sound || rows != m.info.Rows || rows > math.MaxInt32 ||
		len(m.deletes) != (m.info.Deletes+m.deletesPerChunk()-1)>>m.chunkBits {
		return nil, errs.Corrupt(name, "its metadata is malformed")
	}
	return m, nil
}

// columnMeta describes one column of one block.
type columnMeta struct {
	extent blob.Extent
	stats  column.Stats
	// As varints: the rows and NULLs of each Arrow node, and the
	// offset in the extent and the size of each buffer.
	nodes, buffers []byte
}

func (c *columnMeta) append(p []byte) []byte {
	p = wire.AppendInt(c.extent.Append(p), c.stats.Nulls)
	for _, field := range [][]byte{c.stats.Min, c.stats.Max, c.nodes, c.buffers} {
		p = wire.AppendBytes(p, field)
	}
	return p
}

func readColumnMeta(r *wire.Reader) columnMeta {
	bound := func() []byte {
		if b := r.Bytes(); len(b) > 0 {
			return b
		}
		return nil
	}
	return columnMeta{blob.ReadExtent(r), column.Stats{Nulls: r.Int(), Min: bound(), Max: bound()}, r.Bytes(), r.Bytes()}
}

func appendTrailer(p []byte, meta blob.Extent) []byte {
	p = binary.LittleEndian.AppendUint64(p, uint64(meta.Offset))
	p = binary.LittleEndian.AppendUint64(p, uint64(meta.Size))
	return append(binary.LittleEndian.AppendUint32(p, meta.CRC), trailerMagic...)
}

// Describe returns the Info of a whole file, for a reader that has no manifest.
func Describe(name string, file []byte) (_ Info, _ *schema.Table, err error) {
	defer parallel.Guard().End(&err)
	const arrowTail = 4 + len("ARROW1") // the size of the footer, and the magic
	end := len(file) - arrowTail
	if end >= 0 {
		end -= int(binary.LittleEndian.Uint32(file[end:]))
	}
	if end < trailerSize || string(file[end-len(trailerMagic):end]) != trailerMagic {
		return Info{}, nil, errs.Corrupt(name, "it does not end as a generation does")
	}
	trailer := file[end-trailerSize:]
	offset, size := binary.LittleEndian.Uint64(trailer), binary.LittleEndian.Uint64(trailer[8:])
	crc := binary.LittleEndian.Uint32(trailer[16:])
	if offset > uint64(end) || size > uint64(end)-offset || wire.Checksum(file[offset:][:size]) != crc {
		return Info{}, nil, errs.Corrupt(name, "its metadata fails its checksum")
	}
	m, err := parseMeta(name, file[offset:][:size])
	if err != nil {
		return Info{}, nil, err
	}
	m.info.File = blob.File{Name: name, Size: int64(len(file)), CRC: wire.Checksum(file)}
	m.info.Meta = blob.Extent{Offset: int64(offset), Size: int64(size), CRC: crc}
	return m.info, m.table, nil
}
