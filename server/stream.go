package server

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// This file has the limits on a call's messages: in size, and in how long they take.

// maxRequestBytes bounds all of a message but its Arrow. That part can grow 26 times as it is decoded.
const maxRequestBytes = 2 * maxHandleBytes

// decode receives a message as bytes, and measures those before it gives them to m.
func decode(receive func(any) error, m any) error {
	var whole emptypb.Empty
	if err := receive(&whole); err != nil {
		return err
	}
	raw := whole.ProtoReflect().GetUnknown()
	size := len(raw)
	if _, hasArrow := m.(*flight.FlightData); hasArrow {
		const header, body = 2, 1000 // their fields
		for rest := raw; len(rest) > 0; {
			field, _, n := protowire.ConsumeField(rest) // which receive has checked
			if rest = rest[n:]; field == header || field == body {
				size -= n
			}
		}
	}
	if size > maxRequestBytes {
		return errTooLarge
	} else if err := proto.Unmarshal(raw, m.(proto.Message)); err != nil {
		return errs.Invalid("the message is malformed: %w", err)
	}
	return nil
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
	return w.await(w.ServerStream.SendMsg, detach(m.(proto.Message)))
}

// detach returns a message with the fields of m, for a send that may outlast SendMsg. Arrow's writer clears
// fields of m once SendMsg returns. It writes no more after an error, so their bytes can be shared.
func detach(m proto.Message) proto.Message {
	own := m.ProtoReflect().New()
	for field, value := range m.ProtoReflect().Range {
		own.Set(field, value)
	}
	return own.Interface()
}

func (w *watched) RecvMsg(m any) error {
	return decode(func(raw any) error { return w.await(w.ServerStream.RecvMsg, raw) }, m)
}

// await runs an operation in a goroutine, since gRPC ends one only when the call's handler returns.
// The operation owns m, unless await returns its result.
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
