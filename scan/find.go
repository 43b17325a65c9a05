package scan

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/pkhash"
)

// An Entry is the newest write of a key: a live row, or a delete. A search goes from the
// newest layer to the oldest and stops at the first that has the key, so it needs no mask.
type Entry struct {
	Found  bool
	Ref    pkhash.Ref
	Source int // the number of its layer
}

func entry(layer int, ref pkhash.Ref) Entry {
	if ref == pkhash.Forgotten {
		return Entry{}
	}
	return Entry{true, ref, layer}
}

// IsRow reports whether the key has a live row.
func (e Entry) IsRow() bool { return e.Found && !e.Ref.IsDelete() }

// Row returns the place of the live row. If there is none, every read refuses it.
func (e Entry) Row() Ref {
	if !e.IsRow() {
		return Ref{Source: -1}
	}
	return Ref{Source: e.Source, Position: e.Ref.Index()}
}

// RowsOf returns the places of the live rows among entries.
func RowsOf(entries []Entry) (refs []Ref) {
	for _, e := range entries {
		if e.IsRow() {
			refs = append(refs, e.Row())
		}
	}
	return refs
}

// Find returns the entry of an encoded key. It is for a caller that will read some
// columns of the row, which a remote layer then fetches along with the key.
func (v View) Find(ctx context.Context, key []byte, cols []int) (_ Entry, err error) {
	defer parallel.Guard().End(&err)
	hash, cold := v.stack.def.Hasher().Sum(key), v.stack.remote
	if touchers := v.stack.touchers; len(touchers) > 1 { // each layer's miss would wait for that of the one above
		for _, t := range slices.Backward(touchers) {
			t.Touch(key, hash)
		}
	}
	for i := v.Layers() - 1; i >= 0; i-- {
		l, n := &v.stack.layers[i], v.sees(i)
		if n == 0 {
			continue
		}
		if cold && l.fetcher != nil && !l.fetcher.Cached(key, hash) {
			cold = false
			var one pkhash.Keys
			one.Add(key, hash)
			if err := v.warm(ctx, probeAll(&one), 0, i+1, cols); err != nil {
				return Entry{}, err
			}
		}
		ref, ok, err := l.Lookup(ctx, key, hash, n)
		if err != nil {
			return Entry{}, err
		}
		if ok {
			return v.unlessExpired(ctx, entry(i, ref))
		}
	}
	return Entry{}, nil
}

// FindAll is Find for many keys, hashed by the definition's hasher. It reads each layer
// once, in order.
func (v View) FindAll(ctx context.Context, keys *pkhash.Keys, cols []int) (_ []Entry, err error) {
	defer parallel.Guard().End(&err)
	entries := make([]Entry, keys.Len())
	return entries, v.lookup(ctx, probeAll(keys), 0, v.Layers(), cols, func(key int, e Entry) (err error) {
		entries[key], err = v.unlessExpired(ctx, e)
		return err
	})
}

func probeAll(keys *pkhash.Keys) *pkhash.Probes {
	probes := pkhash.NewProbes(keys, keys.Len())
	for i := range keys.Len() {
		probes.Add(i)
	}
	return probes
}

// lookup calls found for each of the probes that one of the layers [from, to) has.
func (v View) lookup(ctx context.Context, probes *pkhash.Probes, from, to int, cols []int, found func(key int, e Entry) error) error {
	cold := true
	for i := to - 1; i >= from && probes.Len() > 0; i-- {
		l, n := &v.stack.layers[i], v.sees(i)
		if n == 0 {
			continue
		}
		if cold && l.fetcher != nil {
			cold = false
			if err := v.warm(ctx, probes, from, i+1, cols); err != nil {
				return err
			}
		}
		if err := l.LookupAll(ctx, probes, n); err != nil {
			return err
		}
		if err := probes.Take(func(key int, ref pkhash.Ref) error { return found(key, entry(i, ref)) }); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// warm has the remote layers among [from, to) fetch what the probes will read, all at once.
func (v View) warm(ctx context.Context, probes *pkhash.Probes, from, to int, cols []int) error {
	probes.Sort() // now, since the layers share them
	return parallel.Requests(ctx, to-from, func(ctx context.Context, i int) error {
		if f := v.stack.layers[from+i].fetcher; f != nil {
			return f.Warm(ctx, probes, cols)
		}
		return nil
	})
}

// Cells calls fn with the array, and the row in it, of each of some columns of one row.
// The arrays are borrowed. [View.Gather] copies rows instead.
func (v View) Cells(ctx context.Context, ref Ref, cols []int, fn func(col int, a arrow.Array, row int)) (err error) {
	defer parallel.Guard().End(&err)
	if err := v.has(ref.Source); err != nil {
		return err
	}
	l, width := &v.stack.layers[ref.Source], v.stack.def.Schema().NumFields()
	blocks, block, row, err := l.RowAt(ctx, ref.Position)
	if err != nil {
		return err
	}
	if l.fetcher != nil {
		prefetch(ctx, blocks, block, cols)
	}
	for _, col := range cols {
		if col < 0 || col >= width {
			return errs.Invalid("no column %d in a schema of %d columns", col, width)
		}
		a, err := blocks.Column(ctx, block, col)
		if err != nil {
			return err
		}
		fn(col, a, row)
	}
	return nil
}
