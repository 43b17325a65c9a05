package genfile

import (
	"encoding/binary"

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
