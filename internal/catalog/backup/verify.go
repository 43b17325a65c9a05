package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

// Verified is what Verify read and found.
type Verified struct {
	Branches, Manifests, Files, Records int
	Bytes                               int64
	Damage                              []Damage
}

// Verify reads all that the branches of a database keep.
//
// Beside a collector, an object may go between the reading of a manifest and its
// own. But collection publishes a floor before it deletes, so no manifest that is
// read afterwards keeps that object. Hence the second walk: what was damaged
// before it began, and is still needed, is really damaged.
func Verify(ctx context.Context, st store.Store) (Verified, error) {
	first := &walk{st: st}
	if err := first.run(ctx); err != nil || len(first.damage) == 0 {
		return first.Verified, err
	}
	second := &walk{st: st, suspects: first.damage}
	if err := second.run(ctx); err != nil {
		return first.Verified, err
	}
	first.Damage = slices.SortedFunc(maps.Values(second.damage), func(a, b Damage) int { return cmp.Compare(a.Object, b.Object) })
	return first.Verified, nil
}

// A walk visits each object that a manifest keeps.
type walk struct {
	st       store.Store
	pool     *blob.Pool
	reader   *manifest.Reader
	suspects map[string]Damage // if set, the only objects that count

	mu sync.Mutex
	Verified
	damage map[string]Damage
	seen   map[part]bool
	last   *manifest.Content // whose files have been claimed
}

// A part is a whole file, or with an extent one deletion vector.
type part struct {
	blob.File
	at blob.Extent
}

func (w *walk) run(ctx context.Context) error {
	w.pool, w.damage, w.seen = newPool(w.st), map[string]Damage{}, map[part]bool{}
	w.reader, w.last = &manifest.Reader{Store: w.st}, new(manifest.Content)
	main, err := w.branch(ctx, manifest.Main)
	if main == nil || err != nil {
		return err
	}
	for _, b := range main.Branches {
		// A branch without a chain is being made or deleted; its base is a pin.
		if _, err := w.branch(ctx, b.Dir); err != nil && !errors.Is(err, catalog.ErrNoChain) {
			return err
		}
	}
	return nil
}

func (w *walk) counts(object string) bool {
	_, suspect := w.suspects[object]
	return suspect || w.suspects == nil
}

func (w *walk) add(d Damage) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.damage[d.Object]; !known && w.counts(d.Object) {
		w.damage[d.Object] = d
	}
}

// note records the error of an object if that is damage, and otherwise returns it.
func (w *walk) note(object string, err error) error {
	d, damaged := damageOf(object, err)
	if !damaged {
		return err
	}
	w.add(d)
	return nil
}

// branch checks one branch, and returns its newest whole manifest.
func (w *walk) branch(ctx context.Context, dir manifest.Dir) (*manifest.Manifest, error) {
	head, damage, err := newest(ctx, w.st, dir)
	for _, d := range damage {
		w.add(d)
	}
	if head == nil || err != nil {
		return nil, err
	}
	w.Branches++
	if err := w.log(ctx, dir, head); err != nil {
		return nil, err
	}
	// One group reads manifests and another their files, so neither waits for itself.
	files, ctx := errgroup.WithContext(ctx)
	files.SetLimit(copyParallelism)
	versions, chain := int(head.Version-min(head.Floor, head.Version)), &catalog.Chain{Store: w.st, Dir: dir}
	w.content(ctx, files, head)
	err = parallel.Requests(ctx, versions+len(head.Pins), func(readCtx context.Context, i int) (err error) {
		var m *manifest.Manifest
		var name string
		if i < versions {
			name = dir.Manifest(head.Floor + uint64(i))
			m, err = chain.Read(readCtx, w.reader, head.Floor+uint64(i))
		} else {
			name = head.Pins[i-versions].Object
			m, err = w.reader.Read(readCtx, name)
		}
		if err == nil {
			w.content(ctx, files, m)
		}
		return w.note(culprit(name, err), err)
	})
	return head, cmp.Or(files.Wait(), err)
}

// log checks the records after the replay mark.
func (w *walk) log(ctx context.Context, dir manifest.Dir, head *manifest.Manifest) error {
	records, damage, err := readLog(ctx, w.st, dir, head.Log)
	if err != nil {
		return err
	}
	later, _, err := newest(ctx, w.st, dir) // it may have a table that the records need
	if later == nil || !later.SameLog(&head.Content) {
		return err // they have been flushed meanwhile
	}
	if damage != nil {
		w.add(*damage)
	}
	n, err := replay(&later.Content, dir.Log(), records, map[string]int64{})
	w.Records += n
	return w.note(dir.Log(), err)
}

