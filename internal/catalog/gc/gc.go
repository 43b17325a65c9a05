// Package gc deletes the objects of a branch that nothing needs any more, and measures
// what the others are kept for.
//
// It works from manifests alone, so it can run in any process. A branch collects
// only what it made; what its children share with it is held by their pins.
//
// Collection first commits a floor, the oldest version that stays readable. A
// file or an annex is part of an unbroken run of versions, so it is garbage if it
// is older than the floor version and neither that, a pin, nor a snapshot of the
// writer refers to it. A pin can only be committed on a version at or above the
// floor, so none can appear for a file that is being deleted.
package gc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/wal"
)

const (
	// The reserve is a file that collection gives up on a full disk, to have
	// room for the manifest that lets it delete.
	reserveName = "reserve"
	reserveSize = 64 << 10
)

// Reserve puts the reserve on a disk, if it is missing and there is room.
func Reserve(ctx context.Context, st store.Store) {
	if _, local := st.(store.Disk); local && st.ReadAt(ctx, reserveName, make([]byte, 1), reserveSize-1) != nil {
		_ = st.Put(ctx, reserveName, make([]byte, reserveSize))
	}
}

// Retention says what one collection keeps. Nil stands for what is stored.
type Retention struct {
	Period *time.Duration
	Cap    *int64 // in bytes, or zero for none
}

// A Result is what a collection did. It does not count the log, or the folders of deleted branches.
type Result struct {
	Floor           uint64
	Versions, Files int // deleted
	Bytes           int64
}

// A collection is one call of Run.
type collection struct {
	chain  *catalog.Chain
	meter  *Meter
	period time.Duration
	cap    int64
	Result
}

// Run collects what no version within the retention needs. An object that cannot be deleted,
// such as a mapped file on Windows, is an error that does not keep the others.
func Run(ctx context.Context, chain *catalog.Chain, keep Retention, meter *Meter) (Result, error) {
	head, err := chain.Head(ctx)
	if err != nil {
		return Result{}, err
	}
	if err := chain.Sync(); err != nil {
		return Result{}, err
	}
	c := &collection{chain: chain, meter: meter, period: *cmp.Or(keep.Period, &head.Retention), cap: *cmp.Or(keep.Cap, &head.RetentionCap)}
	trimErr := wal.Trim(ctx, chain.Store, chain.Dir.Log(), head.Log)
	err = c.collect(ctx, head)
	if errors.Is(err, errs.ErrNoSpace) {
		defer Reserve(ctx, chain.Store)
		err = errors.Join(c.sweep(ctx, head), chain.Store.Delete(ctx, reserveName))
		if err == nil {
			err = c.collect(ctx, head)
		}
	}
	return c.Result, errors.Join(trimErr, err)
}

// collect raises the floor, forgets the pins and branches that are finished with, and sweeps.
func (c *collection) collect(ctx context.Context, head *manifest.Manifest) error {
	chain := c.chain
	floor, err := findFloor(ctx, chain, head, chain.Now().Add(-c.period))
	if err == nil {
		floor, err = c.fitFloor(ctx, head, floor)
	}
	if err != nil {
		return err
	}
	gone, droppedErr := sweepDropped(ctx, chain, head.Dropped)
	abandoned, err := findAbandoned(ctx, chain, head)
	if err != nil {
		return err
	}
	advance := func(next *manifest.Manifest) error {
		before := *next
		next.Holds = slices.DeleteFunc(next.Holds, func(h manifest.Hold) bool { return chain.Now().After(h.Until) })
		allowed := floor
		for _, hold := range next.Holds {
			allowed = min(allowed, hold.Base)
		}
		next.Floor = max(next.Floor, allowed)
		next.Dropped = slices.DeleteFunc(next.Dropped, func(d manifest.Dir) bool { return slices.Contains(gone, d) })
		next.Pins = slices.DeleteFunc(next.Pins, func(p *manifest.Pin) bool {
			dead := slices.Contains(abandoned, p.Object)
			if dead && p.Kind == manifest.Fork {
				next.Dropped = append(next.Dropped, manifest.Dir(p.Name))
			}
			return dead
		})
		if next.Floor == before.Floor && len(next.Dropped) == len(before.Dropped) && len(next.Pins) == len(before.Pins) {
			return catalog.ErrUnchanged
		}
		return nil
	}
	if advance(head.Clone()) == nil {
		if head, err = chain.Commit(ctx, advance); err != nil {
			return err
		}
	}
	return errors.Join(droppedErr, c.sweep(ctx, head))
}

// findFloor returns the writer's version that was current at the cutoff.
func findFloor(ctx context.Context, chain *catalog.Chain, head *manifest.Manifest, cutoff time.Time) (uint64, error) {
	if !head.Time.After(cutoff) {
		return head.Base, nil
	}
	floor, view := head.Floor, chain.View(manifest.Scope{NoTables: true})
	for low, high := head.Floor, head.Version; high-low > 1; {
		mid := low + (high-low)/2
		m, err := view.Get(ctx, mid)
		switch {
		case errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrCorrupt):
			low = mid // another collector is past it, or it is of no use to anyone
		case err != nil:
			return 0, err
		case m.Time.After(cutoff):
			high = mid
		default:
			//mutant:version-expires-early
			low, floor = mid, max(floor, m.Base)
		}
	}
	return floor, nil
}

