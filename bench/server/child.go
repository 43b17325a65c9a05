//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime/debug"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/server"
)

// A role is a kind of server. Each runs in a process of its own, so that none shares a heap with
// another or with the clients.
type role string

const (
	bare     role = "bare"     // reads its answer from its input
	follower role = "follower" // is as freshet serve
	writer   role = "writer"   // ingests as it serves, and leaves a report beside its folder
)

// A child is a running server. It inherits its socket, and serves until its input is closed.
type child struct {
	address string
	input   io.WriteCloser
	cmd     *exec.Cmd
}

func (r role) start(ctx context.Context, env measure.Env, dir string) (*child, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	cmd := exec.CommandContext(ctx, "/proc/self/exe", "-child", string(r), "-in", dir, "-dir", env.Dir,
		"-scale", fmt.Sprint(env.Scale), "-budget", flag.Lookup("budget").Value.String())
	if profile := flag.Lookup("cpuprofile").Value.String(); profile != "" {
		cmd.Args = append(cmd.Args, "-cpuprofile", profile+"."+string(r))
	}
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{socket}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &child{listener.Addr().String(), input, cmd}, cmd.Start()
}

func (c *child) stop() error { return errors.Join(c.input.Close(), c.cmd.Wait()) }

// play is the child's side of start.
func (r role) play(ctx context.Context, env measure.Env, dir string, budget int64) error {
	g := grpc.NewServer(server.Options()...)
	switch r {
	case bare:
		s, err := newBareServer(os.Stdin)
		if err != nil {
			return err
		}
		flight.RegisterFlightServiceServer(g, s)
		return serve(g)
	case follower:
		db, err := freshet.Open(ctx, dir, freshet.WithReadOnly())
		if err != nil {
			return err
		}
		return errors.Join(serveDB(g, db), db.Close())
	case writer:
		return serveAndIngest(ctx, g, newData(env), dir, budget)
	}
	return fmt.Errorf("there is no role %q", r)
}

func serve(g *grpc.Server) error {
	listener, err := net.FileListener(os.NewFile(3, "socket"))
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the input too
		g.GracefulStop()
	}()
	if err := g.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func serveDB(g *grpc.Server, db *freshet.DB) error {
	if err := server.Register(g, db, server.Config{Token: token}); err != nil {
		return err
	}
	return serve(g)
}

// A report is what the writer saw of itself.
type report struct{ PeakBytes, RowsInSecond float64 }

func serveAndIngest(ctx context.Context, g *grpc.Server, d data, dir string, budget int64) error {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(budget/4*7, 1<<30)) // as freshet serve does
	}
	peak := measure.WatchMemory()
	db, err := freshet.Open(ctx, dir, freshet.WithMemoryBudget(budget))
	if err != nil {
		return err
	}
	var ingest errgroup.Group
	var rate float64
	served := make(chan struct{})
	ingest.Go(func() error {
		start := time.Now()
		rows, err := d.ingest(ctx, db, served)
		rate = float64(rows) / time.Since(start).Seconds()
		return err
	})
	err = serveDB(g, db)
	close(served)
	if err := errors.Join(err, ingest.Wait(), db.Close()); err != nil {
		return err
	}
	text, err := json.Marshal(report{peak(), rate})
	if err != nil {
		return err
	}
	return os.WriteFile(dir+".json", text, 0o600)
}

func readReport(dir string) (r report, _ error) {
	text, err := os.ReadFile(dir + ".json")
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	return r, err
}
