package freshet

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog/gc"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/store"
)

// A DB is an open database.
type DB struct{ engine *engine.Engine }

// Open opens the database in a directory, and creates it if it is absent.
func Open(ctx context.Context, dir string, opts ...Option) (*DB, error) {
	if dir == "" {
		return nil, errs.Invalid("the database's directory is empty")
	}
	if strings.Contains(dir, "://") {
		return nil, errs.Invalid("%q is a URL, not a directory; pass a store for it to OpenStore", dir)
	}
	return OpenStore(ctx, store.NewLocal(dir), opts...)
}

// OpenStore opens the database in a store, and creates it if it is absent.
func OpenStore(ctx context.Context, st store.Store, opts ...Option) (*DB, error) {
	if st == nil {
		return nil, errs.Invalid("the store is nil")
	}
	var cfg engine.Config
	apply(&cfg, opts)
	e, err := engine.Open(ctx, st, cfg)
	if err != nil {
		return nil, err
	}
	return &DB{e}, nil
}

// apply runs options on their target.
func apply[T any, O ~func(*T)](target *T, opts []O) {
	for _, opt := range opts {
		if opt != nil {
			opt(target)
		}
	}
}

// Close makes buffered writes durable, finishes the flushes that are due, and
// lets the next writer in, also after [ErrFailed]. If an object store is down, it
// says so, and only this process can then follow without [WithTakeover]. Open
// snapshots, scans and feeds stay valid.
func (db *DB) Close() error { return db.engine.Close() }

// asWriter runs fn, if the handle is open for writing.
func (db *DB) asWriter(fn func(*engine.Writer) error) error {
	w, err := db.engine.Writer()
	if err != nil {
		return err
	}
	return fn(w)
}

func (db *DB) write(ctx context.Context, ops []settle.Op, advances []engine.Advance) (settle.Result, error) {
	w, err := db.engine.Writer()
	if err != nil {
		return settle.Result{}, cmp.Or(ctx.Err(), err)
	}
	return w.Write(ctx, ops, advances)
}

// EnsureTable returns the named table, and creates it if it is absent. A stored
// table must serve spec: it may have more nullable columns, wider types and more
// indexes, and is otherwise [ErrConflict], unless [TableSpec.Evolve] can mend that.
func (db *DB) EnsureTable(ctx context.Context, name string, spec TableSpec) (*Table, error) {
	ref, err := db.engine.EnsureTable(ctx, name, spec.internal(), spec.Evolve)
	if err != nil {
		return nil, err
	}
	return &Table{db: db, ref: ref}, nil
}

// Table returns the named table, or [ErrNotFound].
func (db *DB) Table(name string) (*Table, error) { return db.table(nil, name) }

// table returns a table of a snapshot, or for nil of the present.
func (db *DB) table(snap *Snapshot, name string) (*Table, error) {
	s, err := db.acquire(snap)
	if err != nil {
		return nil, err
	}
	defer s.Release()
	at, err := s.Named(name)
	if err != nil {
		return nil, err
	}
	return &Table{db: db, snap: snap, ref: snapshot.TableRef{ID: s.Tables[at].ID, Name: name}}, nil
}

// Tables returns the names of the tables, in order.
func (db *DB) Tables() []string { return tableNames(db.engine.Peek()) }

func tableNames(s *snapshot.State) (names []string) {
	if s == nil {
		return nil
	}
	for _, t := range s.Tables {
		names = append(names, t.Def.Name)
	}
	slices.Sort(names)
	return names
}

// DropTable removes a table. Snapshots and tags keep it, and collection frees it.
func (db *DB) DropTable(ctx context.Context, name string) error {
	t, err := db.Table(name)
	if err != nil {
		return err
	}
	return db.asWriter(func(w *engine.Writer) error { return w.DropTable(ctx, t.ref) })
}

// Offsets returns the stored offset of each source.
func (db *DB) Offsets(ctx context.Context) (map[string]int64, error) {
	snap, err := db.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer snap.Close()
	return snap.Offsets(ctx)
}

// Sync makes buffered writes durable.
func (db *DB) Sync(ctx context.Context) error {
	return db.asWriter(func(w *engine.Writer) error { return w.Sequencer.Sync(ctx) })
}

// Flush moves every write before the call from the memtables to generations.
// Durability does not need it, and the engine flushes by itself.
func (db *DB) Flush(ctx context.Context) error {
	return db.asWriter(func(w *engine.Writer) error { return w.Flusher.Flush(ctx) })
}

// WaitForIndexes returns when the indexes cover the rows written before the call.
// Answers do not depend on it, only speed. It flushes if the memory budget has no
// room for the index of a memtable. A background compaction that overtakes a new
// index may yet leave its rows to be indexed again.
func (db *DB) WaitForIndexes(ctx context.Context) error {
	return db.asWriter(func(w *engine.Writer) error { return w.Indexer.WaitForIndexes(ctx) })
}

// Compact flushes, rewrites each table into as few generations as the size cap
// allows, without its dead and expired rows, and waits for the indexes.
func (db *DB) Compact(ctx context.Context) error {
	return db.asWriter(func(w *engine.Writer) error { return w.Compact(ctx) })
}

// Upgrade moves the database, with all its branches, to the newest stored format.
// Until then it keeps the format that it was made in, and so stays open to the
// release that made it. Afterwards older releases refuse it, running ones too, and
// there is no way back. It takes a writer, rewrites no data, and may be repeated.
func (db *DB) Upgrade(ctx context.Context) error {
	return db.asWriter(func(w *engine.Writer) error { return w.Upgrade(ctx) })
}

// Refresh brings a follower up to the writes that were acknowledged before the
// call. On a writer it does nothing.
func (db *DB) Refresh(ctx context.Context) error { return db.engine.Refresh(ctx) }

// GC deletes the logs, versions and files of the handle's branch that no tag, no
// branch, no snapshot of the writer and no version within the retention period
// and its cap needs. A writer does it in the background too.
func (db *DB) GC(ctx context.Context, opts ...GCOption) error {
	cfg := gcConfig{Period: db.engine.Config.Retention, Cap: db.engine.Config.RetentionCap}
	apply(&cfg, opts)
	if err := checkRetention(gc.Retention(cfg)); err != nil {
		return err
	}
	return db.engine.Collector.Collect(ctx, gc.Retention(cfg))
}

func checkRetention(r gc.Retention) error {
	switch {
	case r.Period != nil && *r.Period < 0:
		return errs.Invalid("the retention is %v, and must not be negative", *r.Period)
	case r.Cap != nil && *r.Cap < 0:
		return errs.Invalid("the retention cap is %d, and must not be negative", *r.Cap)
	default:
		return nil
	}
}

// A GCOption configures [DB.GC].
type GCOption func(*gcConfig)

type gcConfig gc.Retention

// Retain makes one collection use another retention period than the stored one.
func Retain(d time.Duration) GCOption { return func(c *gcConfig) { c.Period = &d } }

// RetainAtMost makes one collection use another cap than that of [WithRetentionCap], in any format.
// Zero is none.
func RetainAtMost(bytes int64) GCOption { return func(c *gcConfig) { c.Cap = &bytes } }
