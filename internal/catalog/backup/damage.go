package backup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/wal"
)

// cacheSize bounds the columns that a check or a salvage keeps in memory.
const cacheSize = 64 << 20

// Damage is an object that is not as it was written.
type Damage struct {
	Object string
	Reason string
}

// damageOf describes an error that reading an object gave, if that is damage.
// Any other error, such as a store's, says nothing of the object.
func damageOf(object string, err error) (Damage, bool) {
	switch {
	case errors.Is(err, errs.ErrCorrupt):
		_, reason := splitCorrupt(err)
		return Damage{object, reason}, true
	case errors.Is(err, errs.ErrNotFound), errors.Is(err, errs.ErrExpired):
		return Damage{object, "it is missing"}, true
	default:
		return Damage{}, false
	}
}

// culprit returns the object that is to blame for an error in reading another, which may need it.
func culprit(object string, err error) string {
	if errors.Is(err, errs.ErrCorrupt) {
		object, _ = splitCorrupt(err)
	}
	return object
}

// splitCorrupt undoes errs.Corrupt.
func splitCorrupt(err error) (object, reason string) {
	object, reason, _ = strings.Cut(err.Error(), " is damaged: ")
	return object[strings.LastIndex(object, " ")+1:], cmp.Or(reason, object)
}

// newPool returns a pool that never maps a file, since a mapped page that the
// disk cannot read ends the process.
func newPool(st store.Store) *blob.Pool {
	return &blob.Pool{Store: struct{ store.Store }{st}, Budget: budget.New(cacheSize)}
}

// newest returns the latest version of a branch that can be read, or nil, and
// what is wrong with those after it.
func newest(ctx context.Context, st store.Store, dir manifest.Dir) (m *manifest.Manifest, damage []Damage, err error) {
	// If the newest version is lost, only the hint, which is written after it, can tell.
	var hint struct{ Version uint64 }
	if data, err := st.Get(ctx, dir.Hint()); err == nil {
		_ = json.Unmarshal(data, &hint) // a malformed hint is no hint
	}
	chain := &catalog.Chain{Store: st, Dir: dir, NoHint: true}
	if m, err = chain.Head(ctx); errors.Is(err, errs.ErrCorrupt) {
		m, damage, err = newestWhole(ctx, chain)
	}
	if err == nil && m != nil && hint.Version > m.Version+uint64(len(damage)) {
		damage = append(damage, Damage{dir.Manifest(hint.Version), "it is missing, unless " + dir.Hint() + " is wrong to name it"})
	}
	return m, slices.Compact(damage), err // a run of versions may rest on one annex
}

// newestWhole returns the latest version that can be read, and what is wrong with each after it.
func newestWhole(ctx context.Context, chain *catalog.Chain) (*manifest.Manifest, []Damage, error) {
	versions, err := chain.Versions(ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(versions) == 0 {
		return nil, []Damage{{chain.Dir.Manifests(), "every manifest is missing"}}, nil
	}
	slices.Sort(versions)
	var damage []Damage
	reader := chain.Reader()
	for _, version := range slices.Backward(versions) {
		m, err := chain.Read(ctx, reader, version)
		d, damaged := damageOf(culprit(chain.Dir.Manifest(version), err), err)
		if !damaged {
			return m, damage, err
		}
		damage = append(damage, d)
	}
	return nil, damage, nil
}

// readLog returns the records from a mark up to the first damage, if there is any.
func readLog(ctx context.Context, st store.Store, dir manifest.Dir, from wal.Position) (records [][]byte, damage *Damage, err error) {
	bad, err := wal.Salvage(ctx, st, dir.Log(), from, func(record []byte) error {
		records = append(records, bytes.Clone(record))
		return nil
	})
	if bad != nil {
		file, reason := splitCorrupt(bad) // on a disk, it is named by its path
		damage = &Damage{path.Join(dir.Log(), filepath.Base(file)), reason}
	}
	return records, damage, err
}

// replay decodes the records of an object in order, and returns how many of them
// fit the content. It applies their offsets to the map.
func replay(c *manifest.Content, object string, records [][]byte, offsets map[string]int64) (int, error) {
	for i, data := range records {
		b, err := record.Decode(data, c.Hasher, c.Def)
		if err == nil && b.After > c.Spliced {
			err = errors.New("it follows a large change that the manifest lacks")
		}
		if err != nil {
			return i, errs.Corrupt(object, "record %d of %d does not replay: %v", i+1, len(records), err)
		}
		b.MoveOffsets(offsets)
	}
	return len(records), nil
}
