// Package genfile defines the bytes of a generation's file. It encodes what package flush
// gives it, and parses what package generation has fetched; it keeps no cache.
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
	"slices"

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

	Amendment
}

// Width returns the bytes that a row of NULLs takes.
func Width(table *schema.Table) (width int) {
	for _, f := range table.Fields {
		width += column.NullSize(f.Type)
	}
	return width
}

// A File is the metadata of a generation's file: where each of its parts lies.
type File struct {
	Info      Info          // without File and Meta, which the metadata cannot know of itself
	Table     *schema.Table // as it was when the file was written
	Hasher    pkhash.Hasher
	Deletions blob.Extent
	IDs       blob.Extent
	Homes     int           // slots that hashes map to; the last entries may lie past them
	Keys      []blob.Extent // pages
	Deletes   []blob.Extent // chunks
	Bounds    []int         // the first position of each block, then the number of rows
	Blocks    [][]byte      // each an encoded Column for each field, parsed on first use

	// The sizes of key pages and delete chunks, as powers of two. The format fixes
	// them, so only the smaller ones of tests are stored.
	PageBits, ChunkBits uint8
}

func (f *File) keysPerPage() int     { return 1 << f.PageBits }
func (f *File) deletesPerChunk() int { return 1 << f.ChunkBits }

// PageOf returns the page of the key index that has a slot, and the slot within it.
func (f *File) PageOf(slot int) (page, at int) {
	return slot >> f.PageBits, slot & (f.keysPerPage() - 1)
}

// Encode returns the stored form.
func (f *File) Encode() ([]byte, error) {
	info, err := json.Marshal(f.Info)
	table, tableErr := json.Marshal(f.Table)
	p := wire.AppendInt(nil, formatVersion)
	p = wire.AppendBytes(wire.AppendBytes(p, info), table)
	p = wire.AppendInt(wire.AppendInt(p, f.Hasher.Seed), int(f.Hasher.Drop))
	p = wire.AppendInt(f.IDs.Append(f.Deletions.Append(p)), f.Homes)
	for _, list := range [][]blob.Extent{f.Keys, f.Deletes} {
		p = wire.AppendInt(p, len(list))
		for _, e := range list {
			p = e.Append(p)
		}
	}
	p = wire.AppendInt(p, len(f.Blocks))
	for i, block := range f.Blocks {
		p = wire.AppendBytes(wire.AppendInt(p, f.Bounds[i+1]-f.Bounds[i]), block)
	}
	if f.PageBits != sizes.MaxKeyPageBits || f.ChunkBits != sizes.MaxDeleteChunkBits {
		p = wire.AppendInt(wire.AppendInt(p, int(f.PageBits)), int(f.ChunkBits))
	}
	return p, errors.Join(err, tableErr)
}

