// Package shard spreads the keys of a table over several databases, each with a writer of its own.
//
// The shards of a set are ordinary databases, side by side under one root: a folder, or a prefix
// of an object store. [Ensure] records their number there, [Name] says where each one is, and a
// [Router] says which one has a key. The freshet command, and so the Spark package, route with
// this package, so a Go service finds what a Spark job wrote. It never opens a shard.
package shard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/probe"
	"github.com/freshet-db/freshet/store"
)

const (
	recordName = "shards.json"
	probeDir   = "_probe"
	// format covers the record, the names of the shards and the hash.
	format    = 1
	maxShards = 10_000
)

type record struct {
	Format int `json:"format"`
	Shards int `json:"shards"`
}

// Name returns the folder or prefix of a shard below the root. Shards are numbered from zero.
func Name(shard int) string { return fmt.Sprintf("shard-%04d", shard) }

// Count returns the number of shards that is recorded in a root, or freshet.ErrNotFound.
func Count(ctx context.Context, root store.Store) (int, error) {
	data, err := root.Get(ctx, recordName)
	if errors.Is(err, store.ErrNotFound) {
		return 0, errs.New(errs.ErrNotFound, "there is no set of shards: %s is missing", recordName)
	} else if err != nil {
		return 0, err
	}
	var r record
	switch err := json.Unmarshal(data, &r); {
	case r.Format > format:
		return 0, errs.NewerFormat(recordName, r.Format, format)
	case err != nil || r.Format != format || checkCount(r.Shards) != nil:
		return 0, errs.Corrupt(recordName, "%.80q is not a record of shards", data)
	}
	return r.Shards, nil
}

// Ensure records the number of shards, from 1 to 10,000, in an empty root. It creates no database.
//
// The number never changes, since a key would then have a row in two shards. Another number than
// the recorded one is freshet.ErrConflict, and so is a root that has objects but no record.
func Ensure(ctx context.Context, root store.Store, shards int) error {
	if err := checkCount(shards); err != nil {
		return err
	}
	stored, err := Count(ctx, root)
	if errors.Is(err, errs.ErrNotFound) {
		// Whatever create says, the record decides: a rival may have won, or a reply been lost.
		createErr := create(ctx, root, shards)
		stored, err = Count(ctx, root)
		if err != nil && createErr != nil {
			return createErr
		}
	}
	if err == nil && stored != shards {
		return errs.New(errs.ErrConflict, "the set has %d shards, not %d; to change that, write its rows to a new root", stored, shards)
	}
	return err
}

func create(ctx context.Context, root store.Store, shards int) error {
	objects, err := root.List(ctx, "")
	if err != nil {
		return err
	}
	for _, o := range objects {
		// An unfinished record or a probe is a rival's, or was left by a crash.
		if disk.FinalName(o.Name) != recordName && path.Dir(o.Name) != probeDir {
			return errs.New(errs.ErrConflict, "a new set of shards needs an empty root, and this one has %q", o.Name)
		}
	}
	if err := probe.Check(ctx, root, probeDir); err != nil {
		return err
	}
	data, err := json.Marshal(record{Format: format, Shards: shards})
	if err != nil {
		return err
	}
	return root.Create(ctx, recordName, append(data, '\n'))
}

func checkCount(shards int) error {
	if shards < 1 || shards > maxShards {
		return errs.Invalid("the number of shards must be from 1 to %d, not %d", maxShards, shards)
	}
	return nil
}
