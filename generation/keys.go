package generation

import (
	"bytes"
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
)

// touchColumns is about as many cache misses as a core can have under way.
const touchColumns = 16

// find returns the newest write of a key in the file, and starts to bring its row into the
// processor's cache.
func (f *file) find(ctx context.Context, key []byte, hash uint32) (pkhash.Ref, bool, error) {
	for slot := f.Home(hash); ; slot++ {
		entry, err := f.keySlot(ctx, slot)
		if entry == 0 || uint32(entry>>32) > hash {
			return 0, false, err
		}
		if uint32(entry>>32) == hash {
			f.touch(pkhash.Ref(entry)-1, 0, min(len(f.Table.Fields), touchColumns), true)
			if ok, err := f.holds(ctx, pkhash.Ref(entry)-1, key); ok || err != nil {
				return pkhash.Ref(entry) - 1, ok, err
			}
		}
	}
}

// A match is a write in a file that has the hash of a probe.
type match struct {
	probe int
	ref   pkhash.Ref
}

// match calls fn with each match of sorted probes, in order.
func (f *file) match(ctx context.Context, probes *pkhash.Probes, fn func(match) error) error {
	var page []uint64
	first := 0 // the slot of page[0]
	// Probes that lie several cache lines apart each miss, unless they are asked for early.
	const ahead, apart = 16, 32
	sparse := probes.Len()*apart < f.Homes
	for j := range probes.Len() {
		gate.Pace(j)
		if sparse && j+ahead < probes.Len() {
			f.touchSlot(probes.Hash(j + ahead))
		}
		hash := probes.Hash(j)
		for slot := f.Home(hash); ; slot++ {
			if uint(slot-first) >= uint(len(page)) {
				p, at := f.PageOf(slot)
				var err error
				if page, err = f.keyPage(ctx, p); err != nil {
					return err
				}
				first = slot - at
				if at >= len(page) {
					break
				}
			}
			entry := page[slot-first]
			if entry == 0 || uint32(entry>>32) > hash {
				break
			}
			if uint32(entry>>32) < hash {
				continue
			}
			if err := fn(match{j, pkhash.Ref(entry) - 1}); err != nil {
				return err
			}
		}
	}
	return nil
}

// findAll calls found for the matches that have the probed key, and not just its hash.
func (f *file) findAll(ctx context.Context, probes *pkhash.Probes, found func(probe int, ref pkhash.Ref) error) error {
	// Matches come in hash order, so each misses the processor's cache in the file and
	// again among the keys. Confirming a few at once lets those misses overlap.
	var batch [32]match
	var keys [len(batch)][]byte
	n := 0
	confirm := func() error {
		matches := batch[:n]
		n = 0
		for i, m := range matches {
			keys[i] = probes.Key(m.probe)
		}
		for i, m := range matches {
			kernel.Prefetch(keys[i][:min(len(keys[i]), 1)])
			f.touch(m.ref, f.Table.Key[0], f.Table.Key[0]+1, false)
		}
		for i, m := range matches {
			ok, err := f.holds(ctx, m.ref, keys[i])
			if ok {
				err = found(m.probe, m.ref)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	err := f.match(ctx, probes, func(m match) error {
		batch[n] = m
		n++
		if n < len(batch) {
			return nil
		}
		return confirm()
	})
	if err != nil {
		return err
	}
	return confirm()
}

// touch starts to bring columns [from, to) of a row into the processor's cache,
// as far as they are in memory. With bodies, it waits for the offsets of strings,
// and starts on their text.
func (f *file) touch(ref pkhash.Ref, from, to int, bodies bool) {
	pos := ref.Index()
	if ref.IsDelete() || int(pos) >= f.Info.Rows {
		return
	}
	block := column.BlockOf(f.Bounds, pos)
	row := int(pos) - f.Bounds[block]
	for col := from; col < to; col++ {
		if l := f.locate(block, col); l != nil {
			l.Touch(row)
		}
	}
	for col := from; bodies && col < to; col++ {
		if l := f.locate(block, col); l != nil {
			l.TouchBody(row)
		}
	}
}

// prefetchKeys loads, all at once, the pages that match would read.
func (f *file) prefetchKeys(ctx context.Context, probes *pkhash.Probes) error {
	var pages []int
	for j := range probes.Len() {
		if p, _ := f.PageOf(f.Home(probes.Hash(j))); len(pages) == 0 || pages[len(pages)-1] != p {
			pages = append(pages, p)
		}
	}
	return f.object.Pool().Each(ctx, len(pages), func(ctx context.Context, i int) error {
		_, err := f.keyPage(ctx, pages[i])
		return err
	})
}

// hasKeyPage reports whether find can start on a hash without reading.
func (f *file) hasKeyPage(hash uint32) bool {
	p, _ := f.PageOf(f.Home(hash))
	return p >= len(f.keyPages) || f.keyPages[p].Peek() != nil
}

func (f *file) touchSlot(hash uint32) {
	if p, at := f.PageOf(f.Home(hash)); p < len(f.keyPages) {
		if page := f.keyPages[p].Peek(); page != nil && at < len(*page) {
			kernel.Prefetch((*page)[at : at+1])
		}
	}
}

func (f *file) keySlot(ctx context.Context, slot int) (uint64, error) {
	p, at := f.PageOf(slot)
	page, err := f.keyPage(ctx, p)
	if at >= len(page) {
		return 0, err
	}
	return page[at], nil
}

func (f *file) keyPage(ctx context.Context, p int) ([]uint64, error) {
	if err := f.object.Uncut(); err != nil || p >= len(f.keyPages) {
		return nil, err
	}
	if page := f.keyPages[p].Peek(); page != nil {
		return *page, nil
	}
	return f.keyPages[p].Load(ctx, f.object.Shelf, func() ([]uint64, int, error) {
		data, heap, err := f.object.Read(ctx, f.Keys[p])
		return arrow.GetData[uint64](data), heap, err
	})
}

// holds reports whether the row or delete at ref has the given key.
func (f *file) holds(ctx context.Context, ref pkhash.Ref, key []byte) (bool, error) {
	if ref.IsDelete() {
		d, err := f.deleteAt(ctx, int(ref.Index()))
		return err == nil && bytes.Equal(d.Key, key), err
	}
	if int(ref.Index()) >= f.Info.Rows {
		return false, errs.Corrupt(f.object.Name, "its key index names row %d of %d", ref.Index(), f.Info.Rows)
	}
	block := column.BlockOf(f.Bounds, ref.Index())
	var scratch [64]byte
	stored := scratch[:0]
	for _, col := range f.Table.Key {
		a, err := f.column(ctx, block, col)
		if err != nil {
			return false, err
		}
		stored = column.AppendOrdered(stored, a.Data(), int(ref.Index())-f.Bounds[block])
	}
	//mutant:hash-as-identity
	return bytes.Equal(stored, key), nil
}
