package freshet

import (
	"cmp"
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/snapshot"
)

// A Snapshot is every table as of one moment. Taking one copies nothing, and it
// never holds up a writer, but until it is closed it keeps the memtables and files
// of that moment. Its clock stands still: a row that expires later stays in it.
//
// Collection spares the snapshots of the writer. Those of other handles are safe
// for the retention period, and may get [ErrExpired] after it.
type Snapshot struct {
	db    *DB
	taken time.Time                      // the clock by which its rows expire
	state atomic.Pointer[snapshot.State] // nil once closed
}

// An AtOption chooses a past state, for [DB.Snapshot] and [DB.CopyTo].
type AtOption func(*point)

type point struct {
	engine.Point
	chosen bool
}

// At chooses a tag, or a version if the name is a number.
func At(name string) AtOption {
	if version, err := strconv.ParseUint(name, 10, 64); err == nil {
		return AtVersion(version)
	}
	return func(p *point) { *p = point{engine.Point{Tag: name}, true} }
}

// AtVersion chooses a version of the manifest, as [Stats.Version] gives it. That
// has the writes which were flushed by then.
func AtVersion(version uint64) AtOption {
	return func(p *point) { *p = point{engine.Point{Version: version}, true} }
}

func pointOf(opts []AtOption) (engine.Point, error) {
	var p point
	apply(&p, opts)
	if p.chosen && p.Point == (engine.Point{}) {
		return p.Point, errs.Invalid("a tag is not empty, and versions start at 1")
	}
	return p.Point, nil
}

// Snapshot returns the present state, or the one that an option chooses.
func (db *DB) Snapshot(ctx context.Context, opts ...AtOption) (*Snapshot, error) {
	p, err := pointOf(opts)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	s, err := db.engine.History.At(ctx, p)
	if err != nil {
		return nil, err
	}
	snap := &Snapshot{db: db, taken: db.engine.Config.Now()}
	snap.state.Store(s)
	return snap, nil
}

// acquire returns the state of a snapshot, or for nil the present one. The caller releases it.
func (db *DB) acquire(s *Snapshot) (*snapshot.State, error) {
	if s == nil {
		return db.engine.Acquire()
	}
	if state := s.state.Load(); state != nil && state.Acquire() {
		return state, nil
	}
	return nil, errs.New(errs.ErrClosed, "the snapshot is closed")
}

// Table returns the named table as the snapshot has it, or [ErrNotFound].
func (s *Snapshot) Table(name string) (*Table, error) { return s.db.table(s, name) }

// Tables returns the names of the tables, in order.
func (s *Snapshot) Tables() []string { return tableNames(s.state.Load()) }

// Offsets returns the offset of each source, which goes with exactly these rows.
func (s *Snapshot) Offsets(ctx context.Context) (map[string]int64, error) {
	state, err := s.db.acquire(s)
	if err != nil {
		return nil, err
	}
	defer state.Release()
	return branch.SourceOffsets(state.Offsets), ctx.Err()
}

// Close releases the snapshot. Scans that are under way go on.
func (s *Snapshot) Close() error {
	if state := s.state.Swap(nil); state != nil {
		state.Release()
	}
	return nil
}
