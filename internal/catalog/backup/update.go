package backup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/catalog/gc"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/store"
)

// This file updates an earlier copy.
//
// An update acts as a writer of the next epoch that has no ID. It stores its files under that
// epoch, reuses only those of the head, and then commits one version, provided that no writer or
// other update has. So the copy has the old state or the new at every moment, no name is used
// again once it may have been collected, and ordinary collection frees the old state and the
// debris of attempts that were cut short. In format 1 it stores nothing that is new to that.

// A Destination is a place that a copy of one branch may go to.
type Destination struct {
	chain   *catalog.Chain
	origin  string             // the lineage of the source
	earlier *manifest.Manifest // the head of the copy that is there, or nil
}

// Inspect returns the destination for a copy of a lineage. It refuses one that holds a database,
// unless update is set and that is an untouched copy of the same lineage.
func Inspect(ctx context.Context, chain *catalog.Chain, origin string, update bool) (Destination, error) {
	d := Destination{chain: chain, origin: origin}
	head, err := chain.Head(ctx)
	if errors.Is(err, catalog.ErrNoChain) {
		return d, nil
	} else if err != nil {
		return d, err
	}
	switch obstacle := d.obstacle(head); {
	case update && obstacle == "":
		d.earlier = head
		return d, nil
	case update:
		return d, errs.New(errOccupied, "%w, which %s; nothing was changed", errOccupied, obstacle)
	case obstacle == "":
		return d, fmt.Errorf("%w; to bring that copy up to date, give --update, or call DB.UpdateCopy", errOccupied)
	default:
		return d, errOccupied
	}
}

var errOccupied = errs.New(errs.ErrConflict, "the destination already holds a database")

// lineageOf returns the lineage of a copy: some random digits, and then a hash of them and the
// source's. So it is as unique as any other, and yet says where the copy is from.
func lineageOf(origin, random string) string {
	return fmt.Sprintf("%.16s%016x", random, xxhash.Sum64String(fmt.Sprintf("%.16s%s", random, origin)))
}

// obstacle says why a database may not be updated, or returns "".
func (d Destination) obstacle(head *manifest.Manifest) string {
	// A pin is named for the base that it was made on, and those that were copied are older than the
	// version which brought them. A copy that is made of the copy only reads it.
	added := func(p *manifest.Pin) bool {
		return p.Kind != manifest.Copy && d.chain.Dir.Parse(p.Object).Major >= head.Base
	}
	switch {
	case head.Lineage != lineageOf(d.origin, head.Lineage):
		return "is not marked as a copy of this database and branch"
	case head.Writer.ID != "":
		return "has been opened for writing since it was copied"
	case slices.ContainsFunc(head.Pins, added):
		return "has been given a tag or a branch since it was copied"
	default:
		return ""
	}
}

// update gives an earlier copy a state and some tags, in place of its own.
func (c *copier) update(ctx context.Context, d Destination, state branch.State, tags []*manifest.Pin) error {
	old := d.earlier
	if disk, ok := c.dst.Store.(store.Disk); ok { // there a writer replays before it commits
		unlock, err := disk.Lock(c.dst.Dir.Lock())
		if err != nil {
			return fmt.Errorf("the destination: %w", err)
		}
		defer unlock() //nolint:errcheck // all is durable by then
	}
	c.epoch, c.base, c.version = old.Writer.Epoch+1, old.Base, old.Version+1
	for f := range old.Files() {
		n := c.dst.Dir.Parse(f.Name)
		c.epochs[n.Minor] = n.Major
	}
	fresh := new(manifest.Manifest)
	var err error
	if fresh.Content, err = c.copyTables(ctx, state); err != nil {
		return err
	}
	fresh.Lineage, fresh.Format = old.Lineage, max(fresh.Format, old.Format)
	if fresh.Tail, err = c.extendTail(ctx, old.Tail, state.Records, fresh.Format); err != nil {
		return err
	}
	if err := c.copyTags(ctx, fresh, tags, tagsOf(old)); err != nil {
		return err
	}
	if err := c.syncFiles(); err != nil {
		return err
	}
	_, err = c.dst.Commit(ctx, func(next *manifest.Manifest) error {
		switch {
		case next.Tail != nil && next.Tail.File == fresh.Tail.File:
			return catalog.ErrUnchanged
		case next.Base != old.Base || d.obstacle(next) != "" || len(tagsOf(next)) != len(tagsOf(old)):
			return errs.New(errs.ErrConflict, "the destination was changed during the copy")
		}
		next.Content, next.Base = fresh.Content, next.Version
		next.Writer = manifest.Writer{Epoch: c.epoch, Finished: math.MaxUint64}
		next.Pins = append(slices.DeleteFunc(next.Pins, func(p *manifest.Pin) bool { return p.Kind == manifest.Tag }), fresh.Pins...)
		return nil
	})
	if err != nil {
		return err
	}
	if _, err := gc.Run(ctx, c.dst, gc.Retention{}, new(gc.Meter)); err != nil {
		return fmt.Errorf("the copy is up to date, but its old files stay until the next: %w", err)
	}
	return nil
}

// tagsOf returns a manifest's tags by name.
func tagsOf(m *manifest.Manifest) map[string]*manifest.Pin {
	tags := map[string]*manifest.Pin{}
	for _, p := range m.Pins {
		if p.Kind == manifest.Tag {
			tags[p.Name] = p
		}
	}
	return tags
}

// extendTail stores records as a tail, which shares what it can with an old one. Its last part
// is always new, even if that holds nothing: a follower knows by it that it must start afresh.
func (c *copier) extendTail(ctx context.Context, old *manifest.Tail, records [][]byte, format int) (*manifest.Tail, error) {
	shared, rest := old.Shared(records)
	lost := func(f blob.File) bool { return !c.has(f) }
	if format < manifest.Format2 || len(shared) >= sizes.Of(c.dst).TailParts || slices.ContainsFunc(shared, lost) {
		shared, rest = nil, records
	}
	if len(rest) == 0 {
		rest = [][]byte{record.Nothing()}
	}
	tail, err := manifest.WriteTail(ctx, c.dst.Store, c.newName(manifest.ExtTail), rest)
	if err != nil {
		return nil, err
	}
	tail.Before = shared
	return tail, nil
}
