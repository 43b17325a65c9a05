package freshet

import (
	"errors"
	"log/slog"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog/gc"
	"github.com/freshet-db/freshet/internal/engine"
)

// An Option configures [Open] or [OpenStore]. Only this package makes them.
type Option func(*engine.Config)

// positive returns an Option that stores a value, or reports that it is not positive.
func positive[T int | int64 | time.Duration](name string, value T, field func(*engine.Config) *T) Option {
	return func(c *engine.Config) {
		*field(c) = value
		if value <= 0 {
			c.Err = errors.Join(c.Err, errs.Invalid("%s is %v, and must be positive", name, value))
		}
	}
}

// WithMemoryBudget bounds the bytes that memtables, indexes in the making and
// caches take together. The default is 1 GiB, or four times the memtable size if
// that is more. Mapped files, and old memtables that open snapshots hold, do not count.
func WithMemoryBudget(bytes int64) Option {
	return positive("the memory budget", bytes, func(c *engine.Config) *int64 { return &c.MemoryBudget })
}

// WithMemtableSize sets the bytes of writes, over all tables, that start a flush.
// The default is 64 MiB, or a sixth of the memory budget if that is less. It is
// capped at 1 GiB, and at a quarter of the budget. Flushes start at half of it while
// the masks of a large change take over an eighth of the budget.
func WithMemtableSize(bytes int64) Option {
	return positive("the memtable size", bytes, func(c *engine.Config) *int64 { return &c.MemtableSize })
}

// WithGenerationSize caps the bytes of rows, uncompressed, that a compaction
// puts in one generation. The default is 256 MiB.
func WithGenerationSize(bytes int64) Option {
	return positive("the generation size", bytes, func(c *engine.Config) *int64 { return &c.GenerationSize })
}

// WithParallelism sets the cores that one scan, search or index build uses. The
// default is all of them.
func WithParallelism(n int) Option {
	return positive("the parallelism", n, func(c *engine.Config) *int { return &c.Workers })
}

// WithBufferedWrites acknowledges writes before they are durable, and syncs at
// the given interval. A crash loses the last writes since then, whole and from
// the end. [DB.Sync] and [DB.Close] make them durable.
func WithBufferedWrites(interval time.Duration) Option {
	return positive("the sync interval", interval, func(c *engine.Config) *time.Duration { return &c.SyncInterval })
}

// WithRetention sets how long a version stays readable after it is superseded,
// and how long deletes are kept for change feeds. A writer stores it in the
// database. A new database has one hour.
func WithRetention(d time.Duration) Option {
	return func(c *engine.Config) {
		c.Retention = &d
		c.Err = errors.Join(c.Err, checkRetention(gc.Retention{Period: &d}))
	}
}

// WithRetentionCap bounds the bytes that a branch keeps only for superseded versions, which are
// [DiskUsage.Retained]. Over it, the oldest versions expire before their retention period ends.
// Tags, branches and the writer's snapshots neither count nor are given up. A writer stores the
// cap in the database, which needs format 2. Zero removes it, and a new database has none.
func WithRetentionCap(bytes int64) Option {
	return func(c *engine.Config) {
		c.RetentionCap = &bytes
		c.Err = errors.Join(c.Err, checkRetention(gc.Retention{Cap: &bytes}))
	}
}

// WithBranch opens a branch other than "main".
func WithBranch(name string) Option { return func(c *engine.Config) { c.Branch = name } }

// WithLogger reports to a logger: failures as errors; takeovers and large changes as information;
// and at debug level each flush, compaction, index build, collection and stall. By default nothing is logged.
func WithLogger(logger *slog.Logger) Option { return func(c *engine.Config) { c.Logger = logger } }

// WithMustExist makes a missing database [ErrNotFound], instead of creating it.
func WithMustExist() Option { return func(c *engine.Config) { c.MustExist = true } }

// WithTakeover replaces a writer that has not closed, on an object store. The old
// one gets [ErrFenced] and loses nothing that it acknowledged. If another opens the
// database meanwhile, it is this Open that gets ErrFenced. On a disk it has no
// effect: the lock of a writer ends with its process.
func WithTakeover() Option { return func(c *engine.Config) { c.Takeover = true } }

// WithReadOnly opens a follower: a handle that changes nothing, works beside the
// writer, and catches up with it at each refresh.
func WithReadOnly() Option { return func(c *engine.Config) { c.Mode = engine.ReadOnly } }

// WithMaintenance opens a follower that may also tag, fork, copy and collect,
// beside the writer. It takes no lock and no epoch.
func WithMaintenance() Option { return func(c *engine.Config) { c.Mode = engine.Maintenance } }

// WithRefreshInterval sets how often a follower catches up. The default is one
// second. With zero, only [DB.Refresh] does.
func WithRefreshInterval(d time.Duration) Option {
	return func(c *engine.Config) {
		c.RefreshInterval = d
		if d <= 0 {
			c.RefreshInterval = -1
		}
	}
}

// WithoutVersionHint neither writes nor reads the object that points to the
// latest version. Finding that then takes a listing.
func WithoutVersionHint() Option { return func(c *engine.Config) { c.NoHint = true } }