// Parse reads the metadata of the file with the given name, in place. If want is not nil,
// the file must be the one that it describes.
func Parse(name string, data []byte, want *Info) (*File, error) {
	r := wire.NewReader(data)
	if v := r.Int(); v > formatVersion {
		return nil, errs.NewerFormat(name, v, formatVersion)
	}
	m := &File{Table: new(schema.Table), Bounds: []int{0}}
	if err := errors.Join(json.Unmarshal(r.Bytes(), &m.Info), m.Table.UnmarshalJSON(r.Bytes())); err != nil {
		return nil, errs.Corrupt(name, "its metadata: %v", err)
	}
	m.Hasher = pkhash.Hasher{Seed: r.Uint64(), Drop: uint8(r.Int())}
	m.Deletions, m.IDs, m.Homes = blob.ReadExtent(r), blob.ReadExtent(r), int(r.Uint32())
	for _, list := range []*[]blob.Extent{&m.Keys, &m.Deletes} {
		for range r.Count() {
			*list = append(*list, blob.ReadExtent(r))
		}
	}
	rows, sound := 0, true
	for range r.Count() {
		n := int(r.Uint32())
		rows, sound = rows+n, sound && n > 0
		m.Bounds, m.Blocks = append(m.Bounds, rows), append(m.Blocks, r.Bytes())
	}
	m.PageBits, m.ChunkBits = sizes.MaxKeyPageBits, sizes.MaxDeleteChunkBits
	if r.Len() > 0 {
		pageBits, chunkBits := r.Int(), r.Int()
		sound = sound && pageBits <= sizes.MaxKeyPageBits && chunkBits <= sizes.MaxDeleteChunkBits
		m.PageBits, m.ChunkBits = uint8(pageBits), uint8(chunkBits)
	}
	if r.Err() != nil || !sound || rows != m.Info.Rows || rows > math.MaxInt32 ||
		len(m.Deletes) != (m.Info.Deletes+m.deletesPerChunk()-1)>>m.ChunkBits {
		return nil, errs.Corrupt(name, "its metadata is malformed")
	}
	if want != nil && (m.Info.Rows != want.Rows || m.Info.Moved(want.RowShift, 0, 0).IDs != want.IDs || m.Info.Deletes != want.Deletes) {
		return nil, errs.Corrupt(name, "it is not the generation that the manifest describes")
	}
	return m, nil
}

// A Column describes one column of one block.
type Column struct {
	Extent blob.Extent
	Stats  column.Stats
	// As varints: the rows and NULLs of each Arrow node, and the
	// offset in the extent and the size of each buffer.
	Nodes, Buffers []byte
}

// Append appends the stored form.
func (c *Column) Append(p []byte) []byte {
	p = wire.AppendInt(c.Extent.Append(p), c.Stats.Nulls)
	for _, field := range [][]byte{c.Stats.Min, c.Stats.Max, c.Nodes, c.Buffers} {
		p = wire.AppendBytes(p, field)
	}
	return p
}

// ReadColumn reads what Append wrote.
func ReadColumn(r *wire.Reader) Column {
	bound := func() []byte {
		if b := r.Bytes(); len(b) > 0 {
			return b
		}
		return nil
	}
	return Column{blob.ReadExtent(r), column.Stats{Nulls: r.Int(), Min: bound(), Max: bound()}, r.Bytes(), r.Bytes()}
}

func appendTrailer(p []byte, meta blob.Extent) []byte {
	p = binary.LittleEndian.AppendUint64(p, uint64(meta.Offset))
	p = binary.LittleEndian.AppendUint64(p, uint64(meta.Size))
	return append(binary.LittleEndian.AppendUint32(p, meta.CRC), trailerMagic...)
}

// Describe returns the metadata of a whole file, with all of its Info, for a reader that
// has no manifest. The result does not refer to file.
func Describe(name string, file []byte) (_ *File, err error) {
	defer parallel.Guard().End(&err)
	const arrowTail = 4 + len("ARROW1") // the size of the footer, and the magic
	end := len(file) - arrowTail
	if end >= 0 {
		end -= int(binary.LittleEndian.Uint32(file[end:]))
	}
	if end < trailerSize || string(file[end-len(trailerMagic):end]) != trailerMagic {
		return nil, errs.Corrupt(name, "it does not end as a generation does")
	}
	trailer := file[end-trailerSize:]
	offset, size := binary.LittleEndian.Uint64(trailer), binary.LittleEndian.Uint64(trailer[8:])
	crc := binary.LittleEndian.Uint32(trailer[16:])
	if offset > uint64(end) || size > uint64(end)-offset || wire.Checksum(file[offset:][:size]) != crc {
		return nil, errs.Corrupt(name, "its metadata fails its checksum")
	}
	m, err := Parse(name, slices.Clone(file[offset:][:size]), nil)
	if err != nil {
		return nil, err
	}
	m.Info.File = blob.File{Name: name, Size: int64(len(file)), CRC: wire.Checksum(file)}
	m.Info.Meta = blob.Extent{Offset: int64(offset), Size: int64(size), CRC: crc}
	return m, nil
}
