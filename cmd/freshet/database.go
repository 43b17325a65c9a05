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

// using runs fn on a database that exists, and closes it.
func (a *app) using(ctx context.Context, location string, fn func(*freshet.DB) error, opts ...freshet.Option) error {
	db, err := a.open(ctx, location, append(opts, freshet.WithMustExist())...)
	if err != nil {
		return err
	}
	return closing(db, fn(db))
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

// reading runs fn on the database as it is now, and changes nothing.
func (a *app) reading(ctx context.Context, location string, fn func(*freshet.DB) error) error {
	return a.using(ctx, location, fn, freshet.WithReadOnly(), freshet.WithRefreshInterval(0))
}

// maintaining runs fn on a handle that may tag, fork, copy and collect beside the writer.
func (a *app) maintaining(ctx context.Context, location string, fn func(*freshet.DB) error, opts ...freshet.Option) error {
	return a.using(ctx, location, fn, append(opts, freshet.WithMaintenance(), freshet.WithRefreshInterval(0))...)
}

// writerFlags are those of every command that opens a database as its writer.
type writerFlags struct {
	takeover         bool
	memtable, memory byteSize
	retention        period
}

func addWriterFlags(cmd *cobra.Command) *writerFlags {
	w, f := &writerFlags{}, cmd.Flags()
	f.BoolVar(&w.takeover, "takeover", false, "on an object store, replace a writer that has not closed")
	f.Var(&w.memtable, "memtable-size", "flush after this much has been written (default 64MiB)")
	f.Var(&w.memory, "memory", "the budget for memtables, index builds and caches (default 1GiB)")
	f.Var(&w.retention, "retention", "store how long old versions stay readable (1h in a new database)")
	return w
}

func (w *writerFlags) options() (opts []freshet.Option) {
	if w.takeover {
		opts = append(opts, freshet.WithTakeover())
	}
	if w.memtable > 0 {
		opts = append(opts, freshet.WithMemtableSize(int64(w.memtable)))
	}
	if w.memory > 0 {
		opts = append(opts, freshet.WithMemoryBudget(int64(w.memory)))
	}
	if w.retention.given {
		opts = append(opts, freshet.WithRetention(w.retention.Duration))
	}
	return opts
}

// writing runs fn as the writer of a database that exists.
func (a *app) writing(ctx context.Context, location string, w *writerFlags, fn func(*freshet.DB) error) error {
	return a.using(ctx, location, fn, w.options()...)
}

// writingTable runs fn as the writer, on the table that the arguments DB TABLE name.
func (a *app) writingTable(ctx context.Context, args []string, w *writerFlags, fn func(*freshet.DB, *freshet.Table) error) error {
	return a.writing(ctx, args[0], w, func(db *freshet.DB) error {
		table, err := db.Table(args[1])
		if err != nil {
			return err
		}
		return fn(db, table)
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

// readingTable runs fn on the table that the arguments DB TABLE name, as it is now or at --at.
func (a *app) readingTable(cmd *cobra.Command, args []string, fn func(*freshet.Table) error) error {
	at, err := atOptions(cmd)
	if err != nil {
		return err
	}
	return a.reading(cmd.Context(), args[0], func(db *freshet.DB) error {
		snap, err := db.Snapshot(cmd.Context(), at...)
		if err != nil {
			return err
		}
		defer snap.Close()
		table, err := snap.Table(args[1])
		if err != nil {
			return err
		}
		return fn(table)
	})
}
