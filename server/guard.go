package server

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"runtime/debug"
	"slices"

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

// around returns a service whose every call passes the guard before any of its messages is decoded.
func (g *guard) around(desc grpc.ServiceDesc) *grpc.ServiceDesc {
	desc.Methods, desc.Streams = slices.Clone(desc.Methods), slices.Clone(desc.Streams)
	for i, m := range desc.Methods {
		desc.Methods[i].Handler = func(srv any, ctx context.Context, receive func(any) error, hosts grpc.UnaryServerInterceptor) (reply any, err error) {
			err = g.run(ctx, func(ctx context.Context) (err error) {
				reply, err = m.Handler(srv, ctx, func(m any) error { return decode(receive, m) }, hosts)
				return err
			})
			return reply, err
		}
	}
	for i, s := range desc.Streams {
		desc.Streams[i].Handler = func(srv any, stream grpc.ServerStream) error {
			return g.run(stream.Context(), func(ctx context.Context) error {
				return s.Handler(srv, &watched{ServerStream: stream, ctx: ctx, timeout: g.IdleTimeout})
			})
		}
	}
	return &desc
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
