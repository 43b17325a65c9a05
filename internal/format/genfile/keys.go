package genfile

import (
	"bytes"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/radix"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
)

// The key index is a table of slots, each zero or hash<<32 | Ref+1. Entries are
// in hash order, each at its home slot or as soon after as there is room. So a
// lookup reads about one cache line, and many lookups in hash order read the
// table from front to back. It holds no keys: a match is confirmed on the row.

func home(hash uint32, homes int) int { return int(uint64(hash) * uint64(homes) >> 32) }

type keyWriter struct {
	entries         []uint64
	least, greatest []byte
}

// ExpectKeys makes room for n keys.
func (w *Writer) ExpectKeys(n int) { w.keys.entries = slices.Grow(w.keys.entries, n) }

// AddKey indexes a row's key. No key is added twice.
func (w *Writer) AddKey(key []byte, hash uint32, ref Ref) {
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
	m.info.MinKey, m.info.MaxKey = column.Bounds(w.keys.least, w.keys.greatest)
	m.homes = len(entries) + len(entries)/4
	radix.SortByHash(entries, w.sizes.RadixKeys)
	keysPerPage := m.keysPerPage()
	page := make([]uint64, min(keysPerPage, m.homes+len(entries)))
	for first := 0; len(entries) > 0; first += keysPerPage {
		gate.Yield()
		clear(page)
		used := 0
		for ; len(entries) > 0; entries = entries[1:] {
			slot := max(home(uint32(entries[0]>>32), m.homes)-first, used)
			if slot >= keysPerPage {
				break
			}
			page[slot], used = entries[0], slot+1
		}
		extent, err := w.out.Section(arrow.GetBytes(page[:used])) // the rest is zero
		if err != nil {
			return err
		}
		m.keys = append(m.keys, extent)
	}
	return nil
}

// MayHold reports whether any key from least to greatest can be in the file.
func (i *Info) MayHold(least, greatest []byte) bool {
	return bytes.Compare(greatest, i.MinKey) >= 0 && (len(i.MaxKey) == 0 || bytes.Compare(least, i.MaxKey) <= 0)
}

// touchColumns is about as many cache misses as a core can have under way.
const touchColumns = 16

// Find returns the newest write of a key in the file, and readies its row.
func (f *File) Find(ctx context.Context, key []byte, hash uint32) (Ref, bool, error) {
	for slot := home(hash, f.homes); ; slot++ {
		entry, err := f.keySlot(ctx, slot)
		if entry == 0 || uint32(entry>>32) > hash {
			return 0, false, err
		}
		if uint32(entry>>32) == hash {
			f.touch(Ref(entry)-1, 0, min(len(f.table.Fields), touchColumns), true)
			if ok, err := f.holds(ctx, Ref(entry)-1, key); ok || err != nil {
				return Ref(entry) - 1, ok, err
			}
		}
	}
}

// A Match is a write in a file that has the hash of a probe.
type Match struct {
	Probe uint32 // its index among the probes
	Ref   Ref
}

// Match appends the matches of probes, each of which is hash<<32 | key number.
func (f *File) Match(ctx context.Context, probes []uint64, matches []Match) ([]Match, error) {
	var page []uint64
	first := 0 // the slot of page[0]
	for i, probe := range probes {
		gate.Pace(i)
		for slot := home(uint32(probe>>32), f.homes); ; slot++ {
			if uint(slot-first) >= uint(len(page)) {
				p, at := f.pageOf(slot)
				var err error
				if page, err = f.keyPage(ctx, p); err != nil {
					return nil, err
				}
				if first = slot - at; at >= len(page) {
					break
				}
			}
			entry := page[slot-first]
			if entry == 0 || entry>>32 > probe>>32 {
				break
			}
			if entry>>32 == probe>>32 {
				matches = append(matches, Match{uint32(i), Ref(entry) - 1})
			}
		}
	}
	return matches, nil
}

