// Service keeps a product catalog up to date from a NATS JetStream stream,
// exactly once, and serves it over HTTP. It is meant to be read and copied:
//
//	catalog.go  the tables, and the events that change them
//	ingest.go   from messages to atomic writes, with offsets
//	serve.go    scans, searches and metrics
//	broker.go   a NATS server and sample events, for trying it out
//
// With no flags it runs its own server in a temporary directory:
//
//	go run ./service
//	curl 'localhost:8080/products?max_price=50'
//	curl 'localhost:8080/products/2'
//	curl 'localhost:8080/search?text=red+shoes'
//	curl 'localhost:8080/search?text=red&vector=1,0,0,0'
//	curl 'localhost:8080/similar?vector=1,0,0,0&limit=2'
//	curl 'localhost:8080/rejects'
//	curl 'localhost:8080/metrics'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet"
)

type config struct {
	dir, natsURL string
	port, batch  int
	memtable     int64
}

func main() {
	var cfg config
	flag.StringVar(&cfg.dir, "dir", "", "where to keep the data (default: a temporary directory)")
	flag.StringVar(&cfg.natsURL, "nats", "", "a server with the stream "+streamName+" (default: an embedded one, with samples)")
	flag.IntVar(&cfg.port, "port", 8080, "the HTTP port, on loopback")
	flag.IntVar(&cfg.batch, "batch", 1000, "the most events in one write")
	flag.Int64Var(&cfg.memtable, "memtable", 64<<20, "the bytes of writes that start a flush")
	flag.Parse()

	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, cfg, log)
	stop()
	if err != nil {
		// A restart is the whole of recovery: it resumes from the stored offset.
		log.Error("stopped", "error", err)
		os.Exit(1)
	}
}

// run serves until ctx ends or something fails.
func run(ctx context.Context, cfg config, log *slog.Logger) (err error) {
	if cfg.dir == "" {
		if cfg.dir, err = os.MkdirTemp("", "freshet-service"); err != nil {
			return err
		}
		defer os.RemoveAll(cfg.dir)
	}
	db, err := freshet.Open(ctx, filepath.Join(cfg.dir, "db"), freshet.WithLogger(log), freshet.WithMemtableSize(cfg.memtable))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	cat, err := openCatalog(ctx, db, log)
	if err != nil {
		return err
	}

	if cfg.natsURL == "" {
		b, err := startBroker(ctx, filepath.Join(cfg.dir, "nats"), samples)
		if err != nil {
			return fmt.Errorf("starting NATS: %w", err)
		}
		defer b.close()
		cfg.natsURL = b.server.ClientURL()
	}
	conn, err := nats.Connect(cfg.natsURL, nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}

	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", cfg.port))
	if err != nil {
		return err
	}
	web := &http.Server{Handler: cat.routes(), ReadHeaderTimeout: 10 * time.Second}
	log.Info("serving", "url", "http://"+listener.Addr().String()+"/products", "nats", conn.ConnectedUrlRedacted())

	group, running := errgroup.WithContext(ctx)
	context.AfterFunc(running, func() { web.Close() })
	group.Go(func() error { return web.Serve(listener) })
	group.Go(func() error { return cat.consume(running, js, cfg.batch) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}