// content has a group check those files of a manifest that no other has.
func (w *walk) content(ctx context.Context, group *errgroup.Group, m *manifest.Manifest) {
	w.mu.Lock()
	c := m.Without(w.last)
	w.Manifests, w.last = w.Manifests+1, &m.Content
	w.mu.Unlock()
	once := func(p part, check func() error) {
		if w.claim(p) {
			group.Go(func() error { return w.note(p.Name, check()) })
		}
	}
	for _, f := range m.Annexes() {
		once(part{File: f}, func() error { return w.pool.Stream(ctx, f, io.Discard) })
	}
	if c.Tail != nil {
		for _, f := range c.Tail.Before {
			once(part{File: f}, func() error { return w.pool.Stream(ctx, f, io.Discard) })
		}
		once(part{File: c.Tail.File}, func() error { return w.tail(ctx, &m.Content) })
	}
	for f := range c.Codebooks() {
		once(part{File: f}, func() error {
			object := w.pool.Acquire(f)
			defer object.Release()
			_, err := index.OpenCodebook(object).Load(ctx)
			return err
		})
	}
	for _, t := range c.Tables {
		for _, g := range t.Generations {
			once(part{File: g.File}, func() error { return w.generation(ctx, g) })
			for d := range g.Vectors() {
				once(part{File: d.File}, func() error { return w.pool.Stream(ctx, d.File, io.Discard) })
			}
			if d := g.Deletions; d != nil {
				once(part{d.File, d.At}, func() error {
					handle := generation.NewHandle(w.pool, nil, g.Info, generation.Options{Deletions: d}) // a mask needs no definition
					defer handle.Close()
					_, err := handle.Mask(ctx, scan.All)
					return err
				})
			}
			for _, spec := range t.Def.AllIndexes() {
				if f, ok := g.Indexes[spec.ID]; ok {
					once(part{File: f.File}, func() error { return w.index(ctx, t.Def, spec, f) })
				}
			}
		}
	}
}

func (w *walk) index(ctx context.Context, def *schema.Table, spec schema.Index, f manifest.Index) error {
	if f.Codebook != nil { // parsing the codebook has checked the format of its codes
		return w.pool.Stream(ctx, f.File, io.Discard)
	}
	if f.Former != nil {
		spec = *f.Former
	}
	object := w.pool.Acquire(f.File)
	defer object.Release()
	_, err := index.Reader[any](ctx, index.Open(def, index.Recipe{Spec: spec}, object))
	return err
}

// claim reports whether a part is yet to be checked, which is then up to the caller.
func (w *walk) claim(p part) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen[p] || !w.counts(p.Name) {
		return false
	}
	w.seen[p] = true
	if p.at == (blob.Extent{}) {
		w.Files, w.Bytes = w.Files+1, w.Bytes+p.Size
	}
	return true
}

func (w *walk) tail(ctx context.Context, c *manifest.Content) error {
	records, err := manifest.ReadTail(ctx, w.pool, c.Tail)
	if culprit(c.Tail.Name, err) != c.Tail.Name {
		return w.pool.Stream(ctx, c.Tail.File, io.Discard) // the earlier part has a check of its own
	}
	if err == nil {
		_, err = replay(c, c.Tail.Name, records, map[string]int64{})
	}
	return err
}

func (w *walk) generation(ctx context.Context, g *manifest.Generation) error {
	if err := w.pool.Stream(ctx, g.File, io.Discard); err != nil {
		return err
	}
	object := w.pool.Acquire(g.File)
	defer object.Release()
	data, _, err := object.Read(ctx, g.Meta)
	if err == nil {
		_, err = genfile.Parse(g.Name, data, &g.Info) // the bytes are right, but the format may be newer
	}
	return err
}

// Err returns an error that matches errs.ErrCorrupt, or nil without damage.
func (v *Verified) Err() error {
	if len(v.Damage) == 0 {
		return nil
	}
	d := v.Damage[0]
	if len(v.Damage) == 1 {
		return errs.Corrupt(d.Object, "%s", d.Reason)
	}
	return errs.Corrupt(d.Object, "%s; %d objects are damaged in all", d.Reason, len(v.Damage))
}