// Confirm keeps the matches that have the probed key, and not just its hash.
func (f *File) Confirm(ctx context.Context, keys *pkhash.Keys, probes []uint64, matches []Match) ([]Match, error) {
	// Matches come in hash order, so each misses the cache in the file and again
	// among the keys. Fetching a few at once lets those misses overlap.
	var wanted [32][]byte
	confirmed := matches[:0]
	for batch := range slices.Chunk(matches, len(wanted)) {
		for i, m := range batch {
			wanted[i] = keys.Key(int(uint32(probes[m.Probe])))
		}
		for i, m := range batch {
			kernel.Prefetch(wanted[i][:min(len(wanted[i]), 1)])
			f.touch(m.Ref, f.table.Key[0], f.table.Key[0]+1, false)
		}
		for i, m := range batch {
			if ok, err := f.holds(ctx, m.Ref, wanted[i]); err != nil {
				return nil, err
			} else if ok {
				confirmed = append(confirmed, m)
				gate.Pace(len(confirmed))
			}
		}
	}
	return confirmed, nil
}

// touch starts to bring columns [from, to) of a row into the processor's cache,
// as far as they are in memory. With bodies, it waits for the offsets of strings,
// and starts on their text.
func (f *File) touch(ref Ref, from, to int, bodies bool) {
	pos := ref.Index()
	if ref.IsDelete() || int(pos) >= f.info.Rows {
		return
	}
	block := column.BlockOf(f.bounds, pos)
	row := int(pos) - f.bounds[block]
	for col := from; col < to; col++ {
		if l := f.Locate(block, col); l != nil {
			l.Touch(row)
		}
	}
	for col := from; bodies && col < to; col++ {
		if l := f.Locate(block, col); l != nil {
			l.TouchBody(row)
		}
	}
}

// PrefetchKeys loads, all at once, the pages that Match would read for probes
// in ascending order.
func (f *File) PrefetchKeys(ctx context.Context, probes []uint64) error {
	var pages []int
	for _, probe := range probes {
		if p, _ := f.pageOf(home(uint32(probe>>32), f.homes)); len(pages) == 0 || pages[len(pages)-1] != p {
			pages = append(pages, p)
		}
	}
	return f.object.Pool().Each(ctx, len(pages), func(ctx context.Context, i int) error {
		_, err := f.keyPage(ctx, pages[i])
		return err
	})
}

// HasKeyPage reports whether Find can start on a hash without reading.
func (f *File) HasKeyPage(hash uint32) bool {
	p, _ := f.pageOf(home(hash, f.homes))
	return p >= len(f.keyPages) || f.keyPages[p].Peek() != nil
}

func (f *File) keySlot(ctx context.Context, slot int) (uint64, error) {
	p, at := f.pageOf(slot)
	page, err := f.keyPage(ctx, p)
	if at >= len(page) {
		return 0, err
	}
	return page[at], nil
}

func (f *File) keyPage(ctx context.Context, p int) ([]uint64, error) {
	if err := f.object.Uncut(); err != nil || p >= len(f.keyPages) {
		return nil, err
	}
	if page := f.keyPages[p].Peek(); page != nil {
		return *page, nil
	}
	return f.keyPages[p].Load(ctx, f.budget(), func() ([]uint64, int, error) {
		data, heap, err := f.object.Read(ctx, f.keys[p])
		return arrow.GetData[uint64](data), heap, err
	})
}

// holds reports whether the row or delete at ref has the given key.
func (f *File) holds(ctx context.Context, ref Ref, key []byte) (bool, error) {
	if ref.IsDelete() {
		d, err := f.Delete(ctx, int(ref.Index()))
		return err == nil && bytes.Equal(d.Key, key), err
	}
	if int(ref.Index()) >= f.info.Rows {
		return false, errs.Corrupt(f.object.Name, "its key index names row %d of %d", ref.Index(), f.info.Rows)
	}
	block := column.BlockOf(f.bounds, ref.Index())
	var scratch [64]byte
	stored := scratch[:0]
	for _, col := range f.table.Key {
		a, err := f.Column(ctx, block, col)
		if err != nil {
			return false, err
		}
		stored = column.AppendOrdered(stored, a.Data(), int(ref.Index())-f.bounds[block])
	}
	//mutant:hash-as-identity
	return bytes.Equal(stored, key), nil
}
