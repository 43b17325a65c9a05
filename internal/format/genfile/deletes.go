package genfile

import (
	"bytes"
	"encoding/binary"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/pkhash"
)

// deleteOverhead is what a delete takes in a chunk besides its key: id, rank,
// time, and the end of the key.
const deleteOverhead = 8 + 8 + 8 + 4

// encodeDeletes returns a chunk: the fixed part of each delete, then the keys.
func encodeDeletes(deletes []pkhash.Delete) []byte {
	var p []byte
	end := len(deletes) * deleteOverhead
	for _, d := range deletes {
		end += len(d.Key)
		for _, field := range [...]uint64{d.ID, uint64(d.Rank), uint64(d.Time)} {
			p = binary.LittleEndian.AppendUint64(p, field)
		}
		p = binary.LittleEndian.AppendUint32(p, uint32(end))
	}
	for _, d := range deletes {
		p = append(p, d.Key...)
	}
	return p
}

// DeleteIn returns the file's i-th delete from its chunk, unless that is malformed. The
// key lies in the chunk.
func (f *File) DeleteIn(chunk []byte, i int) (pkhash.Delete, bool) {
	c, i := i>>f.ChunkBits, i&(f.deletesPerChunk()-1)
	le := binary.LittleEndian
	start := min(f.Info.Deletes-c*f.deletesPerChunk(), f.deletesPerChunk()) * deleteOverhead
	if start <= len(chunk) {
		fixed := chunk[i*deleteOverhead:]
		if i > 0 {
			start = int(le.Uint32(chunk[i*deleteOverhead-4:]))
		}
		if end := int(le.Uint32(fixed[24:])); start <= end && end <= len(chunk) {
			return pkhash.Delete{Key: chunk[start:end:end], ID: le.Uint64(fixed), Rank: int64(le.Uint64(fixed[8:])), Time: int64(le.Uint64(fixed[16:]))}, true
		}
	}
	return pkhash.Delete{}, false
}

// Deletions is a deletion vector within an object that holds several.
type Deletions struct {
	File blob.File   `json:"file"`
	At   blob.Extent `json:"at"`
	Rows int         `json:"rows"`
}

// EncodeDeletions returns the positions that are not live, as a format version
// and a roaring bitmap. That has no run containers, which take quadratic time to
// validate.
func EncodeDeletions(live *mask.Mask) ([]byte, error) {
	bitmap := roaring.FromDense(live.Dead(), false)
	size := int(bitmap.GetSerializedSizeInBytes())
	out := bytes.NewBuffer(wire.AppendInt(wire.AppendInt(nil, formatVersion), size))
	out.Grow(size) // at once, since it may be megabytes
	_, err := bitmap.WriteTo(out)
	return out.Bytes(), err
}

// DecodeDeletions returns the mask of a source of which dead out of rows
// positions are in the bitmap.
func DecodeDeletions(name string, data []byte, rows, dead int) (*mask.Mask, error) {
	r := wire.NewReader(data)
	if v := r.Int(); v > formatVersion {
		return nil, errs.NewerFormat(name, v, formatVersion)
	}
	bitmap := roaring.New()
	_, err := bitmap.FromBuffer(r.Bytes())
	if err != nil || bitmap.HasRunCompression() || bitmap.Validate() != nil || bitmap.IsEmpty() || int(bitmap.Maximum()) >= rows {
		return nil, errs.Corrupt(name, "a deletion vector is malformed")
	}
	live := mask.FromDead(rows, bitmap.ToDense())
	if rows-live.Count() != dead {
		return nil, errs.Corrupt(name, "a deletion vector has %d rows where %d were recorded", rows-live.Count(), dead)
	}
	return live, nil
}
