package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/store/s3store"
)

func isURL(location string) bool { return strings.Contains(location, "://") }

// openStore returns the store at a path or an s3:// URL. It creates nothing.
func openStore(ctx context.Context, location string) (store.Store, error) {
	switch {
	case location == "":
		return nil, usagef("the path is empty")
	case strings.HasPrefix(location, "s3://"):
		return s3store.New(ctx, location)
	case isServer(location):
		return nil, usagef("only flush, compact and alter go to a server; give the database's own path, or use a Flight SQL driver")
	case isURL(location) || strings.HasPrefix(location, "s3:"):
		return nil, usagef("%q is neither a path nor of the form s3://bucket/prefix", location)
	}
	return store.NewLocal(location), nil
}

// open opens the branch that --branch names.
func (a *app) open(ctx context.Context, location string, opts ...freshet.Option) (*freshet.DB, error) {
	st, err := openStore(ctx, location)
	if err != nil {
		return nil, err
	}
	logger := slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	db, err := freshet.OpenStore(ctx, st, append(opts, freshet.WithBranch(a.branch), freshet.WithLogger(logger))...)
	return db, suggestTakeover(err, location)
}

func suggestTakeover(err error, location string) error {
	if errors.Is(err, freshet.ErrLocked) && isURL(location) {
		return fmt.Errorf("%w (--takeover)", err)
	}
	return err
}

// readOnly opens the database as it is now, and changes nothing.
func readOnly() []freshet.Option {
	return []freshet.Option{freshet.WithReadOnly(), freshet.WithRefreshInterval(0)}
}

// maintenance opens a handle that may tag, fork, copy and collect beside the writer.
func maintenance() []freshet.Option {
	return []freshet.Option{freshet.WithMaintenance(), freshet.WithRefreshInterval(0)}
}

// using runs fn on a database that exists, and closes it.
func (a *app) using(ctx context.Context, location string, opts []freshet.Option, fn func(*freshet.DB) error) error {
	db, err := a.open(ctx, location, append(opts, freshet.WithMustExist())...)
	if err != nil {
		return err
	}
	return closing(db, fn(db))
}

// A dbWork is what a command does with the database that its first argument names.
type dbWork func(ctx context.Context, db *freshet.DB, args []string) error

// dbCommand completes a command that does some work. It asks for the options once the flags are parsed.
func (a *app) dbCommand(options func() []freshet.Option, cmd *cobra.Command, work dbWork) *cobra.Command {
	return doing(cmd, func(ctx context.Context, args []string) error {
		return a.using(ctx, args[0], options(), func(db *freshet.DB) error { return work(ctx, db, args) })
	})
}

// writerCommand is dbCommand for the writer, with its flags.
func (a *app) writerCommand(cmd *cobra.Command, work dbWork) *cobra.Command {
	return a.dbCommand(addWriterFlags(cmd).options, cmd, work)
}

// closing closes a database, and adds a failure of that to err.
func closing(db *freshet.DB, err error) error {
	switch closeErr := db.Close(); {
	case closeErr == nil:
		return err
	case err == nil:
		return fmt.Errorf("closing the database: %w", closeErr)
	default:
		return fmt.Errorf("%w; closing the database: %w", err, closeErr)
	}
}

// writerFlags are those of every command that opens a database as its writer.
type writerFlags struct {
	takeover         bool
	memtable, memory int64
	retention        period
	retentionCap     limit
}

func addWriterFlags(cmd *cobra.Command) *writerFlags {
	w, f := &writerFlags{}, cmd.Flags()
	f.BoolVar(&w.takeover, "takeover", false, "on an object store, replace a writer that has not closed")
	f.Var(byteSize(&w.memtable), "memtable-size", "flush after this much has been written (default 64MiB)")
	f.Var(byteSize(&w.memory), "memory", "the budget for memtables, index builds and caches (default 1GiB)")
	f.Var(w.retention.flag(), "retention", "store how long old versions stay readable (1h in a new database)")
	f.Var(w.retentionCap.flag(), "retention-cap", "store the most disk that old versions may keep, or none (as in a new database)")
	return w
}

func (w *writerFlags) options() (opts []freshet.Option) {
	if w.takeover {
		opts = append(opts, freshet.WithTakeover())
	}
	if w.memtable > 0 {
		opts = append(opts, freshet.WithMemtableSize(w.memtable))
	}
	if w.memory > 0 {
		opts = append(opts, freshet.WithMemoryBudget(w.memory))
	}
	if w.retention.given {
		opts = append(opts, freshet.WithRetention(w.retention.Duration))
	}
	if w.retentionCap.given {
		opts = append(opts, freshet.WithRetentionCap(w.retentionCap.bytes))
	}
	return opts
}

// A table is an open table, with its database and the definition that it had when it was opened.
type table struct {
	*freshet.Table
	db   *freshet.DB
	spec freshet.TableSpec
}

// openTable opens a table of db by find, which is the Table method of db or of a snapshot of it.
func openTable(db *freshet.DB, find func(string) (*freshet.Table, error), name string) (table, error) {
	t, err := find(name)
	if err != nil {
		return table{}, err
	}
	spec, err := t.Spec()
	return table{t, db, spec}, err
}

// usingTable is using for one table.
func (a *app) usingTable(ctx context.Context, location, name string, opts []freshet.Option, fn func(table) error) error {
	return a.using(ctx, location, opts, func(db *freshet.DB) error {
		t, err := openTable(db, db.Table, name)
		if err != nil {
			return err
		}
		return fn(t)
	})
}

func addAtFlag(cmd *cobra.Command) {
	cmd.Flags().String("at", "", "read the state at a `TAG` or version")
}

// atOptions returns what --at chooses, if the command has it.
func atOptions(cmd *cobra.Command) ([]freshet.AtOption, error) {
	if at := cmd.Flag("at"); at != nil && at.Changed {
		return []freshet.AtOption{freshet.At(at.Value.String())}, nonEmpty(cmd, "at")
	}
	return nil, nil
}

func addMemoryFlag(cmd *cobra.Command) {
	cmd.Flags().Var(&memoryFlag{}, "memory", "the budget for sorts, groups and caches (default 1GiB)")
}

// A memoryFlag is the budget of a command that reads.
type memoryFlag struct{ bytes int64 }

func (m *memoryFlag) Type() string       { return "SIZE" }
func (m *memoryFlag) String() string     { return "" }
func (m *memoryFlag) Set(s string) error { return byteSize(&m.bytes).Set(s) }

// reading runs fn on the database at a location, as it is now or at --at.
func (a *app) reading(cmd *cobra.Command, location string, fn func(*freshet.DB, *freshet.Snapshot) error) error {
	at, err := atOptions(cmd)
	if err != nil {
		return err
	}
	opts := readOnly()
	if memory := cmd.Flag("memory"); memory != nil && memory.Changed {
		opts = append(opts, freshet.WithMemoryBudget(memory.Value.(*memoryFlag).bytes))
	}
	return a.using(cmd.Context(), location, opts, func(db *freshet.DB) error {
		snap, err := db.Snapshot(cmd.Context(), at...)
		if err != nil {
			return err
		}
		defer snap.Close()
		return fn(db, snap)
	})
}

// readingTable is reading for the table that the arguments DB TABLE name.
func (a *app) readingTable(cmd *cobra.Command, args []string, fn func(table) error) error {
	return a.reading(cmd, args[0], func(db *freshet.DB, snap *freshet.Snapshot) error {
		t, err := openTable(db, snap.Table, args[1])
		if err != nil {
			return err
		}
		return fn(t)
	})
}
