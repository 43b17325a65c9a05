package lake

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/storage/probe"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

// PublishOptions configure [Publish]. The zero value is ready.
type PublishOptions struct {
	// Rewrite gives a mirror without deletion vectors, for readers that lack
	// them. A file is then written again whenever one of its rows dies. A mirror that
	// has had them loses them, but its protocol goes on naming the feature.
	Rewrite bool
	// RawNanos publishes nanosecond timestamps as integers. Otherwise they become
	// Delta's timestamps, and one that is not a whole microsecond is refused.
	RawNanos bool
	// Retention is how long a file stays in the store after it has left the
	// mirror, for readers of older versions. The mirror's own
	// delta.deletedFileRetentionDuration applies if this is zero or shorter.
	// With neither, it is seven days.
	Retention time.Duration
}

// A PublishResult says what [Publish] did.
type PublishResult struct {
	Version   int64 // of the Delta table
	Committed bool  // false if the mirror was up to date
	Rows      int64 // live in that version

	FilesWritten    int
	BytesWritten    int64 // of those files
	FilesRemoved    int
	DeletionVectors int // that were written
}

const publishAttempts = 10

// Publish makes the Delta table in dst a mirror of a table, with every write that
// was acknowledged before the call, or as the table's snapshot has it. It creates
// the mirror in an empty store, and later writes only what has changed. The table
// may be from a read-only handle, and several publishers may run at once.
//
// Readers see the old version or the new one. After an error the mirror is at the
// old one, unless the error matches ErrUnknownOutcome, or the result says that it
// was committed and only the upkeep failed. Publishing again is always safe.
//
// It is ErrConflict if dst holds anything but this table's mirror, or a later
// state of the table. A name, type or value that Delta cannot hold is ErrInvalid,
// and so is a store that ignores create-if-absent.
func Publish(ctx context.Context, table *freshet.Table, dst store.Store, opts PublishOptions) (PublishResult, error) {
	switch {
	case table == nil || dst == nil:
		return PublishResult{}, errs.Invalid("the table or the store is nil")
	case opts.Retention < 0:
		return PublishResult{}, errs.Invalid("the retention %v is negative", opts.Retention)
	}
	log := delta.Table{Store: dst}
	for attempt := 0; ; attempt++ {
		result, due, err := publishOnce(ctx, table, log, opts)
		if errors.Is(err, delta.ErrOvertaken) && attempt+1 < publishAttempts {
			if err = retry.Wait(ctx, attempt, 10*time.Millisecond, time.Second); err == nil {
				continue
			}
		}
		if err != nil {
			return PublishResult{}, fmt.Errorf("publishing table %q: %w", table.Name(), err)
		}
		if due {
			if err = log.Upkeep(ctx, opts.Retention); err != nil {
				err = fmt.Errorf("table %q is published as version %d, but the upkeep of the Delta table failed: %w", table.Name(), result.Version, err)
			}
		}
		return result, err
	}
}

// publishOnce tries to make the next version, and reports whether upkeep is due.
func publishOnce(ctx context.Context, table *freshet.Table, log delta.Table, opts PublishOptions) (_ PublishResult, due bool, err error) {
	defer parallel.Guard().End(&err)
	// The log is read first, so that no rival can have put a later state there.
	old, err := loadMirror(ctx, log)
	if err != nil {
		return PublishResult{}, false, err
	}
	view, err := table.Stack(ctx)
	if err != nil {
		return PublishResult{}, false, err
	}
	defer view.Close()

	u := &update{view: view, def: definition.Table(view.Definition()), store: log.Store, old: old, opts: opts, commit: delta.NewCommit(old.Version + 1)}
	if err := u.plan(ctx); err != nil {
		return PublishResult{}, false, err
	}
	u.result.Version = old.Version
	if len(u.commit.Actions) > 0 {
		if err := probe.Check(ctx, log.Store, delta.LogDir); err != nil {
			return PublishResult{}, false, err
		}
		if err = u.writeFiles(ctx); err == nil {
			err = log.Commit(ctx, u.commit)
		}
		if err != nil && !errors.Is(err, errs.ErrUnknownOutcome) {
			u.discard(ctx)
			// A rival's upkeep deletes the files of those who lost, even half written.
			if log.Store.ReadAt(ctx, delta.CommitName(u.commit.Version), make([]byte, 1), 0) == nil {
				err = delta.ErrOvertaken
			}
		}
		u.result.Version, u.result.Committed = u.commit.Version, true
	}
	return u.result, u.result.Version-max(old.Checkpoint, 0) >= old.Metadata.CheckpointInterval(), err
}

// loadMirror returns the latest snapshot, which is of version -1 in an empty store.
func loadMirror(ctx context.Context, log delta.Table) (*delta.Snapshot, error) {
	s, err := log.Load(ctx)
	if s != nil || err != nil && !errors.Is(err, delta.ErrNoCommit) {
		return s, err
	}
	objects, err := log.Store.List(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		_, debris := delta.MadeFor(o.Name)
		marker := strings.HasPrefix(o.Name, ".") || strings.HasSuffix(o.Name, "/")
		if !debris && !marker && !strings.HasPrefix(o.Name, delta.LogDir+"/") {
			return nil, errs.New(errs.ErrConflict, "the destination holds %q and no Delta table; choose an empty folder", o.Name)
		}
	}
	return &delta.Snapshot{Version: -1, Checkpoint: -1}, nil
}
