package wal

import (
	"errors"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// FuzzOpen opens arbitrary bytes as a segment and as a slot. With mend, their
// checksums are first made right, so that the parsers behind those are reached.
func FuzzOpen(f *testing.F) {
	for _, st := range []store.Store{fault.NewDisk(1).Store(), store.NewMemory()} {
		l, _ := open(f, st, Options{})
		queue(f, l, "one")
		write(f, l, "two", "", "the fourth")
		must(f, l.Close())
		for _, data := range contents(f, st) {
			f.Add([]byte(data), false)
			f.Add([]byte(data), true)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, mend bool) {
		for ext, st := range map[string]store.Store{extSegment: fault.NewDisk(1).Store(), extSlot: store.NewMemory()} {
			data := append([]byte(nil), data...)
			if mend {
				mendChecksums(data, ext)
			}
			must(t, st.Create(bg, fileName(dir, 0, ext), data))
			opts := Options{Epoch: ^uint64(0)}
			l, first, err := tryOpen(st, opts)
			if errors.Is(err, errs.ErrCorrupt) || errors.Is(err, errs.ErrInvalid) {
				continue
			}
			must(t, err)
			write(t, l, "more")
			must(t, l.Close())
			_, second := open(t, st, opts)
			wantRecords(t, second, append(first, "more")...)
		}
	})
}

func mendChecksums(data []byte, ext string) {
	if len(data) < headerSize {
		return
	}
	le.PutUint64(data[8:], 0)
	if ext == extSlot {
		le.PutUint32(data[40:], wire.Checksum(data[headerSize:]))
	}
	le.PutUint32(data[44:], wire.Checksum(data[:44]))
	s := salt{le.Uint64(data[24:]), le.Uint32(data[44:])}
	for off := headerSize; ext == extSegment && off+frameSize <= len(data); {
		f := frame{length: le.Uint32(data[off+8:]), kind: frameKind(le.Uint32(data[off+12:]))}
		end := min(off+frameSize+int(f.length), len(data))
		f.bodyCRC = wire.Checksum(data[off+frameSize : end])
		s.put(data[off:], int64(off), f)
		off = end
	}
}
