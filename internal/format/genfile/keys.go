package genfile

import (
	"bytes"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/radix"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
)

// The key index is a table of slots, each zero or hash<<32 | Ref+1. Entries are
// in hash order, each at its home slot or as soon after as there is room. So a
// lookup reads about one cache line, and many lookups in hash order read the
// table from front to back. It holds no keys: a match is confirmed on the row.

// Home returns the slot where the search for a hash starts.
func (f *File) Home(hash uint32) int { return int(uint64(hash) * uint64(f.Homes) >> 32) }

type keyWriter struct {
	entries         []uint64
	least, greatest []byte
}

// ExpectKeys makes room for n keys.
func (w *Writer) ExpectKeys(n int) { w.keys.entries = slices.Grow(w.keys.entries, n) }

// AddKey indexes a row's key. No key is added twice.
func (w *Writer) AddKey(key []byte, hash uint32, ref pkhash.Ref) {
	k := &w.keys
	gate.Pace(len(k.entries))
	if len(k.entries) == 0 || bytes.Compare(key, k.least) < 0 {
		k.least = append(k.least[:0], key...)
	}
	if len(k.entries) == 0 || bytes.Compare(key, k.greatest) > 0 {
		k.greatest = append(k.greatest[:0], key...)
	}
	k.entries = append(k.entries, uint64(hash)<<32|uint64(ref+1))
}

func (w *Writer) writeKeys() error {
	m, entries := &w.meta, w.keys.entries
	m.Info.MinKey, m.Info.MaxKey = column.Bounds(w.keys.least, w.keys.greatest)
	m.Homes = len(entries) + len(entries)/4
	radix.SortByHash(entries, w.sizes.RadixKeys)
	keysPerPage := m.keysPerPage()
	page := make([]uint64, min(keysPerPage, m.Homes+len(entries)))
	for first := 0; len(entries) > 0; first += keysPerPage {
		gate.Yield()
		clear(page)
		used := 0
		for ; len(entries) > 0; entries = entries[1:] {
			slot := max(m.Home(uint32(entries[0]>>32))-first, used)
			if slot >= keysPerPage {
				break
			}
			page[slot], used = entries[0], slot+1
		}
		extent, err := w.out.Section(arrow.GetBytes(page[:used])) // the rest is zero
		if err != nil {
			return err
		}
		m.Keys = append(m.Keys, extent)
	}
	return nil
}

// MayHold reports whether any key from least to greatest can be in the file.
func (i *Info) MayHold(least, greatest []byte) bool {
	return bytes.Compare(greatest, i.MinKey) >= 0 && (len(i.MaxKey) == 0 || bytes.Compare(least, i.MaxKey) <= 0)
}
