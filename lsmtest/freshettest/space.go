package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
)

// checkFullDisk fills the disk, and requires that it can still be read and collected.
func (a *adapter) checkFullDisk(ctx context.Context, d dice) error {
	s, err := a.goOn(ctx, d, neverLarge)
	for i := 0; i < 2 && err == nil; i++ {
		err = cmp.Or(s.db.Flush(ctx), s.write(ctx, s.batch(2, keyedOps...)))
	}
	if err == nil && d.oneIn(2) {
		err = s.db.Flush(ctx)
	}
	var c change
	if err == nil {
		c, err = pick(d, s.aWrite, s.aMerge, s.aName, s.someUpkeep, s.someUpkeep)(ctx)
	}
	if err != nil {
		return err
	}
	return s.checkOutcome(ctx, c, func() (outcome, problem error) {
		disk := s.storage.disks[len(s.storage.disks)-1]
		disk.SetCapacity(disk.Used() + pick[int64](d, 0, 0, 500, 3000))
		defer disk.SetCapacity(-1)
		s.faulted = true
		if outcome = c.call(retry.Hurry(ctx)); outcome != nil {
			problem = refused("a call on a full disk", outcome, freshet.ErrNoSpace)
		}
		_, err := s.contentsIn(ctx, s.storage.store, s.branch)
		if err = cmp.Or(err, s.collect(ctx, d.oneIn(3))); err != nil {
			problem = fmt.Errorf("on a full disk: %w", err)
		}
		return outcome, problem
	})
}

// collect keeps no past, and is the work of the writer or of a handle apart.
func (a *adapter) collect(ctx context.Context, apart bool) error {
	if !apart {
		return a.db.GC(ctx, freshet.Retain(0))
	}
	db, err := a.openMaintainer(ctx)
	if err != nil {
		return err
	}
	return errors.Join(db.GC(ctx, freshet.Retain(0)), db.Close())
}

// checkSwept lets go of every tag and branch. A compaction must then leave no dead row, and a
// collection no file that the tables can do without.
func (a *adapter) checkSwept(ctx context.Context, d dice) error {
	a.tuning = func(c *engine.Config) { c.Manual = true }
	err := a.Switch(ctx, mainBranch)
	for _, name := range slices.Sorted(maps.Keys(a.tags)) {
		if a.tags[name] == mainBranch {
			err = cmp.Or(err, a.DeleteTag(ctx, name))
		}
	}
	for len(a.parents) > 0 {
		for _, name := range slices.Sorted(maps.Keys(a.parents)) {
			if !slices.Contains(slices.Collect(maps.Values(a.parents)), name) {
				err = cmp.Or(err, a.DeleteBranch(ctx, name))
			}
		}
	}
	if err = cmp.Or(err, a.Compact(ctx), a.Switch(ctx, mainBranch)); err != nil {
		return err
	}
	if err := a.collect(ctx, d.oneIn(2)); err != nil {
		return err
	}
	var rowBytes int64
	for _, t := range a.db.Stats().Tables {
		if rowBytes += t.Bytes; t.DeadRows > 0 || t.MemtableRows > 0 || t.Generations > 1 && !a.opts.Tiny {
			return fmt.Errorf("a compaction has left %+v", t)
		}
		for _, x := range t.Indexes {
			rowBytes -= x.Bytes
		}
	}
	return a.checkLeft(ctx, rowBytes)
}

// checkLeft compares what is stored with what Verify reads, and with the bytes of generations in Stats.
func (a *adapter) checkLeft(ctx context.Context, rowBytes int64) error {
	const fenceBytes, mostManifests = 48, 3
	report, verifyErr := freshet.Verify(ctx, a.storage.store)
	objects, err := a.storage.store.List(ctx, "")
	if err = cmp.Or(verifyErr, err); err != nil {
		return err
	}
	left := freshet.VerifyReport{Branches: 1}
	for _, o := range objects {
		switch ext := path.Ext(o.Name); {
		case strings.Contains(o.Name, "/manifests/"):
			left.Manifests++
		case ext == manifest.ExtGeneration:
			rowBytes -= o.Size
			fallthrough
		case strings.Contains(o.Name, "/data/"), strings.Contains(o.Name, "/pins/"), strings.Contains(o.Name, "/annexes/"),
			ext == ".slot" && o.Size > fenceBytes:
			left.Files, left.Bytes = left.Files+1, left.Bytes+o.Size
		}
	}
	if !reflect.DeepEqual(report, left) || left.Manifests > mostManifests || rowBytes != 0 {
		return fmt.Errorf("a collection has left %v, of which Verify reads %+v; Stats has %d bytes more", objects, report, rowBytes)
	}
	return nil
}
