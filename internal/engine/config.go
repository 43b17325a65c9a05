package engine

import (
	"cmp"
	"log/slog"
	"runtime"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

const (
	defaultBudget         = 1 << 30
	defaultMemtableSize   = 64 << 20
	maxMemtableSize       = 1 << 30
	defaultGenerationSize = 256 << 20
	defaultRetention      = time.Hour
	defaultRefresh        = time.Second

	// A memtable is flushed once its oldest write has this age, which bounds the
	// log that a restart replays. On an object store each commit is a request.
	maxLogAge       = 10 * time.Minute
	maxObjectLogAge = time.Minute
)

// A Mode says what a handle may do.
type Mode uint8

// The modes.
const (
	ReadWrite   Mode = iota
	Maintenance      // reads, tags, branches and collection
	ReadOnly
)

// Config is the settings of a handle. Zero values mean the defaults, and the
// root package's options document them.
type Config struct {
	Mode      Mode
	Branch    string
	MustExist bool
	Takeover  bool
	NoHint    bool

	MemoryBudget   int64
	MemtableSize   int64
	GenerationSize int64
	Workers        int

	SyncInterval    time.Duration  // of buffered writes; zero for durable ones
	RefreshInterval time.Duration  // of a follower; negative for never
	Retention       *time.Duration // nil keeps the stored one
	RetentionCap    *int64         // likewise
	Logger          *slog.Logger

	// Err is the first fault that an option found in its argument.
	Err error

	Hooks
}

// Hooks are for tests.
type Hooks struct {
	// Manual turns off background work: flushes, compactions, indexing and
	// collection then happen only when called for.
	Manual bool
	// Format is that of a new database, if not the newest.
	Format int
	// DropHashBits weakens the key hash of a new database.
	DropHashBits uint8
	// Sizes are the thresholds, if not the default ones.
	Sizes       *sizes.Table
	SegmentSize int64
	// Now is the clock for all that is stored or expires: retention, kept deletes,
	// pins, and the age of the log.
	Now func() time.Time
	// Large is called before a large change waits for its turn, and after each pass: the
	// first, which drafts it, and those that catch up.
	Large func(passes int)
	// Opened receives the engine, for the methods that the root package hides.
	Opened func(*Engine)
}

func (c *Config) complete() error {
	if c.Err != nil {
		return c.Err
	}
	c.Sizes = cmp.Or(c.Sizes, sizes.Default())
	c.MemoryBudget = cmp.Or(c.MemoryBudget, max(defaultBudget, 4*min(c.MemtableSize, maxMemtableSize)))
	if c.MemoryBudget < c.Sizes.LeastBudget {
		return errs.Invalid("a memory budget of %d bytes is below the least, %d", c.MemoryBudget, c.Sizes.LeastBudget)
	}
	c.MemtableSize = cmp.Or(c.MemtableSize, min(defaultMemtableSize, c.MemoryBudget/6))
	// One memtable must be able to fill while another is flushed.
	c.MemtableSize = min(c.MemtableSize, c.MemoryBudget/4, maxMemtableSize)
	c.GenerationSize = cmp.Or(c.GenerationSize, defaultGenerationSize)
	c.Workers = cmp.Or(c.Workers, runtime.GOMAXPROCS(0))
	c.RefreshInterval = cmp.Or(c.RefreshInterval, defaultRefresh)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.Large == nil {
		c.Large = func(int) {}
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	return nil
}
