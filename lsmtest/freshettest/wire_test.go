package freshettest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/server"
)

// A wire is a server of one handle, on loopback, with arrow-go's client connected to it.
type wire struct {
	client  *flightsql.Client
	server  *grpc.Server
	serving sync.WaitGroup
}

func serve(db *freshet.DB, c server.Config, calls *tally) (*wire, error) {
	g := grpc.NewServer(append(server.Options(), grpc.WaitForHandlers(true), grpc.ChainStreamInterceptor(calls.intercept, hurry))...)
	if err := server.Register(g, db, c); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	client, err := flightsql.NewClient(listener.Addr().String(), nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	w := &wire{client: client, server: g}
	w.serving.Go(func() { _ = g.Serve(listener) }) // if that fails, so does the next call
	return w, nil
}

func (w *wire) close() error {
	defer w.serving.Wait()
	defer w.server.Stop()
	return w.client.Close()
}

// hurry lets the retries of an outage take no time, as they do for the adapter's own calls.
func hurry(srv any, s grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return handle(srv, hurried{s})
}

type hurried struct{ grpc.ServerStream }

func (h hurried) Context() context.Context { return retry.Hurry(h.ServerStream.Context()) }

// errorOf gives a status the meaning that docs/server.md says it has.
func errorOf(err error) error {
	kind, ok := map[codes.Code]error{
		codes.Unknown: freshet.ErrUnknownOutcome, codes.Aborted: freshet.ErrConflict,
		codes.OutOfRange: freshet.ErrExpired, codes.InvalidArgument: freshet.ErrInvalid,
	}[status.Code(err)]
	if _, fromServer := status.FromError(err); !ok || !fromServer { // any other error has the code Unknown
		return err
	}
	return kindOf(fmt.Errorf("%w: %w", kind, err))
}

const labelHeader = "lsmtest-label"

// labelled tells the server's tally what the calls under a context are for.
func labelled(ctx context.Context, label string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, labelHeader, label)
}

// A tally counts, by label, the streams that servers have answered without an error.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) intercept(srv any, s grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	err := handle(srv, s)
	if err == nil {
		t.add(metadata.ValueFromIncomingContext(s.Context(), labelHeader)...)
	}
	return err
}

func (t *tally) add(labels ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, label := range labels {
		t.counts[label]++
	}
}
