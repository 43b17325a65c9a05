package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/storage/disk"
)

const (
	// maxFaults bounds the attempts of one commit that may end in a store error.
	// Lost races do not count: each means that someone else made progress.
	maxFaults = 8
	// An attempt that took longer than maxLatency was stalled, which says nothing
	// of the store.
	maxLatency = 50 * time.Millisecond
	// The longest pause is a latency doubled maxRivalry times.
	maxRivalry = 7
)

// ErrUnchanged is what a change returns if there is nothing left for it to do.
var ErrUnchanged = errors.New("unchanged")

// Commit adds a version, made by applying change to a clone of the head, and
// returns the new head. When it loses a race it applies change again to the
// winner. An attempt may have landed without Commit learning of it, so change
// must recognise its own effect and return ErrUnchanged.
//
// An error matches errs.ErrUnknownOutcome if the version may exist all the same.
func (c *Chain) Commit(ctx context.Context, change func(next *manifest.Manifest) error) (*manifest.Manifest, error) {
	if err := c.committing.Lock(ctx); err != nil {
		return nil, err
	}
	defer c.committing.Unlock()
	doubt := false // an attempt may have landed
	fail := func(err error) (*manifest.Manifest, error) {
		if doubt {
			err = errs.New(errs.ErrUnknownOutcome, "%w (the manifest may have been committed)", err)
		}
		return nil, err
	}
	head := c.Known() // it saves a request, but may be stale
	for faults, lost := 0, false; ; {
		fresh := head == nil // the head is read from the store for this attempt
		if fresh {
			var err error
			if head, err = c.head(ctx, lost); err != nil {
				return fail(err)
			}
		}
		next := head.Clone()
		next.Version, next.Parent = head.Version+1, head.ID
		if err := change(next); err != nil && !fresh {
			head = nil // judge it on the real head
			continue
		} else if errors.Is(err, ErrUnchanged) {
			if err := c.Sync(); err != nil {
				return fail(err)
			}
			return head, nil
		} else if err != nil {
			return fail(err)
		}

		start := time.Now()
		err := c.attempt(ctx, next)
		switch {
		case err == nil:
			c.rivalry = max(c.rivalry-1, 0)
			return next, nil
		case errors.Is(err, errs.ErrExist):
			lost = true
			if !fresh {
				head = nil // it was behind, which is no race
				continue
			}
		case errors.Is(err, errs.ErrUnknownOutcome):
			doubt = true
			faults++
			if faults == maxFaults {
				return nil, err
			}
		default:
			return fail(err)
		}
		// Rivals spread out over a time that follows the store's latency.
		latency := min(time.Since(start), maxLatency)
		c.rivalry = min(c.rivalry+2, maxRivalry)
		if err := retry.Wait(ctx, c.rivalry, latency, latency<<maxRivalry); err != nil {
			return fail(err)
		}
		head = nil
	}
}

// Start commits the first version of a branch, or returns errs.ErrExist. It
// leaves no hint, which could only save a listing of one name.
func (c *Chain) Start(ctx context.Context, first *manifest.Manifest) (err error) {
	first.Version, first.Parent, first.Base, first.Floor = 1, "", 1, 1
	for range maxFaults {
		if err = c.create(ctx, first); !errors.Is(err, errs.ErrUnknownOutcome) {
			break
		}
	}
	if errors.Is(err, errs.ErrExist) {
		// It may be an earlier attempt of ours, landing late.
		if m, readErr := c.Get(ctx, 1); readErr == nil && m.Lineage == first.Lineage {
			return c.Sync()
		}
	}
	return err
}

// attempt tries once to add a version, and checks that it is genuine.
func (c *Chain) attempt(ctx context.Context, m *manifest.Manifest) error {
	if err := c.create(ctx, m); err != nil {
		return err
	}
	c.announce(ctx, m.Version)
	if ok, err := c.genuine(ctx, m); err != nil {
		return errs.New(errs.ErrUnknownOutcome, "checking %s: %w", c.Dir.Manifest(m.Version), err)
	} else if !ok {
		return errs.New(errs.ErrUnknownOutcome, "%s was collected during its commit", c.Dir.Manifest(m.Version-1))
	}
	c.learn(m)
	return nil
}

// create stores a version, after the annexes that it needs. Those of an attempt that fails
// are left to collection, unless they may be what filled the disk: collection itself needs
// room for a version.
func (c *Chain) create(ctx context.Context, m *manifest.Manifest) error {
	if c.Probe != nil {
		if err := c.Probe(ctx); err != nil {
			return err
		}
	}
	unannexed := *m
	made := m.Annex(ctx, c.Store, c.Dir, sizes.Of(c))
	err := c.put(ctx, m)
	if len(made) == 0 || !errors.Is(err, errs.ErrNoSpace) || errors.Is(err, errs.ErrUnknownOutcome) {
		return err
	}
	for _, f := range made {
		_ = c.Store.Delete(ctx, f.Name) // or collection does
	}
	*m = unannexed
	return c.put(ctx, m)
}

// put stores a version under a new ID, and after a lost reply reads that
// back. No ID is ever sent twice: a second copy, landing after the first
// was collected, could vouch for a child that is not genuine.
func (c *Chain) put(ctx context.Context, m *manifest.Manifest) error {
	name := c.Dir.Manifest(m.Version)
	m.ID, m.Time = manifest.NewID(), c.Now().UTC()
	data, err := m.Encode()
	if err = errors.Join(err, ctx.Err()); err != nil {
		return fmt.Errorf("committing %s: %w", name, err)
	}
	if err = c.Store.Create(ctx, name, data); err == nil || errors.Is(err, errs.ErrExist) {
		return err
	} else if errors.Is(err, disk.ErrNotBegun) {
		return fmt.Errorf("committing %s: %w", name, err)
	}
	id, readErr := c.readID(ctx, m.Version)
	switch {
	case readErr == nil && id == m.ID && c.Sync() == nil:
		return nil
	case readErr == nil && id == "" && errors.Is(err, errs.ErrNoSpace):
		return fmt.Errorf("committing %s: %w", name, err)
	default:
		return errs.New(errs.ErrUnknownOutcome, "committing %s: %w", name, err)
	}
}
