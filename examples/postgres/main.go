// Postgres mirrors the tables of a PostgreSQL publication, from a first copy
// onward, exactly once:
//
//	go run ./postgres postgres://user:password@localhost/shop
//
// It is meant to be read and copied:
//
//	copy.go     the first copy
//	stream.go   from replication messages to rows
//	writer.go   from rows to atomic writes, with the offset
//	tables.go   following the source's tables as they change
//	catalog.go  what the messages do not say
//	types.go    PostgreSQL's types
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/freshet-db/freshet"
)

type config struct {
	source, dir, publication string
	recopy                   bool
}

func main() {
	var cfg config
	flag.StringVar(&cfg.dir, "dir", "mirror", "where to keep the data")
	flag.StringVar(&cfg.publication, "publication", "freshet", "the publication to mirror")
	flag.BoolVar(&cfg.recopy, "recopy", false, "replace every table by a new copy, and go on from there")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: postgres [flags] CONNECTION-STRING")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	cfg.source = flag.Arg(0)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, cfg); ctx.Err() == nil {
		// A restart is the whole of recovery: it resumes from the stored offset.
		slog.Error("stopped: " + err.Error())
		os.Exit(1)
	}
}

// A mirror follows one publication. The replication slot is its one source of offsets.
type mirror struct {
	writer
	catalog
	replication *pgconn.PgConn
	tables      map[uint32]*table // by OID
	xid         uint32            // of the transaction in hand
}

// run mirrors until ctx ends or something fails.
func run(ctx context.Context, cfg config) (err error) {
	m := &mirror{catalog: catalog{publication: cfg.publication}}
	if m.sql, m.replication, err = connect(ctx, cfg.source); err != nil {
		return err
	}
	defer m.sql.Close(ctx)
	defer m.replication.Close(ctx)
	if err := errors.Join(m.checkPublication(ctx), m.checkStandbys(ctx)); err != nil {
		return err
	}

	if m.db, err = freshet.Open(ctx, cfg.dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.db.Close()) }()
	defer m.abandon()
	if err := m.findTables(); err != nil {
		return err
	}
	if err := m.findSlot(ctx, cfg.recopy); err != nil {
		return err
	}
	if m.durable() == uncopied {
		if err := m.copyAll(ctx); err != nil {
			return err
		}
	}
	return m.follow(ctx)
}

// connect opens a connection for SQL and one for replication, which spell values alike.
func connect(ctx context.Context, source string) (*pgx.Conn, *pgconn.PgConn, error) {
	cfg, err := pgx.ParseConfig(source)
	if err != nil {
		return nil, nil, err
	}
	maps.Copy(cfg.RuntimeParams, map[string]string{
		"client_encoding": "UTF8", "DateStyle": "ISO", "IntervalStyle": "iso_8601", "TimeZone": "UTC",
		"bytea_output": "hex", "extra_float_digits": "3",
		"row_security": "off", // an error is better than a copy of some of the rows
	})
	sql, err := pgx.ConnectConfig(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	cfg = cfg.Copy()
	cfg.RuntimeParams["replication"] = "database"
	replication, err := pgconn.ConnectConfig(ctx, &cfg.Config)
	if err != nil {
		sql.Close(ctx)
	}
	return sql, replication, err
}

// uncopied is the offset of a mirror whose first copy is still to be made.
const uncopied pglogrepl.LSN = 1

// findSlot reads the slot's name and offset, or chooses a name. That is stored before the slot
// is made, so a crash leaves no slot behind, and is random, so no other mirror has it.
func (m *mirror) findSlot(ctx context.Context, recopy bool) error {
	offsets, err := m.db.Offsets(ctx)
	if err != nil {
		return err
	}
	for source, offset := range offsets {
		m.slot = source
		m.offset.Store(offset)
	}
	switch {
	case len(offsets) == 0:
		m.slot = "freshet_" + strings.ToLower(rand.Text())
	case len(offsets) > 1 || !strings.HasPrefix(m.slot, "freshet_"):
		return errNoMirror
	case !recopy:
		return nil
	}
	var b freshet.Batch
	b.ResetOffset(m.slot)
	b.Advance(m.slot, 0, int64(uncopied))
	m.offset.Store(int64(uncopied))
	_, err = m.db.Write(ctx, &b)
	return err
}

var errNoMirror = errors.New("the directory holds a database that is no mirror; choose another with -dir")

// lost returns the error for something that the stream cannot make good.
func lost(format string, args ...any) error {
	return fmt.Errorf(format+"; run once with -recopy", args...)
}
