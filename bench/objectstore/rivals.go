package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

const rivals = 32

func (b *bench) writers(ctx context.Context) error {
	const writes, size = 100, 100
	db, err := b.open(ctx, "writers")
	if err != nil {
		return err
	}
	defer db.Close()
	table, err := db.EnsureTable(ctx, "t", spec)
	if err != nil {
		return err
	}
	rate := func(c cost) (string, bool) {
		perSecond := rivals * writes / c.time.Seconds()
		return fmt.Sprintf("at least 500 writes/s (%.0f)", perSecond), perSecond >= 500
	}
	return b.row("32 goroutines x 100 writes of 100 rows", rate, func() error {
		return parallel.Requests(ctx, rivals, func(ctx context.Context, w int) error {
			for i := range writes {
				if err := table.Upsert(ctx, rows((w*writes+i)*size, size, 1)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (b *bench) taggers(ctx context.Context) error {
	const each = 10
	db, err := b.open(ctx, "taggers", quiet)
	if err != nil {
		return err
	}
	defer db.Close()
	handles := make([]*freshet.DB, rivals)
	for i := range handles {
		if handles[i], err = b.open(ctx, "taggers", quiet, freshet.WithMaintenance()); err != nil {
			return err
		}
		defer handles[i].Close()
	}
	var tags []freshet.Tag
	noneLost := func(cost) (string, bool) {
		return fmt.Sprintf("none lost or failed (%d tags)", len(tags)), len(tags) == rivals*each
	}
	return b.row("32 handles x 10 tags, beside a writer", noneLost, func() (err error) {
		var group errgroup.Group
		done := make(chan struct{})
		group.Go(func() error { return keepWriting(ctx, db, done) })
		group.Go(func() error {
			defer close(done)
			return parallel.Requests(ctx, rivals, func(ctx context.Context, h int) error {
				for i := range each {
					if err := handles[h].CreateTag(ctx, fmt.Sprintf("h%d-%d", h, i)); err != nil {
						return err
					}
				}
				return nil
			})
		})
		if err = group.Wait(); err == nil {
			tags, err = db.Tags(ctx)
		}
		return err
	})
}

// keepWriting writes and flushes once a second.
func keepWriting(ctx context.Context, db *freshet.DB, done <-chan struct{}) error {
	for tick := time.Tick(time.Second); ; {
		if err := inOrder(func() error { return writeAll(ctx, db, 1, 100, 1) }, func() error { return db.Flush(ctx) }); err != nil {
			return err
		}
		select {
		case <-done:
			return nil
		case <-tick:
		}
	}
}

func (b *bench) latest(ctx context.Context) error {
	const versions = 10_000
	st, err := b.server.store(ctx, "versions")
	if err != nil {
		return err
	}
	// The chain is made in memory, where a commit is not three requests.
	chain := &catalog.Chain{Store: store.NewMemory(), Dir: manifest.Main, Now: time.Now}
	err = chain.Start(ctx, new(manifest.Manifest))
	for i := 1; i < versions && err == nil; i++ {
		_, err = chain.Commit(ctx, func(*manifest.Manifest) error { return nil })
	}
	if err != nil {
		return err
	}
	objects, err := chain.Store.List(ctx, "")
	if err != nil {
		return err
	}
	err = parallel.Requests(ctx, len(objects), func(ctx context.Context, i int) error {
		data, err := chain.Store.Get(ctx, objects[i].Name)
		if err != nil {
			return err
		}
		return st.Put(ctx, objects[i].Name, data)
	})
	if err != nil {
		return err
	}
	find := func() error {
		head, err := (&catalog.Chain{Store: st, Dir: manifest.Main}).Head(ctx)
		if err == nil && head.Version != versions {
			return fmt.Errorf("found version %d", head.Version)
		}
		return err
	}
	unlisted := func(c cost) (string, bool) {
		return "at most 5 requests, no listing", c.requests <= 5 && c.listings == 0
	}
	right := func(cost) (string, bool) { return "the right version", true } // or find fails
	return inOrder(
		func() error { return b.row("latest version among 10,000", unlisted, find) },
		func() error { return st.Delete(ctx, manifest.Main.Hint()) },
		func() error { return b.row("the same with no hint", right, find) },
	)
}
