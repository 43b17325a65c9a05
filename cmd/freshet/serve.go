package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/server"
)

const (
	tokenVariable     = "FRESHET_TOKEN"
	readTokenVariable = "FRESHET_READ_TOKEN"
	drainTime         = 30 * time.Second
)

type serveFlags struct {
	server.Config
	listen, cert, key string
	refresh           period
	writer            *writerFlags
}

func serveCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve DB",
		Short: "Serve the tables to Python, JDBC and other Arrow Flight SQL clients",
		Long: `Serve the tables to Python, JDBC and other Arrow Flight SQL clients.

It follows the database, beside any writer. With --write it is the writer, and creates the database
if there is none. An address other than loopback needs TLS and a token. SIGTERM lets running calls
finish for up to 30 seconds, and then closes the database.`,
		Example: `  freshet serve data/shop
  freshet serve data/shop --write --token-file token.txt
  freshet serve data/shop --listen :8815 --read-token-file token.txt --tls-cert cert.pem --tls-key key.pem`,
	}
	s, f := &serveFlags{Config: server.Config{MaxCalls: 256}}, cmd.Flags()
	f.StringVar(&s.listen, "listen", "127.0.0.1:8815", "listen on `HOST:PORT`")
	f.BoolVar(&s.Write, "write", false, "be the writer, and take ingests, DELETE, flush, compact and alter")
	f.String("token-file", "", "ask every call for the token in `FILE` (default: $"+tokenVariable+")")
	f.String("read-token-file", "", "take the token in `FILE` for reads alone (default: $"+readTokenVariable+")")
	f.StringVar(&s.cert, "tls-cert", "", "use TLS, with the certificate in the PEM `FILE`")
	f.StringVar(&s.key, "tls-key", "", "the PEM `FILE` of that certificate's key")
	f.BoolVar(&s.Insecure, "insecure", false, "serve other machines even without TLS or a token")
	f.Var(atLeast(&s.MaxCalls, 1), "max-calls", "refuse queries and other calls beyond this many at once")
	f.Var(s.refresh.flag(), "refresh", "without --write, look for new writes this often (default 1s)")
	s.writer = addWriterFlags(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		g, listener, err := s.prepare(cmd)
		if err != nil {
			return err
		}
		defer listener.Close()
		db, err := a.open(ctx, args[0], s.options()...)
		if err != nil {
			return err
		}
		limitHeap(db.Stats().MemoryBudget)
		if err = server.Register(g, db, s.Config); err == nil {
			a.stderr.say("serving %s at %s", args[0], s.url(listener))
			err = serveUntilDone(ctx, g, listener)
		}
		return closing(db, err)
	})
}

// prepare reads the flags and takes the address, before a database is opened or made.
func (s *serveFlags) prepare(cmd *cobra.Command) (_ *grpc.Server, _ net.Listener, err error) {
	if err := s.check(cmd); err != nil {
		return nil, nil, err
	}
	if s.Token, err = readToken(cmd, "token-file", tokenVariable); err != nil {
		return nil, nil, err
	}
	if s.ReadToken, err = readToken(cmd, "read-token-file", readTokenVariable); err != nil {
		return nil, nil, err
	}
	if err := s.Validate(); err != nil {
		return nil, nil, err
	}
	opts := server.Options()
	if s.cert != "" {
		tls, err := credentials.NewServerTLSFromFile(s.cert, s.key)
		if err != nil {
			return nil, nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		opts = append(opts, grpc.Creds(tls))
	}
	address, err := net.ResolveTCPAddr("tcp", s.listen)
	if err != nil {
		return nil, nil, usagef("--listen: %w", err)
	}
	if !address.IP.IsLoopback() && !s.Insecure && (s.cert == "" || s.Token+s.ReadToken == "") {
		return nil, nil, usagef("other machines can reach %s: give --tls-cert, --tls-key and a token, or else --insecure", s.listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	return grpc.NewServer(opts...), listener, err
}

func (s *serveFlags) check(cmd *cobra.Command) error {
	switch w := s.writer; {
	case (s.cert == "") != (s.key == ""):
		return usagef("--tls-cert and --tls-key go together")
	case !s.Write && (w.takeover || w.memtable > 0 || w.retention.given || w.retentionCap.given):
		return usagef("--takeover, --memtable-size, --retention and --retention-cap need --write")
	case s.Write && s.refresh.given:
		return usagef("--refresh is for a follower; the writer is never behind")
	}
	return nonEmpty(cmd, "listen", "tls-cert", "tls-key")
}

func (s *serveFlags) options() []freshet.Option {
	opts := s.writer.options()
	if !s.Write {
		opts = append(opts, freshet.WithReadOnly())
	}
	if s.refresh.given {
		opts = append(opts, freshet.WithRefreshInterval(s.refresh.Duration))
	}
	return opts
}

func (s *serveFlags) url(listener net.Listener) string {
	if s.cert != "" {
		return schemeTLS + listener.Addr().String()
	}
	return schemePlain + listener.Addr().String()
}

// readToken returns the token in the file that a flag names, or else in a variable. One that is
// given but empty is an error, since it would leave a server open.
func readToken(cmd *cobra.Command, flag, variable string) (string, error) {
	text, given := os.LookupEnv(variable)
	source := "$" + variable
	if f := cmd.Flag(flag); f.Changed {
		data, err := os.ReadFile(f.Value.String())
		if err == nil {
			data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		}
		if err != nil {
			return "", fmt.Errorf("--%s: %w", flag, err)
		}
		text, given, source = string(data), true, f.Value.String()
	}
	if text = strings.TrimSpace(text); given && text == "" {
		return "", fmt.Errorf("%s has no token in it", source)
	}
	return text, nil
}

// limitHeap has Go collect sooner near twice the budget. Batches on their way to clients, and the flushed
// memtables that long scans hold, are outside the budget, and the collector would double them too.
func limitHeap(budget int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(budget/4*7, 1<<30))
	}
}

// serveUntilDone returns when the running calls have finished, or have had their time.
func serveUntilDone(ctx context.Context, g *grpc.Server, listener net.Listener) error {
	defer g.Stop()
	defer context.AfterFunc(ctx, func() {
		defer time.AfterFunc(drainTime, g.Stop).Stop()
		g.GracefulStop()
	})()
	if err := g.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