// sweep deletes what the floor of head allows.
func (c *collection) sweep(ctx context.Context, head *manifest.Manifest) error {
	chain := c.chain
	c.Floor = head.Floor
	floor, needed, err := findNeeded(ctx, chain, head)
	if errors.Is(err, errs.ErrNotFound) || errors.Is(err, manifest.ErrNoAnnex) {
		if later, headErr := chain.Head(ctx); headErr == nil && later.Version > head.Version {
			return nil // another collector has got further
		}
		return errs.Corrupt(string(chain.Dir), "nothing was collected, as a manifest is missing: %v", err)
	} else if err != nil {
		return err
	}
	objects, err := chain.Store.List(ctx, string(chain.Dir))
	if err != nil {
		return err
	}
	for _, name := range head.Writer.Held {
		needed[name] = true
	}
	var garbage, versions []store.Object
	for _, o := range objects {
		n := chain.Dir.Parse(o.Name)
		// A hint that is being written just now is no loss.
		strayHint := o.Name != chain.Dir.Hint() && disk.FinalName(o.Name) == chain.Dir.Hint()
		switch {
		case !predates(n, floor) && !strayHint || needed[o.Name]:
		case n.Kind == manifest.KindManifest:
			versions = append(versions, o)
		default:
			garbage = append(garbage, o)
		}
	}
	deleted, garbageErr := deleteAll(ctx, chain.Store, garbage)
	for _, o := range deleted {
		c.Files, c.Bytes = c.Files+1, c.Bytes+o.Size
	}
	// Strictly oldest first, and none past a failure: catalog.Chain depends on it.
	slices.SortFunc(versions, func(a, b store.Object) int { return cmp.Compare(a.Name, b.Name) })
	for _, o := range versions {
		if err := chain.Store.Delete(ctx, o.Name); err != nil {
			return errors.Join(garbageErr, err)
		}
		c.Versions, c.Bytes = c.Versions+1, c.Bytes+o.Size
	}
	return garbageErr
}

// deleteAll deletes as many of some objects as it can, and returns those.
func deleteAll(ctx context.Context, st store.Store, objects []store.Object) (deleted []store.Object, err error) {
	_, local := st.(store.Mapper)
	var mu sync.Mutex
	err = parallel.Despite(ctx, parallel.Width(!local), len(objects), func(i int) error {
		if err := st.Delete(ctx, objects[i].Name); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		deleted = append(deleted, objects[i])
		return nil
	})
	return deleted, err
}

// predates reports whether an object is older than the floor: it had been committed or
// abandoned by then, so no later version can bring it in.
func predates(n manifest.Name, floor *manifest.Manifest) bool {
	switch n.Kind {
	case manifest.KindManifest, manifest.KindPinned, manifest.KindAnnex:
		return n.Major < floor.Version
	case manifest.KindData:
		return cmp.Or(cmp.Compare(n.Major, floor.Writer.Epoch), cmp.Compare(n.Minor, floor.Writer.Finished)) < 0
	default:
		return false
	}
}

// Spares reports whether no collection up to a head can have deleted an object. If
// such an object is missing, that is damage and not expiry.
func Spares(ctx context.Context, chain *catalog.Chain, head *manifest.Manifest, name string) bool {
	if slices.ContainsFunc(head.Pins, func(p *manifest.Pin) bool { return p.Object == name }) {
		return true
	}
	for f := range head.Files() {
		if f.Name == name {
			return true
		}
	}
	floor, needed, err := findNeeded(ctx, chain, head)
	n := chain.Dir.Parse(name)
	return err == nil && (needed[name] || n.Kind != manifest.Unknown && !predates(n, floor))
}

// findNeeded returns the floor version, and the objects that it, the pins
// and the head refer to.
func findNeeded(ctx context.Context, chain *catalog.Chain, head *manifest.Manifest) (floor *manifest.Manifest, needed map[string]bool, err error) {
	names := []string{chain.Dir.Manifest(head.Floor)}
	for _, pin := range head.Pins {
		//mutant:collection-ignores-tags
		names = append(names, pin.Object)
	}
	var mu sync.Mutex
	needed, last := map[string]bool{}, new(manifest.Content)
	keep := func(name string, m *manifest.Manifest) {
		mu.Lock()
		defer mu.Unlock()
		needed[name] = true
		for _, f := range slices.AppendSeq(m.Annexes(), m.Without(last).Files()) {
			needed[f.Name] = true
		}
		last = &m.Content
	}
	keep(chain.Dir.Manifest(head.Version), head)
	reader := chain.Reader()
	err = parallel.Requests(ctx, len(names), func(ctx context.Context, i int) (err error) {
		var m *manifest.Manifest
		if i == 0 {
			m, err = chain.Read(ctx, reader, head.Floor)
			floor = m
		} else {
			m, err = reader.Read(ctx, names[i])
		}
		if err == nil {
			keep(names[i], m)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	// What has the floor's name is genuine only if the floor has not moved since.
	if later, err := chain.Head(ctx); err != nil {
		return nil, nil, err
	} else if later.Floor != head.Floor {
		return nil, nil, errs.ErrNotFound
	}
	return floor, needed, nil
}
