package wal

import (
	"encoding/binary"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
)

// Every file begins with a header. Numbers are little-endian, and checksums CRC32C.
//
//	0      4         6      8          16      24   32       40         44    48
//	| FLOG | version | kind | position | epoch | id | extent | body crc | crc |
//
// In a slot one body follows, and in a segment a series of frames:
//
//	0               8        12     16         20    24
//	| offset XOR id | length | kind | body crc | crc | body
//
// A body is a series of records, each padded with zeros to a multiple of 8:
//
//	0        8
//	| length | bytes
const (
	magic         = "FLOG"
	formatVersion = 1

	headerSize = 48
	frameSize  = 24
	align      = 8
)

var (
	le    = binary.LittleEndian
	zeros [64 << 10]byte
)

type fileKind uint16

const (
	kindSegment fileKind = 1 + iota // extent: where the frames of the segment before end
	kindSlot                        // extent: the length of the body
	kindFence                       // extent: the slots before this position existed
)

type header struct {
	kind    fileKind
	pos     Position
	epoch   uint64
	id      uint64 // random
	extent  uint64
	bodyCRC uint32
}

func (h header) encode() []byte {
	p := make([]byte, headerSize)
	copy(p, magic)
	le.PutUint16(p[4:], formatVersion)
	le.PutUint16(p[6:], uint16(h.kind))
	le.PutUint64(p[8:], uint64(h.pos))
	le.PutUint64(p[16:], h.epoch)
	le.PutUint64(p[24:], h.id)
	le.PutUint64(p[32:], h.extent)
	le.PutUint32(p[40:], h.bodyCRC)
	le.PutUint32(p[44:], wire.Checksum(p[:44]))
	return p
}

// parseHeader reads the start of the named file, which should be at pos.
func parseHeader(name string, pos Position, p []byte) (header, error) {
	if len(p) < headerSize || string(p[:4]) != magic || le.Uint32(p[44:]) != wire.Checksum(p[:44]) {
		return header{}, errs.Corrupt(name, "bad header at offset 0")
	}
	if v := le.Uint16(p[4:]); v > formatVersion {
		return header{}, errs.NewerFormat(name, int(v), formatVersion)
	}
	h := header{
		kind:    fileKind(le.Uint16(p[6:])),
		pos:     Position(le.Uint64(p[8:])),
		epoch:   le.Uint64(p[16:]),
		id:      le.Uint64(p[24:]),
		extent:  le.Uint64(p[32:]),
		bodyCRC: le.Uint32(p[40:]),
	}
	if h.pos != pos {
		return header{}, errs.Corrupt(name, "the header at offset 0 is that of position %d", h.pos)
	}
	return h, nil
}

type frameKind uint32

// Only a group has a body. The others mark the end of the frames, and are
// overwritten by what comes next.
const (
	frameGroup frameKind = 1 + iota
	frameEnd             // written with the group before it, whose length it repeats
	frameSeal            // the writer closed the log
	frameLink            // the next segment exists
)

type frame struct {
	kind    frameKind
	length  uint32
	bodyCRC uint32
}

// synced returns the offset up to which the segment was durable when the frame
// at off was written. A writer syncs each group before it writes anything more.
func (f frame) synced(off int64) int64 {
	if f.kind == frameEnd {
		return off - int64(f.length) - frameSize
	}
	return off
}

// A salt ties frames to one use of a segment file, so that neither its former
// content nor the bytes of a record can pass for a frame.
type salt struct {
	id  uint64
	crc uint32 // of the header, and so of the segment's number
}

func (h header) salt() salt { return salt{h.id, le.Uint32(h.encode()[44:])} }

func (s salt) put(p []byte, off int64, f frame) {
	le.PutUint64(p, uint64(off)^s.id)
	le.PutUint32(p[8:], f.length)
	le.PutUint32(p[12:], uint32(f.kind))
	le.PutUint32(p[16:], f.bodyCRC)
	le.PutUint32(p[20:], wire.Update(s.crc, p[:20]))
}

// parse returns the frame that p begins with, or the zero frame.
func (s salt) parse(p []byte, off int64) frame {
	if len(p) < frameSize || le.Uint64(p)^s.id != uint64(off) || le.Uint32(p[20:]) != wire.Update(s.crc, p[:20]) {
		return frame{}
	}
	return frame{length: le.Uint32(p[8:]), kind: frameKind(le.Uint32(p[12:])), bodyCRC: le.Uint32(p[16:])}
}

func padding(n int) int { return -n & (align - 1) }

func recordSize(n int) int { return align + n + padding(n) }

func appendRecords(dst []byte, records [][]byte) []byte {
	for _, r := range records {
		dst = le.AppendUint64(dst, uint64(len(r)))
		dst = append(dst, r...)
		dst = append(dst, zeros[:padding(len(r))]...)
	}
	return dst
}

// A cursor is a reader's place in the log, and how far it reads ahead.
type cursor struct {
	pos   Position
	done  int // bytes of the current body that are delivered
	sizes *sizes.Table
}

// deliver calls fn for the remaining records of a body whose checksum is
// right. It lies at off in the named file.
func (c *cursor) deliver(name string, off int64, body []byte, fn func([]byte) error) error {
	for c.done < len(body) {
		rest := body[c.done:]
		if len(rest) < align || len(rest)%align != 0 || le.Uint64(rest) > uint64(len(rest)-align) {
			return errs.Corrupt(name, "bad record at offset %d", off+int64(c.done))
		}
		n := int(le.Uint64(rest))
		if err := fn(rest[align : align+n : align+n]); err != nil {
			return err
		}
		c.done += recordSize(n)
	}
	c.done = 0
	return nil
}

// alignedBuffer relies on Go aligning an allocation whose size is a multiple of 8.
func alignedBuffer(n int) []byte { return make([]byte, n, n+padding(n)) }
