package server

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
)

// A guard stands before every call. It admits the caller, keeps the limits, and gives each failure its code.
type guard struct {
	Config
	calls *semaphore.Weighted
}

func (g *guard) run(ctx context.Context, call func(context.Context) error) (err error) {
	growStack()
	if ctx, err = g.admit(ctx); err != nil {
		return err
	}
	if !g.calls.TryAcquire(1) {
		return status.Errorf(codes.ResourceExhausted, "the server is at its limit of %d running calls; try again", g.MaxCalls)
	}
	defer g.calls.Release(1)
	defer func() {
		if p := recover(); p != nil {
			slog.ErrorContext(ctx, "freshet: a Flight call panicked", "panic", p, "stack", string(debug.Stack()))
			err = status.Error(codes.Internal, "the server failed; its log has the cause")
		}
	}()
	return statusOf(call(ctx))
}

// growStack makes room for a statement on the stack of a call, whose goroutine is new. The runtime would
// double it several times on the way down, and walk every frame each time.
//
//go:noinline
func growStack() {
	var frame [12 << 10]byte
	runtime.KeepAlive(&frame)
}

func unary[In, Out any](ctx context.Context, g *guard, in In, call func(context.Context, In) (Out, error)) (out Out, err error) {
	err = g.run(ctx, func(ctx context.Context) (err error) {
		out, err = call(ctx, in)
		return err
	})
	return out, err
}

func streaming[In, Out any](g *guard, s grpc.ServerStream, call func(*grpc.GenericServerStream[In, Out]) error) error {
	return g.run(s.Context(), func(ctx context.Context) error {
		return call(&grpc.GenericServerStream[In, Out]{ServerStream: &watched{ServerStream: s, ctx: ctx, timeout: g.IdleTimeout}})
	})
}

// A watched stream gives up on a client that keeps it waiting.
type watched struct {
	grpc.ServerStream
	ctx     context.Context
	timeout time.Duration
	sent    int   // bytes
	err     error // once it has given up
}

// unwatchedBytes is less than gRPC buffers for a stream, so sending them never waits, and a small result needs no goroutine.
const unwatchedBytes = 16 << 10

func (w *watched) Context() context.Context { return w.ctx }

func (w *watched) SendMsg(m any) error {
	if w.sent += proto.Size(m.(proto.Message)); w.sent <= unwatchedBytes {
		return w.ServerStream.SendMsg(m)
	}
	return w.await(w.ServerStream.SendMsg, m)
}

func (w *watched) RecvMsg(m any) error { return w.await(w.ServerStream.RecvMsg, m) }

// await runs an operation in a goroutine, since gRPC ends one only when the call's handler returns.
func (w *watched) await(op func(any) error, m any) error {
	if w.err != nil {
		return w.err
	}
	done := make(chan error, 1)
	go func() { done <- op(m) }()
	select {
	case err := <-done:
		return err
	case <-time.After(w.timeout):
		w.err = status.Errorf(codes.DeadlineExceeded, "the client has neither taken nor sent a message for %v", w.timeout)
		return w.err
	}
}

// errorCodes is in order of precedence, since an error may be of several kinds.
var errorCodes = []struct {
	kind error
	code codes.Code
}{
	{freshet.ErrUnknownOutcome, codes.Unknown},
	{context.Canceled, codes.Canceled},
	{context.DeadlineExceeded, codes.DeadlineExceeded},
	{freshet.ErrCorrupt, codes.DataLoss},
	{freshet.ErrNoSpace, codes.ResourceExhausted},
	{freshet.ErrReadOnly, codes.PermissionDenied},
	{freshet.ErrExpired, codes.OutOfRange},
	{freshet.ErrNotFound, codes.NotFound},
	{errs.ErrExist, codes.AlreadyExists},
	{freshet.ErrConflict, codes.Aborted},
	{freshet.ErrInvalid, codes.InvalidArgument},
	{freshet.ErrClosed, codes.Unavailable},
	{freshet.ErrFenced, codes.Unavailable},
	{freshet.ErrFailed, codes.Unavailable},
}

func statusOf(err error) error {
	if _, has := status.FromError(err); has {
		return err
	}
	for _, e := range errorCodes {
		if errors.Is(err, e.kind) {
			return status.Error(e.code, err.Error())
		}
	}
	return status.Error(codes.Internal, err.Error())
}
