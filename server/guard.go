package server

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
)

// A guard stands before every call. It admits the caller, keeps the limits, and gives each failure its code.
type guard struct {
	Config
	calls *semaphore.Weighted
}

func (g *guard) run(ctx context.Context, call func(context.Context) error) (err error) {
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

func unary[In, Out any](ctx context.Context, g *guard, in In, call func(context.Context, In) (Out, error)) (out Out, err error) {
	err = g.run(ctx, func(ctx context.Context) (err error) {
		out, err = call(ctx, in)
		return err
	})
	return out, err
}

// streaming runs a call in a goroutine of its own, since gRPC ends a wait for the client only when the handler returns.
func streaming[In, Out any](g *guard, s grpc.ServerStream, call func(*grpc.GenericServerStream[In, Out]) error) error {
	idle, done := time.NewTimer(g.IdleTimeout), make(chan error, 1)
	idle.Stop()
	go func() {
		done <- g.run(s.Context(), func(ctx context.Context) error {
			return call(&grpc.GenericServerStream[In, Out]{ServerStream: &watched{s, ctx, idle, g.IdleTimeout}})
		})
	}()
	select {
	case err := <-done:
		return err
	case <-idle.C:
		return status.Errorf(codes.DeadlineExceeded, "the client has neither taken nor sent a message for %v", g.IdleTimeout)
	}
}

// A watched stream runs a timer while it waits for the client.
type watched struct {
	grpc.ServerStream
	ctx     context.Context
	idle    *time.Timer
	timeout time.Duration
}

func (w *watched) Context() context.Context { return w.ctx }

func (w *watched) SendMsg(m any) error {
	w.idle.Reset(w.timeout)
	defer w.idle.Stop()
	return w.ServerStream.SendMsg(m)
}

func (w *watched) RecvMsg(m any) error {
	w.idle.Reset(w.timeout)
	defer w.idle.Stop()
	return w.ServerStream.RecvMsg(m)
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
