package delta

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/store"
)

// Upkeep deletes the files that have expired, writes a checkpoint of the latest
// version, and trims the log. Removed files stay for the table's own period, or
// for retention if that is longer; zero asks for nothing.
//
// The checkpoint follows the sweep, so that upkeep stays due until that is done. It
// precedes the trim, so that _last_checkpoint never names a deleted one.
func (t Table) Upkeep(ctx context.Context, retention time.Duration) error {
	t.Tombstones = true
	s, err := t.Load(ctx)
	if err != nil {
		return err
	} else if s == nil {
		return ErrNoCommit
	}
	retention, fileErr := s.Metadata.fileRetention(retention)
	logRetention, logErr := s.Metadata.period("delta.logRetentionDuration", 30*day)
	if err := cmp.Or(s.CheckWritable(), fileErr, logErr); err != nil {
		return err
	}
	now := time.Now()
	expired := now.Add(-retention).UnixMilli()
	maps.DeleteFunc(s.tombstones, func(_ fileKey, r *Remove) bool { return r.DeletionTimestamp <= expired })
	if err := t.sweep(ctx, s); err != nil {
		return err
	}
	if err := t.writeCheckpoint(ctx, s); err != nil {
		return err
	}
	if s.Metadata.Says("delta.enableExpiredLogCleanup", false) {
		return nil
	}
	cutoff := now.Add(-logRetention)
	if logRetention >= day { // the protocol counts whole days, from midnight UTC
		cutoff = cutoff.Truncate(day)
	}
	return t.trim(ctx, cutoff)
}

var ownName = regexp.MustCompile(`^(?:part-|deletion_vector_)([0-9a-f]{8})-([0-9a-f]{4})-8[0-9a-f-]{21}\.(?:zstd\.parquet|bin)`)

// MadeFor returns the version of the Commit that named a file, if one did. A local
// store's unfinished copy of the file counts too.
func MadeFor(name string) (version int64, ok bool) {
	m := ownName.FindStringSubmatch(name)
	if m == nil {
		return 0, false
	}
	version, err := strconv.ParseInt(m[1]+m[2], 16, 64)
	return version, err == nil
}

// sweep deletes the files that a Commit named for a version up to s, and that
// neither s nor its tombstones refer to. No later version can take them up.
func (t Table) sweep(ctx context.Context, s *Snapshot) error {
	kept := map[string]bool{}
	keep := func(name string, dv *DeletionVector) {
		kept[name] = true
		if dv != nil {
			if name, err := t.fileName(dv); err == nil { // otherwise it is inline, or not in the store
				kept[name] = true
			}
		}
	}
	for _, f := range s.Files {
		keep(f.Name, f.DeletionVector)
	}
	for key, r := range s.tombstones {
		keep(key.name, r.DeletionVector)
	}
	objects, err := t.Store.List(ctx, "")
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(objects, func(o store.Object) bool {
		version, own := MadeFor(o.Name)
		return !own || version > s.Version || kept[o.Name]
	})
	return parallel.Limit(ctx, 16, len(objects), func(i int) error { return t.Store.Delete(ctx, objects[i].Name) })
}

// versioned matches commits, checkpoints, version checksums and compacted commits.
var versioned = regexp.MustCompile(`^` + LogDir + `/(\d{20})\.(?:json|crc|checkpoint\..*|(\d{20}\.compacted\.json))$`)

// trim is the protocol's metadata cleanup. It keeps all that is needed to read the
// table as it was at the cutoff, and since.
func (t Table) trim(ctx context.Context, cutoff time.Time) error {
	objects, err := t.Store.List(ctx, LogDir)
	if err != nil {
		return err
	}
	first, err := t.checkpointAt(ctx, readListing(objects).checkpoints, cutoff)
	if err != nil {
		return err
	}
	// One at a time, and the oldest first: IsLatest takes a commit that has no
	// successor for the latest.
	slices.SortFunc(objects, func(a, b store.Object) int { return cmp.Compare(a.Name, b.Name) })
	for _, o := range objects {
		m := versioned.FindStringSubmatch(o.Name)
		if m == nil {
			continue
		}
		version, err := strconv.ParseInt(m[1], 10, 64)
		if compacted := m[2] != ""; err != nil || version > first || version == first && !compacted {
			continue
		}
		if err := t.Store.Delete(ctx, o.Name); err != nil {
			return err
		}
	}
	return nil
}

// checkpointAt returns the newest of some checkpoints whose version was committed by
// a time, or -1. A store tells no times, so it goes by those that commits record.
func (t Table) checkpointAt(ctx context.Context, versions []int64, at time.Time) (int64, error) {
	found := int64(-1)
	for _, version := range slices.Sorted(slices.Values(versions)) {
		commit, err := t.Store.Get(ctx, CommitName(version))
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return -1, err
		}
		if millis := commitTime(commit); millis > at.UnixMilli() {
			break
		} else if millis > 0 {
			found = version
		}
	}
	return found, nil
}

// commitTime returns the time in a commit's commitInfo, or zero.
func commitTime(commit []byte) int64 {
	for line := range bytes.Lines(commit) {
		var action struct{ CommitInfo *struct{ Timestamp int64 } }
		if json.Unmarshal(line, &action) == nil && action.CommitInfo != nil {
			return action.CommitInfo.Timestamp
		}
	}
	return 0
}
