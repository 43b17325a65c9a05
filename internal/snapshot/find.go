package snapshot

import (
	"bytes"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/radix"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// An Entry is the newest write of a key: a live row, or a delete.
//
// A search goes from the newest source to the oldest and stops at the first
// that has the key. If that is a dead row, the delete that killed it has expired,
// and the key has no entry.
type Entry struct {
	Found  bool
	Ref    genfile.Ref
	Source int
}

// IsRow reports whether the key has a live row.
func (e Entry) IsRow() bool { return e.Found && !e.Ref.IsDelete() }

// Row returns the place of the live row.
func (e Entry) Row() scan.Ref { return scan.Ref{Source: e.Source, Position: e.Ref.Index()} }

// Find returns the entry of one key, for a caller that will read its row.
func (v View) Find(ctx context.Context, key []byte) (Entry, error) {
	hash := v.Hasher.Sum(key)
	for i, m := range slices.Backward(v.Mems) {
		if n := v.writes(i); n > 0 {
			if ref, ok := m.Find(key, hash, n); ok {
				return Entry{true, ref, len(v.Gens) + i}, nil
			}
		}
	}
	cold := v.env.Pool.Remote()
	for i, g := range slices.Backward(v.Gens) {
		if !g.MayHold(key, key) {
			continue
		}
		if f := g.file.Peek(); cold && (f == nil || !(*f).HasKeyPage(hash)) {
			cold = false
			if err := v.warm(ctx, v.Gens[:i+1], slices.Clone(key), slices.Clone(key), []uint64{uint64(hash) << 32}, v.all); err != nil {
				return Entry{}, err
			}
		}
		f, err := g.File(ctx)
		if err != nil {
			return Entry{}, err
		}
		if ref, ok, err := f.Find(ctx, key, hash); err != nil {
			return Entry{}, err
		} else if ok {
			return v.entry(ctx, i, ref)
		}
	}
	return Entry{}, nil
}

func (v View) entry(ctx context.Context, source int, ref genfile.Ref) (Entry, error) {
	if g := v.Gens[source]; !ref.IsDelete() && g.Dead() > 0 {
		if live, err := g.Flushed(ctx); err != nil || !live.Has(ref.Index()) {
			return Entry{}, err
		}
	}
	return Entry{true, ref, source}, nil
}

// FindAll returns the entry of each key.
func (v View) FindAll(ctx context.Context, keys *pkhash.Keys) ([]Entry, error) {
	return v.entries(ctx, keys, v.Def.Key)
}

// FindRows is FindAll for a caller that will read the rows.
func (v View) FindRows(ctx context.Context, keys *pkhash.Keys) ([]Entry, error) {
	return v.entries(ctx, keys, v.all)
}

func (v View) entries(ctx context.Context, keys *pkhash.Keys, wanted []int) ([]Entry, error) {
	entries, probes := make([]Entry, keys.Len()), make([]uint64, keys.Len())
	for i := range probes {
		probes[i] = probe(keys, i)
	}
	return entries, v.findAll(ctx, keys, probes, wanted, func(i uint32, e Entry) error {
		entries[i] = e
		return nil
	})
}

// A probe is a key's hash above its number, so that probes sort by hash.
func probe(keys *pkhash.Keys, i int) uint64 { return uint64(keys.Hash(i))<<32 | uint64(i) }

// findAll calls found for each of the probed keys that has an entry. It uses
// probes as scratch space, and fetches the wanted columns along with the keys.
func (v View) findAll(ctx context.Context, keys *pkhash.Keys, probes []uint64, wanted []int, found func(uint32, Entry) error) error {
	for i, m := range slices.Backward(v.Mems) {
		n, rest := v.writes(i), probes[:0]
		if n == 0 {
			continue
		}
		for j, p := range probes {
			gate.Pace(j)
			if ref, ok := m.Find(keys.Key(int(uint32(p))), uint32(p>>32), n); !ok {
				rest = append(rest, p)
			} else if err := found(uint32(p), Entry{true, ref, len(v.Gens) + i}); err != nil {
				return err
			}
		}
		probes = rest
	}
	if len(probes) == 0 || len(v.Gens) == 0 {
		return nil
	}
	least, greatest := keyRange(keys, probes)
	radix.SortByHash(probes, v.Sizes().RadixKeys) // so that each key index is read from front to back
	if v.env.Pool.Remote() {
		if err := v.warm(ctx, v.Gens, least, greatest, probes, wanted); err != nil {
			return err
		}
	}
	var matches []genfile.Match
	for i, g := range slices.Backward(v.Gens) {
		if len(probes) == 0 || !g.MayHold(least, greatest) {
			continue
		}
		f, err := g.File(ctx)
		if err != nil {
			return err
		}
		if matches, err = f.Match(ctx, probes, matches[:0]); err != nil {
			return err
		}
		if matches, err = f.Confirm(ctx, keys, probes, matches); err != nil {
			return err
		}
		for j, m := range matches {
			gate.Pace(j)
			e, err := v.entry(ctx, i, m.Ref)
			if e.Found {
				err = found(uint32(probes[m.Probe]), e)
			}
			if err != nil {
				return err
			}
		}
		probes = without(probes, matches)
	}
	return ctx.Err()
}

func keyRange(keys *pkhash.Keys, probes []uint64) (least, greatest []byte) {
	least = keys.Key(int(uint32(probes[0])))
	greatest = least
	for i, p := range probes[1:] {
		gate.Pace(i)
		if key := keys.Key(int(uint32(p))); bytes.Compare(key, least) < 0 {
			least = key
		} else if bytes.Compare(key, greatest) > 0 {
			greatest = key
		}
	}
	return least, greatest
}

// without removes the probes that have matched, in place.
func without(probes []uint64, matches []genfile.Match) []uint64 {
	kept, next := 0, 0
	for _, m := range matches {
		if int(m.Probe) >= next {
			kept += copy(probes[kept:], probes[next:m.Probe])
			next = int(m.Probe) + 1
		}
	}
	return probes[:kept+copy(probes[kept:], probes[next:])]
}

// warm fetches what a search for the probes will read, from all the generations
// at once: three round trips in all, where the search would take four for each.
func (v View) warm(ctx context.Context, gens []*Generation, least, greatest []byte, probes []uint64, cols []int) error {
	gens = slices.DeleteFunc(slices.Clone(gens), func(g *Generation) bool { return !g.MayHold(least, greatest) })
	return blob.Each(ctx, len(gens), func(ctx context.Context, i int) error {
		return gens[i].alongside(ctx, func(ctx context.Context) error {
			f, err := gens[i].File(ctx)
			if err != nil {
				return err
			}
			if err := f.PrefetchKeys(ctx, probes); err != nil {
				return err
			}
			matches, err := f.Match(ctx, probes, nil)
			if err != nil {
				return err
			}
			var positions []uint32
			for _, m := range matches {
				if !m.Ref.IsDelete() && int(m.Ref.Index()) < gens[i].Rows {
					positions = append(positions, m.Ref.Index())
				}
			}
			return gens[i].prefetch(ctx, positions, cols)
		})
	})
}

// prefetch fetches, all at once, columns of the blocks that hold some positions.
func (g *Generation) prefetch(ctx context.Context, positions []uint32, cols []int) error {
	shown, err := g.Columns(ctx)
	if err != nil {
		return err
	}
	var blocks []int
	seen := make([]bool, len(shown.Bounds()))
	for _, pos := range positions {
		if b := column.BlockOf(shown.Bounds(), pos); !seen[b] {
			seen[b], blocks = true, append(blocks, b)
		}
	}
	return blob.Each(ctx, len(blocks), func(ctx context.Context, i int) error {
		shown.Prefetch(ctx, blocks[i], cols)
		return nil
	})
}

// Cells calls fn with the array and the row in it of each of some columns of an
// entry's live row. The arrays are borrowed.
func (v View) Cells(ctx context.Context, e Entry, cols []int, fn func(col int, a arrow.Array, row int)) error {
	pos := e.Ref.Index()
	if e.Source >= len(v.Gens) {
		arrays, row := v.Mems[e.Source-len(v.Gens)].Row(pos)
		for _, col := range cols {
			fn(col, arrays[col], row)
		}
		return nil
	}
	shown, err := v.Gens[e.Source].Columns(ctx)
	if err != nil {
		return err
	}
	block := column.BlockOf(shown.Bounds(), pos)
	row := int(pos) - shown.Bounds()[block]
	shown.Prefetch(ctx, block, cols)
	for _, col := range cols {
		a, err := shown.Column(ctx, block, col)
		if err != nil {
			return err
		}
		fn(col, a, row)
	}
	return nil
}

// Deleted returns the delete that an entry names. Its key is borrowed.
func (v View) Deleted(ctx context.Context, e Entry) (genfile.Delete, error) {
	if e.Source >= len(v.Gens) {
		m := v.Mems[e.Source-len(v.Gens)]
		d := m.Deleted(e.Ref)
		d.ID += m.First.Deletes
		return d, nil
	}
	f, err := v.Gens[e.Source].File(ctx)
	if err != nil {
		return genfile.Delete{}, err
	}
	return f.Delete(ctx, int(e.Ref.Index()))
}
